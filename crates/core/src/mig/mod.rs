//! Multi-Instance GPU: which instances a card can hold, and where.

mod geometry;
mod request;

pub use geometry::{CiProfile, GiProfile, MigGeometry, Slot};
pub use request::{GiChoice, MigRequest, MigSyntaxError};
