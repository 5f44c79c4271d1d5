//! One walk down the queue.
//!
//! Lanes wait in a heap under their first job's rank, and are opened into their cells only when
//! they reach the top. By then most groups have usually failed, and their cells are never queued.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::time::Duration;

use super::accounts::Gauge;
use super::backlog::{CellId, GroupId, LaneId, Turn, Waiting};
use super::claim::Claim;
use super::victims::Grounds;
use super::{Job, Plan, Planner};
use crate::allocation::Allocation;
use crate::ids::{GpuId, JobId, NodeId};
use crate::inventory::MigMode;
use crate::policy::Order;
use crate::request::DeviceKind;
use crate::units::MilliGpus;

/// Who goes first, field by field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_its_guarantee: bool,
    priority: Reverse<i32>,
    /// The queue's place in line, then the user's recent use. `None` for a job that is overdue.
    fair_share: Option<(usize, u64)>,
    turn: Turn,
}

/// A lane that has yet to be opened has no cell.
type Entry = Reverse<(Rank, LaneId, Option<CellId>)>;

pub(super) struct Pass<'a> {
    planner: &'a mut Planner,
    plan: &'a mut Plan,
    earlier_claims: Vec<Claim>,
    queue_ranks: Vec<usize>,
    /// A group that was stuck can fit only with the help of one of these nodes.
    suspects: BTreeSet<NodeId>,
    claims_left: usize,
    /// Some jobs can claim nothing, as when their nodes are drained, and each search costs.
    searches_left: usize,
    heap: BinaryHeap<Entry>,
}

impl<'a> Pass<'a> {
    pub fn new(planner: &'a mut Planner, plan: &'a mut Plan, earlier_claims: Vec<Claim>) -> Self {
        let claims_left = planner.policy.order.claims();
        Self {
            queue_ranks: planner.accounts.queue_ranks(planner.now),
            suspects: planner.lately_freed.iter().copied().chain(planner.kept_nodes()).collect(),
            planner,
            plan,
            earlier_claims,
            claims_left,
            searches_left: claims_left + 8,
            heap: BinaryHeap::new(),
        }
    }

    pub fn run(mut self) {
        let lanes = self.planner.backlog.lanes().iter();
        self.heap = lanes
            .filter_map(|(&id, lane)| Some(Reverse((self.rank(id, lane.first()?), id, None))))
            .collect();
        while let Some(Reverse((rank, lane, cell))) = self.heap.pop() {
            let Some(cell) = cell else {
                self.open(lane);
                continue;
            };
            // A start costs its user standing, so an entry may have lost its place since it was made.
            let current = self.rank(lane, rank.turn);
            if current > rank {
                self.heap.push(Reverse((current, lane, Some(cell))));
            } else if self.consider(rank.turn.job, cell.group) {
                self.heap.extend(self.entry(lane, cell, Some(rank.turn)));
            }
            if self.planner.policy.order == Order::Fifo && self.claims_left == 0 {
                return;
            }
        }
    }

    fn rank(&self, lane: LaneId, turn: Turn) -> Rank {
        let planner = &self.planner;
        let standing = || {
            let own = planner.backlog.lanes().get(&lane).filter(|own| own.first() == Some(turn));
            let is_overdue = own.is_some_and(|own| {
                own.led_since.max(turn.since) + planner.policy.patience() <= planner.now
            });
            (!is_overdue).then(|| {
                (
                    self.queue_ranks[lane.queue.0],
                    planner.accounts.user_standing(lane.user, planner.now),
                )
            })
        };
        Rank {
            has_its_guarantee: !planner.accounts.is_owed(lane.queue),
            priority: Reverse(lane.priority),
            fair_share: if planner.policy.order == Order::Fair { standing() } else { None },
            turn,
        }
    }

    fn open(&mut self, id: LaneId) {
        let backlog = &self.planner.backlog;
        let mut gauges = self.planner.accounts.gauges(id.queue, id.user, MilliGpus(1));
        let is_full =
            !self.planner.accounts.is_owed(id.queue) && gauges.any(|gauge| gauge.is_exceeded(0));
        let mut entries = std::mem::take(&mut self.heap);
        for (&cell_id, cell) in &backlog.lanes()[&id].cells {
            if is_full && backlog.group(cell_id.group).gpus > MilliGpus::ZERO {
                continue;
            }
            let turn = self
                .longest_worth_trying(cell_id.group)
                .and_then(|longest| cell.next(None, longest));
            entries.extend(turn.map(|turn| Reverse((self.rank(id, turn), id, Some(cell_id)))));
        }
        self.heap = entries;
    }

    fn entry(&self, lane: LaneId, id: CellId, after: Option<Turn>) -> Option<Entry> {
        let cell = self.planner.backlog.lanes().get(&lane)?.cells.get(&id)?;
        let turn = cell.next(after, self.longest_worth_trying(id.group)?)?;
        Some(Reverse((self.rank(lane, turn), lane, Some(id))))
    }

    /// The longest time limit with which a job of the group might still start in this pass.
    fn longest_worth_trying(&self, id: GroupId) -> Option<Duration> {
        let group = self.planner.backlog.group(id);
        match group.hope {
            _ if group.refusal.is_some() => None,
            (pass, longest) if pass == self.planner.pass => longest,
            _ => Some(Duration::MAX),
        }
    }

