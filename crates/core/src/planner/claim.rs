//! Keeping a place for a job that does not fit yet: the place that will be clear soonest.

use std::collections::{BTreeMap, BTreeSet};

use super::roster::{card_bit, whole_cards};
use super::vacate::vacate;
use super::{Job, Planner};
use crate::allocation::Part;
use crate::ids::{JobId, NodeId};
use crate::ledger::{NodeBook, Term};
use crate::request::Request;
use crate::room::Room;
use crate::units::Time;

/// Past this, a search settles for the best of the nodes that it has worked out.
const MOST_EXTRA: usize = 26;

#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub job: JobId,
    /// When the job is expected to run. It starts `NEVER` if a job with no limit is in its way.
    pub term: Term,
    /// A job that will have ended by now may borrow the place.
    pub lent_until: Time,
    pub places: BTreeMap<NodeId, Place>,
    /// The last pass in which it was known to be right.
    pub pass: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Place {
    pub part: Part,
    /// What will be left of the node once the job has started.
    pub spare: Room,
}

/// A node's opening, or a lower bound on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    cost: (Time, usize),
    /// Whether it is not favoured, and how many jobs it has.
    tie: (bool, u32),
    node: NodeId,
    is_exact: bool,
}

/// When one node could take its part of a job.
struct Opening {
    /// The time, and then how many jobs of unknown length must end first.
    cost: (Time, usize),
    /// The node as it will be then.
    future: Box<NodeBook>,
}

impl Place {
    /// Takes the job's part out of `room`, which is what it may use of `node`.
    fn within(node: &NodeBook, mut room: Room, job: &Job) -> Option<Self> {
        let part = job.ask().place(node, &room)?;
        room.exclude(&part);
        Some(Self { part, spare: room })
    }
}

impl Planner {
    /// `earlier` has the job's claim from the last pass. Only a node that has been freed since can
    /// beat it, which saves a search of the whole cluster.
    pub(super) fn find_claim(&mut self, job: &Job, earlier: &[Claim]) -> Option<Claim> {
        let suitable = self.verdict(&job.request).ok()?;
        let kept = earlier.iter().position(|claim| claim.job == job.id).and_then(|at| {
            let (ahead, earlier) = (&earlier[..at], &earlier[at]);
            if self.still_holds(job, earlier, ahead, &suitable) {
                return Some(Claim { pass: self.pass, ..earlier.clone() });
            }
            let others = self.challengers(job, earlier, &suitable);
            let claim = self.soonest_among(
                job,
                earlier.places.keys().copied().chain(others),
                earlier.places.len(),
            )?;
            (claim.term.start <= earlier.term.start.max(self.now)).then_some(claim)
        });
        let usual = kept.or_else(|| self.soonest_among(job, suitable.iter().copied(), 0))?;
        self.claim_within_budgets(job, usual)
    }

    /// Whether nothing has changed that `claim` was worked out from, when `ahead` were before it.
    fn still_holds(&self, job: &Job, claim: &Claim, ahead: &[Claim], suitable: &[NodeId]) -> bool {
        let has_changed = |node: NodeId| self.rosters[node.0].changed_in >= claim.pass;
        let is_same = |(a, b): (&Claim, &Claim)| a.term == b.term && a.places == b.places;
        claim.pass + 1 == self.pass
            && (self.now < claim.term.start && claim.term.start < Time::NEVER)
            && (ahead.len() == self.claims.len() && ahead.iter().zip(&self.claims).all(is_same))
            && !claim.places.keys().copied().any(has_changed)
            && !self.challengers(job, claim, suitable).any(has_changed)
    }

    /// The nodes outside a claim that might now be clear as soon as it is.
    fn challengers(
        &self,
        job: &Job,
        claim: &Claim,
        suitable: &[NodeId],
    ) -> impl Iterator<Item = NodeId> {
        self.lately_freed.iter().copied().filter(move |node| {
            !claim.places.contains_key(node)
                && suitable.binary_search(node).is_ok()
                && self
                    .not_before(*node, job)
                    .is_some_and(|it| it <= claim.term.start.max(self.now))
        })
    }

