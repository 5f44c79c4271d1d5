//! A real pseudo-terminal, with a command on it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::retry;

pub struct Terminal {
    keyboard: File,
    screen: Vec<u8>,
    pub client: Child,
}

impl Terminal {
    pub fn open(mut command: Command) -> Self {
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
        let client = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { keyboard: master.into(), screen: Vec::new(), client }
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        retry(Duration::from_millis(20), Duration::from_secs(120), || {
            self.keyboard.read_to_end(&mut self.screen).ok();
            let screen = String::from_utf8_lossy(&self.screen).into_owned();
            if screen.contains(text) { Ok(()) } else { Err(screen) }
        });
    }
}
