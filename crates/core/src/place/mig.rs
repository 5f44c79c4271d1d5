//! Carving MIG devices out of the cards of one node, at the positions that lose least.

use std::cmp::Reverse;

use super::{Ask, combinations, cores};
use crate::allocation::{Device, Part};
use crate::ids::UserId;
use crate::ledger::NodeBook;
use crate::mig::{CiProfile, GiProfile, MigGeometry, MigRequest, Slot};
use crate::room::{BusyInstance, GpuRoom, MigRoom};

pub(super) fn devices_free(room: &MigRoom, request: &MigRequest, user: UserId) -> usize {
    let Some((gi, ci)) = request.resolve(&room.geometry) else { return 0 };
    let in_open: usize =
        open_instances(room, gi, user).map(|open| disjoint(&ci.slots, open.taken)).sum();
    in_open + new_instances(room, gi) * disjoint(&ci.slots, 0)
}

/// By what is open now, with every profile worth its slices. The caller has checked that `count`
/// devices are free.
pub(super) fn choose(
    cards: &[(usize, &GpuRoom)],
    request: &MigRequest,
    user: UserId,
    count: usize,
) -> Vec<Device> {
    let closed = |_, room: &MigRoom, mask: u32| {
        let open = |blocked| open_places(&room.geometry, blocked);
        u64::from(open(room.blocked()) - open(room.blocked() | mask))
    };
    Order { request, user, count, loss: &closed }.cheapest(cards).1
}

/// What is lost by covering the units in a mask with new GIs, given a card's index and its room.
pub(crate) type Loss<'a> = &'a dyn Fn(usize, &MigRoom, u32) -> u64;

/// A request for MIG devices, and how to judge their positions.
pub(crate) struct Order<'a> {
    pub request: &'a MigRequest,
    pub user: UserId,
    pub count: usize,
    pub loss: Loss<'a>,
}

impl Order<'_> {
    /// The cheapest devices on `cards`: fewer than were ordered, if no more are free.
    pub(crate) fn cheapest(&self, cards: &[(usize, &GpuRoom)]) -> (Cost, Vec<Device>) {
        let mut offers: Vec<Offer<'_>> = cards
            .iter()
            .filter_map(|&(gpu, card)| {
                let room = card.mig.as_ref()?;
                let (gi, ci) = self.request.resolve(&room.geometry)?;
                Some(Offer { gpu, room, gi, ci, needs_switch: !card.mig_is_on })
            })
            .collect();

        // Spare slices in the user's own GIs are of no use to anybody else, so they go first.
        let mut devices = Vec::new();
        for offer in &offers {
            for open in open_instances(offer.room, offer.gi, self.user) {
                offer.fill(open.slot, open.taken, self.count, &mut devices);
            }
        }
        let mut total = Cost { devices_missing: self.count - devices.len(), ..Cost::default() };
        while total.devices_missing > 0 {
            let carvings = offers.iter().enumerate().filter_map(|(at, offer)| {
                let (cost, slots) = offer.carve(total.devices_missing, self.loss)?;
                Some((cost, at, slots))
            });
            let Some((cost, at, slots)) = carvings.min() else { break };
            let offer = offers.remove(at);
            slots.into_iter().for_each(|slot| offer.fill(slot, 0, self.count, &mut devices));
            total = total.then(cost);
        }
        devices.sort_by_key(|device| (device.gpu, device.mig_place().map(|at| (at.gi, at.ci))));
        (total, devices)
    }
}

impl Ask<'_> {
    /// The part that has these devices, and cores near them.
    pub(crate) fn part_with(&self, node: &NodeBook, devices: Vec<Device>) -> Part {
        let (cpus, memory) = (self.shape.cpus, self.shape.memory);
        Part { node: node.id(), cpus, cores: cores::choose(node, &devices, cpus), memory, devices }
    }
}

/// A card that offers the profile asked for.
struct Offer<'a> {
    gpu: usize,
    room: &'a MigRoom,
    gi: &'a GiProfile,
    ci: &'a CiProfile,
    needs_switch: bool,
}

/// Lower is better, field by field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    devices_missing: usize,
    loss: u64,
    units_left_free: u32,
    mode_switches: usize,
    instances_created: usize,
    instances_destroyed: usize,
}

