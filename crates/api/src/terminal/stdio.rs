//! The standard streams, each direction on a thread of its own.
//!
//! They are shared with other processes and so cannot be made non-blocking. Tokio's own would
//! keep the runtime from shutting down while a read or write is blocked.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::{SigSet, Signal};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::stdio::{stderr, stdin, stdout};
use tokio::sync::mpsc;

use super::tty;
use crate::stream::Channel;

pub const CHUNK: usize = 64 << 10;
/// Nothing tells a running process that it has been brought to the foreground.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub struct Input {
    chunks: mpsc::Receiver<Bytes>,
    /// Closing it ends the thread, which would otherwise take input meant for a later reader.
    _wanted: PipeWriter,
}

impl Input {
    pub fn start() -> io::Result<Self> {
        let (unwanted, _wanted) = io::pipe()?;
        let (sender, chunks) = mpsc::channel(1);
        thread::Builder::new().spawn(move || {
            // A read from the background now fails, where it would have stopped the process.
            let _ = SigSet::from(Signal::SIGTTIN).thread_block();
            while read(&unwanted).is_some_and(|chunk| sender.blocking_send(chunk).is_ok()) {}
        })?;
        Ok(Self { chunks, _wanted })
    }

    /// Gives nothing at the end of the input.
    pub async fn next(&mut self) -> Option<Bytes> {
        self.chunks.recv().await
    }
}

fn read(unwanted: &PipeReader) -> Option<Bytes> {
    let (stdin, mut chunk) = (stdin(), Vec::with_capacity(CHUNK));
    loop {
        let mut sources =
            [PollFd::new(unwanted, PollFlags::IN), PollFd::new(&stdin, PollFlags::IN)];
        retry_on_intr(|| poll(&mut sources, None)).ok()?;
        if !sources[0].revents().is_empty() {
            return None;
        }
        match rustix::io::read(stdin, spare_capacity(&mut chunk)) {
            Ok(1..) => return Some(chunk.into()),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(Errno::IO) if tty::is_in_background() => thread::sleep(BACKGROUND_PAUSE),
            Ok(0) | Err(_) => return None,
        }
    }
}

type Printer = mpsc::Sender<(Channel, Bytes)>;
type Failures = mpsc::UnboundedReceiver<(Channel, io::Error)>;

/// The failures end once the printer has been dropped and all its output is written.
pub fn start_printer() -> io::Result<(Printer, Failures)> {
    let (printer, mut chunks): (Printer, _) = mpsc::channel(2);
    let (report, failures) = mpsc::unbounded_channel();
    thread::Builder::new().spawn(move || {
        while let Some((channel, data)) = chunks.blocking_recv() {
            let target = if channel == Channel::Stderr { stderr() } else { stdout() };
            if let Err(error) = write_all(target, &data) {
                let _ = report.send((channel, error));
            }
        }
    })?;
    Ok((printer, failures))
}

fn write_all(target: BorrowedFd<'_>, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        match retry_on_intr(|| rustix::io::write(target, data)) {
            Ok(written) => data = &data[written..],
            // Another process has made the stream non-blocking.
            Err(Errno::AGAIN) => {
                retry_on_intr(|| poll(&mut [PollFd::new(&target, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
