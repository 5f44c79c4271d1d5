//! The planner on machines that exist only as data.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod cores;
mod machines;
mod mig;
mod packing;
mod queue;
mod refusals;
mod shares;
mod shortages;
mod whole;
