//! What the supervisor's loop sleeps on.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Gathered afresh for each sleep.
#[derive(Default)]
pub struct Wakers<'a> {
    descriptors: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

impl<'a> Wakers<'a> {
    pub fn readable(&mut self, source: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(source, PollFlags::IN));
    }

    pub fn writable(&mut self, sink: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(sink, PollFlags::OUT));
    }

    pub fn at(&mut self, time: Instant) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }

    /// Returns whether a descriptor is ready.
    pub fn wait(mut self) -> io::Result<bool> {
        let timeout = self.deadline.map(|time| time.saturating_duration_since(Instant::now()));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut self.descriptors, timeout.as_ref()) {
            Err(Errno::INTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}
