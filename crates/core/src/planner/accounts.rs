//! What each queue and user holds and has lately had, and what their limits still allow.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Job;
use crate::ids::{JobId, UserId};
use crate::policy::{DEFAULT_QUEUE, Policy, QueueSpec};
use crate::reason::Cap;
use crate::units::{MilliGpus, Time};

/// What is held now counts as if it had been held this long already, so that a user who has just
/// been served gives way at once.
const HEAD_START: Duration = Duration::from_secs(3600);

/// In fair share, this many CPUs of a job with no GPU count as one GPU.
const CPUS_PER_GPU: f64 = 32.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(pub usize);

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
    guaranteed: MilliGpus,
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
    rate: f64,
}

/// One limit of one queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limit {
    Gpus(QueueId),
    UserGpus(QueueId, UserId),
    UserJobs(QueueId, UserId),
}

/// A limit that applies to a job, in that limit's own unit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gauge {
    pub limit: Limit,
    pub used: u64,
    pub wanted: u64,
    pub most: u64,
}

/// Decayed GPU-seconds, which outlive a server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PastUse {
    pub queues: Vec<(String, f64)>,
    pub users: Vec<(UserId, f64)>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Usage {
    past: f64,
    rate: f64,
    at: Time,
}

impl Usage {
    fn past_at(&self, now: Time, half_life: Duration) -> f64 {
        let mean_life = half_life.as_secs_f64() / std::f64::consts::LN_2;
        let kept = (-now.since(self.at).as_secs_f64() / mean_life).exp();
        self.past * kept + self.rate * mean_life * (1.0 - kept)
    }

    fn standing(&self, now: Time, half_life: Duration) -> f64 {
        self.past_at(now, half_life) + self.rate * HEAD_START.as_secs_f64()
    }

    fn change_rate(&mut self, by: f64, now: Time, half_life: Duration) {
        *self = Self {
            past: self.past_at(now, half_life),
            rate: (self.rate + by).max(0.0),
            at: now.max(self.at),
        };
    }
}