    /// The first `favoured` of `nodes` win ties.
    fn soonest_among(
        &self,
        job: &Job,
        nodes: impl Iterator<Item = NodeId>,
        favoured: usize,
    ) -> Option<Claim> {
        let prospect = |(at, node): (usize, NodeId)| {
            let time = self.not_before(node, job)?;
            let tie = (at >= favoured, self.rosters[node.0].occupants.len() as u32);
            Some(Prospect { cost: (time, 0), tie, node, is_exact: false })
        };
        let mut prospects: Vec<Prospect> = nodes.enumerate().filter_map(prospect).collect();
        self.defer_to_rivals(job, &mut prospects);

        // Working out an opening is dear, so it is done for the nodes that would be chosen if their
        // bounds held, and a few more each time that they do not.
        let mut openings: BTreeMap<NodeId, Opening> = BTreeMap::new();
        let mut extra = 0;
        let (start, chosen) = loop {
            let exact = || prospects.iter().copied().filter(|it| it.is_exact).collect::<Vec<_>>();
            if let Some(gang) =
                (extra > MOST_EXTRA).then(|| self.soonest_gang(job, &mut exact())).flatten()
            {
                break gang;
            }
            let (start, chosen) = self.soonest_gang(job, &mut prospects)?;
            if chosen.iter().all(|node| openings.contains_key(node)) {
                break (start, chosen);
            }
            let mut left = extra;
            prospects.retain_mut(|prospect| {
                if prospect.is_exact || (left == 0 && !chosen.contains(&prospect.node)) {
                    return true;
                }
                left -= usize::from(!chosen.contains(&prospect.node));
                let copy = Box::new(self.ledger.node(prospect.node).clone());
                let Some(opening) = self.opening(copy, job, self.now) else { return false };
                (prospect.cost, prospect.is_exact) = (opening.cost, true);
                openings.insert(prospect.node, opening);
                true
            });
            extra = 3 * extra + 2;
        };
        let place = |mut opening: Opening| {
            if opening.cost.0 < start {
                opening = self.opening(opening.future, job, start)?;
            }
            let Opening { cost: (time, _), future } = opening;
            Some((future.id(), Place::within(&future, self.unpromised(&future, job, time), job)?))
        };
        let openings = chosen.iter().filter_map(|node| openings.remove(node));
        Some(self.claim_from(job, start, openings.map(place).collect::<Option<_>>()?))
    }

    pub(super) fn claim_from(
        &self,
        job: &Job,
        start: Time,
        places: BTreeMap<NodeId, Place>,
    ) -> Claim {
        Claim {
            job: job.id,
            pass: self.pass,
            term: job.term_from(start),
            lent_until: if start == Time::NEVER {
                self.now + self.policy.longest_loan
            } else {
                start
            },
            places,
        }
    }

    /// Sorts as many of `prospects` as it has to look at.
    fn soonest_gang(
        &self,
        job: &Job,
        prospects: &mut [Prospect],
    ) -> Option<(Time, BTreeSet<NodeId>)> {
        let Request { nodes: wanted, spread, .. } = &job.request;
        let mut first = 8 * (wanted + 3);
        loop {
            if first < prospects.len() {
                prospects.select_nth_unstable(first);
            }
            let (is_all, end) = (first >= prospects.len(), first.min(prospects.len()));
            prospects[..end].sort_unstable();
            let nodes: Vec<NodeId> =
                prospects[..end].iter().map(|prospect| prospect.node).collect();
            match self.topology.gather_from_fewest(&nodes, *wanted, spread) {
                Some((needed, chosen)) => {
                    return Some((prospects[needed - 1].cost.0, chosen.into_iter().collect()));
                }
                None if is_all => return None,
                None => first *= 4,
            }
        }
    }

