//! Turning what the driver reports into faults, and faults into jobs to stop.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use berth_core::ids::JobId;
use berth_core::ledger::Holding;
use berth_core::mig::Slot;
use berth_gpu::{DriverError, Event, GpuInstance, Recovery};

use super::{Card, Visit};
use crate::faults::{Fault, FaultKind};
use crate::{Incident, PrepareError, XidAction, xid};

/// How long after an Xid about memory a rise in the ECC count is taken for the same error.
const SAME_ERROR: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Health {
    recovery: Option<Recovery>,
    uncorrected_errors: Option<u64>,
    last_memory_xid: Option<Instant>,
    /// The troubles that have been reported and still stand, by message.
    reported: BTreeSet<String>,
    /// The jobs that an incident has named.
    pub stopped: BTreeSet<JobId>,
}

/// Something that keeps work off a card or a GI.
struct Trouble {
    message: String,
    slot: Option<Slot>,
    stops_jobs: bool,
}

impl Card {
    /// Why the whole card takes no work. Without MIG, no part of a card can be avoided.
    pub(super) fn fault(&self) -> Option<String> {
        let mut troubles = self.troubles();
        let found = troubles.find(|trouble| trouble.slot.is_none() || !self.mode.is_on());
        found.map(|trouble| trouble.message)
    }

    pub(super) fn failed_slots(&self) -> Vec<(Slot, String)> {
        let slots = self.troubles().filter_map(|trouble| Some((trouble.slot?, trouble.message)));
        slots.filter(|_| self.mode.is_on()).collect()
    }

    pub fn add_fault(&mut self, fault: Fault) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn troubles(&self) -> impl Iterator<Item = Trouble> {
        let remembered = self.faults.iter().map(|fault| Trouble {
            message: fault.message.clone(),
            slot: fault.slot(),
            stops_jobs: fault.kind != FaultKind::Suspected,
        });
        remembered.chain(self.present_trouble())
    }

    /// What the driver goes on saying for as long as it is true, and so need not be remembered.
    fn present_trouble(&self) -> Option<Trouble> {
        let is_lost = [&self.undiscovered, &self.unreadable].contains(&&Some(DriverError::GpuLost));
        let (message, stops_jobs) = match self.health.recovery {
            _ if is_lost => (DriverError::GpuLost.to_string(), true),
            Some(Recovery::Reset) => ("the driver asks for a GPU reset".into(), true),
            Some(Recovery::Reboot) => ("the driver asks for a reboot".into(), true),
            Some(Recovery::Drain) => ("the driver asks that it be drained".into(), false),
            None => return None,
        };
        Some(Trouble { message, slot: None, stops_jobs })
    }
}

