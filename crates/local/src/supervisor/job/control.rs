//! The supervisor's connections from servers, past and present.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;

use rustix::net::{Shutdown, accept_with, shutdown};

use super::wakers::Wakers;
use crate::supervisor::packet::{self, Order};

/// Dropping it tells the server that the record is final.
pub struct Control {
    listener: OwnedFd,
    servers: Vec<OwnedFd>,
}

impl Control {
    pub fn new(listener: OwnedFd) -> Self {
        Self { listener, servers: Vec::new() }
    }

    pub fn wake_on<'a>(&'a self, wakers: &mut Wakers<'a>) {
        wakers.readable(&self.listener);
        self.servers.iter().for_each(|server| wakers.readable(server));
    }

    /// The orders that have arrived, each with the descriptor that came with it.
    pub fn orders(&mut self) -> Vec<(Order, Option<OwnedFd>)> {
        self.servers.extend(accept_with(&self.listener, packet::FLAGS));
        let mut orders = Vec::new();
        self.servers.retain(|server| {
            loop {
                match packet::receive(server) {
                    Ok(Some(mut packet)) => {
                        let order = serde_json::from_slice(&packet.bytes).ok();
                        orders.extend(order.map(|order| (order, packet.descriptors.pop())));
                    }
                    Ok(None) => return false,
                    Err(error) => return error.kind() == ErrorKind::WouldBlock,
                }
            }
        });
        orders
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        // After a very short job, the spawner may not have closed its copy yet.
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}
