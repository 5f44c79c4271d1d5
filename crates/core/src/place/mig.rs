//! Choosing where MIG instances go, so as to keep the most room for later requests.
//!
//! Room is counted in places: every slot of every plain profile that is still open, weighted by
//! its slices. The best position is the one that closes the least.

use std::cmp::Reverse;

use super::combinations;
use crate::allocation::Device;
use crate::ids::UserId;
use crate::mig::{CiProfile, GiProfile, MigGeometry, MigRequest, Slot};
use crate::room::{BusyInstance, GpuRoom, MigRoom};

pub(super) fn devices_free(room: &MigRoom, request: &MigRequest, user: UserId) -> usize {
    let Some((gi, ci)) = request.resolve(&room.geometry) else { return 0 };
    let in_open: usize =
        open_instances(room, gi, user).map(|open| disjoint(&ci.slots, open.taken)).sum();
    in_open + new_instances(room, gi) * disjoint(&ci.slots, 0)
}

/// The caller has checked that `count` devices are free.
pub(super) fn choose(
    cards: &[(usize, &GpuRoom)],
    request: &MigRequest,
    user: UserId,
    count: usize,
) -> Vec<Device> {
    let offers: Vec<Offer<'_>> = cards
        .iter()
        .filter_map(|&(gpu, card)| {
            let room = card.mig.as_ref()?;
            let (gi, ci) = request.resolve(&room.geometry)?;
            Some(Offer { gpu, room, gi, ci, needs_switch: !card.mig_is_on })
        })
        .collect();

    // Spare slices in the user's own GIs are of no use to anybody else, so they go first.
    let mut devices = Vec::new();
    for offer in &offers {
        for open in open_instances(offer.room, offer.gi, user) {
            offer.fill(open.slot, open.taken, count, &mut devices);
        }
    }
    let mut unused: Vec<&Offer<'_>> = offers.iter().collect();
    while devices.len() < count {
        let missing = count - devices.len();
        let carvings =
            unused.iter().enumerate().filter_map(|(at, offer)| Some((offer.carve(missing)?, at)));
        let Some(((_, slots), at)) = carvings.min() else { break };
        let offer = unused.remove(at);
        slots.into_iter().for_each(|slot| offer.fill(slot, 0, count, &mut devices));
    }
    devices
        .sort_by_key(|device| (device.gpu, device.mig_place().map(|place| (place.gi, place.ci))));
    devices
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
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    devices_still_missing: usize,
    places_closed: u32,
    emptiness: Reverse<u32>,
    needs_switch: bool,
    instances_created: usize,
    instances_destroyed: usize,
}

impl Offer<'_> {
    /// The best new GIs for as many of `devices` as this card can hold.
    fn carve(&self, devices: usize) -> Option<(Cost, Vec<Slot>)> {
        let per_instance = disjoint(&self.ci.slots, 0).max(1);
        let instances = devices.div_ceil(per_instance).min(new_instances(self.room, self.gi));
        if instances == 0 {
            return None;
        }
        let (geometry, blocked) = (&self.room.geometry, self.room.blocked());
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
                devices_still_missing: devices.saturating_sub(instances * per_instance),
                places_closed: open_places(geometry, blocked)
                    - open_places(geometry, blocked | mask),
                emptiness: Reverse(blocked.count_ones()),
                needs_switch: self.needs_switch,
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

fn free_slots(slots: &[Slot], taken: u32) -> u32 {
    slots.iter().map(|slot| u32::from(slot.mask() & taken == 0)).sum()
}

fn open_places(geometry: &MigGeometry, blocked: u32) -> u32 {
    geometry
        .plain()
        .map(|profile| free_slots(&profile.slots, blocked) * u32::from(profile.slices))
        .sum()
}
