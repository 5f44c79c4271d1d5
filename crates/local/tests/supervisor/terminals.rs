//! Jobs and extra commands on terminals, and clients on terminals of their own.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use berth_api::terminal::Session;
use berth_local::supervisor::*;
use libc::{SIGHUP, SIGTERM};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::pipes::until_blocked;
use crate::rig::*;

const SHELL: &str = "exec bash --norc";

/// The user's terminal, with one program in it.
struct Window {
    master: File,
    slave: File,
    program: Child,
    screen: Vec<u8>,
}

impl Window {
    fn open(program: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        resize(&master, 31, 101);
        let slave = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
        let stream = || slave.try_clone().unwrap();
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(program.get_program()).args(program.get_args());
        command.env("HISTFILE", "").stdin(stream()).stdout(stream()).stderr(stream());
        Self { program: command.spawn().unwrap(), master, slave, screen: Vec::new() }
    }

    fn client(rig: &Rig, handle: &Handle, session: &Session) -> Self {
        let window = Self::open(&rig.client_command(session));
        rig.pass_connection(handle);
        until("raw mode", || window.is_raw());
        window
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn refresh(&mut self) {
        let _ = (&self.master).take(1 << 16).read_to_end(&mut self.screen);
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        until(text, || {
            self.screen.drain(..self.screen.len().saturating_sub(1024));
            self.refresh();
            String::from_utf8_lossy(&self.screen).contains(text)
        });
    }

    fn exit_code(mut self) -> i32 {
        until("the program to exit", || {
            self.refresh();
            self.program.try_wait().unwrap().is_some()
        });
        assert!(!self.is_raw());
        assert!(!fcntl_getfl(&self.slave).unwrap().contains(OFlags::NONBLOCK));
        self.program.wait().unwrap().code().unwrap()
    }
}

fn resize(terminal: &File, ws_row: u16, ws_col: u16) {
    tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

fn a_shell_has_job_control_and_the_size_of_the_window() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Terminal, SHELL);
    let mut window = Window::client(&rig, &handle, &Session::Attach);
    window.press("stty size; sh -c 'echo > asleep; exec sleep 120'\r");
    window.expect("31 101");
    rig.line("asleep");
    window.press("\x1a");
    window.expect("Stopped");

    window.press("kill -9 %1; wait -f %1; until stty size | grep ^40; do sleep 0.01; done\r");
    resize(&window.master, 40, 120);
    window.expect("40 120");
    window.press("exit 5; exit 5\r");
    assert_eq!(window.exit_code(), 5);
    assert_ends(watch, Status::Exited(5), None);
    assert!(rig.read("log").contains("31 101"));
}

fn a_shell_survives_its_clients_and_shows_the_next_what_it_missed() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Terminal, SHELL);
    let attach = || {
        let mut window = Window::client(&rig, &handle, &Session::Attach);
        window.expect("42-");
        window
    };
    let mut first = Window::client(&rig, &handle, &Session::Attach);
    first.press("echo $((6 * 7))-\r");
    first.expect("42-");
    first.press("\x10\x11");
    assert_eq!(first.exit_code(), DETACHED);

    let (hung_up, mut killed, last) = (attach(), attach(), attach());
    kill(hung_up.program.id(), Signal::HUP);
    assert_eq!(hung_up.exit_code(), DETACHED);
    killed.program.kill().unwrap();
    killed.program.wait().unwrap();

    // The shell ignores TERM, yet does not wait for the grace to pass.
    handle.stop(SIGTERM, AGES).unwrap();
    assert_eq!(last.exit_code(), 128 + SIGHUP);
    assert_eq!(ending(watch).cause, Some(Cause::Ordered));
}

fn a_stalled_client_does_not_freeze_the_terminal() {
    let rig = Rig::new();
    let (handle, watch) = rig
        .start(Io::Terminal, "yes $(seq 30) & echo $! > pid; read _; kill $!; wait; echo finished");
    let mut stalled = rig.client(&handle, &Session::Attach);
    until_blocked(rig.pid("pid"));
    let mut second = rig.client(&handle, &Session::Attach);
    second.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(finish(second).1.ends_with("finished\r\n"));
    assert_ends(watch, Status::Exited(0), None);
    stalled.stdin.take();
    assert!(finish(stalled).1.ends_with("finished\r\n"));
}

fn piped_input_ends_with_the_end_of_file_character() {
    let rig = Rig::new();
    let (handle, _) = rig.start(Io::Terminal, SHELL);
    let mut client = rig.client(&handle, &Session::Attach);
    client.stdin.take().unwrap().write_all(b"sleep 0.2; echo $((6 * 7))-; (exit 6)\n").unwrap();
    let (code, screen, _) = finish(client);
    assert!(code == 6 && screen.contains("42-"), "{code}: {screen}");
}

fn a_terminal_job_starts_without_a_client() {
    let rig = Rig::new();
    assert_ends(rig.start(Io::Terminal, "stty size < /dev/tty").1, Status::Exited(0), None);
    assert_eq!(rig.read("log"), "24 80\r\n");
}

fn an_extra_terminal_ends_with_its_client_or_its_job() {
    let rig = Rig::new();
    let (handle, watch) = rig.start(Io::Batch, "until [ -e done ]; do sleep 0.01; done");
    let shell = |file: &str| {
        let mut window = Window::client(&rig, &handle, &exec(&[], 0, true));
        window.press(&format!("echo $$ > {file}; stty size\r"));
        window.expect("31 101");
        (window, rig.pid(file))
    };
    let ((mut leaver, left), (stayer, stayed)) = (shell("left"), shell("stayed"));
    leaver.press("\x10\x11");
    assert_eq!(leaver.exit_code(), DETACHED);
    until("the hang-up", || !is_alive(left));

    rig.write("done", "");
    assert_ends(watch, Status::Exited(0), None);
    assert!(!is_alive(stayed));
    assert!(stayer.exit_code() > 128);
}

fn a_client_in_the_background_runs_on_and_reads_once_in_front() {
    let rig = Rig::new();
    let script = "echo > ready; until [ -e typed ]; do sleep 0.01; done; echo ali''ve; read word; echo got $word";
    let (handle, watch) = rig.start(Io::Pipes, script);
    let client = rig.client_command(&Session::Attach);
    let mut shell = Command::new("bash");
    shell
        .args(["-mc", r#""$@" & until [ -e "$0" ]; do sleep 0.01; done; fg"#])
        .arg(rig.path("front"));
    let mut window = Window::open(shell.arg(client.get_program()).args(client.get_args()));
    window.press("early\r");
    rig.pass_connection(&handle);
    rig.line("ready");
    rig.write("typed", "");
    window.expect("alive");
    rig.write("front", "");
    window.expect("got early");
    assert_eq!(window.exit_code(), 0);
    assert_ends(watch, Status::Exited(0), None);
}

trials![
    a_shell_has_job_control_and_the_size_of_the_window,
    a_shell_survives_its_clients_and_shows_the_next_what_it_missed,
    a_stalled_client_does_not_freeze_the_terminal,
    piped_input_ends_with_the_end_of_file_character,
    a_terminal_job_starts_without_a_client,
    an_extra_terminal_ends_with_its_client_or_its_job,
    a_client_in_the_background_runs_on_and_reads_once_in_front,
];
