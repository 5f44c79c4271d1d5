//! Looking at the cards, and naming the jobs that must go.

use std::time::Instant;

use berth_api::Reason;
use berth_core::ids::JobId;
use berth_limit::Ledger;
use berth_node::{Incident, PrepareError};
use berth_server::reasons::{gpu_fault, limit_altered, over_limit};
use berth_slurm_link::Inventory;

use super::{Steward, Tenancy};
use crate::{Arrival, cgroup};

#[derive(Debug, Clone)]
pub(crate) struct Stop {
    pub arrival: Arrival,
    pub reason: Reason,
}

impl Steward {
    /// To be called every few seconds.
    pub(crate) fn refresh(&mut self) {
        self.node.refresh();
        self.note_energy();
        self.note_incidents();
        let altered = self.tenancies.iter().filter(|(_, tenancy)| tenancy.has_altered_its_limit());
        for id in altered.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.stop(JobId(id), limit_altered());
        }
        self.profiles.learn(&mut self.node, |node| {
            serde_json::to_vec(&Inventory::new(node.spec(), node.statuses()))
        });
    }

    /// Each is given once.
    pub(crate) fn take_stops(&mut self) -> Vec<Stop> {
        std::mem::take(&mut self.stops)
    }

    pub(crate) fn resume(&mut self, gpu: usize) -> Result<(), PrepareError> {
        self.node.resume(gpu)
    }

    /// The jobs that have no process here. Each has ended, or is before or between its steps.
    pub(crate) fn idle_tenants(&self) -> Vec<Arrival> {
        let host = self.node.host();
        let is_idle = |job: &&Arrival| !cgroup::path_parts_of(job).any(|it| host.is_populated(&it));
        self.tenancies.values().map(|it| &it.order.arrival).filter(is_idle).cloned().collect()
    }

    pub(super) fn note_energy(&mut self) {
        for (JobId(id), joules) in self.node.take_energy() {
            if self.tenancies.contains_key(&id) {
                self.checkpoint.add_energy(&id.to_string(), joules, Instant::now());
            }
        }
    }

    pub(super) fn note_incidents(&mut self) {
        for incident in self.node.take_incidents() {
            match incident {
                Incident::Fault { gpu, jobs, message } => {
                    tracing::error!("GPU {gpu}: {message}");
                    jobs.into_iter().for_each(|job| self.stop(job, gpu_fault(gpu, &message)));
                }
                Incident::OverLimit { job, used, limit, .. } => {
                    self.stop(job, over_limit(used, limit));
                }
            }
        }
    }

    /// Native jobs are not Berth's to end.
    fn stop(&mut self, job: JobId, reason: Reason) {
        let tenancy = self.tenancies.get_mut(&job.0);
        if let Some(tenancy) = tenancy.filter(|it| it.order.arrival.key.is_some()) {
            (tenancy.barred, tenancy.limit) = (Some(reason.message.clone()), None);
            self.stops.push(Stop { arrival: tenancy.order.arrival.clone(), reason });
        }
    }
}

impl Tenancy {
    fn has_altered_its_limit(&self) -> bool {
        self.limit
            .as_ref()
            .is_some_and(|(limit, devices)| Ledger::is_altered(&limit.ledger, devices))
    }
}
