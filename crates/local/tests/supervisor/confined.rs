//! Jobs in cgroups, and jobs of other users. These need root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use berth_confine::{Confiner, Limits, Options, as_user};
use berth_local::supervisor::*;
use rustix::process::Signal;

use crate::rig::*;

const NOBODY: u32 = 65534;
const DAEMON: u32 = 1;

/// Anyone may write in its directory.
fn shared_rig() -> Rig {
    let rig = Rig::new();
    fs::set_permissions(rig.path(""), Permissions::from_mode(0o777)).unwrap();
    rig
}

fn nobodys(rig: &Rig, io: Io, script: &str) -> Assignment {
    Assignment { owner: Some(NOBODY), ..rig.job(io, script) }
}

fn confiner(rig: &Rig) -> Confiner {
    Confiner::detect(&Options {
        name: rig.path("").display().to_string(),
        driver_root: rig.path(""),
    })
}

fn a_job_has_its_owners_ids_and_no_capabilities() {
    let rig = shared_rig();
    let script = "id; id -ru; grep -E 'Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2 | uniq";
    rig.run(&nobodys(&rig, Io::Batch, script));
    let id = Command::new("id").arg(NOBODY.to_string()).output().unwrap().stdout;
    assert_eq!(rig.read("log"), format!("{}{NOBODY}\n{:016}\n", String::from_utf8(id).unwrap(), 0));
}

fn only_the_owner_reads_the_script_and_only_root_the_rest() {
    let rig = shared_rig();
    let text = "echo $0 > /dev/stdout; exec sleep 120";
    let program = Program::Script { text: text.into(), arguments: Vec::new() };
    let job = Assignment { program, ..nobodys(&rig, Io::Batch, "") };
    let (handle, watch) = rig.supervisors.start(&job).unwrap();
    let script = rig.supervisors.script_path("job");
    assert_eq!(rig.line("log"), script.display().to_string());

    let files = [&script, &script.with_extension("record"), &rig.path("log")];
    let readable = |uid| as_user(uid, || files.map(|file| fs::read(file).is_ok())).unwrap();
    assert_eq!((readable(NOBODY), readable(DAEMON)), ([true, false, false], [false; 3]));
    assert!(as_user(DAEMON, || fs::write(files[2], "")).unwrap().is_err());
    assert_eq!(script.with_extension("sock").metadata().unwrap().mode() & 0o077, 0);
    handle.stop(libc::SIGKILL, AGES).unwrap();
    ending(watch);
}

fn an_owner_can_reopen_their_pipes_and_terminal() {
    for io in [Io::Pipes, Io::Terminal] {
        let rig = shared_rig();
        let job =
            nobodys(&rig, io, "set -e; echo a > /dev/stdout; echo b > /dev/stderr; : < /dev/stdin");
        let (handle, watch) = rig.supervisors.start(&job).unwrap();
        assert_eq!(finish(rig.client(&handle, &berth_api::terminal::Session::Attach)).0, 0);
        assert_ends(watch, Status::Exited(0), None);
    }
}

fn what_a_user_names_is_reached_with_their_rights() {
    let rig = shared_rig();
    rig.write("roots", "precious");
    fs::set_permissions(rig.path("roots"), Permissions::from_mode(0o664)).unwrap();
    symlink("roots", rig.path("link")).unwrap();
    fs::create_dir(rig.path("private")).unwrap();
    fs::copy("/bin/true", rig.path("private/present")).unwrap();
    fs::set_permissions(rig.path("private"), Permissions::from_mode(0o770)).unwrap();

    let job = || nobodys(&rig, Io::Batch, "echo hello");
    let writing = |path: &str| Assignment {
        output: Output { path: path.into(), is_users: true, append: false },
        ..job()
    };
    for job in [
        writing("link"),
        Assignment { directory: rig.path("private").into(), ..job() },
        Assignment { program: command(&["private/present"]), ..job() },
        Assignment { program: command(&["private/absent"]), ..job() },
    ] {
        let status = rig.run(&job).status;
        assert!(format!("{status:?}").contains("Permission denied"), "{status:?}");
        rig.supervisors.forget("job").unwrap();
    }
    assert_eq!(rig.read("roots"), "precious");
    rig.run(&writing("own"));
    assert_eq!(
        (rig.path("own").metadata().unwrap().uid(), rig.read("own")),
        (NOBODY, "hello\n".into())
    );
}

fn the_ending_tells_of_a_want_of_memory() {
    let rig = Rig::new();
    let confiner = confiner(&rig);
    for (size, expected) in
        [("4M", (Status::Exited(0), false)), ("256M", (Status::Signalled(9), true))]
    {
        let mut job =
            rig.job(Io::Batch, &format!("exec dd if=/dev/zero of=/dev/null bs={size} count=1"));
        let limits = Limits { memory_bytes: Some(32 << 20), ..Limits::default() };
        job.tasks[0].group = confiner.create("job", &limits).unwrap();
        let ending = rig.run(&job);
        confiner.remove("job").unwrap();
        rig.supervisors.forget("job").unwrap();
        assert_eq!((ending.status, ending.out_of_memory), expected);
    }
}

fn a_cgroup_holds_extra_commands_and_processes_that_hide() {
    let rig = shared_rig();
    let confiner = confiner(&rig);
    let script = "(prlimit --locks=1 setsid sleep 120 & echo $! > stray); exec sleep 120";
    let mut job = nobodys(&rig, Io::Batch, script);
    job.tasks[0].group = confiner.create("job", &Limits::default()).unwrap();
    let (handle, watch) = rig.supervisors.start(&job).unwrap();
    let (stray, supervisor) = (rig.pid("stray"), handle.pid().unwrap());
    until("the stray to hide", || status_of(stray, "Name:") == "sleep");

    let cgroups = |pid| fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let extra = exec(&["sh", "-c", "id -u; cat /proc/self/cgroup"], 0, false);
    assert_eq!(finish(rig.client(&handle, &extra)).1, format!("{NOBODY}\n{}", cgroups(stray)));
    assert_ne!(cgroups(stray), cgroups(supervisor));

    kill(supervisor, Signal::KILL);
    assert!(matches!(fate(watch), Found::Lost) && is_alive(stray));
    confiner.remove("job").unwrap();
    until("the stray to die", || !is_alive(stray));
}

trials![
    ignored:
    a_job_has_its_owners_ids_and_no_capabilities,
    only_the_owner_reads_the_script_and_only_root_the_rest,
    an_owner_can_reopen_their_pipes_and_terminal,
    what_a_user_names_is_reached_with_their_rights,
    the_ending_tells_of_a_want_of_memory,
    a_cgroup_holds_extra_commands_and_processes_that_hide,
];
