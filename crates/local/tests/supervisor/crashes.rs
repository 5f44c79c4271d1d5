//! What survives the death of a server, a spawner or a supervisor.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use berth_local::supervisor::*;
use libc::SIGTERM;
use rustix::process::Signal;

use crate::rig::*;

const RUNS_PER_ROUND: i32 = 8;
const STRAY: &str = "(env -i setsid sleep 120 & echo $! > stray); exec sleep 120";

fn numbered_job(directory: &Path, round: &str, number: i32) -> Assignment {
    let name = format!("{round}-{number}");
    job(directory, &name, &format!("echo >> ran-{name}; exit {number}"))
}

pub fn play_server(directory: &str, round: &str) -> ExitCode {
    let supervisors = supervisors(directory.as_ref());
    println!("ready");
    for number in 0..RUNS_PER_ROUND {
        supervisors.start(&numbered_job(directory.as_ref(), round, number)).unwrap();
    }
    ExitCode::SUCCESS
}

fn settle(found: Found) -> Found {
    match found {
        Found::Running(_, watch) => fate(watch),
        found => found,
    }
}

fn spawner_of(rig: &Rig) -> u32 {
    let probe = rig.job(Io::Batch, "grep PPid /proc/$PPID/status | cut -f2 > spawner");
    rig.run(&Assignment { name: "probe".into(), ..probe });
    rig.pid("spawner")
}

fn a_job_outlives_its_server_and_the_spawner_does_not() {
    let mut rig = Rig::new();
    let spawner = spawner_of(&rig);
    rig.start(Io::Batch, "echo $PPID > supervisor; exec sleep 120");
    rig.restart();
    until("the spawner to exit", || !is_alive(spawner));

    assert_eq!(rig.supervisors.names().unwrap(), ["job", "probe"]);
    let again = rig.supervisors.start(&rig.job(Io::Batch, "true"));
    assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
    let Found::Running(handle, watch) = rig.supervisors.find("job").unwrap() else { panic!() };
    assert_eq!(Some(rig.pid("supervisor")), handle.pid());
    handle.stop(SIGTERM, AGES).unwrap();
    let ending = ending(watch);
    assert_eq!(ending.status, Status::Signalled(SIGTERM));
    assert!(matches!(rig.supervisors.find("job").unwrap(), Found::Ended(found) if found == ending));
}

fn a_server_killed_at_any_instant_runs_each_job_once() {
    let rig = Rig::new();
    for step in 0..40 {
        let round = step.to_string();
        let mut server = Command::new(std::env::current_exe().unwrap());
        server.arg("play-server").arg(rig.path("")).arg(&round).stdout(Stdio::piped());
        let mut server = server.spawn().unwrap();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(Duration::from_micros(50 * step));
        server.kill().unwrap();
        server.wait().unwrap();

        for number in 0..RUNS_PER_ROUND {
            let job = numbered_job(&rig.path(""), &round, number);
            let ending = match settle(rig.supervisors.find(&job.name).unwrap()) {
                Found::NeverStarted => rig.run(&job),
                Found::Ended(ending) => ending,
                other => panic!("{other:?}"),
            };
            assert_eq!(ending.status, Status::Exited(number));
            assert_eq!(rig.read(&format!("ran-{}", job.name)), "\n");
        }
    }
}

fn a_killed_spawner_is_replaced_and_its_queue_never_started() {
    let rig = Rig::new();
    let spawner = spawner_of(&rig);
    kill(spawner, Signal::STOP);
    until("the spawner to stop", || status_of(spawner, "State:").starts_with('T'));
    let (_, watch) = rig.start(Io::Batch, "echo >> ran");
    kill(spawner, Signal::KILL);
    assert!(matches!(fate(watch), Found::NeverStarted));
    until("the spawner to die", || !is_alive(spawner));
    assert_ends(rig.start(Io::Batch, "echo >> ran").1, Status::Exited(0), None);
    assert_eq!(rig.read("ran"), "\n");
}

fn a_killed_supervisor_leaves_no_process_behind() {
    for is_watched in [true, false] {
        let rig = Rig::new();
        let (handle, watch) = rig.start(Io::Batch, STRAY);
        let stray = rig.pid("stray");
        kill(handle.pid().unwrap(), Signal::KILL);
        let found =
            if is_watched { fate(watch) } else { settle(rig.supervisors.find("job").unwrap()) };
        assert!(matches!(found, Found::Lost), "{found:?}");
        assert!(!is_alive(stray));
    }
}

fn a_stuck_supervisor_does_not_block_orders() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Batch, "echo $PPID > supervisor; exec sleep 120");
    kill(rig.pid("supervisor"), Signal::STOP);
    handle.stop(SIGTERM, AGES).unwrap();
    let refusal = std::iter::repeat_with(|| handle.set_time_limit(None)).find_map(Result::err);
    assert_eq!(refusal.unwrap().kind(), ErrorKind::WouldBlock);
    kill(rig.pid("supervisor"), Signal::CONT);
    assert_ends(watch, Status::Signalled(SIGTERM), Some(Cause::Ordered));
}

fn a_missing_record_proves_nothing_after_a_reboot() {
    let mut rig = Rig::new();
    assert!(matches!(rig.supervisors.find("earlier").unwrap(), Found::NeverStarted));
    fs::write(state_directory(&rig.path("")).join("boot"), "another boot").unwrap();
    for _ in 0..2 {
        rig.restart();
        assert!(matches!(rig.supervisors.find("earlier").unwrap(), Found::Lost));
    }
    rig.run(&rig.job(Io::Batch, "true"));
    rig.restart();
    assert!(matches!(rig.supervisors.find("later").unwrap(), Found::NeverStarted));
}

fn a_record_that_is_used_again_never_tells_of_its_earlier_run() {
    let rig = Rig::new();
    let record = |name: &str| rig.supervisors.script_path(name).with_extension("record");
    rig.run(&rig.job(Io::Batch, "exit 3"));
    let (earlier, mut file) =
        (fs::read(record("job")).unwrap(), fs::File::open(record("job")).unwrap());
    rig.supervisors.forget("job").unwrap();
    rig.run(&Assignment { name: "next".into(), ..rig.job(Io::Batch, "true") });
    assert!(std::io::read_to_string(&mut file).unwrap().contains("next"));

    // As after a power cut that kept the rename and lost the writes.
    fs::write(record("next"), earlier).unwrap();
    assert!(matches!(rig.supervisors.find("next").unwrap(), Found::Lost));
}

trials![
    a_record_that_is_used_again_never_tells_of_its_earlier_run,
    a_job_outlives_its_server_and_the_spawner_does_not,
    a_server_killed_at_any_instant_runs_each_job_once,
    a_killed_spawner_is_replaced_and_its_queue_never_started,
    a_killed_supervisor_leaves_no_process_behind,
    a_stuck_supervisor_does_not_block_orders,
    a_missing_record_proves_nothing_after_a_reboot,
];
