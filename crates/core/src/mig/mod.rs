//! Multi-Instance GPU: which instances a card can hold, and where.

mod geometry;

pub use geometry::{CiProfile, GiProfile, MigGeometry, Slot};
