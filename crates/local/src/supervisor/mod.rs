//! One process per job that outlives the server, owns the job's processes and records their exit.

mod assignment;

pub use assignment::{Assignment, Cause, Ending, Io, Output, Program, Status, Task};
