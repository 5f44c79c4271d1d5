//! Drives the planner with traces. It holds no policy, so its results are those of a server.
//!
//! [`pack`] and [`mig`] offer requests that cannot wait, and [`replay`] runs a [`trace`] through
//! the queue. Each ends in a [`report`].

mod cell;
mod cluster;
pub mod mig;
pub mod pack;
pub mod replay;
pub mod report;
mod source;
mod table;
pub mod trace;

pub use cell::parse_date;
pub use cluster::{Cluster, MOST_GPUS};
pub use source::{InputError, Source};