    /// Starts a job, or keeps for it what it waits for. False if the rest of its cell must wait too.
    fn consider(&mut self, id: JobId, group: GroupId) -> bool {
        let Some(longest) = self.longest_worth_trying(group) else { return false };
        let Some(waiting) = self.planner.backlog.get(id) else { return true };
        if waiting.job.request.time_limit.unwrap_or(Duration::MAX) > longest {
            return true;
        }
        if self.planner.is_throttled(&waiting.job)
            || self.planner.awaited_reservation(&waiting.job).is_some()
        {
            return false;
        }
        let waiting = waiting.clone();
        if let Some(gauge) = self.planner.exceeded(&waiting.job, &waiting.charge) {
            self.wait_for_limit(&waiting, gauge);
            return false;
        }
        match self.try_to_place(&waiting.job, group) {
            Some(allocation) => {
                self.planner.backlog.remove(id, self.planner.now);
                self.planner.start(waiting.job, waiting.charge, allocation, self.plan);
                if self.planner.policy.order == Order::Fair && self.queue_ranks.len() > 1 {
                    self.queue_ranks = self.planner.accounts.queue_ranks(self.planner.now);
                }
            }
            None => self.wait_for_room(&waiting, group),
        }
        true
    }

    fn try_to_place(&mut self, job: &Job, id: GroupId) -> Option<Allocation> {
        let pass = self.planner.pass;
        let was_stuck = self.planner.backlog.group(id).stuck_in + 1 >= pass;
        let has_chance =
            !was_stuck || self.suspects.iter().any(|&node| self.planner.fits_on(node, job));
        let allocation = if has_chance { self.planner.place(job) } else { None };
        // One node's worth of room says nothing of the next; a gang's success may.
        let is_stuck = allocation.is_none() || (was_stuck && job.request.nodes == 1);
        self.planner.backlog.group_mut(id).stuck_in = if is_stuck { pass } else { 0 };
        allocation
    }

    /// Jobs behind it must not use up the limit, or it could wait for ever.
    fn wait_for_limit(&mut self, waiting: &Waiting, gauge: Gauge) {
        if gauge.is_exceeded(0) {
            self.planner.reclaim_limit(waiting, gauge, self.plan);
            self.planner.promises.make(waiting.job.id, gauge, self.planner.now);
        }
    }

    fn wait_for_room(&mut self, waiting: &Waiting, id: GroupId) {
        let (job, pass) = (&waiting.job, self.planner.pass);
        if self.claims_left > 0
            && self.searches_left > 0
            && self.planner.backlog.group(id).claimed_in != pass
        {
            self.searches_left -= 1;
            self.planner.backlog.group_mut(id).claimed_in = pass;
            self.claim(waiting);
        }
        let hope = self.longest_that_could_borrow(job);
        self.planner.backlog.group_mut(id).hope = (pass, hope);
        if self.plan.mig_probes.is_empty() {
            self.plan.mig_probes.extend(self.undescribed_card(job));
        }
    }

    fn claim(&mut self, waiting: &Waiting) {
        let (planner, job) = (&mut *self.planner, &waiting.job);
        let Some(claim) =
            planner.find_claim(job, self.earlier_claims.iter().find(|claim| claim.job == job.id))
        else {
            return;
        };
        let is_worth_evicting = claim.term.start > planner.now + planner.policy.grace;
        if !(is_worth_evicting && planner.evict_for(job.id, Grounds::Right, self.plan)) {
            for gauge in
                planner.accounts.gauges(waiting.charge.queue, job.user, waiting.charge.gpus)
            {
                planner.promises.make(job.id, gauge, claim.lent_until);
            }
            planner.claims.push(claim);
        }
        self.claims_left -= 1;
        self.suspects.extend(self.planner.kept_nodes());
    }

    /// After `job` has failed: the longest job like it that would be gone before some kept place
    /// is needed, and so has more room to choose from.
    fn longest_that_could_borrow(&self, job: &Job) -> Option<Duration> {
        let planner = &self.planner;
        let would_fit = |node: NodeId| {
            job.ask().fits(planner.ledger.node(node).spec(), planner.ledger.node(node).room())
        };
        let claims =
            planner.claims.iter().filter(|claim| claim.places.keys().copied().any(would_fit));
        let reservations = planner
            .reservations()
            .iter()
            .filter(|reservation| reservation.places.iter().any(|place| would_fit(place.node)));
        let deadlines = claims
            .map(|claim| claim.lent_until)
            .chain(reservations.map(|reservation| reservation.term.start));
        let end = job.term_from(planner.now).end;
        deadlines
            .filter(|&deadline| planner.now < deadline && deadline < end)
            .max()
            .map(|deadline| deadline.since(planner.now))
    }

    fn undescribed_card(&self, job: &Job) -> Option<GpuId> {
        let shape = &job.request.shape;
        if !matches!(shape.kind, DeviceKind::Mig(_)) {
            return None;
        }
        self.planner.undescribed_cards.iter().copied().find(|&id| {
            let (node, book) = (self.planner.ledger.node(id.node), self.planner.ledger.gpu(id));
            (book.status().mig_mode == MigMode::Off && book.status().can_switch_mig())
                && (node.room().gpus[id.index].whole && shape.accepts(&node.spec().gpus[id.index]))
        })
    }
}
