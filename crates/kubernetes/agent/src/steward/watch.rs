//! Looking at the cards, and naming the pods that must go.

use std::time::Instant;

use berth_core::ids::JobId;
use berth_kube_objects::inventory::{InSlice, Inventory};
use berth_node::{Incident, PrepareError};
use berth_server::reasons::{limit_altered, over_limit};

use super::Steward;
use super::portion::Limit;
use crate::PodRef;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stop {
    pub pod: PodRef,
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Fault,
    OverLimit,
    /// The pod never started, as its devices could not be prepared.
    Unprepared,
    Idle,
}

impl Steward {
    /// To be called every few seconds.
    pub fn refresh(&mut self) {
        self.node.refresh();
        self.note_energy();
        self.check_ledgers();
        self.profiles.learn(&mut self.node, |node| {
            let inventory = Inventory::new(node.spec(), node.statuses());
            serde_json::to_vec(&inventory.to_slice(&node.spec().name, 0))
        });
    }

    /// Each is given once.
    pub fn take_stops(&mut self) -> Vec<Stop> {
        self.note_incidents();
        std::mem::take(&mut self.stops)
    }

    pub fn resume(&mut self, gpu: usize) -> Result<(), PrepareError> {
        self.node.resume(gpu)
    }

    pub(super) fn note_energy(&mut self) {
        for (job, joules) in self.node.take_energy() {
            if let Some((uid, _)) = self.tenancies.iter().find(|(_, tenancy)| tenancy.job == job) {
                self.checkpoint.add_energy(uid, joules, Instant::now());
            }
        }
    }

    pub(super) fn note_incidents(&mut self) {
        for incident in self.node.take_incidents() {
            match incident {
                Incident::Fault { gpu, jobs, message } => {
                    let message = format!("GPU {gpu} of {}: {message}", self.node.spec().name);
                    tracing::error!("{message}");
                    jobs.into_iter().for_each(|job| self.stop(job, Cause::Fault, message.clone()));
                }
                Incident::OverLimit { job, used, limit, .. } => {
                    self.stop(job, Cause::OverLimit, over_limit(used, limit).message);
                }
            }
        }
    }

    fn check_ledgers(&mut self) {
        for tenancy in self.tenancies.values_mut() {
            if tenancy.limits.iter().any(Limit::is_altered) {
                tenancy.limits.clear();
                let message = limit_altered().message;
                let pod = tenancy.order.pod.clone();
                self.stops.push(Stop { pod, cause: Cause::OverLimit, message });
            }
        }
    }

    fn stop(&mut self, job: JobId, cause: Cause, message: String) {
        if let Some(tenancy) = self.tenancies.values().find(|tenancy| tenancy.job == job) {
            self.stops.push(Stop { pod: tenancy.order.pod.clone(), cause, message });
        }
    }
}
