//! The most that a queue, or one user in it, may hold.

use super::{Accounts, Queue, QueueId};
use crate::ids::UserId;
use crate::reason::Cap;
use crate::units::MilliGpus;

/// One limit of one queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Gpus(QueueId),
    UserGpus(QueueId, UserId),
    UserJobs(QueueId, UserId),
}

/// A limit that applies to a job, in that limit's own unit.
#[derive(Debug, Clone, Copy)]
pub struct Gauge {
    pub limit: Limit,
    pub used: u64,
    pub wanted: u64,
    pub most: u64,
}

impl Gauge {
    /// `promised` is kept for jobs that are ahead.
    pub fn is_exceeded(&self, promised: u64) -> bool {
        self.wanted > 0 && self.used + promised + self.wanted > self.most
    }
}

impl Accounts {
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
}
