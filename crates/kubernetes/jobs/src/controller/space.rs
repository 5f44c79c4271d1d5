//! One namespace's jobs and their pods. A job can depend on nothing outside it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use berth_api::Reason;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::manifest::Place;
use crate::rank::Rank;
use crate::resource::{BerthJob, HEARTBEAT, Run, Status};
use crate::spec::Spec;

/// Several heartbeats, by this process's clock: the client's may be wrong.
const ABANDONED_AFTER: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(super) struct Space {
    /// By name.
    pub jobs: BTreeMap<String, BerthJob>,
    names: BTreeMap<u64, String>,
    /// Those that are gone stay until their job has heard of it.
    pub pods: BTreeMap<Place, Rank>,
    heartbeats: HashMap<String, (String, Instant)>,
    /// For jobs that look alike, why Kubernetes would not make their pods, and when to ask again.
    pub refusals: HashMap<String, (Reason, Instant)>,
}

impl Space {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.pods.is_empty()
    }

    /// Including those set aside for an array's elements.
    pub fn highest_id(&self) -> u64 {
        let last = self.names.keys().next_back().and_then(|&id| self.status(id));
        last.map_or(0, |last| last.id + last.array.as_ref().map_or(0, |it| it.size as u64))
    }

    pub fn numbered(&self, id: u64) -> Option<&BerthJob> {
        self.jobs.get(self.names.get(&id)?)
    }

    pub fn status(&self, id: u64) -> Option<&Status> {
        self.numbered(id)?.status.as_ref()
    }

    pub fn is_abandoned(&self, name: &str) -> bool {
        self.heartbeats.get(name).is_some_and(|(_, at)| at.elapsed() > ABANDONED_AFTER)
    }

    /// The pods of a job's run, with a gap for each that is not there.
    pub fn ranks(&self, job: &BerthJob, run: &Run) -> Vec<Option<&Rank>> {
        let id = job.id().unwrap_or(0);
        let pod = |rank| self.pods.get(&Place { job: id, launch: run.launch, rank });
        let is_own = |pod: &&Rank| Some(&pod.owner) == job.metadata.uid.as_ref();
        (0..run.nodes).map(|rank| pod(rank).filter(is_own)).collect()
    }

    pub fn put_job(&mut self, mut job: BerthJob) {
        let name = job.name_any();
        let known = self.jobs.get(&name).map(|known| &known.metadata.resource_version);
        if known.is_some_and(|known| is_older(&job.metadata.resource_version, known)) {
            return;
        }
        let beat = job.annotations().get(HEARTBEAT).cloned().unwrap_or_default();
        let heartbeat = self.heartbeats.remove(&name).filter(|(last, _)| *last == beat);
        self.remove_job(&name);
        self.heartbeats.insert(name.clone(), heartbeat.unwrap_or((beat, Instant::now())));
        self.names.extend(job.id().map(|id| (id, name.clone())));
        job.metadata.managed_fields = None;
        if job.state().is_final() {
            // Of the jobs that have ended there may be many.
            job.spec = Spec { array: job.spec.array, ..Spec::default() };
        }
        self.jobs.insert(name, job);
    }

    pub fn remove_job(&mut self, name: &str) {
        self.heartbeats.remove(name);
        if let Some(id) = self.jobs.remove(name).and_then(|job| job.id()) {
            self.names.remove(&id);
        }
    }

    pub fn put_pod(&mut self, pod: &Pod) {
        match Rank::of(pod) {
            Some((place, rank)) => {
                let known = self.pods.get(&place);
                if known.is_none_or(|known| !is_older(&rank.version, &known.version)) {
                    // The kubelet deletes it again once it has stopped, which moves the time.
                    let deleted_at = known.and_then(|known| known.deleted_at).or(rank.deleted_at);
                    self.pods.insert(place, Rank { deleted_at, ..rank });
                }
            }
            None => self.remove_pod(&pod.name_any()),
        }
    }

    pub fn remove_pod(&mut self, name: &str) {
        if let Some(rank) = Place::named(name).and_then(|place| self.pods.get_mut(&place)) {
            rank.is_gone = true;
        }
    }
}

/// A watch lags behind the answers to this controller's own writes.
fn is_older(version: &Option<String>, other: &Option<String>) -> bool {
    let number = |version: &Option<String>| version.as_ref()?.parse::<u128>().ok();
    number(version).zip(number(other)).is_some_and(|(version, other)| version < other)
}
