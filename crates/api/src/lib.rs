//! The types that cross Berth's HTTP API, and a client for it.

pub mod socket;
pub mod stream;
mod text;

pub use text::OsText;
