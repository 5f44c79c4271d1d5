//! Starting, stopping and losing the server.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::lab::{Lab, eventually, id, signal};

#[test]
fn clients_that_arrive_together_start_one_server() {
    let lab = Lab::new();
    let submit = || {
        lab.command("submit -- true").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let clients: Vec<_> = (0..8).map(|_| submit()).collect();
    let mut ids: Vec<Vec<u8>> =
        clients.into_iter().map(|client| client.wait_with_output().unwrap().stdout).collect();
    ids.sort();
    assert_eq!(ids.concat(), b"1\n2\n3\n4\n5\n6\n7\n8\n");
    let second = lab.berth("serve");
    assert!(second.status == 1 && second.stderr.contains("already running"), "{second:?}");
}

#[test]
fn with_no_gpu_a_gpu_request_points_to_virtual_ones() {
    let lab = Lab::new();
    let refusal = lab.berth("run --gpus 1 -- true");
    assert!(refusal.status == 2 && refusal.stderr.contains("--virtual"), "{refusal:?}");

    let said = lab.berth("run --virtual dgx-a100 --mig 2 -- true");
    assert!(
        said.status == 0 && said.stderr.contains("virtual GPU 0 (a100-80gb), MIG 2g.20gb"),
        "{said:?}"
    );
    lab.ok("run --virtual DGX-A100:1 -- true");
    let other = lab.berth("submit --virtual t4:1 -- true");
    assert!(other.status == 2 && other.stderr.contains("--virtual dgx-a100"), "{other:?}");
}

#[test]
fn jobs_outlive_the_server_and_keep_their_results() {
    let lab = Lab::new();
    let on_signal = |file: &str| {
        format!("-- sh -c 'until [ -e {file} ]; do sleep 0.05; done; touch {file}.done; exit 5'")
    };
    let ends_unseen = lab.submit(&format!("--virtual a100-40gb:1 --mig 4 {}", on_signal("a")));
    let goes_on = lab.await_state(lab.submit(&format!("--mig 3 {}", on_signal("b"))), "running");
    let waits = lab.submit("--gpus 1 -- true");
    lab.kill_server();
    lab.write("a", "");
    eventually(|| lab.path("a.done").metadata());

    let newcomer = lab.submit("-- true");
    assert_eq!(newcomer, 4);
    assert_eq!(lab.berth(&format!("wait {ends_unseen}")).status, 5);
    assert_eq!(lab.await_state(id(&goes_on), "running")["devices"], goes_on["devices"]);
    lab.await_reason(waits, "gpus_busy");
    lab.write("b", "");
    assert_eq!(lab.berth(&format!("wait {waits} {}", id(&goes_on))).status, 5);
}

#[test]
fn run_goes_on_without_a_server() {
    let lab = Lab::new();
    let (mut run, output) =
        lab.spawn_until_output("run -- sh -c 'echo ready; read line; echo $line; exit 6'");
    assert!(lab.berth("shutdown").stderr.contains("1 job left"));
    run.stdin.take().unwrap().write_all(b"still here\n").unwrap();
    assert_eq!(std::io::read_to_string(output).unwrap(), "still here\n");
    assert_eq!(run.wait().unwrap().code(), Some(6));
    assert_eq!(lab.berth("jobs").status, 1);
    assert_eq!(lab.berth("wait 1").status, 125);
}

#[test]
fn serve_runs_in_the_foreground_of_a_deep_directory_until_term() {
    let mut lab = Lab::new();
    lab.set("BERTH_HOME", lab.path(&"deep/".repeat(40)));
    let mut server = lab.command("serve --virtual t4").stderr(Stdio::null()).spawn().unwrap();
    eventually(|| Some(lab.berth("nodes")).filter(|said| said.status == 0).ok_or("not up"));
    assert_eq!(lab.ok("run --gpus 1 -- echo deep"), "deep\n");
    signal(&server, Signal::TERM);
    assert!(server.wait().unwrap().success());
}

#[test]
fn doctor_fails_only_on_what_stops_berth() {
    let lab = Lab::new();
    let verdict = |checks: &serde_json::Value, name: &str| {
        checks.as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["verdict"]
            .clone()
    };
    assert_eq!(verdict(&lab.json("doctor"), "gpus"), json!("warning"));
    lab.configure("[gpu]");
    let said = lab.berth("doctor --json");
    assert_eq!(
        (said.status, verdict(&serde_json::from_str(&said.stdout).unwrap(), "config")),
        (1, json!("failed"))
    );
}

#[test]
fn completions_are_a_valid_script_that_knows_the_flags() {
    let lab = Lab::new();
    lab.write("berth.bash", lab.ok("completions bash"));
    let complete = ". ./berth.bash; COMP_WORDS=(berth run --gpu-); COMP_CWORD=2; _berth berth --gpu- run; echo ${COMPREPLY[*]}";
    assert_eq!(lab.program("bash").args(["-c", complete]).output().unwrap().stdout, b"--gpu-mem\n");
}

#[test]
fn unfinished_jobs_keep_their_settings_and_their_gpus() {
    let lab = Lab::new();
    lab.write("lab.toml", "virtual = 't4'\n[gpus]\nmax_sharers = 1");
    let mut server = lab.command("serve --config lab.toml").stderr(Stdio::null()).spawn().unwrap();
    eventually(|| lab.server_pid().ok_or("not up"));
    let (first, second) = (lab.queue("--gpu-mem 1G"), lab.queue("--gpu-mem 1G"));
    lab.ok("shutdown");
    server.wait().unwrap();

    let other = lab.berth("submit --virtual a30 -- true");
    assert!(
        other.status == 2 && other.stderr.contains("2 unfinished jobs on --virtual t4:1"),
        "{other:?}"
    );
    lab.ok("run -- true");
    lab.await_reason(second, "sharer_limit");
    lab.ok("shutdown");
    lab.ok("shutdown --cancel-jobs");
    lab.ok("run --virtual a30 -- true");
    assert_eq!(
        [first, second].map(|job| lab.job(job)["state"].clone()),
        ["cancelled", "cancelled"]
    );
}

#[test]
fn a_run_whose_client_left_during_an_outage_never_starts() {
    let lab = Lab::with_virtual("t4");
    let holder = lab.start("--gpus 1");
    let mut waiter = lab.command("run --gpus 1 -- true").stderr(Stdio::null()).spawn().unwrap();
    eventually(|| Some(lab.berth("show 2")).filter(|said| said.status == 0).ok_or("not there"));
    lab.ok("shutdown");
    waiter.kill().and_then(|()| waiter.wait()).unwrap();
    lab.end(&[id(&holder)]);
    lab.await_reason(2, "abandoned");
    assert_eq!(lab.job(2)["started_at"], json!(null));
}

#[test]
fn the_first_clients_limits_do_not_bind_later_jobs() {
    let lab = Lab::new();
    let first = lab
        .program("sh")
        .args(["-c", "ulimit -S -t 100; \"$0\" run -- true", crate::lab::BERTH])
        .status();
    assert!(first.unwrap().success());
    std::fs::remove_dir_all(lab.home().join("logs")).unwrap();
    assert_ne!(lab.ok("run -- sh -c 'ulimit -t'"), "100\n");
}
