//! Keeping a place for a job that does not fit yet: the place that will be clear soonest.

use std::collections::{BTreeMap, BTreeSet};

use super::roster::whole_cards;
use super::vacate::vacate;
use super::{Job, Planner};
use crate::allocation::Part;
use crate::ids::{JobId, NodeId};
use crate::ledger::{NodeBook, Term};
use crate::room::Room;
use crate::units::Time;

#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub job: JobId,
    /// When the job is expected to run. It starts `NEVER` if a job with no limit is in its way.
    pub term: Term,
    /// A job that will have ended by now may borrow the place.
    pub lent_until: Time,
    pub places: BTreeMap<NodeId, Place>,
}

#[derive(Debug, Clone)]
pub(super) struct Place {
    pub part: Part,
    /// What will be left of the node once the job has started.
    pub spare: Room,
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
    /// `earlier` is the job's claim from the last pass. Only a node that has been freed since can
    /// beat it, which saves a search of the whole cluster.
    pub(super) fn find_claim(&mut self, job: &Job, earlier: Option<&Claim>) -> Option<Claim> {
        let suitable = self.verdict(&job.request).ok()?;
        let kept = earlier.and_then(|earlier| {
            let others = self.lately_freed.iter().filter(|node| !earlier.places.contains_key(node));
            let others = others.filter(|node| suitable.binary_search(node).is_ok());
            let claim = self.soonest_among(
                job,
                earlier.places.keys().chain(others).copied(),
                earlier.places.len(),
            )?;
            (claim.term.start <= earlier.term.start.max(self.now)).then_some(claim)
        });
        kept.or_else(|| self.soonest_among(job, suitable.iter().copied(), 0))
    }

    /// The first `favoured` of `nodes` win ties.
    fn soonest_among(
        &self,
        job: &Job,
        nodes: impl Iterator<Item = NodeId>,
        favoured: usize,
    ) -> Option<Claim> {
        let bound = |(at, id): (usize, NodeId)| {
            Some((
                at >= favoured,
                self.not_before(id, job)?,
                self.rosters[id.0].occupants.len(),
                id,
            ))
        };
        let mut prospects: Vec<_> = nodes.enumerate().filter_map(bound).collect();
        prospects.sort_unstable();

        // Working out an opening is dear, so nodes are tried in batches, the likeliest first.
        let mut batch = job.request.nodes + 3;
        let enough = 8 * batch;
        let (mut rest, mut openings) = (prospects.as_slice(), Vec::new());
        let (start, chosen) = loop {
            let tried;
            (tried, rest) = rest.split_at(batch.min(rest.len()));
            let copies = tried.iter().map(|&(.., node)| Box::new(self.ledger.node(node).clone()));
            openings.extend(copies.filter_map(|node| self.opening(node, job, self.now)));
            openings.sort_by_key(|opening| opening.cost);
            let next_bound = rest.first().map(|prospect| prospect.1);
            match self.soonest_gang(job, &openings) {
                Some(gang)
                    if openings.len() >= enough
                        || next_bound.is_none_or(|bound| bound >= gang.0) =>
                {
                    break gang;
                }
                None if rest.is_empty() => return None,
                _ => batch *= 2,
            }
        };
        let place = |mut opening: Opening| {
            if opening.cost.0 < start {
                opening = self.opening(opening.future, job, start)?;
            }
            let Opening { cost: (time, _), future } = opening;
            Some((future.id(), Place::within(&future, self.unpromised(&future, job, time), job)?))
        };
        let openings = openings.into_iter().filter(|opening| chosen.contains(&opening.future.id()));
        Some(Claim {
            job: job.id,
            term: job.term_from(start),
            lent_until: if start == Time::NEVER {
                self.now + self.policy.longest_loan
            } else {
                start
            },
            places: openings.map(place).collect::<Option<_>>()?,
        })
    }

    fn soonest_gang(&self, job: &Job, openings: &[Opening]) -> Option<(Time, BTreeSet<NodeId>)> {
        let nodes: Vec<NodeId> = openings.iter().map(|opening| opening.future.id()).collect();
        let (needed, chosen) =
            self.topology.gather_from_fewest(&nodes, job.request.nodes, &job.request.spread)?;
        Some((openings[needed - 1].cost.0, chosen.into_iter().collect()))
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
            let fits = |future: &NodeBook| {
                job.ask().fits(future.spec(), future.room())
                    && job.ask().fits(future.spec(), &self.unpromised(future, job, time))
            };
            let leaving = if time == Time::NEVER {
                let tenants: Vec<(JobId, f64)> =
                    future.tenants().keys().map(|&id| (id, 1.0)).collect();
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
