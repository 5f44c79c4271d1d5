//! The types that cross Berth's HTTP API, and a client for it.

pub mod socket;
pub mod stream;
pub mod terminal;
mod text;

pub use text::OsText;
