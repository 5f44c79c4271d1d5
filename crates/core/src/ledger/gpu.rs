//! The books of one GPU.

use std::sync::Arc;

use crate::allocation::{Device, Grant, MigPlace};
use crate::ids::{JobId, UserId};
use crate::inventory::{GpuSpec, GpuStatus};
use crate::room::{BusyInstance, GpuRoom, MigRoom};
use crate::units::Mib;

/// A booking that would give away what is not free.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("GPU {gpu} is held by job {holder}")]
    Held { gpu: usize, holder: JobId },
    #[error("GPU {gpu} has only {free} left to share")]
    GpuMemory { gpu: usize, free: Mib },
    #[error("the node has no GPU {0}")]
    NoSuchGpu(usize),
    #[error("the node has too few CPUs or too little memory left")]
    Host,
    #[error("job {0} is already booked on the node")]
    Twice(JobId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holding {
    pub job: JobId,
    pub user: UserId,
    pub device: Device,
}

/// A card is free, whole, shared or partitioned: all of its holdings are of one kind.
#[derive(Debug, Clone)]
pub struct GpuBook {
    capacity: Mib,
    status: Arc<GpuStatus>,
    cordon: Option<Arc<str>>,
    holdings: Vec<Holding>,
    booked: Mib,
}

impl GpuBook {
    pub fn new(spec: &GpuSpec, status: GpuStatus) -> Self {
        Self {
            capacity: spec.capacity(),
            status: Arc::new(status),
            cordon: None,
            holdings: Vec::new(),
            booked: Mib::ZERO,
        }
    }

    pub fn status(&self) -> &GpuStatus {
        &self.status
    }

    pub fn holdings(&self) -> &[Holding] {
        &self.holdings
    }

    pub fn booked_memory(&self) -> Mib {
        self.booked
    }

    /// Why the card takes no new work, if it takes none.
    pub fn outage(&self) -> Option<&str> {
        self.status.fault.as_deref().or(self.cordon.as_deref())
    }

    pub fn observe(&mut self, status: GpuStatus) {
        self.status = Arc::new(status);
    }

    pub(super) fn set_cordon(&mut self, reason: Option<String>) {
        self.cordon = reason.map(Arc::from);
    }

    /// Refuses only what clashes with another holding, so that a running job can always be
    /// booked again after a restart, whatever has since been seen on its card.
    pub fn book(&mut self, holding: Holding) -> Result<(), Conflict> {
        let Device { gpu, memory, grant } = holding.device;
        let clash = match &grant {
            Grant::Whole => self.holdings.first(),
            Grant::Share => self.holdings.first().filter(|held| held.device.grant != Grant::Share),
            Grant::Mig(place) => {
                self.holdings.iter().find(|held| !can_coexist(held, holding.user, place))
            }
        };
        if let Some(held) = clash {
            return Err(Conflict::Held { gpu, holder: held.job });
        }
        let free = self.capacity.saturating_sub(self.booked);
        if grant == Grant::Share && memory > free {
            return Err(Conflict::GpuMemory { gpu, free });
        }
        self.booked += memory;
        self.holdings.push(holding);
        Ok(())
    }

    pub fn release(&mut self, job: JobId) {
        let released = self.holdings.extract_if(.., |held| held.job == job);
        self.booked -= released.map(|held| held.device.memory).sum();
    }

    pub fn room(&self, max_sharers: Option<usize>) -> GpuRoom {
        let status = &self.status;
        let held_as = self.holdings.first().map(|held| held.device.grant);
        // A booking is ahead of the status while its node is still changing the mode.
        let mig_is_on =
            held_as.map_or(status.mig_mode.is_on(), |grant| matches!(grant, Grant::Mig(_)));
        let mut room = GpuRoom { mig_is_on, ..GpuRoom::default() };
        if self.outage().is_some() || held_as == Some(Grant::Whole) {
            return room;
        }
        let can_switch = held_as.is_none() && status.can_switch_mig();
        if !mig_is_on || can_switch {
            // Memory with no process to show for it is the work of one that cannot be seen.
            let has_hidden_work =
                status.foreign_processes.is_empty() && status.foreign_memory > Mib::ZERO;
            room.whole = held_as.is_none() && !status.has_foreign_work() && !has_hidden_work;
            if max_sharers.is_none_or(|most| self.holdings.len() < most) {
                room.share = self.capacity.saturating_sub(self.booked + status.foreign_memory);
            }
        }
        if mig_is_on || can_switch {
            room.mig = self.mig_room();
        }
        room
    }

    fn mig_room(&self) -> Option<MigRoom> {
        let mut room =
            MigRoom { geometry: self.status.geometry.clone()?, busy: Vec::new(), idle: Vec::new() };
        for seen in self.status.instances.iter().filter(|seen| seen.is_foreign) {
            room.busy.push(BusyInstance {
                profile_id: seen.profile_id,
                slot: seen.slot,
                open_to: None,
                taken: 0,
            });
        }
        for &(slot, _) in &self.status.failed_slots {
            if room.busy.iter().all(|busy| busy.slot != slot) {
                // The instance may be gone, and then uses up no profile's count.
                let seen = self.status.instances.iter().find(|seen| seen.slot == slot);
                let profile_id = seen.map_or(u32::MAX, |seen| seen.profile_id);
                room.busy.push(BusyInstance { profile_id, slot, open_to: None, taken: 0 });
            }
        }
        for held in &self.holdings {
            let Some(place) = held.device.mig_place() else { continue };
            match room.busy.iter_mut().find(|instance| instance.slot == place.gi) {
                Some(instance) => instance.taken |= place.ci.mask(),
                None => room.busy.push(BusyInstance {
                    profile_id: place.profile_id,
                    slot: place.gi,
                    open_to: (!place.fills_gi()).then_some(held.user),
                    taken: place.ci.mask(),
                }),
            }
        }
        let blocked = room.blocked();
        let idle = self.status.instances.iter().filter(|seen| seen.slot.mask() & blocked == 0);
        room.idle = idle.map(|seen| (seen.profile_id, seen.slot)).collect();
        Some(room)
    }
}

/// CIs of one GI share its memory, so only one user's jobs may be in it.
fn can_coexist(held: &Holding, user: UserId, place: &MigPlace) -> bool {
    held.device.mig_place().is_some_and(|other| {
        !other.gi.overlaps(place.gi)
            || (other.is_in_same_gi(place) && held.user == user && !other.ci.overlaps(place.ci))
    })
}
