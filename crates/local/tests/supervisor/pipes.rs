//! Jobs and extra commands joined to a client by pipes.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Command;

use berth_api::terminal::Session;
use berth_local::supervisor::*;
use libc::{SIGKILL, SIGPIPE, SIGTERM};
use rustix::process::Signal;

use crate::rig::*;

/// Waits until the process has written a lot, and is then seen not to.
pub fn until_blocked(pid: u32) {
    let written = || {
        let counters = fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
        let line = counters.lines().find_map(|line| line.strip_prefix("wchar: "));
        line.unwrap().parse::<u64>().unwrap()
    };
    let mut last = 0;
    until("the job to block", || std::mem::replace(&mut last, written()) == last && last > 200_000);
}

fn bytes_pass_through_whole_and_in_order() {
    let rig = Rig::new();
    let data: Vec<u8> =
        (0..5_000_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    fs::write(rig.path("input"), &data).unwrap();
    let (handle, watch) = rig.start(Io::Pipes, "cat; printf done >&2; exit 4");
    let mut client = rig.client_command(&Session::Attach);
    client.stdin(File::open(rig.path("input")).unwrap());
    let output = rig.connect(&handle, &mut client).wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(4), &b"done"[..]));
    assert!(output.stdout == data);
    assert_ends(watch, Status::Exited(4), None);
    assert_eq!(rig.path("log").metadata().unwrap().len() as usize, data.len() + 4);
}

fn a_full_disk_and_an_open_input_hinder_nothing() {
    let rig = Rig::new();
    let mut job = rig.job(Io::Pipes, "echo hello");
    job.output.path = "/dev/full".into();
    let (handle, _) = rig.supervisors.start(&job).unwrap();
    let mut client = rig.client(&handle, &Session::Attach);
    let _input = client.stdin.take();
    assert_eq!(finish(client), (0, "hello\n".into(), String::new()));
}

fn the_client_hears_why_a_job_did_not_start() {
    let rig = Rig::new();
    let job = Assignment { program: command(&["pyhton"]), ..rig.job(Io::Pipes, "") };
    let (handle, _) = rig.supervisors.start(&job).unwrap();
    let (code, _, errors) = finish(rig.client(&handle, &Session::Attach));
    assert_eq!((code, &*errors), (127, "berth: command \"pyhton\" not found on the job's PATH\n"));
}

fn a_job_stopped_before_its_client_comes_never_runs() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Pipes, "echo > ran");
    handle.stop(SIGTERM, AGES).unwrap();
    let ending = ending(watch);
    assert_eq!((ending.exit_code(), ending.cause), (125, Some(Cause::Ordered)));
    assert!(!rig.path("ran").exists());
}

fn interrupts_overtake_input_and_the_third_kills() {
    let rig = Rig::new();
    let (handle, watch) =
        rig.start(Io::Pipes, "trap 'echo >> hits' INT; echo > ready; while :; do sleep 0.01; done");
    let mut client = rig.client_command(&Session::Attach);
    let client = rig.connect(&handle, client.stdin(File::open("/dev/zero").unwrap()));
    rig.line("ready");
    for hits in 1..=2 {
        kill(client.id(), Signal::INT);
        until("the trap", || rig.read("hits").len() == hits);
    }
    kill(client.id(), Signal::INT);
    assert_eq!(finish(client).0, 128 + SIGKILL);
    assert_ends(watch, Status::Signalled(SIGKILL), None);
}

fn a_client_under_nohup_ignores_hangups() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Pipes, "echo > ready; exec sleep 120");
    let plain = rig.client_command(&Session::Attach);
    let mut nohup = Command::new("sh");
    nohup.args(["-c", "trap '' HUP; exec \"$@\" < /dev/null", "sh"]);
    let client = rig.connect(&handle, nohup.arg(plain.get_program()).args(plain.get_args()));
    rig.line("ready");
    kill(client.id(), Signal::HUP);
    kill(client.id(), Signal::TERM);
    assert_eq!(finish(client).0, 128 + SIGTERM);
    assert_ends(watch, Status::Signalled(SIGTERM), None);
}

