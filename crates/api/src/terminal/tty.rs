//! The user's own terminal.

use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use nix::unistd::getpgrp;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr};
use tokio::time::{Instant, sleep_until};

use crate::stream::Size;

const CTRL_P: u8 = 0x10;
const CTRL_Q: u8 = 0x11;
/// How long a Ctrl-P is held back. Shells and editors use it too.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn size() -> Option<Size> {
    let size = [stdin(), stdout(), stderr()].into_iter().find_map(|fd| tcgetwinsize(fd).ok())?;
    (size.ws_row > 0 && size.ws_col > 0).then_some(Size { rows: size.ws_row, columns: size.ws_col })
}

/// `None` if it is not this process's terminal.
pub fn is_in_front_of(terminal: impl AsFd) -> Option<bool> {
    Some(tcgetpgrp(terminal).ok()?.as_raw_pid() == getpgrp().as_raw())
}

pub fn is_in_background() -> bool {
    is_in_front_of(stdin()) == Some(false)
}

/// Restores the terminal when dropped.
pub struct RawMode(Termios);

impl RawMode {
    /// Does nothing unless standard input is a terminal that this process is in front of.
    pub fn enter() -> Option<Self> {
        let original = tcgetattr(stdin()).ok().filter(|_| !is_in_background())?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).ok()?;
        Some(Self(original))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // A shell that has taken the terminal back has set its own modes.
        if !is_in_background() {
            let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
        }
    }
}

/// Watches for Ctrl-P Ctrl-Q.
#[derive(Default)]
pub struct DetachKeys {
    after_ctrl_p: bool,
    held_until: Option<Instant>,
}

impl DetachKeys {
    /// Passes on the keys that are meant for the job, and breaks on detaching.
    pub fn filter(&mut self, keys: &[u8], passed: &mut BytesMut) -> ControlFlow<()> {
        for &key in keys {
            if self.after_ctrl_p && key == CTRL_Q {
                return ControlFlow::Break(());
            }
            self.release(passed);
            self.after_ctrl_p = key == CTRL_P;
            if self.after_ctrl_p {
                self.held_until = Some(Instant::now() + PATIENCE);
            } else {
                passed.put_u8(key);
            }
        }
        ControlFlow::Continue(())
    }

    /// Resolves when a held Ctrl-P is due to be [released](Self::release).
    pub async fn patience_ends(&self) {
        match self.held_until {
            Some(deadline) => sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }

    pub fn release(&mut self, passed: &mut BytesMut) {
        if self.held_until.take().is_some() {
            passed.put_u8(CTRL_P);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_keys_in_a_row_detach() {
        let (mut keys, mut passed) = (DetachKeys::default(), BytesMut::new());
        assert!(keys.filter(b"\x11\x10a\x11\x10\x10", &mut passed).is_continue());
        assert_eq!(&passed[..], b"\x11\x10a\x11\x10");
        assert!(keys.filter(b"\x11", &mut passed).is_break());
    }
}
