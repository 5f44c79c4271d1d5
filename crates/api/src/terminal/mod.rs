//! The client's end of a [stream](crate::stream): joins this process's standard streams to a job.

mod signals;
mod stdio;
mod tty;

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;

use bytes::{Bytes, BytesMut};
use nix::libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::ReadHalf;
use tokio::signal::unix::{SignalKind, signal};

pub use self::signals::Signals;
pub use self::stdio::{CHUNK, Input, start_printer};
use self::tty::DetachKeys;
pub use self::tty::{RawMode, is_in_background, is_in_front_of, size};
pub use crate::stream::Session;
use crate::stream::{Channel, Frame, Message, Open};

const INTERRUPTS_TO_KILL: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The code is the status, 128 plus a signal, 124 for a time limit, or 125 to 127 if the
    /// command never ran.
    Ended {
        exit_code: i32,
    },
    /// The user left a terminal.
    Detached,
    Refused(String),
    /// The connection ended without a result.
    Dropped,
}

/// Carries input, output and signals until the session is over.
pub async fn relay(
    mut stream: UnixStream,
    session: Session,
    signals: &mut Signals,
) -> io::Result<Outcome> {
    let mut window_changes = signal(SignalKind::window_change())?;
    let mut relay = Relay::default();
    let term = std::env::var("TERM").ok();
    let is_redirected = !io::stdout().is_terminal();
    relay.send(Message::Open(Open { session, size: tty::size(), term, is_redirected }));
    // Should this fail, the reason is still there to be read.
    let _ = stream.write_all_buf(&mut relay.outbox).await;

    let (socket, mut writer) = stream.split();
    let mut frames = Frames { socket, buffer: BytesMut::new() };
    relay.is_terminal = tokio::select! {
        biased;
        frame = frames.next() => match frame? {
            Some(Frame::Message(Message::Opened { terminal })) => terminal,
            Some(Frame::Message(Message::Refused { reason })) => return Ok(Outcome::Refused(reason)),
            _ => return Ok(Outcome::Dropped),
        },
        number = signals.next() => return Ok(Outcome::Ended { exit_code: 128 + number }),
    };
    relay.go_raw();
    let mut input = stdio::Input::start()?;
    let (printer, mut print_failures) = stdio::start_printer()?;

    // Once the outcome is known, what remains is to let the printer finish.
    let mut printer = Some(printer);
    let mut outcome = Outcome::Dropped;
    loop {
        let next_frame = async {
            let room = printer.clone()?.reserve_owned().await.ok()?;
            Some((frames.next().await, room))
        };
        tokio::select! {
            Some((frame, room)) = next_frame => match frame? {
                Some(Frame::Data(channel, data)) => drop(room.send((channel, data))),
                Some(Frame::Message(Message::Credit { bytes })) => relay.add_credit(bytes),
                Some(Frame::Message(Message::Ended { exit_code })) => {
                    outcome = Outcome::Ended { exit_code };
                    printer = None;
                }
                Some(Frame::Message(_)) => {}
                None => printer = None,
            },
            failure = print_failures.recv() => match failure {
                None => return Ok(outcome),
                Some(_) if relay.is_terminal && printer.is_some() => return Ok(Outcome::Detached),
                Some((channel, error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                    relay.send(Message::Close { channel });
                }
                Some((_, error)) => return Err(error),
            },
            written = writer.write_buf(&mut relay.outbox), if !relay.outbox.is_empty() => {
                // A job that no longer listens may still have said how it ended.
                if written.is_err() {
                    relay.outbox.clear();
                }
            }
            data = input.next(), if relay.wants_input() => {
                if relay.take_input(data).is_break() {
                    return Ok(Outcome::Detached);
                }
            }
            () = relay.detach_keys.patience_ends() => relay.release_held_key(),
            _ = window_changes.recv(), if relay.is_terminal => relay.send_size(),
            number = signals.next() => match number {
                _ if printer.is_none() => return Ok(outcome),
                SIGHUP | SIGTERM if relay.is_terminal => return Ok(Outcome::Detached),
                // Asking again after the kill means that the output or the job is stuck.
                _ if relay.interrupts == INTERRUPTS_TO_KILL => {
                    return Ok(Outcome::Ended { exit_code: 128 + SIGKILL });
                }
                _ => relay.forward(number),
            },
        }
    }
}

struct Frames<'a> {
    socket: ReadHalf<'a>,
    buffer: BytesMut,
}

impl Frames<'_> {
    /// Safe to cancel. Gives nothing once the connection has ended.
    async fn next(&mut self) -> io::Result<Option<Frame>> {
        loop {
            if let Some(frame) = Frame::decode(&mut self.buffer)? {
                return Ok(Some(frame));
            }
            self.buffer.reserve(stdio::CHUNK);
            if !matches!(self.socket.read_buf(&mut self.buffer).await, Ok(1..)) {
                return Ok(None);
            }
        }
    }
}

/// All that goes from the user to the job.
#[derive(Default)]
struct Relay {
    is_terminal: bool,
    outbox: BytesMut,
    /// Input that waits for credit.
    unsent: BytesMut,
    credit: usize,
    input_ended: bool,
    interrupts: u32,
    raw_mode: Option<RawMode>,
    detach_keys: DetachKeys,
}

impl Relay {
    fn send(&mut self, message: Message) {
        message.encode(&mut self.outbox);
    }

    fn send_size(&mut self) {
        if let Some(size) = tty::size() {
            self.send(Message::Resize(size));
        }
    }

    fn forward(&mut self, number: i32) {
        self.interrupts += u32::from(number == SIGINT && !self.is_terminal);
        let number = if self.interrupts == INTERRUPTS_TO_KILL { SIGKILL } else { number };
        self.send(Message::Signal { number });
    }

    fn go_raw(&mut self) {
        if self.is_terminal && self.raw_mode.is_none() {
            self.raw_mode = RawMode::enter();
        }
    }

    fn wants_input(&self) -> bool {
        self.unsent.is_empty() && !self.input_ended
    }

    /// Breaks if the user leaves the terminal.
    fn take_input(&mut self, data: Option<Bytes>) -> ControlFlow<()> {
        // A client started in the background learns only from input that it has been brought back.
        self.go_raw();
        match (data, self.raw_mode.is_some()) {
            (Some(keys), true) => self.detach_keys.filter(&keys, &mut self.unsent)?,
            (Some(data), false) => self.unsent.extend_from_slice(&data),
            // A raw terminal ends only by hanging up, which must not log the user's shell out.
            (None, true) => return ControlFlow::Break(()),
            (None, false) => {
                self.input_ended = true;
                self.send(Message::Close { channel: Channel::Stdin });
            }
        }
        self.send_input();
        ControlFlow::Continue(())
    }

    fn release_held_key(&mut self) {
        self.detach_keys.release(&mut self.unsent);
        self.send_input();
    }

    fn add_credit(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_add(bytes);
        self.send_input();
    }

    fn send_input(&mut self) {
        let data = self.unsent.split_to(self.credit.min(self.unsent.len()));
        if !data.is_empty() {
            self.credit -= data.len();
            Channel::Stdin.encode(&data, &mut self.outbox);
        }
    }
}
