//! One walk down the queue.
//!
//! Lanes wait in a heap under their first job's rank, and are opened into their cells only when
//! they reach the top. By then most groups are known to be hopeless, and their cells are never queued.

mod hope;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::hope::Hope;
use super::accounts::Gauge;
use super::backlog::{CellId, GroupId, LaneId, Turn, Waiting};
use super::claim::Claim;
use super::rank::{Rank, Ranking};
use super::upkeep::NEXT_SEARCH_AFTER;
use super::vacancies::Vacancies;
use super::victims::Grounds;
use super::{Job, Plan, Planner};
use crate::allocation::Allocation;
use crate::ids::{JobId, NodeId};
use crate::policy::Order;
use crate::units::MilliGpus;

/// So few are walked more quickly than they are ruled out.
const FEW_LANES: usize = 8;

type Entry = Reverse<(Rank, LaneId, Step)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// Queue the lane's cells of at least this size.
    Open(MilliGpus),
    Try(CellId),
}

pub(super) struct Pass<'a> {
    planner: &'a mut Planner,
    plan: &'a mut Plan,
    earlier_claims: Vec<Claim>,
    ranking: Ranking,
    vacancies: Vacancies,
    /// The nodes of which `vacancies` has yet to hear.
    unsurveyed: Vec<NodeId>,
    /// How often a start or a claim has taken room, and how often when the heap was last pruned.
    changes: usize,
    pruned_at: usize,
    hopes: Vec<Hope>,
    claims_left: usize,
    /// Some jobs can claim nothing, as when their nodes are drained, and each search costs.
    searches_left: usize,
    has_new_claim: bool,
    heap: BinaryHeap<Entry>,
}

impl<'a> Pass<'a> {
    pub fn new(planner: &'a mut Planner, plan: &'a mut Plan, earlier_claims: Vec<Claim>) -> Self {
        let claims_left = planner.policy.order.claims();
        Self {
            ranking: Ranking::new(planner),
            vacancies: Vacancies::default(),
            unsurveyed: planner.lately_freed.iter().copied().chain(planner.kept_nodes()).collect(),
            changes: 1,
            pruned_at: 0,
            hopes: vec![Hope::UNKNOWN; planner.backlog.group_id_limit()],
            planner,
            plan,
            earlier_claims,
            claims_left,
            searches_left: claims_left + 8,
            has_new_claim: false,
            heap: BinaryHeap::new(),
        }
    }

    pub fn run(mut self) {
        let lanes = self.planner.backlog.lanes().iter();
        let entry = |(&id, lane)| {
            Reverse((self.ranking.of_lane(self.planner, id, lane), id, Step::Open(MilliGpus::ZERO)))
        };
        self.heap = lanes.map(entry).collect();
        while let Some(Reverse((rank, lane, step))) = self.next_entry() {
            let cell = match step {
                Step::Try(cell) => cell,
                Step::Open(least) => {
                    self.open(lane, rank, least);
                    continue;
                }
            };
            // A start costs its user standing, so an entry may have lost its place since it was made.
            let current = self.ranking.of_job(self.planner, lane, cell, rank.turn);
            if current > rank {
                self.heap.push(Reverse((current, lane, step)));
            } else if self.consider(rank.turn.job, cell.group) {
                self.queue_next(lane, cell, Some(rank.turn));
            }
            if self.planner.policy.order == Order::Fifo && self.claims_left == 0 {
                return;
            }
        }
    }

    fn next_entry(&mut self) -> Option<Entry> {
        let is_lane_next = matches!(self.heap.peek(), Some(Reverse((.., Step::Open(_)))));
        if is_lane_next && !self.is_claiming() && self.pruned_at < self.changes {
            self.pruned_at = self.changes;
            if self.heap.len() > FEW_LANES
                && let Some(lanes) = self.few_hopeful_lanes()
            {
                self.heap.retain(|Reverse((_, lane, _))| lanes.contains(lane));
            }
        }
        self.heap.pop()
    }

    fn open(&mut self, id: LaneId, rank: Rank, least: MilliGpus) {
        let Some(lane) = self.planner.backlog.lanes().get(&id) else { return };
        // The jobs that would borrow come much later, and the pass may never get that far.
        let mut sizes = least..MilliGpus(u64::MAX);
        if !rank.borrows {
            sizes.end = self.ranking.owed(id.queue) + MilliGpus(1);
            self.heap.push(Reverse((rank.borrowing(), id, Step::Open(sizes.end))));
        }
        let hopeful = lane.cells.iter().filter(|(id, cell)| {
            self.hopes[id.group.0].longest.is_some_and(|longest| cell.shortest <= longest)
                && sizes.contains(&self.planner.backlog.group(id.group).gpus)
                && !self.planner.is_throttled(id.throttle)
        });
        let mut cells: Vec<CellId> = hopeful.map(|(&id, _)| id).collect();
        let Planner { accounts, backlog, .. } = &*self.planner;
        if !cells.is_empty()
            && !accounts.is_owed(id.queue)
            && accounts.gauges(id.queue, id.user, MilliGpus(1)).any(|gauge| gauge.is_exceeded(0))
        {
            cells.retain(|cell| backlog.group(cell.group).gpus == MilliGpus::ZERO);
        }
        cells.into_iter().for_each(|cell| self.queue_next(id, cell, None));
    }

