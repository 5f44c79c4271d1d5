//! Stopping running jobs to make room, and keeping that room for the job that it is meant for.

use std::time::Duration;

use super::accounts::{Charge, Gauge, Limit};
use super::backlog::Waiting;
use super::claim::{Claim, Place};
use super::victims::{Clearance, Grounds};
use super::{Eviction, EvictionCause, Job, Plan, Planner};
use crate::allocation::{Allocation, Part};
use crate::ids::{JobId, NodeId};
use crate::ledger::{NodeBook, Term};

/// Nobody is moved to save a job less waiting than this.
const WORTH_A_MOVE: Duration = Duration::from_secs(600);
/// With more jobs running than this, a search that found nothing is not repeated at every pass.
const FEW_JOBS: usize = 256;
const SEARCH_PAUSE: Duration = Duration::from_secs(5);

/// A job whose victims are leaving. It has its place, and takes no other.
#[derive(Debug, Clone)]
pub(super) struct Pinned {
    pub job: Job,
    /// Already made, so that nothing else uses up its limits meanwhile.
    pub charge: Charge,
    pub allocation: Allocation,
    pub victims: Vec<JobId>,
}

impl Planner {
    /// Starts the pinned jobs whose places are clear, and claims the places of the others.
    pub(super) fn tend_pinned(&mut self, plan: &mut Plan) {
        for pinned in std::mem::take(&mut self.pinned) {
            let Pinned { job, charge, allocation, .. } = &pinned;
            let term = job.term_from(self.now);
            let is_reserved = self
                .reservations()
                .iter()
                .any(|reservation| reservation.is_broken_by(job, allocation, term));
            if !is_reserved
                && allocation
                    .iter()
                    .all(|part| self.ledger.node(part.node).room().holds(part, job.user))
            {
                self.accounts.discharge(charge, false, self.now);
                let is_allowed = !self
                    .accounts
                    .gauges(charge.queue, charge.user, charge.gpus)
                    .any(|gauge| gauge.is_exceeded(0));
                if is_allowed {
                    self.start(pinned.job, pinned.charge, pinned.allocation, plan);
                    continue;
                }
                self.accounts.charge(charge, self.now);
            }
            let mut tenants =
                allocation.iter().flat_map(|part| self.ledger.node(part.node).tenants().keys());
            if !is_reserved && tenants.any(|id| self.running[id].is_evicted) {
                self.pinned.push(pinned);
            } else {
                self.accounts.discharge(charge, false, self.now);
                self.file(pinned.job);
            }
        }
        for at in 0..self.pinned.len() {
            self.claims.push(self.claim_of(&self.pinned[at].job, &self.pinned[at].allocation));
        }
    }

    fn claim_of(&self, job: &Job, allocation: &Allocation) -> Claim {
        let place = |part: &Part| {
            let mut spare = self.unpromised(&self.without(part.node, &[]), job, self.now);
            spare.exclude(part);
            (part.node, Place { part: part.clone(), spare })
        };
        let term = job.term_from(self.now + self.policy.grace);
        Claim {
            job: job.id,
            term: Term { start: self.now, ..term },
            lent_until: self.now,
            places: allocation.iter().map(place).collect(),
        }
    }

    /// A node as it will be when `victims`, and the jobs that are already evicted, have gone.
    pub(super) fn without(&self, node: NodeId, victims: &[JobId]) -> NodeBook {
        let node = self.ledger.node(node);
        let mut future = node.clone();
        let leaving =
            node.tenants().keys().filter(|id| self.running[id].is_evicted || victims.contains(id));
        leaving.for_each(|&id| drop(future.release(id)));
        future
    }

    /// Clears the reservations that have begun of jobs that were there before them.
    pub(super) fn enforce_reservations(&mut self, plan: &mut Plan) {
        let begun =
            self.reservations().iter().filter(|reservation| reservation.term.start <= self.now);
        let evictions: Vec<(JobId, String)> = begun
            .flat_map(|reservation| {
                self.in_the_way_of(reservation)
                    .into_iter()
                    .map(|job| (job, reservation.name.clone()))
            })
            .collect();
        evictions
            .into_iter()
            .for_each(|(job, name)| self.evict(job, EvictionCause::Reservation(name), plan));
    }

