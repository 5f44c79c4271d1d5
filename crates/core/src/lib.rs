//! What Berth decides, free of files, clocks and engines.
//!
//! The [`ledger`] knows who holds what, and sums it up as each node's [`room`]. [`place`] finds
//! devices in a room, and the [`planner`] decides whose turn it is. A job that gets nothing gets
//! a [`reason`].

pub mod allocation;
pub mod collective;
pub mod dependency;
pub mod hostlist;
pub mod ids;
pub mod inventory;
pub mod ledger;
pub mod mig;
pub mod model;
pub mod packing;
pub mod place;
pub mod planner;
pub mod policy;
pub mod power;
pub mod reason;
pub mod request;
pub mod room;
pub mod topology;
pub mod traffic;
pub mod units;
pub mod words;
