//! The engine that runs jobs as processes on this machine.

mod checks;
pub mod container;
mod engine;
mod launch;
pub mod supervisor;
mod worker;

pub use engine::{LocalEngine, inspect};
