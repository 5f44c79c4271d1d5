//! Keeps two servers from booking one GPU.
//!
//! The lock is an abstract Unix socket. It needs no directory that every user can write, the kernel
//! frees it when its holder dies, and whoever connects is told who the holder is.

use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::host::user_name;

const BACKLOG: i32 = 128;

#[derive(Debug)]
pub(crate) struct GpuLock {
    uuid: String,
    socket: Option<OwnedFd>,
}

impl GpuLock {
    pub fn new(uuid: &str) -> Self {
        Self { uuid: uuid.to_owned(), socket: None }
    }

    /// Takes or keeps the lock, or says who has it.
    pub fn hold(&mut self) -> std::result::Result<(), String> {
        if let Some(socket) = &self.socket {
            // Those who asked have their answer, but would fill the backlog.
            for _ in 0..BACKLOG {
                let Ok(_asker) = net::accept_with(socket, SocketFlags::CLOEXEC) else { break };
            }
            return Ok(());
        }
        match self.listen() {
            Ok(socket) => self.socket = Some(socket),
            Err(Errno::ADDRINUSE) => {
                let holder = self.holder().unwrap_or_default();
                return Err(format!("another Berth server{holder} manages it"));
            }
            Err(error) => return Err(format!("it could not be locked: {error}")),
        }
        Ok(())
    }

    fn listen(&self) -> Result<OwnedFd> {
        let (socket, address) = self.endpoint()?;
        net::bind(&socket, &address)?;
        net::listen(&socket, BACKLOG)?;
        Ok(socket)
    }

    fn holder(&self) -> Option<String> {
        let (socket, address) = self.endpoint().ok()?;
        net::connect(&socket, &address).ok()?;
        let peer =
            nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials);
        let peer = peer.ok()?;
        let user = user_name(peer.uid());
        Some(match peer.pid() {
            // It is in another PID namespace.
            0 => format!(" (run by {user})"),
            pid => format!(" (process {pid}, run by {user})"),
        })
    }

    fn endpoint(&self) -> Result<(OwnedFd, SocketAddrUnix)> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        let name = format!("berth/gpu/{}", self.uuid);
        Ok((socket, SocketAddrUnix::new_abstract_name(name.as_bytes())?))
    }
}
