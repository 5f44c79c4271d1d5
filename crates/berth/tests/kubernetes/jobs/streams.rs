//! `run`, `attach` and `exec`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{IMAGE, User};
use crate::harness::Site;
use crate::support::Terminal;

#[test]
#[ignore = "needs Kubernetes"]
fn run_carries_input_output_and_status_and_only_the_variables_named() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let input = "0123456789abcde\n".repeat(1 << 18);
    let script = r#"echo "[$PRIVATE] $GIVEN $1" >&2; cat; exit 3"#;
    let line = format!(
        "run -q {IMAGE} --cpus 0.5 --env 'GIVEN=$(PATH)$$' -- sh -c '{script}' - '$(GIVEN)'"
    );
    let said = user.with_input(&line, &input);
    assert_eq!((said.status, said.stderr.as_str()), (3, "[] $(PATH)$$ $(GIVEN)\n"));
    assert!(said.stdout == input, "{} bytes came back", said.stdout.len());
    assert!(!site.ok("get berthjobs,pods -o json").contains("a secret"));

    let said =
        user.berth(&format!("run {IMAGE} --nodes 2 --gpu-mem 1G -- sh -c 'echo $NODE_RANK'"));
    assert!(said.status == 0 && ["0\n1\n", "1\n0\n"].contains(&&*said.stdout), "{said:?}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn ctrl_c_reaches_the_command() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let line = format!("run {IMAGE} --cpus 0.1 -- sh -c 'echo $BERTH_JOB_ID; exec sleep 120'");
    let mut run = user.command(&line).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let id = BufReader::new(run.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(user.job(id.parse().unwrap())["reason"]["code"], "interrupted");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_shell_is_left_and_resumed() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let mut first = Terminal::open(
        user.command(&format!("run {IMAGE} --pty --gpus 1 --env PS1=prompt: -- sh")),
    );
    first.expect("prompt:");
    first.type_keys("kept=$((6 * 7)); stty size\r");
    first.expect("31 97");
    first.type_keys("\x10\x11");
    first.expect("resumes it");
    assert!(first.client.wait().unwrap().success());

    let id = user.json("jobs")[0]["id"].as_u64().unwrap();
    let said =
        user.with_input(&format!("exec {id} -- sh -c 'cat; echo $BERTH_JOB_ID; exit 5'"), "job ");
    assert_eq!((said.status, said.stdout), (5, format!("job {id}\n")));

    let mut resumed = Terminal::open(user.command(&format!("attach {id}")));
    resumed.expect("31 97");
    resumed.type_keys("exit $kept\r");
    assert_eq!(resumed.client.wait().unwrap().code(), Some(42));
}
