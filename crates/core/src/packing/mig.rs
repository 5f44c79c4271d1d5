//! Choosing the card and the position for MIG devices.

use super::{Narrowed, Packing};
use crate::allocation::Part;
use crate::ledger::Ledger;
use crate::place::Ask;
use crate::request::Shape;
use crate::units::Time;

#[derive(Debug, Clone, Default)]
pub(super) struct MigPacker;

impl MigPacker {
    pub(super) fn new(_packing: &Packing) -> Self {
        Self
    }

    pub(super) fn learn(&mut self, _shape: &Shape, _copies: usize) {}

    pub(super) fn choose(
        &mut self,
        ledger: &Ledger,
        ask: Ask<'_>,
        narrowed: &Narrowed,
        _now: Time,
    ) -> Option<Part> {
        ledger
            .nodes()
            .iter()
            .find_map(|node| ask.place(node, narrowed.get(&node.id()).unwrap_or(node.room())))
    }
}