    /// Comes after all else, so that the room to which the victims go is room that nobody wanted.
    pub(super) fn move_for_first_claim(&mut self, plan: &mut Plan) {
        let Some(at) = self.claims.iter().position(|claim| self.backlog.get(claim.job).is_some())
        else {
            return;
        };
        if self.claims[at].term.start > self.now + WORTH_A_MOVE {
            let behind = self.claims.split_off(at);
            let has_moved = self.evict_for(behind[0].job, Grounds::Move, plan);
            self.claims.extend(behind.into_iter().skip(usize::from(has_moved)));
        }
    }

    /// Evicts the cheapest jobs whose leaving lets a waiting one start, and pins it to their place.
    pub(super) fn evict_for(&mut self, id: JobId, grounds: Grounds, plan: &mut Plan) -> bool {
        let Some(waiting) =
            self.backlog.get(id).filter(|waiting| self.may_have_victims(waiting, grounds)).cloned()
        else {
            return false;
        };
        if let Some(&again) = self.fruitless_searches.get(&(id, grounds)) {
            self.wake_at(again);
            return false;
        }
        let prices = self.prices(&waiting, grounds);
        let Some(Clearance { allocation, victims }) =
            self.cheapest_clearance(&waiting, grounds, &prices)
        else {
            if self.running.len() > FEW_JOBS {
                self.fruitless_searches.insert((id, grounds), self.now + SEARCH_PAUSE);
            }
            return false;
        };
        let cause = |victim: &JobId| {
            Some((*victim, self.cause(&waiting, &self.running[victim], grounds, &[])?))
        };
        for (victim, cause) in victims.iter().filter_map(cause).collect::<Vec<_>>() {
            self.evict(victim, cause, plan);
        }
        let Waiting { job, charge, .. } = waiting;
        self.backlog.remove(id, self.now);
        self.accounts.charge(&charge, self.now);
        self.claims.push(self.claim_of(&job, &allocation));
        self.pinned.push(Pinned { job, charge, allocation, victims });
        true
    }

    /// A parent's limit may be full of what a sibling has borrowed, though GPUs stand idle.
    pub(super) fn reclaim_limit(&mut self, waiting: &Waiting, gauge: Gauge, plan: &mut Plan) {
        let Limit::Gpus(queue) = gauge.limit else { return };
        if queue == waiting.charge.queue || !self.accounts.is_owed(waiting.charge.queue) {
            return;
        }
        let mut prices: Vec<(JobId, f64)> =
            self.prices(waiting, Grounds::Right).into_iter().collect();
        prices.sort_by(|a, b| a.1.total_cmp(&b.1));
        let is_enough =
            |taken: &[Charge]| self.accounts.staying(queue, taken).0 + gauge.wanted <= gauge.most;
        let (mut taken, mut victims) = (Vec::new(), Vec::new());
        for victim in prices.iter().map(|(id, _)| &self.running[id]) {
            let is_inside = self.accounts.lineage(victim.charge.queue).any(|above| above == queue);
            let cause = self.cause(waiting, victim, Grounds::Right, &taken);
            if let (true, false, Some(cause @ EvictionCause::Reclaim(_))) =
                (is_inside, is_enough(&taken), cause)
            {
                taken.push(victim.charge);
                victims.push((victim.job.id, cause));
            }
        }
        if is_enough(&taken) {
            victims.into_iter().for_each(|(victim, cause)| self.evict(victim, cause, plan));
        }
    }

    fn evict(&mut self, id: JobId, cause: EvictionCause, plan: &mut Plan) {
        let Some(running) = self.running.get_mut(&id).filter(|running| !running.is_evicted) else {
            return;
        };
        running.is_evicted = true;
        running.job.moves += u32::from(matches!(cause, EvictionCause::Move(_)));
        running.term.end = running.term.end.min(self.now + self.policy.grace);
        self.ledger.set_end(id, &running.allocation, running.term.end);
        self.accounts.note_eviction(&running.charge, self.now);
        plan.evictions.push(Eviction { job: id, cause });
    }
}
