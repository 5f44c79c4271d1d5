//! Making MIG instances at given places, and clearing idle ones out of their way.

use berth_core::allocation::MigPlace;
use berth_core::mig::GiProfile;
use berth_gpu::{DriverError, GpuInstance};

use super::{LONG_PAUSE, SHORT_PAUSE, Visit, is_at};
use crate::PrepareError;

impl Visit<'_> {
    /// Does only what is missing, so it can be repeated after a crash at any step.
    pub(super) fn carve(&mut self, place: &MigPlace) -> Result<(), PrepareError> {
        if self.card.compute_at(place).is_some() {
            return Ok(());
        }
        if let Some(gi) = self.card.instances.iter().find(|gi| is_at(gi, place)).cloned() {
            return self.carve_compute(&gi, place);
        }
        self.destroy(&self.in_the_way(place))?;
        let created = self.driver.create_gpu_instance(self.gpu, place.profile_id, place.gi);
        let gi = created.map_err(|cause| self.failed("create a GPU instance", cause))?;
        self.card.instances.push(gi.clone());
        self.card.instances.sort_by_key(|gi| gi.slot);

        let outcome = self.carve_compute(&gi, place);
        // A card describes its CIs only while their GI exists.
        if let Err(error) = self.read_geometry() {
            tracing::debug!(gpu = self.gpu, %error, "could not read the MIG profiles");
        }
        if outcome.is_err()
            && let Err(error) = self.destroy(&[gi])
        {
            tracing::warn!(%error, "an empty GPU instance is left behind");
        }
        outcome
    }

    /// Destroys none of them if any is known to be busy.
    pub(super) fn destroy(&mut self, doomed: &[GpuInstance]) -> Result<(), PrepareError> {
        if let Some(busy) = doomed.iter().find(|gi| self.has_process(gi)) {
            return Err(self.stick(busy));
        }
        for gi in doomed {
            gi.compute.iter().try_for_each(|ci| self.destroy_compute(gi, ci.id))?;
            let destroyed = self.driver.destroy_gpu_instance(self.gpu, gi.id);
            destroyed.map_err(|cause| self.not_destroyed(gi, cause))?;
            self.card.instances.retain(|other| other.id != gi.id);
        }
        Ok(())
    }

    fn carve_compute(&mut self, gi: &GpuInstance, place: &MigPlace) -> Result<(), PrepareError> {
        let overlapping = gi.compute.iter().filter(|ci| ci.slot.overlaps(place.ci));
        let doomed: Vec<u32> = overlapping.map(|ci| ci.id).collect();
        let mut used = self.card.clients_in(gi).filter_map(|client| client.process.instance);
        let is_busy = used.any(|(_, ci_id)| doomed.contains(&ci_id));
        drop(used);
        if is_busy {
            return Err(self.stick(gi));
        }
        doomed.into_iter().try_for_each(|ci_id| self.destroy_compute(gi, ci_id))?;
        let created =
            self.driver.create_compute_instance(self.gpu, gi.id, place.ci_slices, place.ci.start);
        let ci = created.map_err(|cause| self.failed("create a compute instance", cause))?;
        self.amend(gi, |gi| gi.compute.push(ci));
        Ok(())
    }

    fn destroy_compute(&mut self, gi: &GpuInstance, ci_id: u32) -> Result<(), PrepareError> {
        let destroyed = self.driver.destroy_compute_instance(self.gpu, gi.id, ci_id);
        destroyed.map_err(|cause| self.not_destroyed(gi, cause))?;
        self.amend(gi, |gi| gi.compute.retain(|ci| ci.id != ci_id));
        Ok(())
    }

    /// Keeps our copy in step, since listing instances again is slow on a loaded machine.
    fn amend(&mut self, gi: &GpuInstance, change: impl FnOnce(&mut GpuInstance)) {
        if let Some(copy) = self.card.instances.iter_mut().find(|copy| copy.id == gi.id) {
            change(copy);
        }
    }

    /// The GIs that overlap `place`, and idle ones elsewhere that use up its profile's count.
    fn in_the_way(&self, place: &MigPlace) -> Vec<GpuInstance> {
        let (mut doomed, elsewhere): (Vec<_>, Vec<_>) =
            self.card.instances.iter().cloned().partition(|gi| gi.slot.overlaps(place.gi));
        let profile = |id| self.card.geometry.as_ref()?.by_id(id);
        let Some(wanted) = profile(place.profile_id) else { return doomed };
        let competes = |gi: &GpuInstance| {
            gi.profile_id == wanted.id
                || (wanted.takes_media_engines()
                    && profile(gi.profile_id).is_some_and(GiProfile::takes_media_engines))
        };
        let rivals: Vec<GpuInstance> = elsewhere.into_iter().filter(competes).collect();
        let excess = (rivals.len() + 1).saturating_sub(wanted.max_count.into());
        let mut spare: Vec<_> = rivals.into_iter().filter(|gi| !self.is_held(gi)).collect();
        spare.sort_by_key(|gi| self.has_process(gi) || self.card.is_stuck(gi));
        doomed.extend(spare.into_iter().take(excess));
        doomed
    }

    fn is_held(&self, gi: &GpuInstance) -> bool {
        let mut places = self.book.holdings().iter().filter_map(|held| held.device.mig_place());
        places.any(|place| is_at(gi, place))
    }

    fn has_process(&self, gi: &GpuInstance) -> bool {
        self.card.clients_in(gi).next().is_some()
    }

    fn not_destroyed(&mut self, gi: &GpuInstance, cause: DriverError) -> PrepareError {
        match cause {
            DriverError::InUse => self.stick(gi),
            cause => self.failed("destroy an idle MIG instance", cause),
        }
    }

    /// Has the planner keep clear of `gi` for a while.
    fn stick(&mut self, gi: &GpuInstance) -> PrepareError {
        let pause = if self.has_process(gi) { SHORT_PAUSE } else { LONG_PAUSE };
        let stuck = self.passing((gi.profile_id, gi.slot), pause);
        self.card.stuck.push(stuck);
        PrepareError::InstanceInUse { gpu: self.gpu, start: gi.slot.start }
    }
}
