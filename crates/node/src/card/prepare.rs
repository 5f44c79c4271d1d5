//! Checking an order against the card as it is now, and carrying it out.

use berth_core::allocation::{Device, Grant, MigPlace};
use berth_core::ids::JobId;
use berth_core::inventory::GpuStatus;
use berth_core::mig::{MigGeometry, Slot};
use berth_core::room::{GpuRoom, MigRoom};
use berth_gpu::DriverError;

use super::{LONG_PAUSE, SHORT_PAUSE, Visit};
use crate::PrepareError;

impl Visit<'_> {
    /// `devices` are the job's on this card, and are already booked.
    pub fn prepare(&mut self, job: JobId, devices: &[Device]) -> Result<(), PrepareError> {
        self.newcomer = Some(job);
        let outcome = self
            .inspect()
            .and_then(|()| self.check_offered(job, devices))
            .and_then(|()| self.make_ready(devices));
        match &outcome {
            Ok(()) => self.card.setbacks_in_a_row = 0,
            Err(error) => {
                self.reread();
                // Otherwise the planner would give the same order again at once.
                if self.check_offered(job, devices).is_ok() {
                    self.set_back(error);
                }
            }
        }
        outcome
    }

    /// Virtual instances do not outlive their server.
    pub fn restore(&mut self, job: JobId, devices: &[Device]) -> Result<(), PrepareError> {
        self.newcomer = Some(job);
        self.make_ready(devices)
    }

    fn make_ready(&mut self, devices: &[Device]) -> Result<(), PrepareError> {
        for device in devices {
            let place = device.mig_place();
            if self.card.mode.is_on() != place.is_some() {
                self.switch_mode(place.is_some())?;
            }
            place.map_or(Ok(()), |place| self.carve(place))?;
        }
        Ok(())
    }

    /// Asks the planner's own question, so that the two cannot disagree.
    fn check_offered(&self, job: JobId, devices: &[Device]) -> Result<(), PrepareError> {
        let mut book = self.book.clone();
        book.release(job);
        book.observe(self.card.status());
        let room = book.room(None);
        match devices.iter().find(|device| !offers(&room, device)) {
            Some(device) => Err(self.obstacle(book.status(), device)),
            None => Ok(()),
        }
    }

    fn obstacle(&self, status: &GpuStatus, device: &Device) -> PrepareError {
        let gpu = self.gpu;
        let is_in_the_way = |(slot, _): &&(Slot, String)| {
            device.mig_place().is_none_or(|place| place.gi.overlaps(*slot))
        };
        let failed_slot = status.failed_slots.iter().find(is_in_the_way).map(|(_, why)| why);
        if let Some(why) = status.fault.as_ref().or(failed_slot).cloned() {
            return PrepareError::OutOfService { gpu, why };
        }
        let on = device.mig_place().is_some();
        if status.mig_mode.is_on() != on
            && let Some(why) = super::mode::why_not(status)
        {
            return PrepareError::MigMode { gpu, on, why };
        }
        let is_missing = |place: &MigPlace| {
            let geometry = status.geometry.as_deref();
            !geometry.is_some_and(|geometry| is_described(geometry, place))
        };
        match device.mig_place() {
            Some(place) if is_missing(place) => {
                self.failed("make that MIG device", DriverError::NotSupported)
            }
            Some(place) if status.foreign_processes.is_empty() => {
                PrepareError::InstanceInUse { gpu, start: place.gi.start }
            }
            _ => self.foreign_use(),
        }
    }

    /// Takes the card out of service for a time that doubles while failures go on.
    fn set_back(&mut self, error: &PrepareError) {
        let pause = SHORT_PAUSE * 2u32.saturating_pow(self.card.setbacks_in_a_row);
        tracing::warn!(gpu = self.gpu, %error, "resting the GPU");
        self.card.setback = Some(self.passing(error.to_string(), pause.min(LONG_PAUSE)));
        self.card.setbacks_in_a_row = self.card.setbacks_in_a_row.saturating_add(1);
    }
}

fn offers(room: &GpuRoom, device: &Device) -> bool {
    match &device.grant {
        Grant::Whole => room.whole,
        Grant::Share => room.share >= device.memory,
        Grant::Mig(place) => room.mig.as_ref().is_some_and(|room| offers_place(room, place)),
    }
}

fn offers_place(room: &MigRoom, place: &MigPlace) -> bool {
    let is_free = match room.busy.iter().find(|busy| busy.slot.overlaps(place.gi)) {
        // The booking has shown that it is this user's GI, if it is one of Berth's.
        Some(busy) => busy.open_to.is_some(),
        None => room.geometry.by_id(place.profile_id).is_some_and(|gi| room.allowance(gi) > 0),
    };
    is_free && is_described(&room.geometry, place)
}

fn is_described(geometry: &MigGeometry, place: &MigPlace) -> bool {
    let gi = geometry.by_id(place.profile_id).filter(|gi| gi.slots.contains(&place.gi));
    let ci = gi.and_then(|gi| gi.compute_profile(place.ci_slices));
    ci.is_some_and(|ci| ci.slots.iter().any(|slot| slot.start == place.ci.start))
}
