//! Interactive shells, driven through a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::lab::{Lab, eventually};

struct Terminal {
    keyboard: File,
    screen: Vec<u8>,
    client: Child,
}

impl Terminal {
    fn open(lab: &Lab, line: &str) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let end = || {
            File::from(
                rustix::fs::open(
                    &name,
                    OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
                    Mode::empty(),
                )
                .unwrap(),
            )
        };
        let client = lab.command(line).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { keyboard: master.into(), screen: Vec::new(), client }
    }

    fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        eventually(|| {
            self.keyboard.read_to_end(&mut self.screen).ok();
            let screen = String::from_utf8_lossy(&self.screen).into_owned();
            if screen.contains(text) { Ok(()) } else { Err(screen) }
        });
    }
}

#[test]
fn a_shell_survives_a_dropped_connection_and_is_resumed() {
    let mut lab = Lab::with_virtual("a100-40gb:1");
    lab.set("PS1", "prompt>");
    lab.set("SHELL", "/bin/sh");
    let mut first = Terminal::open(&lab, "run --pty --mig 1 -- sh");
    first.expect("prompt>");
    first.type_keys("kept=$((6 * 7)); stty size\r");
    first.expect("31 97");
    first.client.kill().and_then(|()| first.client.wait()).unwrap();

    let mut second = Terminal::open(&lab, "exec 1");
    second.expect("prompt>");
    second.type_keys("echo job-$BERTH_JOB_ID-$kept-; exit\r");
    second.expect("job-1--");
    assert!(second.client.wait().unwrap().success());

    let mut detached = Terminal::open(&lab, "attach 1");
    detached.expect("31 97");
    detached.type_keys("\x10\x11");
    detached.expect("`berth attach 1` resumes it");
    assert!(detached.client.wait().unwrap().success());

    let mut resumed = Terminal::open(&lab, "attach 1");
    resumed.expect("31 97");
    resumed.type_keys("exit $kept\r");
    assert_eq!(resumed.client.wait().unwrap().code(), Some(42));
}

#[test]
fn a_batch_job_cannot_be_attached() {
    let lab = Lab::new();
    lab.start("");
    let said = lab.berth("attach 1");
    assert!(said.status == 2 && said.stderr.contains("berth logs -f 1"), "{said:?}");
}

#[test]
fn ctrl_c_breaks_a_shell_loop_of_runs() {
    let mut lab = Lab::new();
    lab.set("PS1", "prompt>");
    lab.set("BERTH", crate::lab::BERTH);
    let mut shell = Terminal::open(&lab, "run --pty --cpus 0.1 -- bash --norc");
    shell.expect("prompt>");
    shell.type_keys(
        "for i in 1 2; do $BERTH run --cpus 0.1 -- sh -c 'echo in-$0; exec sleep 600' $i; done\r",
    );
    shell.expect("in-1");
    shell.type_keys("\x03");
    lab.await_state(2, "cancelled");
    shell.type_keys("echo status-$?\r");
    shell.expect("status-130");
    assert_eq!(lab.berth("show 3").status, 2);
}
