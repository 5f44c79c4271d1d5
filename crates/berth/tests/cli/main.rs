//! The `berth` binary, used as people use it, with real servers and real processes.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod devices;
mod http;
mod lab;
mod nvml;
mod running;
mod server;
mod terminals;
