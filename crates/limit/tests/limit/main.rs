//! The interposer, preloaded into real processes that use a fake driver.

#![allow(clippy::unwrap_used)]

mod allocations;
mod conformance;
mod devices;
mod host;
mod job;
mod loading;
mod processes;
