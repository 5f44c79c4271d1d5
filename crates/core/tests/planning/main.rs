//! The planner on machines that exist only as data.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod cores;
mod dice;
mod evictions;
mod gangs;
mod machines;
mod outlooks;
mod quotas;
mod reservations;
mod turns;
mod mig;
mod packing;
mod queue;
mod refusals;
mod shares;
mod shortages;
mod simulation;
mod site;
mod whole;
