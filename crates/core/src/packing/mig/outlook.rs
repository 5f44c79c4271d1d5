//! How likely a running instance is to end soon, by its age and its time limit.
//!
//! The unit of time is the mean age of the jobs in view, so the constants suit seconds and weeks.

use crate::ledger::{NodeBook, Term};
use crate::mig::Slot;
use crate::units::Time;

/// What counts as soon, in mean ages.
const HORIZON: f64 = 0.2;

/// The older a job is, the longer it is expected to go on: by this share of its age.
const PERSISTENCE: f64 = 0.5;

/// For an instance of which nothing is known.
pub(super) const USUAL_CHANCE: f64 = chance(1.0 + PERSISTENCE);

pub(super) struct Outlook {
    now: Time,
    /// In seconds.
    mean_age: f64,
}

impl Outlook {
    pub(super) fn new(nodes: &[&NodeBook], now: Time) -> Self {
        let tenants = nodes.iter().flat_map(|node| node.tenants().values());
        let (total, count) = tenants.fold((0.0, 0.0), |(total, count), tenant| {
            (total + now.since(tenant.term.start).as_secs_f64(), count + 1.0)
        });
        Self { now, mean_age: (total / f64::max(count, 1.0)).max(1.0) }
    }

    /// A GI lasts as long as the last of its jobs.
    pub(super) fn chance_of_ending(&self, node: &NodeBook, gpu: usize, gi: Slot) -> f64 {
        let holdings = node.gpus()[gpu].holdings().iter();
        let inside = holdings.filter(|held| held.device.mig_place().is_some_and(|at| at.gi == gi));
        let tenants = inside.filter_map(|held| node.tenants().get(&held.job));
        tenants
            .map(|tenant| self.time_left(tenant.term))
            .reduce(f64::max)
            .map_or(USUAL_CHANCE, chance)
    }

    /// In mean ages.
    fn time_left(&self, term: Term) -> f64 {
        let age = self.now.since(term.start).as_secs_f64() / self.mean_age;
        let allowed = term.end.since(self.now).as_secs_f64() / self.mean_age;
        (1.0 + PERSISTENCE * age).min(allowed)
    }
}

const fn chance(time_left: f64) -> f64 {
    HORIZON / (HORIZON + time_left)
}
