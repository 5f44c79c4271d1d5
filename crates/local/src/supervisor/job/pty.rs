//! A pseudo-terminal.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use berth_api::stream::Size;
use rustix::process::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, InputModes, OptionalActions, SpecialCodeIndex, Winsize};

use super::wakers::Wakers;
use crate::supervisor::processes::signal_group;

pub struct Pty {
    pub master: File,
    /// Kept open, so that the terminal lasts even while no process of the job has it open.
    pub slave: File,
}

impl Pty {
    pub fn open(size: Size) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        // Backspace then erases a whole character.
        let mut modes = termios::tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;

        let pty = Self { master: master.into(), slave: slave.into() };
        pty.resize(size);
        Ok(pty)
    }

    pub fn foreground(&self) -> Option<Pid> {
        termios::tcgetpgrp(&self.master).ok()
    }

    /// Asks the foreground program to redraw, even if the size is the same.
    pub fn resize(&self, size: Size) {
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = termios::tcsetwinsize(&self.master, size);
        if let Some(group) = self.foreground() {
            signal_group(group, libc::SIGWINCH);
        }
    }

    /// Types the end-of-file character, unless earlier input is still unread.
    pub fn type_end_of_file(&self) {
        let mut unread = Wakers::default();
        unread.readable(&self.slave);
        unread.at(Instant::now());
        if let (Ok(false), Ok(modes)) = (unread.wait(), termios::tcgetattr(&self.master)) {
            let _ = (&self.master).write(&[modes.special_codes[SpecialCodeIndex::VEOF]]);
        }
    }
}
