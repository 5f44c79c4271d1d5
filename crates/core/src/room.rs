//! What is free on a node, without regard to who holds the rest.

use std::sync::Arc;

use crate::allocation::{Device, Grant, Part};
use crate::ids::UserId;
use crate::mig::{GiProfile, MigGeometry, Slot};
use crate::units::{Mib, MilliCpus};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Room {
    pub cpus: MilliCpus,
    pub memory: Mib,
    pub gpus: Vec<GpuRoom>,
}

/// An idle card may offer all three kinds. Taking one closes the other two.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GpuRoom {
    pub whole: bool,
    /// The largest share that fits.
    pub share: Mib,
    pub mig: Option<MigRoom>,
    /// Using the card the other way costs a change of mode.
    pub mig_is_on: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MigRoom {
    pub geometry: Arc<MigGeometry>,
    pub busy: Vec<BusyInstance>,
    /// Instances that exist but serve nobody: free room, that is cheaper to use as it stands.
    pub idle: Vec<(u32, Slot)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BusyInstance {
    pub profile_id: u32,
    pub slot: Slot,
    /// Who may add compute instances: the one user already in it, or nobody.
    pub open_to: Option<UserId>,
    /// One bit for each compute slice in use.
    pub taken: u32,
}

impl Room {
    /// Leaves nothing.
    pub fn close(&mut self) {
        (self.cpus, self.memory) = Default::default();
        self.gpus.fill(GpuRoom::default());
    }

    /// Takes out what `part` needs, whether or not all of that is free.
    pub fn exclude(&mut self, part: &Part) {
        self.cpus = self.cpus.saturating_sub(part.cpus);
        self.memory = self.memory.saturating_sub(part.memory);
        for device in &part.devices {
            let gpu = &mut self.gpus[device.gpu];
            let (share, mut mig) = (gpu.share.saturating_sub(device.memory), gpu.mig.take());
            *gpu = GpuRoom { mig_is_on: gpu.mig_is_on, ..GpuRoom::default() };
            match (device.grant, &mut mig) {
                (Grant::Share, _) => gpu.share = share,
                (Grant::Mig(place), Some(room)) => {
                    room.busy.retain(|busy| {
                        (busy.profile_id, busy.slot) != (place.profile_id, place.gi)
                    });
                    room.busy.push(BusyInstance {
                        profile_id: place.profile_id,
                        slot: place.gi,
                        open_to: None,
                        taken: 0,
                    });
                    gpu.mig = mig;
                }
                _ => {}
            }
        }
    }

    /// Whether exactly `part` is free for `user`.
    pub fn holds(&self, part: &Part, user: UserId) -> bool {
        let has_device = |device: &Device| {
            let gpu = &self.gpus[device.gpu];
            match (device.grant, &gpu.mig) {
                (Grant::Whole, _) => gpu.whole,
                (Grant::Share, _) => gpu.share >= device.memory,
                (Grant::Mig(place), Some(room)) => {
                    let in_the_way =
                        || room.busy.iter().filter(|busy| busy.slot.overlaps(place.gi));
                    let can_join = |busy: &BusyInstance| {
                        (busy.profile_id, busy.slot, busy.open_to)
                            == (place.profile_id, place.gi, Some(user))
                            && busy.taken & place.ci.mask() == 0
                    };
                    let may_create = room
                        .geometry
                        .by_id(place.profile_id)
                        .is_some_and(|gi| room.allowance(gi) > 0);
                    in_the_way().all(can_join) && (may_create || in_the_way().next().is_some())
                }
                (Grant::Mig(_), None) => false,
            }
        };
        part.cpus <= self.cpus && part.memory <= self.memory && part.devices.iter().all(has_device)
    }

    /// Keeps only what is free in `other` too.
    pub fn narrow_to(&mut self, other: &Self) {
        self.cpus = self.cpus.min(other.cpus);
        self.memory = self.memory.min(other.memory);
        for (gpu, other) in self.gpus.iter_mut().zip(&other.gpus) {
            gpu.whole &= other.whole;
            gpu.share = gpu.share.min(other.share);
            match (&mut gpu.mig, &other.mig) {
                (Some(mig), Some(other)) => mig.narrow_to(other),
                (mig, _) => *mig = None,
            }
        }
    }
}

impl MigRoom {
    /// One bit for each placement unit that a new GI cannot have.
    pub fn blocked(&self) -> u32 {
        self.busy.iter().fold(0, |mask, instance| mask | instance.slot.mask())
    }

    /// How many more GIs of `profile` the card's counts allow, whether or not they would fit.
    pub fn allowance(&self, profile: &GiProfile) -> usize {
        let competes = |id: u32| {
            id == profile.id
                || (profile.takes_media_engines()
                    && self.geometry.by_id(id).is_some_and(GiProfile::takes_media_engines))
        };
        let used = self.busy.iter().filter(|instance| competes(instance.profile_id)).count();
        usize::from(profile.max_count).saturating_sub(used)
    }

    fn narrow_to(&mut self, other: &Self) {
        let same =
            |a: &BusyInstance, b: &BusyInstance| (a.profile_id, a.slot) == (b.profile_id, b.slot);
        for instance in &mut self.busy {
            match other.busy.iter().find(|twin| same(instance, twin)) {
                Some(twin) if twin.open_to == instance.open_to => instance.taken |= twin.taken,
                _ => instance.open_to = None,
            }
        }
        for instance in &other.busy {
            if !self.busy.iter().any(|twin| same(instance, twin)) {
                self.busy.push(BusyInstance { open_to: None, ..*instance });
            }
        }
    }
}
