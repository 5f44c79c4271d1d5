//! The server: one controller that decides and records, an engine that acts, and the HTTP API.

mod caller;
pub mod config;
mod controller;
pub mod engine;
pub mod home;
mod http;
mod notify;
mod reload;
mod serve;

pub use controller::devices;
pub use http::openapi;
pub use serve::{Leftovers, ServeError, Server, Setup};
