//! Which running jobs may be evicted, and which of them cost least.
//!
//! Eviction cannot loop. A preemption always raises the priority of what runs, and never touches a job
//! that a guarantee shields. A reclaim takes only from queues that are over their guarantee, which
//! therefore cannot take it back. A job is moved only for a larger one, and only twice.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::Charge;
use super::backlog::Waiting;
use super::vacate::vacate;
use super::{EvictionCause, Job, Planner, Running};
use crate::allocation::{Allocation, Part};
use crate::ids::{JobId, NodeId};
use crate::ledger::NodeBook;
use crate::packing::Narrowed;
use crate::units::MilliGpus;

const MOST_MOVES: u32 = 2;
/// What a restart costs besides the work that is lost.
const RESTART_SECONDS: f64 = 60.0;
/// Outweighs any lost work, so that the lowest priority goes first.
const PRIORITY_STEP: f64 = 1e12;
/// How many of the cheapest places are tried, where the victims' guarantees or moves rule some out.
const TRIES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grounds {
    /// A higher priority, or a guarantee.
    Right,
    /// The victims are restartable, and there is room for them elsewhere.
    Move,
}

/// A cost for each job that may be evicted.
type Prices = BTreeMap<JobId, f64>;

#[derive(Default)]
pub(super) struct Clearance {
    pub allocation: Allocation,
    pub victims: Vec<JobId>,
}

impl Planner {
    /// Spares a look at every running job, where none could be evicted.
    pub(super) fn may_have_victims(&self, waiting: &Waiting, grounds: Grounds) -> bool {
        let lowest = self.yielding.first().map(|&(priority, _)| priority);
        match grounds {
            Grounds::Right => {
                lowest.is_some_and(|lowest| lowest < waiting.lane.priority)
                    || self.accounts.is_owed(waiting.charge.queue)
            }
            Grounds::Move => lowest.is_some(),
        }
    }

    /// Why `victim` may be evicted for `waiting`, once the jobs charged with `taken` have been.
    pub(super) fn cause(
        &self,
        waiting: &Waiting,
        victim: &Running,
        grounds: Grounds,
        taken: &[Charge],
    ) -> Option<EvictionCause> {
        let (id, charge) = (waiting.job.id, &waiting.charge);
        if victim.is_evicted
            || victim.term.start >= self.now
            || self.calendar.of(&victim.job).is_some()
        {
            return None;
        }
        if grounds == Grounds::Move {
            let job = &victim.job;
            let is_lesser =
                victim.charge.gpus < charge.gpus && victim.priority <= waiting.lane.priority;
            return (job.restartable
                && job.moves < MOST_MOVES
                && job.request.nodes == 1
                && is_lesser)
                .then_some(EvictionCause::Move(id));
        }
        if !self.accounts.is_borrowed(&victim.charge, charge.queue, taken) {
            None
        } else if victim.charge.gpus > MilliGpus::ZERO
            && self.accounts.is_entitled(charge, victim.charge.queue)
        {
            Some(EvictionCause::Reclaim(id))
        } else {
            let is_outranked = victim.priority < waiting.lane.priority
                && self.yielding.contains(&(victim.priority, victim.job.id));
            is_outranked.then_some(EvictionCause::Priority(id))
        }
    }

    pub(super) fn prices(&self, waiting: &Waiting, grounds: Grounds) -> Prices {
        let victims: Vec<&Running> = self
            .running
            .values()
            .filter(|victim| self.cause(waiting, victim, grounds, &[]).is_some())
            .collect();
        let priorities: Vec<i32> = victims
            .iter()
            .map(|victim| victim.priority)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let price = |victim: &Running| {
            let seconds = self.now.since(victim.term.start).as_secs_f64() + RESTART_SECONDS;
            let lower_priorities =
                priorities.partition_point(|&priority| priority < victim.priority);
            seconds * victim.charge.rate() + PRIORITY_STEP * lower_priorities as f64
        };
        victims.into_iter().map(|victim| (victim.job.id, price(victim))).collect()
    }