    fn queue_next(&mut self, lane: LaneId, id: CellId, after: Option<Turn>) {
        let turn = self.longest_worth_trying(id.group).and_then(|longest| {
            self.planner.backlog.lanes().get(&lane)?.cells.get(&id)?.next(after, longest)
        });
        let rank = turn.map(|turn| self.ranking.of_job(self.planner, lane, id, turn));
        self.heap.extend(rank.map(|rank| Reverse((rank, lane, Step::Try(id)))));
    }

    fn may_claim(&self, id: GroupId) -> bool {
        self.is_claiming() && !self.hopes[id.0].has_searched
    }

    fn is_claiming(&self) -> bool {
        self.claims_left > 0 && self.searches_left > 0
    }

    /// Starts a job, or keeps for it what it waits for. False if the rest of its cell must wait too.
    fn consider(&mut self, id: JobId, group: GroupId) -> bool {
        let Some(longest) = self.longest_worth_trying(group) else { return false };
        let Some(waiting) = self.planner.backlog.get(id) else { return true };
        if waiting.job.longest() > longest {
            return true;
        }
        if self.planner.is_throttled(waiting.job.throttle)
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
                self.note_change(allocation.iter().map(|part| part.node));
                self.planner.backlog.remove(id, self.planner.now);
                self.planner.turns.insert(id, self.planner.claims.len());
                self.planner.start(waiting.job, waiting.charge, allocation, self.plan);
                self.ranking = Ranking::new(self.planner);
            }
            None => self.wait_for_room(&waiting, group),
        }
        true
    }

    fn try_to_place(&mut self, job: &Job, id: GroupId) -> Option<Allocation> {
        let allocation = self.planner.place(job);
        let (pass, group) = (self.planner.pass, self.planner.backlog.group_mut(id));
        if allocation.is_none() {
            group.stuck_in = pass;
        } else if job.request.nodes > 1 {
            // One node's worth of room says nothing of the next; a gang's success may.
            group.stuck_in = 0;
        }
        allocation
    }

    /// Jobs behind it must not use up the limit, or it could wait for ever.
    fn wait_for_limit(&mut self, waiting: &Waiting, gauge: Gauge) {
        let claims = self.planner.claims.len();
        if gauge.is_exceeded(0) && !self.planner.reclaim_limit(waiting, gauge, self.plan) {
            self.planner.promises.make(waiting.job.id, gauge, self.planner.now);
        }
        self.note_claims_after(claims);
    }

    fn wait_for_room(&mut self, waiting: &Waiting, id: GroupId) {
        let job = &waiting.job;
        if self.may_claim(id) {
            self.searches_left -= 1;
            self.claim(waiting);
            // If it has evicted others, then so may the next of its group.
            if self.planner.backlog.get(job.id).is_none() {
                return;
            }
            self.hopes[id.0].has_searched = true;
        }
        let shorter = self.planner.longest_loan_shorter_than(job);
        self.hopes[id.0].longest = self.hopes[id.0].longest.min(shorter);
    }

    fn claim(&mut self, waiting: &Waiting) {
        let (planner, job) = (&mut *self.planner, &waiting.job);
        let is_new = self.earlier_claims.iter().all(|claim| claim.job != job.id);
        if is_new && self.has_new_claim && planner.is_large() {
            self.claims_left -= 1;
            return planner.wake_at(planner.now + NEXT_SEARCH_AFTER);
        }
        planner.catch_up();
        let claims = planner.claims.len();
        let Some(claim) = planner.find_claim(job, &self.earlier_claims) else {
            // Services may be in its way, which never end but may give way.
            planner.evict_for(job.id, Grounds::Right, self.plan);
            return self.note_claims_after(claims);
        };
        let is_worth_evicting = claim.term.start > planner.now + planner.policy.grace;
        if !(is_worth_evicting && planner.evict_for(job.id, Grounds::Right, self.plan)) {
            let charge = &waiting.charge;
            for gauge in planner.accounts.gauges(charge.queue, charge.user, charge.gpus) {
                planner.promises.make(job.id, gauge, claim.lent_until);
            }
            planner.claims.push(claim);
        }
        self.claims_left -= 1;
        self.has_new_claim |= is_new;
        self.note_claims_after(claims);
    }
}
