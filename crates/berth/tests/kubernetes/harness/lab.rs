//! The cluster that `testing/lab/kubernetes.sh` started in `BERTH_TEST_LAB`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use super::{Said, succeeded};

/// Where the chart is installed.
pub const SYSTEM: &str = "berth-system";
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The cluster's directory, once it runs this build.
static DEPLOYED: LazyLock<PathBuf> = LazyLock::new(|| {
    let lab = env::var("BERTH_TEST_LAB").expect("BERTH_TEST_LAB should name the lab's directory");
    let lab = Path::new(ROOT).join(lab);
    let mut deploy = script("deploy", &lab);
    deploy.arg(Path::new(env!("CARGO_BIN_EXE_berth")).parent().unwrap());
    succeeded(run(deploy, ""));
    lab
});

fn script(verb: &str, lab: &Path) -> Command {
    let mut command = Command::new(format!("{ROOT}/testing/lab/kubernetes.sh"));
    command.arg(verb).arg(lab);
    command
}

/// A program that can reach the API server, with the administrator's `KUBECONFIG`.
pub fn beside_api(program: &str) -> Command {
    let mut command = script("run", &DEPLOYED);
    command.arg(program);
    command
}

pub fn run(mut command: Command, input: &str) -> Said {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    command.stdin(file).output().unwrap().into()
}

/// In Berth's own namespace.
pub fn kubectl(line: &str) -> Said {
    let mut command = beside_api("kubectl");
    command.args(["--namespace", SYSTEM]).args(shlex::split(line).unwrap());
    run(command, "")
}

/// Runs a line of shell inside a real node, such as `n1`. Its kubelet is in `/run/kubelet.pid`.
pub fn on_node(node: &str, line: &str) -> Said {
    let mut command = script("node", &DEPLOYED);
    command.args([node.trim_start_matches('n'), "sh", "-c", line]);
    run(command, "")
}

pub fn kubeconfig() -> String {
    fs::read_to_string(DEPLOYED.join("state/kubeconfig")).unwrap()
}

pub fn logs() -> String {
    kubectl("logs -l app.kubernetes.io/name=berth --prefix --tail=15").stdout
}
