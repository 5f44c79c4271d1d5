//! Catching jobs that use more GPU memory than they were given.

use std::collections::BTreeMap;

use berth_core::ids::JobId;
use berth_core::ledger::Holding;
use berth_core::mig::Slot;
use berth_core::units::Mib;

use super::{Card, Client, Visit};
use crate::Incident;
use crate::limit::needs_limit;

/// A job gets this many looks in a row, so that a passing peak does not end it.
const LOOKS: u32 = 3;

/// A job, and the GI whose memory it draws on; else it draws on the card's.
type Account = (JobId, Option<Slot>);

#[derive(Debug, Default)]
pub(super) struct Watchdog {
    looks_over: BTreeMap<Account, u32>,
    /// Reported once, and then being stopped.
    caught: Vec<JobId>,
}

impl Watchdog {
    pub fn forget(&mut self, job: JobId) {
        self.looks_over.retain(|&(other, _), _| other != job);
        self.caught.retain(|&other| other != job);
    }
}

impl Card {
    /// The memory of each process that is known to be a job's.
    pub fn memory_by_job(&self) -> impl Iterator<Item = (JobId, Mib)> {
        self.clients.iter().filter_map(|client| client.job().zip(client.process.memory))
    }
}

impl Visit<'_> {
    /// The processes must have just been read.
    pub(super) fn check_limits(&mut self) {
        let mut accounts: BTreeMap<Account, (Mib, Mib)> = BTreeMap::new();
        for held in self.residents().filter(|held| needs_limit(&held.device)) {
            let account = (held.job, held.device.mig_place().map(|place| place.gi));
            accounts.entry(account).or_insert_with(|| (self.used_by(held), Mib::ZERO)).1 +=
                held.device.memory;
        }
        accounts.retain(|_, (used, limit)| used > limit);
        if !accounts.is_empty() && self.pids_may_be_foreign() {
            accounts.clear();
        }
        let watchdog = &mut self.card.watchdog;
        watchdog.looks_over.retain(|account, _| accounts.contains_key(account));
        for (account @ (job, _), (used, limit)) in accounts {
            let looks = watchdog.looks_over.entry(account).or_default();
            *looks = looks.saturating_add(1);
            if *looks >= LOOKS && !watchdog.caught.contains(&job) {
                watchdog.caught.push(job);
                self.card.incidents.push(Incident::OverLimit { job, gpu: self.gpu, used, limit });
            }
        }
    }

    fn used_by(&self, held: &Holding) -> Mib {
        let is_its =
            |client: &&Client| client.job() == Some(held.job) && self.covers(held, &client.process);
        self.card.clients.iter().filter(is_its).filter_map(|client| client.process.memory).sum()
    }

    /// Some drivers give a container the host's pids, and one of those may match a job's by chance.
    fn pids_may_be_foreign(&self) -> bool {
        let is_unseen = |client: &Client| self.host.lineage(client.process.pid).is_empty();
        self.host.is_in_pid_namespace() && self.card.clients.iter().any(is_unseen)
    }
}
