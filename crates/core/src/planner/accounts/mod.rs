//! What each queue and user holds and has lately had, and what their limits still allow.

mod fair_share;
mod guarantees;
mod limits;

use std::collections::BTreeMap;
use std::time::Duration;

pub use fair_share::PastUse;
pub(super) use limits::{Gauge, Limit};

use self::fair_share::Usage;
use super::Job;
use crate::ids::{JobId, UserId};
use crate::policy::{DEFAULT_QUEUE, Policy, QueueSpec};
use crate::units::{MilliGpus, Time};

/// In fair share, this many CPUs of a job with no GPU count as one GPU.
const CPUS_PER_GPU: f64 = 32.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub usize);

#[derive(Debug, Clone, Default)]
pub(super) struct Accounts {
    /// Parents come before their children.
    queues: Vec<Queue>,
    users: BTreeMap<UserId, Usage>,
    /// Running jobs, by array.
    arrays: BTreeMap<JobId, usize>,
    half_life: Duration,
}

#[derive(Debug, Clone)]
pub(super) struct Queue {
    pub spec: QueueSpec,
    /// False for one that only old jobs still name.
    pub is_open: bool,
    parent: Option<QueueId>,
    /// Its own, or else the sum of its children's.
    pub guaranteed: MilliGpus,
    pub held: MilliGpus,
    /// The part of `held` that belongs to evicted jobs.
    leaving: MilliGpus,
    users: BTreeMap<UserId, Tally>,
    usage: Usage,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    gpus: MilliGpus,
    jobs: usize,
}

/// What a job is counted as, and against whom.
#[derive(Debug, Clone, Copy)]
pub(super) struct Charge {
    pub queue: QueueId,
    pub user: UserId,
    pub gpus: MilliGpus,
    array: Option<JobId>,
    /// In GPUs, for fair share.
    pub rate: f64,
}

impl Charge {
    pub fn new(job: &Job, queue: QueueId, gpus: MilliGpus) -> Self {
        let cpus = job.request.shape.cpus.as_cpus() * job.request.nodes as f64;
        let rate = if gpus == MilliGpus::ZERO { cpus / CPUS_PER_GPU } else { gpus.as_gpus() };
        Self {
            queue,
            user: job.user,
            gpus,
            array: job.throttle.map(|throttle| throttle.array),
            rate,
        }
    }
}

impl Accounts {
    pub fn new(policy: &Policy) -> Self {
        let half_life = policy.half_life.max(Duration::from_millis(1));
        let mut accounts = Self { half_life, ..Self::default() };
        for spec in std::iter::once(&QueueSpec::named(DEFAULT_QUEUE)).chain(&policy.queues) {
            let id = accounts.queue_or_new(&spec.name);
            accounts.queues[id.0].spec = spec.clone();
        }
        for index in (0..accounts.queues.len()).rev() {
            let queue = &mut accounts.queues[index];
            queue.is_open = true;
            queue.guaranteed = queue.spec.guaranteed.unwrap_or(queue.guaranteed);
            if let (Some(parent), guaranteed) = (queue.parent, queue.guaranteed) {
                accounts.queues[parent.0].guaranteed += guaranteed;
            }
        }
        accounts
    }

    pub fn queues(&self) -> &[Queue] {
        &self.queues
    }

    pub fn queue_ids(&self) -> impl Iterator<Item = QueueId> + use<> {
        (0..self.queues.len()).map(QueueId)
    }

    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.queues[id.0]
    }

    pub fn queue_named(&self, name: &str) -> Option<QueueId> {
        self.queues.iter().position(|queue| queue.spec.name == name).map(QueueId)
    }

    pub fn queue_or_new(&mut self, name: &str) -> QueueId {
        if let Some(id) = self.queue_named(name) {
            return id;
        }
        let parent = name.rsplit_once('/').map(|(parent, _)| self.queue_or_new(parent));
        self.queues.push(Queue {
            spec: QueueSpec::named(name),
            is_open: false,
            parent,
            guaranteed: MilliGpus::ZERO,
            held: MilliGpus::ZERO,
            leaving: MilliGpus::ZERO,
            users: BTreeMap::new(),
            usage: Usage::default(),
        });
        QueueId(self.queues.len() - 1)
    }

    /// A queue, and then each above it.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        std::iter::successors(Some(id), |id| self.queues[id.0].parent)
    }

    pub fn specs(&self, id: QueueId) -> impl Iterator<Item = &QueueSpec> {
        self.lineage(id).map(|id| &self.queue(id).spec)
    }

    pub fn priority(&self, job: &Job, queue: QueueId) -> i32 {
        self.specs(queue).fold(job.priority, |sum, spec| sum.saturating_add(spec.priority))
    }

    pub fn charge(&mut self, charge: &Charge, now: Time) {
        self.each_level(charge, charge.rate, now, |queue| {
            let tally = queue.users.entry(charge.user).or_default();
            (tally.gpus, tally.jobs) = (tally.gpus + charge.gpus, tally.jobs + 1);
            queue.held += charge.gpus;
        });
        if let Some(array) = charge.array {
            *self.arrays.entry(array).or_default() += 1;
        }
    }

    pub fn discharge(&mut self, charge: &Charge, was_evicted: bool, now: Time) {
        self.each_level(charge, -charge.rate, now, |queue| {
            let tally = queue.users.entry(charge.user).or_default();
            (tally.gpus, tally.jobs) = (tally.gpus - charge.gpus, tally.jobs - 1);
            queue.held -= charge.gpus;
            queue.leaving -= if was_evicted { charge.gpus } else { MilliGpus::ZERO };
        });
        if let Some(array) = charge.array
            && let Some(running) = self.arrays.remove(&array).filter(|&running| running > 1)
        {
            self.arrays.insert(array, running - 1);
        }
    }

    pub fn note_eviction(&mut self, charge: &Charge, now: Time) {
        self.each_level(charge, 0.0, now, |queue| queue.leaving += charge.gpus);
    }

    fn each_level(&mut self, charge: &Charge, rate: f64, now: Time, change: impl Fn(&mut Queue)) {
        self.users.entry(charge.user).or_default().change_rate(rate, now, self.half_life);
        let mut level = Some(charge.queue);
        while let Some(queue) = level.map(|id| &mut self.queues[id.0]) {
            change(queue);
            queue.usage.change_rate(rate, now, self.half_life);
            level = queue.parent;
        }
    }

    pub fn running_in_array(&self, array: JobId) -> usize {
        self.arrays.get(&array).copied().unwrap_or(0)
    }
}
