//! Checks against NVIDIA's own client and header, which this repository cannot hold.
//!
//! `BERTH_TEST_PYTHON` must name a Python that has `nvidia-ml-py` and `nvidia-nvml-dev`.

mod client;
mod header;

use std::process::Command;

fn python() -> Command {
    let path = std::env::var_os("BERTH_TEST_PYTHON");
    Command::new(path.expect("set BERTH_TEST_PYTHON to a Python with NVIDIA's NVML packages"))
}

/// Its standard output, provided that it succeeds.
fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program should start");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