fn a_stalled_client_delays_no_ending_and_loses_no_output() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Pipes, "echo $$ > pid; exec yes");
    let client = rig.client(&handle, &Session::Attach);
    until_blocked(rig.pid("pid"));
    handle.set_time_limit(Some(std::time::Duration::ZERO)).unwrap();
    assert_ends(watch, Status::Signalled(SIGTERM), Some(Cause::TimeLimit));
    let log = rig.read("log");
    assert!(log.len() < 2 << 20, "{} bytes were buffered", log.len());
    assert!(finish(client) == (124, log, String::new()));
}

fn a_closed_output_is_a_broken_pipe() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Pipes, "exec yes");
    let mut client = rig.client(&handle, &Session::Attach);
    client.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(finish(client).0, 128 + SIGPIPE);
    assert_ends(watch, Status::Signalled(SIGPIPE), None);
}

fn a_job_has_one_client_and_stops_when_it_goes() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Pipes, "echo > ready; exec sleep 120");
    let mut client = rig.client(&handle, &Session::Attach);
    rig.line("ready");
    let (code, _, reason) = finish(rig.client(&handle, &Session::Attach));
    assert!(code == REFUSED && reason.contains("berth logs -f"), "{code}: {reason}");
    client.kill().unwrap();
    client.wait().unwrap();
    assert_ends(watch, Status::Signalled(SIGTERM), Some(Cause::ClientGone));
}

fn a_client_outlives_the_server_but_not_the_supervisor() {
    let mut rig = Rig::new();
    let (handle, _) = rig.start(Io::Pipes, "read word; echo $PPID > $word; exec sleep 120");
    let mut client = rig.client(&handle, &Session::Attach);
    drop(handle);
    rig.restart();
    client.stdin.take().unwrap().write_all(b"supervisor\n").unwrap();
    kill(rig.pid("supervisor"), Signal::KILL);
    assert_eq!(finish(client).0, DROPPED);
}

fn an_extra_command_runs_beside_a_task() {
    let rig = Rig::new();
    let mut job = Assignment { tasks: ranks(2), ..rig.job(Io::Batch, "exec sleep 120") };
    job.environment.push(("SHELL".into(), "/bin/cat".into()));
    let (handle, watch) = rig.supervisors.start(&job).unwrap();
    let run = |session| finish(rig.client(&handle, &session));
    rig.write("here", "rank ");
    let script = "cat - here; echo $RANK; exit 9";
    assert_eq!(run(exec(&["sh", "-c", script], 1, false)), (9, "rank 1\n".into(), String::new()));
    assert_eq!(run(exec(&["pyhton"], 0, false)).0, 127);
    assert_eq!(run(exec(&["true"], 2, false)).0, REFUSED);
    assert_eq!(run(Session::Attach).0, REFUSED);

    let mut shell = rig.client(&handle, &exec(&[], 0, false));
    shell.stdin.take().unwrap().write_all(b"meow").unwrap();
    assert_eq!(finish(shell).1, "meow");

    let mut leaver =
        rig.client(&handle, &exec(&["sh", "-c", "echo $$ > pid; exec sleep 120"], 0, false));
    let pid = rig.pid("pid");
    leaver.kill().unwrap();
    leaver.wait().unwrap();
    until("the hang-up", || !is_alive(pid));

    handle.stop(SIGTERM, AGES).unwrap();
    assert_ends(watch, Status::Signalled(SIGTERM), Some(Cause::Ordered));
    assert_eq!(rig.read("log"), "");
}

trials![
    bytes_pass_through_whole_and_in_order,
    a_full_disk_and_an_open_input_hinder_nothing,
    the_client_hears_why_a_job_did_not_start,
    a_job_stopped_before_its_client_comes_never_runs,
    interrupts_overtake_input_and_the_third_kills,
    a_client_under_nohup_ignores_hangups,
    a_stalled_client_delays_no_ending_and_loses_no_output,
    a_closed_output_is_a_broken_pipe,
    a_job_has_one_client_and_stops_when_it_goes,
    a_client_outlives_the_server_but_not_the_supervisor,
    an_extra_command_runs_beside_a_task,
];
