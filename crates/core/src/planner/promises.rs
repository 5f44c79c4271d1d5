//! The parts of limits that are kept for waiting jobs, as claims keep places for them.
//!
//! Without this, a stream of small jobs could keep a quota too full for a large one.

use std::collections::BTreeMap;

use super::accounts::{Charge, Gauge, Limit};
use super::{Job, Planner, Throttle};
use crate::ids::JobId;
use crate::units::Time;

/// For each limit, in queue order.
#[derive(Debug, Clone, Default)]
pub(super) struct Promises(BTreeMap<Limit, Vec<Promise>>);

#[derive(Debug, Clone, Copy)]
pub(super) struct Promise {
    pub job: JobId,
    pub amount: u64,
    /// A job that will have ended by then may use it meanwhile.
    lent_until: Time,
}

impl Promises {
    pub fn make(&mut self, job: JobId, gauge: Gauge, lent_until: Time) {
        let promises = self.0.entry(gauge.limit).or_default();
        let firm = promises
            .iter()
            .filter(|promise| promise.lent_until <= lent_until)
            .map(|promise| promise.amount);
        // Once the limit is spoken for, further promises change nothing.
        if gauge.wanted <= gauge.most && gauge.used + firm.sum::<u64>() < gauge.most {
            promises.push(Promise { job, amount: gauge.wanted, lent_until });
        }
    }

    /// Those that bind `job`, which would run until `end`.
    pub fn ahead_of(&self, job: JobId, end: Time, limit: Limit) -> impl Iterator<Item = &Promise> {
        let ahead =
            self.0.get(&limit).into_iter().flatten().take_while(move |promise| promise.job != job);
        ahead.filter(move |promise| end > promise.lent_until)
    }
}

impl Planner {
    pub(super) fn is_throttled(&self, throttle: Option<Throttle>) -> bool {
        throttle.is_some_and(|it| self.accounts.running_in_array(it.array) >= it.most)
    }

    /// The first limit that `job` would pass, counting what is promised to the jobs ahead of it.
    pub(super) fn exceeded(&self, job: &Job, charge: &Charge) -> Option<Gauge> {
        let end = job.term_from(self.now).end;
        let mut gauges = self.accounts.gauges(charge.queue, charge.user, charge.gpus);
        gauges.find(|gauge| {
            gauge.is_exceeded(
                self.promises
                    .ahead_of(job.id, end, gauge.limit)
                    .map(|promise| promise.amount)
                    .sum(),
            )
        })
    }
}