    pub(super) fn cheapest_clearance(
        &mut self,
        waiting: &Waiting,
        grounds: Grounds,
        prices: &Prices,
    ) -> Option<Clearance> {
        let job = &waiting.job;
        let mut nodes: BTreeSet<NodeId> = prices
            .keys()
            .flat_map(|id| &self.running[id].allocation)
            .map(|part| part.node)
            .collect();
        if job.request.nodes > 1 && !nodes.is_empty() {
            nodes.extend(
                self.ledger
                    .nodes()
                    .iter()
                    .map(NodeBook::id)
                    .filter(|&node| self.fits_on(node, job)),
            );
        }
        let cost_of = |node: NodeId| {
            let mut alone = Clearance::default();
            self.clear(node, waiting, grounds, prices, &mut alone)?;
            Some((alone.victims.iter().map(|victim| prices[victim]).sum::<f64>(), node))
        };
        let mut options: Vec<(f64, NodeId)> = nodes.into_iter().filter_map(cost_of).collect();
        options.sort_by(|a, b| a.0.total_cmp(&b.0));
        let nodes: Vec<NodeId> = options.into_iter().map(|(_, node)| node).collect();

        (0..TRIES.min(nodes.len())).find_map(|skipped| {
            let (_, chosen) = self.topology.gather_from_fewest(
                &nodes[skipped..],
                job.request.nodes,
                &job.request.spread,
            )?;
            let mut clearance = Clearance::default();
            chosen
                .into_iter()
                .try_for_each(|node| self.clear(node, waiting, grounds, prices, &mut clearance))?;
            let is_possible = grounds == Grounds::Right || self.can_all_move(job, &clearance);
            (is_possible && !clearance.victims.is_empty()).then_some(clearance)
        })
    }

    /// Adds one node's part, and the victims that it takes, to `clearance`.
    fn clear(
        &self,
        node: NodeId,
        waiting: &Waiting,
        grounds: Grounds,
        prices: &Prices,
        clearance: &mut Clearance,
    ) -> Option<()> {
        let job = &waiting.job;
        let mut future = self.without(node, &clearance.victims);
        let mut candidates: Vec<(JobId, f64)> =
            future.tenants().keys().filter_map(|&id| Some((id, *prices.get(&id)?))).collect();
        candidates.sort_by(|a, b| a.1.total_cmp(&b.1));

        // Each eviction brings a queue nearer its guarantee, which may then shield the next job.
        let allowed = |ids: &mut dyn Iterator<Item = JobId>| {
            let mut taken: Vec<Charge> =
                clearance.victims.iter().map(|id| self.running[id].charge).collect();
            let mut take = |id: &JobId| {
                let is_allowed = self.cause(waiting, &self.running[id], grounds, &taken).is_some();
                taken.extend(is_allowed.then_some(self.running[id].charge));
                is_allowed
            };
            ids.filter(&mut take).collect::<Vec<JobId>>()
        };
        let fits = |future: &NodeBook| {
            job.ask().fits(future.spec(), &self.unpromised(future, job, self.now))
        };
        let untouched = future.clone();
        let mut victims = vacate(&mut future, job.ask(), &candidates, fits)?;
        victims.sort_by_key(|id| self.running[id].charge.gpus);
        if allowed(&mut victims.iter().copied()).len() < victims.len() {
            let affordable = allowed(&mut candidates.iter().map(|&(id, _)| id));
            candidates.retain(|(id, _)| affordable.contains(id));
            future = untouched;
            victims = vacate(&mut future, job.ask(), &candidates, fits)?;
        }
        clearance
            .allocation
            .push(job.ask().place(&future, &self.unpromised(&future, job, self.now))?);
        clearance.victims.extend(victims);
        Some(())
    }

    fn can_all_move(&mut self, job: &Job, clearance: &Clearance) -> bool {
        self.catch_up();
        let spare = |part: &Part| {
            let mut spare =
                self.unpromised(&self.without(part.node, &clearance.victims), job, self.now);
            spare.exclude(part);
            (part.node, spare)
        };
        let mut left: Narrowed = clearance.allocation.iter().map(spare).collect();
        clearance.victims.iter().all(|id| {
            let victim = self.running[id].job.clone();
            let mut narrowed = self.narrowed_for(&victim);
            for (&node, room) in &left {
                narrowed
                    .entry(node)
                    .or_insert_with(|| self.ledger.node(node).room().clone())
                    .narrow_to(room);
            }
            let Some(parts) = self.place_within(&victim, &narrowed) else { return false };
            for part in parts {
                left.entry(part.node)
                    .or_insert_with(|| self.ledger.node(part.node).room().clone())
                    .exclude(&part);
            }
            true
        })
    }
}
