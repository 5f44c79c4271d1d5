//! Holds a job to its share of a GPU's memory.
//!
//! The crate carries a small library, the interposer, which stands between a job and the CUDA
//! driver. [`install`] writes it out, [`Ledger::create`] states a job's limits, and
//! [`environment`] gives the variables that bring the two into the job.

#[path = "../interposer/src/layout.rs"]
mod layout;
mod ledger;
mod preload;

pub use ledger::{DeviceLimit, Ledger, Usage};
pub use preload::{VARIABLES, container_ledger, environment, install};