impl Charge {
    pub fn rate(&self) -> f64 {
        self.rate
    }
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

impl Gauge {
    /// `promised` is kept for jobs that are ahead.
    pub fn is_exceeded(&self, promised: u64) -> bool {
        self.wanted > 0 && self.used + promised + self.wanted > self.most
    }
}

impl Accounts {
    pub fn new(policy: &Policy) -> Self {
        let mut accounts = Self { half_life: policy.half_life, ..Self::default() };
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

    /// Every limit on a job of `gpus`.
    pub fn gauges(
        &self,
        queue: QueueId,
        user: UserId,
        gpus: MilliGpus,
    ) -> impl Iterator<Item = Gauge> {
        self.lineage(queue).flat_map(move |id| {
            let Queue { spec, held, users, .. } = self.queue(id);
            let tally = || users.get(&user).copied().unwrap_or_default();
            let gauge = |limit, used, wanted, most| Gauge { limit, used, wanted, most };
            let gauges = [
                spec.most_jobs_per_user.map(|most| {
                    gauge(Limit::UserJobs(id, user), tally().jobs as u64, 1, most as u64)
                }),
                spec.most_per_user
                    .map(|most| gauge(Limit::UserGpus(id, user), tally().gpus.0, gpus.0, most.0)),
                spec.most.map(|most| gauge(Limit::Gpus(id), held.0, gpus.0, most.0)),
            ];
            gauges.into_iter().flatten()
        })
    }

    pub fn describe(&self, gauge: &Gauge) -> Cap {
        let name = |id: QueueId| self.queue(id).spec.name.clone();
        let [used, wanted, most] = [gauge.used, gauge.wanted, gauge.most].map(MilliGpus);
        match gauge.limit {
            Limit::Gpus(id) => Cap::QueueGpus { queue: name(id), used, wanted, most },
            Limit::UserGpus(id, _) => Cap::UserGpus { queue: name(id), used, wanted, most },
            Limit::UserJobs(id, _) => Cap::UserJobs { queue: name(id), most: gauge.most },
        }
    }

    /// Whether the queue, or one above it, has less than it is guaranteed.
    pub fn is_owed(&self, queue: QueueId) -> bool {
        self.lineage(queue).map(|id| self.queue(id)).any(|queue| queue.held < queue.guaranteed)
    }

    /// What is left of `queue`'s holdings when its evicted jobs, and then `taken`, have gone.
    pub fn staying(&self, queue: QueueId, taken: &[Charge]) -> MilliGpus {
        let inside = taken.iter().filter(|charge| self.lineage(charge.queue).any(|id| id == queue));
        let Queue { held, leaving, .. } = self.queue(queue);
        held.saturating_sub(*leaving + inside.map(|charge| charge.gpus).sum())
    }

    /// The queues above `own`, and itself, that are not also above `other`.
    fn apart_from(&self, own: QueueId, other: QueueId) -> impl Iterator<Item = QueueId> {
        self.lineage(own).take_while(move |&id| self.lineage(other).all(|theirs| theirs != id))
    }

    /// Whether no guarantee shields `victim` from a job in `queue`, once `taken` have gone.
    pub fn is_borrowed(&self, victim: &Charge, queue: QueueId, taken: &[Charge]) -> bool {
        self.apart_from(victim.queue, queue).map(|id| (id, self.queue(id).guaranteed)).all(
            |(id, guaranteed)| {
                guaranteed == MilliGpus::ZERO || self.staying(id, taken) > guaranteed
            },
        )
    }

    /// Whether `claimant` stays inside a guarantee that it does not share with a job in `other`.
    pub fn is_entitled(&self, claimant: &Charge, other: QueueId) -> bool {
        let outermost = self.apart_from(claimant.queue, other).last();
        claimant.gpus > MilliGpus::ZERO
            && outermost
                .is_some_and(|id| self.queue(id).held + claimant.gpus <= self.queue(id).guaranteed)
    }

    pub fn user_standing(&self, user: UserId, now: Time) -> u64 {
        self.users.get(&user).map_or(0, |usage| usage.standing(now, self.half_life) as u64)
    }

    /// For each queue, its place in line: at each level, whoever has had least for its weight.
    pub fn queue_ranks(&self, now: Time) -> Vec<usize> {
        let standing = |id: QueueId| {
            let queue = self.queue(id);
            (queue.usage.standing(now, self.half_life) / queue.spec.weight) as u64
        };
        let path = |index| {
            self.lineage(QueueId(index))
                .map(standing)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect()
        };
        let paths: Vec<Vec<u64>> = (0..self.queues.len()).map(path).collect();
        let mut sorted: Vec<&Vec<u64>> = paths.iter().collect();
        sorted.sort_unstable();
        paths.iter().map(|path| sorted.partition_point(|other| *other < path)).collect()
    }

    pub fn past_use(&self, now: Time) -> PastUse {
        let past = |usage: &Usage| usage.past_at(now, self.half_life);
        PastUse {
            queues: self
                .queues
                .iter()
                .map(|queue| (queue.spec.name.clone(), past(&queue.usage)))
                .collect(),
            users: self.users.iter().map(|(&user, usage)| (user, past(usage))).collect(),
        }
    }

    /// `past` is as it stood at `at`. Nothing may have been charged yet.
    pub fn recall(&mut self, past: &PastUse, at: Time) {
        self.users =
            past.users.iter().map(|&(user, past)| (user, Usage { past, rate: 0.0, at })).collect();
        for (name, past) in &past.queues {
            if let Some(id) = self.queue_named(name) {
                self.queues[id.0].usage = Usage { past: *past, rate: 0.0, at };
            }
        }
    }
}

impl Queue {
    pub fn guaranteed(&self) -> MilliGpus {
        self.guaranteed
    }
}
