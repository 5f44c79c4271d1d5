//! The Kubernetes engine, put together.

mod replica;

pub use self::replica::{Replica, StartError, Webhook};
