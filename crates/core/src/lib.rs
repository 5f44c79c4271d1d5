//! What Berth decides, free of files, clocks and engines.

pub mod inventory;
pub mod mig;
pub mod model;
pub mod units;