    /// The nodes that look best are mostly those that the jobs ahead have claimed.
    fn defer_to_rivals(&self, job: &Job, prospects: &mut [Prospect]) {
        let wanted = whole_cards(&job.request.shape);
        if wanted == 0 || self.claims.is_empty() {
            return;
        }
        let mut rivals: Vec<Option<Term>> = vec![None; self.ledger.nodes().len()];
        for claim in self.claims.iter().filter(|claim| claim.term.end < Time::NEVER) {
            for (node, Place { part, .. }) in &claim.places {
                let taken =
                    part.devices.iter().fold(0u64, |cards, device| cards | card_bit(device.gpu));
                if self.rosters[node.0].clear_at.len() < wanted + taken.count_ones() as usize {
                    rivals[node.0].get_or_insert(claim.term);
                }
            }
        }
        for Prospect { cost: (time, _), node, .. } in prospects {
            if let Some(rival) = rivals[node.0].filter(|rival| rival.overlaps(job.term_from(*time)))
            {
                *time = rival.end;
            }
        }
    }

    /// A quick lower bound on the node's opening; `None` if it will never have one.
    fn not_before(&self, node: NodeId, job: &Job) -> Option<Time> {
        let (roster, cards) = (&self.rosters[node.0], whole_cards(&job.request.shape));
        let node = self.ledger.node(node);
        if roster.idle >= cards && job.ask().fits(node.spec(), node.room()) {
            return Some(self.now);
        }
        let cards_clear = cards.checked_sub(1).and_then(|last| roster.clear_at.get(last).copied());
        Some(roster.first_end?.max(cards_clear.unwrap_or(self.now)))
    }

    /// The plain room is tried first, since narrowing it is dear.
    pub(super) fn fits_unpromised(&self, book: &NodeBook, job: &Job, time: Time) -> bool {
        job.ask().fits(book.spec(), book.room())
            && job.ask().fits(book.spec(), &self.unpromised(book, job, time))
    }

    fn opening(&self, mut future: Box<NodeBook>, job: &Job, not_before: Time) -> Option<Opening> {
        let node = future.id();
        let ends = future.tenants().values().map(|tenant| tenant.term.end);
        let rivals = self.claims.iter().filter(|claim| claim.places.contains_key(&node));
        let changes =
            ends.chain(rivals.map(|claim| claim.term.end)).chain(self.calendar.edges(node));
        let earliest = self.not_before(node, job)?.max(not_before);
        let times = changes.filter(|&time| time > earliest).chain([earliest]);
        for time in times.collect::<BTreeSet<Time>>() {
            future.release_ended(time.min(Time::LAST));
            let fits = |future: &NodeBook| self.fits_unpromised(future, job, time);
            let leaving = if time == Time::NEVER {
                let passing = future.tenants().keys().filter(|id| !self.running[id].job.is_endless);
                let tenants: Vec<(JobId, f64)> = passing.map(|&id| (id, 1.0)).collect();
                vacate(&mut future, job.ask(), &tenants, fits)?.len()
            } else if fits(&future) {
                0
            } else {
                continue;
            };
            return Some(Opening { cost: (time, leaving), future });
        }
        None
    }

    /// What `job` could have of a future node from `start` on, given reservations and the claims
    /// of jobs ahead of it.
    pub(super) fn unpromised(&self, future: &NodeBook, job: &Job, start: Time) -> Room {
        let (mut room, term) = (future.room().clone(), job.term_from(start));
        self.calendar.trim(&mut room, future.id(), Some(job), term);
        let rivals = self.claims.iter().filter(|claim| claim.term.overlaps(term));
        rivals
            .filter_map(|claim| claim.places.get(&future.id()))
            .for_each(|place| room.exclude(&place.part));
        room
    }
}
