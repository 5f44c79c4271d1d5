//! A node's room, reduced to what a choice between nodes depends on.

use crate::inventory::{GpuSpec, NodeSpec};
use crate::request::{DeviceKind, Shape};
use crate::room::{GpuRoom, Room};
use crate::units::{Mib, MilliCpus};

/// Gaps and shares are compared in hundredths of their card.
pub(super) const STEPS: usize = 100;

/// The gap of a card in use that has `share` free.
pub(super) fn steps(share: Mib, capacity: Mib) -> usize {
    (share.0.saturating_mul(STEPS as u64) / capacity.0.max(1)).min(STEPS as u64 - 1) as usize
}

/// The kinds of card that the cluster has. No request can tell two cards of one kind apart.
#[derive(Debug, Clone, Default)]
pub(super) struct Kinds(Vec<GpuSpec>);

impl Kinds {
    pub(super) fn all(&self) -> &[GpuSpec] {
        &self.0
    }

    /// For each kind, whether `shape` may run on it.
    pub(super) fn accepted_by(&self, shape: &Shape) -> Vec<bool> {
        self.0.iter().map(|card| shape.accepts(card)).collect()
    }

    /// The kind of each of a node's cards.
    pub(super) fn register(&mut self, node: &NodeSpec) -> Vec<usize> {
        let kind_of = |card: &GpuSpec| {
            let known = self.0.iter().position(|kind| {
                (&kind.model, kind.total_memory, kind.capacity())
                    == (&card.model, card.total_memory, card.capacity())
            });
            known.unwrap_or_else(|| {
                self.0.push(card.clone());
                self.0.len() - 1
            })
        };
        node.gpus.iter().map(kind_of).collect()
    }
}

/// A card with room for a whole job or a share. The order is tightest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Card {
    pub is_idle: bool,
    /// Whether MIG would have to be turned off first.
    pub needs_switch: bool,
    pub share: Mib,
    pub capacity: Mib,
    pub kind: usize,
    /// Follows from the rest, but is read too often to divide for it each time.
    gap: u8,
}

impl Card {
    pub(super) fn new(kind: usize, spec: &GpuSpec, room: &GpuRoom) -> Option<Self> {
        let (is_idle, share, capacity) = (room.whole, room.share, spec.capacity().max(Mib(1)));
        let gap = if is_idle { STEPS } else { steps(share, capacity) } as u8;
        let card = Self { is_idle, needs_switch: room.mig_is_on, share, capacity, kind, gap };
        (is_idle || share > Mib::ZERO).then_some(card)
    }

    /// What is free, in steps. Only an idle card has them all.
    pub(super) fn gap(&self) -> usize {
        self.gap.into()
    }

    pub(super) fn holds(&self, device: &DeviceKind) -> bool {
        match device {
            DeviceKind::Whole => self.is_idle,
            DeviceKind::Share(memory) => *memory <= self.share,
            DeviceKind::Mig(_) => false,
        }
    }

    /// The card once it has given `device`.
    pub(super) fn without(self, device: &DeviceKind) -> Self {
        let share = match device {
            DeviceKind::Share(memory) => self.share.saturating_sub(*memory),
            DeviceKind::Whole | DeviceKind::Mig(_) => Mib::ZERO,
        };
        let gap = steps(share, self.capacity) as u8;
        Self { is_idle: false, needs_switch: false, share, gap, ..self }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct State {
    pub cpus: MilliCpus,
    pub memory: Mib,
    /// Sorted, so that it does not matter which card has which gap.
    pub cards: Vec<Card>,
}

impl State {
    pub(super) fn new(kinds: &[usize], spec: &NodeSpec, room: &Room) -> Self {
        let gpus = kinds.iter().zip(&spec.gpus).zip(&room.gpus);
        let mut cards: Vec<Card> =
            gpus.filter_map(|((&kind, spec), room)| Card::new(kind, spec, room)).collect();
        cards.sort_unstable();
        Self { cpus: room.cpus, memory: room.memory, cards }
    }

    pub(super) fn idle_cards(&self) -> usize {
        self.cards.len() - self.cards.partition_point(|card| !card.is_idle)
    }

    /// The cards that could each give one of the devices of `shape`, tightest first.
    pub(super) fn cards_for<'a>(
        &'a self,
        shape: &'a Shape,
        accepted: &'a [bool],
    ) -> impl Iterator<Item = Card> + Clone + 'a {
        self.cards.iter().copied().filter(|card| accepted[card.kind] && card.holds(&shape.kind))
    }

    pub(super) fn fits(&self, shape: &Shape, accepted: &[bool]) -> bool {
        shape.cpus <= self.cpus
            && shape.memory <= self.memory
            && self.cards_for(shape, accepted).take(shape.devices).count() == shape.devices
    }
}
