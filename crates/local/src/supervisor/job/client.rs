//! A connection to a client. Nothing here blocks.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use berth_api::stream::{Channel, Frame, Message};
use bytes::{Buf, BytesMut};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::wakers::Wakers;

pub const CHUNK: usize = 64 << 10;
/// How much may wait here in each direction.
pub const WINDOW: usize = 128 << 10;

pub struct Client {
    socket: OwnedFd,
    inbox: BytesMut,
    outbox: BytesMut,
    is_gone: bool,
    /// When it last took output, or had none to take.
    pub last_progress: Instant,
}

impl Client {
    pub fn new(socket: OwnedFd) -> Self {
        let (inbox, outbox) = (BytesMut::new(), BytesMut::new());
        Self { socket, inbox, outbox, is_gone: false, last_progress: Instant::now() }
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone
    }

    pub fn is_full(&self) -> bool {
        self.outbox.len() >= WINDOW
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty() && !self.is_gone
    }

    pub fn disown(&mut self) {
        self.is_gone = true;
    }

    pub fn wake_on<'a>(&'a self, wakers: &mut Wakers<'a>) {
        wakers.readable(&self.socket);
        self.wake_on_room(wakers);
    }

    pub fn wake_on_room<'a>(&'a self, wakers: &mut Wakers<'a>) {
        if !self.outbox.is_empty() {
            wakers.writable(&self.socket);
        }
    }

    /// Reads what has arrived, for [`Self::next_frame`] to take.
    pub fn receive(&mut self) {
        let mut chunk = Vec::with_capacity(CHUNK);
        match recv(&self.socket, spare_capacity(&mut chunk), RecvFlags::DONTWAIT) {
            Ok((1.., _)) => self.inbox.extend_from_slice(&chunk),
            Err(Errno::AGAIN) => {}
            Ok(_) | Err(_) => self.is_gone = true,
        }
    }

    pub fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        Frame::decode(&mut self.inbox)
    }

    pub fn tell(&mut self, message: Message) {
        message.encode(&mut self.outbox);
    }

    pub fn show(&mut self, channel: Channel, data: &[u8]) {
        if self.outbox.is_empty() {
            self.last_progress = Instant::now();
        }
        channel.encode(data, &mut self.outbox);
    }

    pub fn flush(&mut self) {
        while self.has_unsent() {
            match send(&self.socket, &self.outbox, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => {
                    self.outbox.advance(sent);
                    self.last_progress = Instant::now();
                }
                Err(Errno::AGAIN) => return,
                Err(_) => self.is_gone = true,
            }
        }
    }
}
