//! Reading a card's state from the driver.

use std::sync::Arc;

use berth_core::inventory::MigMode;
use berth_gpu::DriverError;

use super::Visit;
use crate::PrepareError;

/// A read can fail by chance, as when an instance vanishes in the middle of it.
const SPARE_READS: u8 = 2;

impl Visit<'_> {
    pub fn refresh(&mut self) {
        let now = self.now();
        let card = &mut *self.card;
        card.stuck.retain(|stuck| stuck.until > now);
        card.switch_failure.take_if(|failure| failure.until <= now);
        card.setback.take_if(|setback| setback.until <= now);
        card.locked_out = card.lock.as_mut().and_then(|lock| lock.hold().err());
        self.read_health();
        if self.reread() {
            self.check_limits();
        }
        self.report_troubles();
    }

    /// Reads everything, and says whether that worked. Any failure is left to the status.
    pub(super) fn reread(&mut self) -> bool {
        if self.card.undiscovered.is_some() {
            return false;
        }
        let outcome = self.read_use().and_then(|()| self.read_geometry());
        let is_read = outcome.is_ok();
        self.note(outcome);
        is_read
    }

    /// Reads all that others can change, before acting on it.
    pub(super) fn inspect(&mut self) -> Result<(), PrepareError> {
        self.read_health();
        self.report_troubles();
        if let Some(why) = self.card.outage() {
            return Err(PrepareError::OutOfService { gpu: self.gpu, why });
        }
        self.read_use().map_err(|cause| self.failed("read the state", cause))
    }

    /// Reads the processes alone.
    pub fn glance(&mut self) {
        if let Err(error) = self.read_clients() {
            tracing::debug!(gpu = self.gpu, %error, "could not list processes");
        }
    }

    /// A card may say nothing while MIG is off, but what it said before still holds.
    pub(super) fn read_geometry(&mut self) -> Result<(), DriverError> {
        if self.card.mode != MigMode::Unsupported
            && let Some(geometry) = self.driver.mig_geometry(self.gpu)?
            && self.card.geometry.as_deref() != Some(&geometry)
        {
            self.card.geometry = Some(Arc::new(geometry));
        }
        Ok(())
    }

    fn read_use(&mut self) -> Result<(), DriverError> {
        let mode = self.driver.mig_mode(self.gpu)?;
        self.card.awaited_mode.take_if(|on| mode.is_pending() || mode.is_on() == *on);
        self.card.mode = match self.card.awaited_mode {
            Some(true) => MigMode::PendingOn,
            Some(false) => MigMode::PendingOff,
            None => mode,
        };
        self.card.minor = self.driver.minor(self.gpu)?;
        self.card.instances =
            if mode.is_on() { self.driver.instances(self.gpu)? } else { Vec::new() };
        self.read_clients()?;
        self.read_unlisted_memory()
    }

    pub(super) fn note(&mut self, outcome: Result<(), DriverError>) {
        let card = &mut *self.card;
        match outcome {
            Ok(()) => (card.unreadable, card.spare_reads) = (None, SPARE_READS),
            Err(error) if error != DriverError::GpuLost && card.spare_reads > 0 => {
                card.spare_reads -= 1;
            }
            Err(error) => {
                if card.unreadable.is_none() {
                    tracing::warn!(gpu = self.gpu, %error, "taking the GPU out of service");
                }
                (card.unreadable, card.spare_reads) = (Some(error), 0);
            }
        }
    }
}
