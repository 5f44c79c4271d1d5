//! Choosing, of all the places where a request fits, the one that wastes least.

mod mig;

use std::collections::BTreeMap;

use crate::allocation::Part;
use crate::ids::NodeId;
use crate::ledger::Ledger;
use crate::place::Ask;
use crate::request::{DeviceKind, Shape};
use crate::room::Room;
use crate::units::Time;

/// How to choose. All but the first are baselines to compare it with.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Packing {
    /// Learns the mix of requests from those that have arrived.
    #[default]
    Adaptive,
    FirstFit,
    BestFit,
    WorstFit,
    /// Fragmentation gradient descent, which is told every request in advance.
    Fgd(Vec<Shape>),
}

/// Nodes of which a request may use less than the ledger has free, with what it may use.
pub type Narrowed = BTreeMap<NodeId, Room>;

#[derive(Debug, Clone, Default)]
pub struct Packer {
    mig: mig::MigPacker,
}

impl Packer {
    pub fn new(packing: Packing) -> Self {
        Self { mig: mig::MigPacker::new(&packing) }
    }

    /// Notes that `copies` of a request have arrived.
    pub fn learn(&mut self, _ledger: &Ledger, shape: &Shape, copies: usize) {
        self.mig.learn(shape, copies);
    }

    /// Must be told of every node that is new or whose room has changed, before the next choice.
    pub fn update(&mut self, ledger: &Ledger, node: NodeId) {
        self.mig.update(ledger, node);
    }

    /// `None` only if `ask` fits nowhere.
    pub fn choose(
        &mut self,
        ledger: &Ledger,
        ask: Ask<'_>,
        narrowed: &Narrowed,
        now: Time,
    ) -> Option<Part> {
        if matches!(ask.shape.kind, DeviceKind::Mig(_)) {
            return self.mig.choose(ledger, ask, narrowed, now);
        }
        let mut nodes: Vec<_> = ledger.nodes().iter().collect();
        nodes.sort_by_key(|node| node.room().gpus.iter().filter(|gpu| gpu.whole).count());
        nodes
            .into_iter()
            .find_map(|node| ask.place(node, narrowed.get(&node.id()).unwrap_or(node.room())))
    }
}
