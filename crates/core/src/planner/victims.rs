//! Which running jobs may be evicted, and which of them cost least.
//!
//! Eviction cannot loop. A preemption always raises the priority of what runs, and never touches a job
//! that a guarantee shields. A reclaim takes only from queues that are over their guarantee, which
//! therefore cannot take it back. A job is moved only for a larger one, and only twice.

use super::accounts::{Charge, QueueId};
use super::backlog::Waiting;
use super::roster::{Class, Occupant, Roster, whole_cards};
use super::{EvictionCause, Planner};
use crate::ids::NodeId;
use crate::units::{MilliGpus, Time};

/// What a restart costs besides the work that is lost.
const RESTART_SECONDS: f64 = 60.0;
/// Outweighs any lost work, so that the lowest priority goes first.
const PRIORITY_STEP: f64 = 1e12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grounds {
    /// A higher priority, or a guarantee.
    Right,
    /// The victims are restartable, and there is room for them elsewhere.
    Move,
}

/// One waiting job's view of the jobs that it might evict.
pub(super) struct Hunt<'a> {
    pub waiting: &'a Waiting,
    pub grounds: Grounds,
    /// By queue, before anything is taken.
    holds: Vec<Hold>,
    /// Whether the cluster has idle cards enough for the job, were they in the right places.
    has_idle_cards: bool,
    /// Those of the jobs that may be evicted, in order.
    priorities: Vec<i32>,
    now: Time,
}

/// How firmly a queue holds its GPUs against the waiting job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Guaranteed,
    Borrowed,
    /// Borrowed, and the waiting job is inside its own guarantee.
    Due,
}

