//! Virtual GPUs, through their public interface.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod driver;
mod reference;
mod report;
mod spec;

use berth_gpu::virtual_gpus::{VirtualDriver, VirtualMachine, VirtualSpec};

fn machines(spec: &str) -> Vec<VirtualMachine> {
    VirtualSpec::parse(spec).unwrap().machines()
}

fn driver_of(spec: &str) -> VirtualDriver {
    machines(spec).remove(0).driver
}

#[track_caller]
fn assert_refused(spec: &str, expected: &str) {
    let message = VirtualSpec::parse(spec).unwrap_err().to_string();
    assert!(message.contains(expected) && !message.contains('\n'), "{spec:?}: {message}");
}