impl Visit<'_> {
    /// Called whenever a job comes or goes, so that an Xid is laid to those who were there.
    pub fn read_health(&mut self) {
        if self.card.undiscovered.is_some() {
            return;
        }
        // The count first, so that the Xid which explains a rise is among the events.
        let count_rose = self.poll();
        let events = self.driver.take_events(self.gpu);
        for event in &events {
            if let Event::Xid { xid, gi_id, ci_id } = *event {
                if xid::OF_MEMORY.contains(&xid) {
                    self.card.health.last_memory_xid = Some(self.now());
                }
                self.act_on(xid, format!("Xid {xid}"), gi_id, ci_id);
            }
        }
        let last_xid = self.card.health.last_memory_xid;
        let is_explained = last_xid.is_some_and(|at| self.now() < at + SAME_ERROR);
        if (count_rose || events.contains(&Event::DoubleBitEcc)) && !is_explained {
            self.act_on(xid::DOUBLE_BIT_ECC, "an uncorrected ECC error".into(), None, None);
        }
    }

    /// Reports new troubles, and the jobs in old ones that were adopted since.
    pub fn report_troubles(&mut self) {
        let troubles: Vec<Trouble> = self.card.troubles().collect();
        let earlier = std::mem::take(&mut self.card.health.reported);
        for Trouble { message, slot, stops_jobs } in troubles {
            let touched = self.residents().filter(|held| stops_jobs && touches(slot, held));
            let stopped = &self.card.health.stopped;
            let jobs: BTreeSet<JobId> =
                touched.map(|held| held.job).filter(|job| !stopped.contains(job)).collect();
            if !jobs.is_empty() || !earlier.contains(&message) {
                self.report(jobs, message.clone());
            }
            self.card.health.reported.insert(message);
        }
    }

    pub fn resume(&mut self) -> Result<(), PrepareError> {
        self.read_health();
        self.reread();
        self.report_troubles();
        if let Some(trouble) = self.card.present_trouble() {
            return Err(PrepareError::OutOfService { gpu: self.gpu, why: trouble.message });
        }
        self.card.faults.clear();
        self.card.health.reported.clear();
        Ok(())
    }

    /// Whether the count of uncorrected errors has risen.
    fn poll(&mut self) -> bool {
        match self.driver.health(self.gpu) {
            Ok(now) => {
                let known = &mut self.card.health;
                let before = known.uncorrected_errors;
                known.recovery = now.recovery;
                known.uncorrected_errors = now.uncorrected_errors.or(before);
                before.is_some() && now.uncorrected_errors > before
            }
            Err(DriverError::GpuLost) => {
                self.note(Err(DriverError::GpuLost));
                false
            }
            Err(error) => {
                tracing::debug!(gpu = self.gpu, %error, "could not read the GPU's health");
                false
            }
        }
    }

    fn act_on(&mut self, xid: u32, what: String, gi_id: Option<u32>, ci_id: Option<u32>) {
        let action = xid::action(xid, &self.settings.xids);
        tracing::warn!(gpu = self.gpu, gi_id, ci_id, ?action, "the driver reports {what}");
        let gi_id = gi_id.filter(|_| !xid::UNCONTAINED.contains(&xid));
        let gi = gi_id.and_then(|id| self.instance_with_id(id));
        let what = match &gi {
            Some(gi) => format!("{what} in the MIG instance at {}", gi.slot.start),
            None => what,
        };
        let (kind, remedy) = match action {
            XidAction::Ignore => return,
            XidAction::RestartJob => {
                // An instance that is gone took the culprit with it.
                let is_placed = gi.is_some() || gi_id.is_none();
                let culprit = self.sole_user(gi.as_ref(), ci_id).filter(|_| is_placed);
                if let Some(job) = culprit.filter(|job| !self.card.health.stopped.contains(job)) {
                    self.report([job].into(), what);
                }
                return;
            }
            XidAction::Reset => (FaultKind::UntilReboot, "needs a GPU reset or a reboot"),
            XidAction::Drain => (FaultKind::UntilResumed, "needs checking by an administrator"),
        };
        let gi = gi.map(|gi| (gi.slot.start, gi.slot.size));
        self.card.add_fault(Fault { message: format!("{what}, which {remedy}"), gi, kind });
    }

    fn instance_with_id(&mut self, id: u32) -> Option<GpuInstance> {
        let known = self.card.instances.iter().find(|gi| gi.id == id).cloned();
        known.or_else(|| self.driver.instances(self.gpu).ok()?.into_iter().find(|gi| gi.id == id))
    }

    /// An event names no process, so a job is blamed only where nobody else was seen.
    fn sole_user(&self, gi: Option<&GpuInstance>, ci_id: Option<u32>) -> Option<JobId> {
        let ci_id = gi.and(ci_id);
        let is_there = |held: &&Holding| {
            let ci = held.device.mig_place().and_then(|place| self.card.compute_at(place));
            touches(gi.map(|gi| gi.slot), held)
                && ci_id.is_none_or(|id| ci.is_some_and(|ci| ci.id == id))
        };
        let mut jobs = self.residents().filter(is_there).map(|held| held.job);
        let job = jobs.next()?;
        let mut clients = self.card.clients.iter().filter(|client| {
            gi.zip(client.process.instance).is_none_or(|(gi, (its_gi, its_ci))| {
                its_gi == gi.id && ci_id.is_none_or(|id| id == its_ci)
            })
        });
        let is_alone = jobs.all(|other| other == job)
            && clients.all(|client| client.job() == Some(job))
            && self.card.unlisted_memory.0 == 0;
        is_alone.then_some(job)
    }

    fn report(&mut self, jobs: BTreeSet<JobId>, message: String) {
        self.card.health.stopped.extend(&jobs);
        let jobs = jobs.into_iter().collect();
        self.card.incidents.push(Incident::Fault { gpu: self.gpu, jobs, message });
    }
}

/// No `slot` stands for the whole card.
fn touches(slot: Option<Slot>, held: &Holding) -> bool {
    slot.zip(held.device.mig_place()).is_none_or(|(slot, place)| slot.overlaps(place.gi))
}