impl Hunt<'_> {
    /// False if no job of the class may be evicted.
    fn may_take(&self, class: &Class) -> bool {
        let own = self.waiting.lane.priority;
        match (self.grounds, self.holds[class.queue.0]) {
            (Grounds::Move, _) => class.yields && class.priority <= own,
            (_, Hold::Guaranteed) => false,
            (_, Hold::Borrowed) => class.yields && class.priority < own,
            (_, Hold::Due) => true,
        }
    }

    pub fn price(&self, victim: &Occupant) -> f64 {
        let seconds = self.now.since(victim.start).as_secs_f64() + RESTART_SECONDS;
        let lower = self.priorities.partition_point(|&priority| priority < victim.priority);
        seconds * victim.charge.rate + PRIORITY_STEP * lower as f64
    }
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

    pub(super) fn hunt<'a>(&self, waiting: &'a Waiting, grounds: Grounds) -> Hunt<'a> {
        let request = &waiting.job.request;
        let idle: usize = self.nodes_with_idle_cards(1).map(|node| self.rosters[node.0].idle).sum();
        let mut hunt = Hunt {
            waiting,
            grounds,
            holds: self.accounts.queue_ids().map(|queue| self.hold(waiting, queue, &[])).collect(),
            has_idle_cards: idle >= (whole_cards(&request.shape) * request.nodes).max(1),
            priorities: Vec::new(),
            now: self.now,
        };
        let exposed = self.classes.keys().filter(|class| hunt.may_take(class));
        hunt.priorities = exposed.map(|class| class.priority).collect();
        hunt.priorities.dedup();
        hunt
    }

    fn hold(&self, Waiting { charge, .. }: &Waiting, queue: QueueId, taken: &[Charge]) -> Hold {
        if !self.accounts.is_borrowed(queue, charge.queue, taken) {
            Hold::Guaranteed
        } else if self.accounts.is_entitled(charge, queue) {
            Hold::Due
        } else {
            Hold::Borrowed
        }
    }

    /// Why `victim` may be evicted, once the jobs charged with `taken` have been.
    pub(super) fn cause(
        &self,
        hunt: &Hunt<'_>,
        victim: &Occupant,
        taken: &[Charge],
    ) -> Option<EvictionCause> {
        let Waiting { job, charge, lane, .. } = hunt.waiting;
        let is_reserved = || self.calendar.of(&self.running[&victim.job].job).is_some();
        if victim.is_evicted
            || victim.is_protected
            || !job.may_evict
            || victim.pass == self.pass
            || victim.names_reservation && is_reserved()
        {
            return None;
        }
        if hunt.grounds == Grounds::Move {
            let is_lesser = victim.charge.gpus < charge.gpus && victim.priority <= lane.priority;
            let may_find_room = hunt.has_idle_cards || !victim.has_whole_cards;
            return (victim.is_movable && is_lesser && may_find_room)
                .then_some(EvictionCause::Move(job.id));
        }
        let queue = victim.charge.queue;
        let hold = match taken {
            [] => hunt.holds[queue.0],
            _ => self.hold(hunt.waiting, queue, taken),
        };
        match hold {
            Hold::Guaranteed => None,
            Hold::Due if victim.charge.gpus > MilliGpus::ZERO => {
                Some(EvictionCause::Reclaim(job.id))
            }
            _ => (victim.yields && victim.priority < lane.priority)
                .then_some(EvictionCause::Priority(job.id)),
        }
    }

    /// The jobs on a node that may be evicted.
    pub(super) fn prey(&self, hunt: &Hunt<'_>, node: NodeId) -> impl Iterator<Item = &Occupant> {
        self.rosters[node.0].occupants.iter().filter(|it| self.cause(hunt, it, &[]).is_some())
    }

    /// Those of `nodes` that might be cleared, each with a lower bound on the cost.
    pub(super) fn prospects(&self, hunt: &Hunt<'_>, nodes: &[NodeId]) -> Vec<(f64, NodeId)> {
        if hunt.priorities.is_empty() {
            return Vec::new();
        }
        let request = &hunt.waiting.job.request;
        let (wanted, mut costs) = (whole_cards(&request.shape), Vec::new());
        let bound = |&node: &NodeId| {
            let roster = &self.rosters[node.0];
            if roster.idle < wanted.max(1) && !roster.classes.iter().any(|it| hunt.may_take(it)) {
                return (request.nodes > 1 && wanted == 0).then_some((0.0, node));
            }
            let cheapest = self.price_cards(hunt, roster, wanted, &mut costs)?;
            // A gang may have some of its nodes for nothing, but not all.
            let least = if request.nodes > 1 { 0.0 } else { cheapest };
            let cost = costs[..wanted].iter().sum::<f64>().max(least);
            cost.is_finite().then_some((cost, node))
        };
        nodes.iter().filter_map(bound).collect()
    }

    /// Puts the `wanted` cards that cost least to clear first in `costs`, if there are so many, with
    /// a job's price spread over its cards. Gives the price of the cheapest job.
    fn price_cards(
        &self,
        hunt: &Hunt<'_>,
        roster: &Roster,
        wanted: usize,
        costs: &mut Vec<f64>,
    ) -> Option<f64> {
        let spare = roster.clear_at.len().checked_sub(wanted)?;
        costs.clear();
        costs.resize(roster.clear_at.len(), 0.0);
        let (mut cheapest, mut kept) = (f64::INFINITY, 0u64);
        for occupant in roster.occupants.iter().filter(|it| !it.is_evicted) {
            let price = self.cause(hunt, occupant, &[]).map(|_| hunt.price(occupant));
            kept |= if price.is_none() { occupant.cards } else { 0 };
            if kept.count_ones() as usize > spare {
                return None;
            }
            let price = price.unwrap_or(f64::INFINITY);
            cheapest = cheapest.min(price);
            let mut cards = if wanted == 0 { 0 } else { occupant.cards };
            let each = price / f64::from(cards.count_ones());
            while cards != 0 {
                costs[cards.trailing_zeros() as usize] += each;
                cards &= cards - 1;
            }
        }
        if wanted > 0 && spare > 0 {
            costs.select_nth_unstable_by(wanted - 1, f64::total_cmp);
        }
        Some(cheapest)
    }
}
