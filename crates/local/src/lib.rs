//! The engine that runs jobs as processes on this machine.

pub mod supervisor;