impl Cost {
    /// The cost of going on to another card for the devices that were missing.
    fn then(self, next: Self) -> Self {
        Self {
            devices_missing: next.devices_missing,
            loss: self.loss.saturating_add(next.loss),
            units_left_free: self.units_left_free + next.units_left_free,
            mode_switches: self.mode_switches + next.mode_switches,
            instances_created: self.instances_created + next.instances_created,
            instances_destroyed: self.instances_destroyed + next.instances_destroyed,
        }
    }
}

impl Offer<'_> {
    /// The best new GIs for as many of `devices` as this card can hold.
    fn carve(&self, devices: usize, loss: Loss<'_>) -> Option<(Cost, Vec<Slot>)> {
        let per_instance = disjoint(&self.ci.slots, 0).max(1);
        let instances = devices.div_ceil(per_instance).min(new_instances(self.room, self.gi));
        if instances == 0 {
            return None;
        }
        let (units, blocked) = (u32::from(self.room.geometry.units()), self.room.blocked());
        let open: Vec<Slot> =
            self.gi.slots.iter().copied().filter(|slot| slot.mask() & blocked == 0).collect();
        let costed = combinations(&open, instances).into_iter().filter_map(|slots| {
            let mask = slots
                .iter()
                .try_fold(0, |mask, slot| (mask & slot.mask() == 0).then(|| mask | slot.mask()))?;
            let reused =
                slots.iter().filter(|&&slot| self.room.idle.contains(&(self.gi.id, slot))).count();
            let touched = self.room.idle.iter().filter(|(_, slot)| slot.mask() & mask != 0).count();
            let cost = Cost {
                devices_missing: devices.saturating_sub(instances * per_instance),
                loss: loss(self.gpu, self.room, mask),
                units_left_free: units.saturating_sub((blocked | mask).count_ones()),
                mode_switches: usize::from(self.needs_switch),
                instances_created: instances - reused,
                instances_destroyed: touched - reused,
            };
            Some((cost, slots))
        });
        costed.min()
    }

    /// Adds CIs in the GI at `slot` until it is full or `devices` has `count`.
    fn fill(&self, slot: Slot, mut taken: u32, count: usize, devices: &mut Vec<Device>) {
        let places_left = |taken: u32| -> u32 {
            let weight = |ci: &CiProfile| free_slots(&ci.slots, taken) * u32::from(ci.slices);
            self.gi.compute.iter().map(weight).sum()
        };
        while devices.len() < count {
            let open = self.ci.slots.iter().filter(|ci| ci.mask() & taken == 0);
            let Some(&best) = open.min_by_key(|ci| Reverse(places_left(taken | ci.mask()))) else {
                return;
            };
            taken |= best.mask();
            devices.push(Device::mig(self.gpu, (self.gi, slot), (self.ci, best)));
        }
    }
}

fn open_instances<'a>(
    room: &'a MigRoom,
    gi: &GiProfile,
    user: UserId,
) -> impl Iterator<Item = &'a BusyInstance> {
    room.busy
        .iter()
        .filter(move |instance| instance.profile_id == gi.id && instance.open_to == Some(user))
}

fn new_instances(room: &MigRoom, gi: &GiProfile) -> usize {
    disjoint(&gi.slots, room.blocked()).min(room.allowance(gi))
}

/// How many of `slots`, which are sorted and of one size, can be taken together.
fn disjoint(slots: &[Slot], mut taken: u32) -> usize {
    let mut take = |slot: &&Slot| {
        let is_free = slot.mask() & taken == 0;
        taken |= if is_free { slot.mask() } else { 0 };
        is_free
    };
    slots.iter().filter(&mut take).count()
}

pub(crate) fn free_slots(slots: &[Slot], taken: u32) -> u32 {
    slots.iter().map(|slot| u32::from(slot.mask() & taken == 0)).sum()
}

fn open_places(geometry: &MigGeometry, blocked: u32) -> u32 {
    geometry
        .plain()
        .map(|profile| free_slots(&profile.slots, blocked) * u32::from(profile.slices))
        .sum()
}
