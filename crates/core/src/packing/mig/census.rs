//! The cluster's MIG cards, grouped by layout, so that a choice costs little however many there are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ids::{GpuId, UserId};
use crate::ledger::NodeBook;
use crate::mig::{MigGeometry, Slot};
use crate::place::mig::free_slots;
use crate::room::{GpuRoom, MigRoom};

#[derive(Debug, Clone, Default)]
pub(super) struct Census {
    stocks: Vec<Stock>,
    groups: BTreeMap<Layout, Group>,
    layouts: BTreeMap<GpuId, Layout>,
}

/// What is open on all the cards of one geometry.
#[derive(Debug, Clone)]
pub(super) struct Stock {
    pub geometry: Arc<MigGeometry>,
    /// For each of its profiles.
    pub open_places: Vec<u32>,
}

/// All that a card's room says about where MIG devices may go, and at what cost.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Layout {
    stock: usize,
    busy: Vec<(Slot, u32, Option<UserId>, u32)>,
    idle: Vec<(u32, Slot)>,
    mig_is_on: bool,
}

#[derive(Debug, Clone)]
struct Group {
    room: GpuRoom,
    cards: BTreeSet<GpuId>,
}

impl Census {
    pub(super) fn stocks(&self) -> &[Stock] {
        &self.stocks
    }

    /// A room of each layout that is not full, with the cards that have it.
    pub(super) fn layouts(&self) -> impl Iterator<Item = (&GpuRoom, &BTreeSet<GpuId>)> {
        self.groups.values().map(|group| (&group.room, &group.cards))
    }

    pub(super) fn update(&mut self, node: &NodeBook) {
        let cards = node.room().gpus.iter().enumerate();
        for (index, card) in cards {
            let id = GpuId { node: node.id(), index };
            let room = card.mig.as_ref().filter(|room| !is_full(room));
            let layout = room.map(|room| self.layout(room, card.mig_is_on));
            if self.layouts.get(&id) == layout.as_ref() {
                continue;
            }
            if let Some(old) = self.layouts.remove(&id) {
                self.leave(id, &old);
            }
            if let Some(layout) = layout {
                self.count(&layout, u32::saturating_add);
                let new = || Group { room: card.clone(), cards: BTreeSet::new() };
                self.groups.entry(layout.clone()).or_insert_with(new).cards.insert(id);
                self.layouts.insert(id, layout);
            }
        }
    }

    fn leave(&mut self, id: GpuId, layout: &Layout) {
        self.count(layout, u32::saturating_sub);
        let Some(group) = self.groups.get_mut(layout) else { return };
        group.cards.remove(&id);
        if group.cards.is_empty() {
            self.groups.remove(layout);
        }
    }

    fn count(&mut self, layout: &Layout, change: fn(u32, u32) -> u32) {
        let Stock { geometry, open_places } = &mut self.stocks[layout.stock];
        let blocked = layout.busy.iter().fold(0, |mask, (slot, ..)| mask | slot.mask());
        for (profile, open) in geometry.profiles.iter().zip(open_places) {
            *open = change(*open, free_slots(&profile.slots, blocked));
        }
    }

    fn layout(&mut self, room: &MigRoom, mig_is_on: bool) -> Layout {
        let known = self.stocks.iter().position(|stock| stock.geometry == room.geometry);
        let stock = known.unwrap_or_else(|| {
            let open_places = vec![0; room.geometry.profiles.len()];
            self.stocks.push(Stock { geometry: room.geometry.clone(), open_places });
            self.stocks.len() - 1
        });
        let busy = room.busy.iter().map(|gi| (gi.slot, gi.profile_id, gi.open_to, gi.taken));
        let mut layout = Layout { stock, busy: busy.collect(), idle: room.idle.clone(), mig_is_on };
        layout.busy.sort_unstable();
        layout.idle.sort_unstable();
        layout
    }
}

fn is_full(room: &MigRoom) -> bool {
    let blocked = room.blocked();
    room.busy.iter().all(|instance| instance.open_to.is_none())
        && room.geometry.profiles.iter().all(|profile| free_slots(&profile.slots, blocked) == 0)
}
