//! Turns an allocation into prepared devices, and undoes it.
//!
//! A [`Node`] is one machine. It keeps books of its own, carves what its jobs were given, and
//! reports what it sees of each GPU. It knows no engine, and every call is synchronous.

mod card;
mod environment;
mod error;
mod host;
mod lock;
mod node;
mod settings;

pub use environment::JOB_VARIABLES;
pub use error::PrepareError;
pub use host::Host;
pub use node::{Access, Node, Prepared};
pub use settings::{MigSwitching, Settings};
