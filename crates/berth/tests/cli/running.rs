//! Jobs as processes: what they inherit, what they print and how they end.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use rustix::process::Signal;
use serde_json::json;

use crate::lab::{BERTH, Lab, Said, eventually, id, signal};

#[test]
fn run_passes_input_output_and_status_through() {
    let lab = Lab::new();
    let input: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    lab.write("input", &input);
    let mut run = lab.command("run -- sh -c 'cat; echo oops >&2; exit 7'");
    let output = run.stdin(std::fs::File::open(lab.path("input")).unwrap()).output().unwrap();
    assert!(output.stdout == input);
    assert!(output.stderr.ends_with(b"\noops\n"));
    assert_eq!(output.status.code(), Some(7));
    assert_eq!((&lab.job(1)["state"], &lab.job(1)["exit_code"]), (&json!("failed"), &json!(7)));
    assert_eq!(lab.command("logs 1").output().unwrap().stdout.len(), input.len() + "oops\n".len());
}

#[test]
fn a_job_has_the_submitters_directory_environment_and_umask() {
    let mut lab = Lab::new();
    lab.set("ONLY_THE_SERVERS", "1");
    lab.ok("run -- true");
    std::fs::create_dir_all(lab.path("conda env/bin")).unwrap();
    lab.write(
        "conda env/bin/python",
        "#!/bin/sh\necho \"$CONDA_PREFIX ${PWD##*/} $(umask) $ONLY_THE_SERVERS$A\"\n",
    );
    let session = r#"cd "conda env"; chmod +x bin/python; umask 027; unset ONLY_THE_SERVERS
        PATH=$PWD/bin:$PATH CONDA_PREFIX=torch "$0" run --env 'A=b=c $d' -- python"#;
    let said = Said::from(lab.program("sh").args(["-c", session, BERTH]).output().unwrap());
    assert_eq!(said.stdout, "torch conda env 0027 b=c $d\n", "{said:?}");
}

#[test]
fn arguments_need_not_be_utf8() {
    let output =
        Lab::new().command("run -- printf %s").arg(OsStr::from_bytes(b"caf\xe9")).output().unwrap();
    assert_eq!(output.stdout, b"caf\xe9");
}

#[test]
fn ctrl_c_reaches_the_job() {
    let lab = Lab::new();
    let (mut run, _output) = lab.spawn_until_output("run -- sh -c 'echo ready; exec sleep 600'");
    signal(&run, Signal::INT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(lab.job(1)["state"], "cancelled");

    let saves =
        "run -- sh -c 'trap \"echo saved; exit 0\" INT; echo ready; while :; do sleep 1; done'";
    let (mut run, output) = lab.spawn_until_output(saves);
    signal(&run, Signal::INT);
    assert_eq!(std::io::read_to_string(output).unwrap(), "saved\n");
    assert_eq!(run.wait().unwrap().code(), Some(0));
}

#[test]
fn a_run_that_goes_away_takes_its_job_with_it() {
    let lab = Lab::with_virtual("t4:1");
    let (mut holder, _output) =
        lab.spawn_until_output("run --gpus 1 -- sh -c 'echo ready; exec sleep 600'");
    for (job, how) in [(2, Signal::INT), (3, Signal::KILL)] {
        let mut waiter = lab
            .command("run --gpus 1 -- touch ran")
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        waiter.stderr.take().unwrap().read_exact(&mut [0]).unwrap();
        lab.await_reason(job, "gpus_busy");
        signal(&waiter, how);
        waiter.wait().unwrap();
        lab.await_state(job, "cancelled");
    }
    holder.kill().and_then(|()| holder.wait()).unwrap();
    lab.await_reason(1, "abandoned");
    assert!(!lab.path("ran").exists());
}

#[test]
fn a_time_limit_sends_term_and_then_kill() {
    let lab = Lab::new();
    lab.configure("[jobs]\ngrace = '2s'");
    let said =
        lab.berth("run --time 2s -- sh -c 'trap \"echo term\" TERM; while :; do sleep 0.1; done'");
    assert_eq!((said.status, said.stdout.as_str()), (124, "term\n"));
    assert!(said.stderr.contains("time limit of 2s"), "{said:?}");
    assert_eq!(
        (&lab.job(1)["state"], &lab.job(1)["exit_code"]),
        (&json!("timed_out"), &json!(137))
    );
}

#[test]
fn a_script_is_copied_at_submission_and_may_come_from_windows() {
    let lab = Lab::with_virtual("t4:1");
    let blocker = lab.start("--gpus 1");
    lab.write("job.sh", "\u{feff}#!/bin/sh\r\necho \"first $1 $2\"\r\n");
    let job = lab.submit("job.sh one --gpus 1 --output 'out-%x-%j' -- --two");
    lab.write("job.sh", "echo second");
    lab.end(&[id(&blocker)]);
    lab.ok(&format!("wait {job}"));
    assert_eq!(lab.read("out-job.sh-2"), "first one --two\n");
    assert_eq!(lab.ok("logs 2"), "first one --two\n");
}

#[test]
fn logs_follow_a_job_from_the_queue_to_its_end() {
    let lab = Lab::new();
    let job = lab.submit("-- sh -c 'echo one; until [ -e go ]; do sleep 0.05; done; printf two'");
    let (mut follower, rest) = lab.spawn_until_output(&format!("logs -f {job}"));
    lab.write("go", "");
    assert_eq!(std::io::read_to_string(rest).unwrap(), "two");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn logs_follow_on_from_the_last_lines() {
    let lab = Lab::new();
    let job = lab.submit("-- sh -c 'seq 50000; until [ -e go ]; do sleep 0.05; done; printf end'");
    eventually(|| {
        Some(lab.ok(&format!("logs -n 1 {job}"))).filter(|it| it == "50000\n").ok_or(job)
    });
    let (mut follower, rest) = lab.spawn_until_output(&format!("logs -f --tail 3 {job}"));
    lab.write("go", "");
    assert_eq!(std::io::read_to_string(rest).unwrap(), "49999\n50000\nend");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn wait_gives_the_first_failure() {
    let lab = Lab::new();
    for command in ["true", "sh -c 'exit 3'", "sh -c 'kill -SEGV $$'", "no-such-program"] {
        lab.submit(&format!("-- {command}"));
    }
    lab.end(&[lab.queue("")]);
    let status = |ids| lab.berth(&format!("wait {ids}")).status;
    assert_eq!(["1", "1 2 3", "3 2", "4", "5", "1 99"].map(status), [0, 3, 139, 127, 143, 2]);
    assert_eq!(lab.ok("why 3"), "job 3 failed with status 139: killed by SIGSEGV\n");
    assert_eq!(lab.json("jobs"), json!([]));
    assert_eq!(lab.json("jobs --all").as_array().unwrap().len(), 5);
}

#[test]
fn exec_runs_a_command_inside_a_job() {
    let lab = Lab::with_virtual("t4:2");
    lab.start("--gpus 1");
    let job = id(&lab.start("--gpus 1"));
    let (mut exec, output) = lab.spawn_until_output(&format!(
        "exec {job} -- sh -c 'echo ready; read x; echo $x $CUDA_VISIBLE_DEVICES; exit 4'"
    ));
    exec.stdin.take().unwrap().write_all(b"gpu\n").unwrap();
    assert_eq!(std::io::read_to_string(output).unwrap(), "gpu 1\n");
    assert_eq!(exec.wait().unwrap().code(), Some(4));
    assert_eq!(lab.job(job)["state"], "running");
}
