//! The cheapest set of running jobs whose leaving makes room for a waiting one.

use std::collections::BTreeSet;

use super::accounts::Charge;
use super::roster::Occupant;
use super::vacate::vacate;
use super::victims::{Grounds, Hunt};
use super::{Job, Planner};
use crate::allocation::{Allocation, Part};
use crate::ids::{JobId, NodeId};
use crate::ledger::NodeBook;
use crate::packing::Narrowed;

/// How many places are tried, where guarantees or claims rule some out. The first third of the
/// tries go to finding out whether a place is as cheap as it looks.
const TRIES: usize = 24;
/// Nobody has a right to a move, so less is spent on looking for one.
const MOVE_TRIES: usize = 6;

#[derive(Default)]
pub(super) struct Clearance {
    pub allocation: Allocation,
    pub victims: Vec<Occupant>,
}

impl Clearance {
    pub fn victim_ids(&self) -> Vec<JobId> {
        self.victims.iter().map(|victim| victim.job).collect()
    }
}

impl Planner {
    /// Working out a node's true cost is dear, so it is done only for those that look cheapest.
    pub(super) fn cheapest_clearance(&mut self, hunt: &Hunt<'_>) -> Option<Clearance> {
        let job = &hunt.waiting.job;
        let suitable = self.verdict(&job.request).ok()?;
        let (mut options, mut priced) = (self.prospects(hunt, &suitable), BTreeSet::new());
        let rounds = if hunt.grounds == Grounds::Move { MOVE_TRIES } else { TRIES };
        for round in 0..rounds {
            options.sort_by(|a, b| a.0.total_cmp(&b.0));
            let ranked: Vec<NodeId> = options.iter().map(|&(_, node)| node).collect();
            let (_, chosen) = self.topology.gather_from_fewest(
                &ranked,
                job.request.nodes,
                &job.request.spread,
            )?;
            let is_chosen = |option: &(f64, NodeId)| chosen.contains(&option.1);
            if job.request.nodes == 1 && round < rounds / 3 && priced.insert(chosen[0]) {
                let mut alone = Clearance::default();
                let at = options.iter().position(is_chosen)?;
                match self.clear(chosen[0], hunt, &mut alone) {
                    Some(()) => options[at].0 = alone.victims.iter().map(|it| hunt.price(it)).sum(),
                    None => drop(options.remove(at)),
                }
                continue;
            }
            let (mut clearance, before) = (Clearance::default(), options.len());
            for &node in &chosen {
                if self.clear(node, hunt, &mut clearance).is_none() {
                    options.retain(|option| option.1 != node);
                }
            }
            if options.len() == before {
                let is_possible = if hunt.grounds == Grounds::Right {
                    self.make_affordable(hunt, &mut clearance)
                } else {
                    // Those who move go on drawing on the budgets.
                    self.affords(job, &clearance.allocation) && self.can_all_move(job, &clearance)
                };
                if is_possible && !clearance.victims.is_empty() {
                    return Some(clearance);
                }
                options.remove(options.iter().rposition(is_chosen)?);
            }
        }
        None
    }

    /// Adds one node's part, and the victims that it takes, to `clearance`.
    fn clear(&self, node: NodeId, hunt: &Hunt<'_>, clearance: &mut Clearance) -> Option<()> {
        let (job, gone) = (&hunt.waiting.job, clearance.victim_ids());
        let mut prey: Vec<Occupant> =
            self.prey(hunt, node).filter(|it| !gone.contains(&it.job)).copied().collect();
        prey.sort_by(|a, b| hunt.price(a).total_cmp(&hunt.price(b)));

        let choose = |prey: &[Occupant]| {
            let fits = |future: &NodeBook| self.fits_unpromised(future, job, self.now);
            let prices: Vec<_> = prey.iter().map(|it| (it.job, hunt.price(it))).collect();
            let mut future = self.without(node, &gone);
            let leaving = vacate(&mut future, job.ask(), &prices, fits)?;
            let mut victims: Vec<Occupant> =
                prey.iter().filter(|it| leaving.contains(&it.job)).copied().collect();
            victims.sort_by_key(|victim| victim.charge.gpus);
            Some((future, victims))
        };
        let affordable = |victims| self.evictable_after(clearance, hunt, victims);
        let (mut future, mut victims) = choose(&prey)?;
        if affordable(victims.clone()).len() < victims.len() {
            (future, victims) = choose(&affordable(prey))?;
        }
        let part = job.ask().place(&future, &self.unpromised(&future, job, self.now))?;
        clearance.allocation.push(part);
        clearance.victims.extend(victims);
        Some(())
    }

    /// Each eviction brings a queue nearer its guarantee, which may then shield the next job.
    pub(super) fn evictable_after(
        &self,
        clearance: &Clearance,
        hunt: &Hunt<'_>,
        mut victims: Vec<Occupant>,
    ) -> Vec<Occupant> {
        let mut taken: Vec<Charge> = clearance.victims.iter().map(|it| it.charge).collect();
        victims.retain(|victim| {
            let is_allowed = self.cause(hunt, victim, &taken).is_some();
            taken.extend(is_allowed.then_some(victim.charge));
            is_allowed
        });
        victims
    }

    fn can_all_move(&mut self, job: &Job, clearance: &Clearance) -> bool {
        let victims = clearance.victim_ids();
        let spare = |part: &Part| {
            let mut spare = self.unpromised(&self.without(part.node, &victims), job, self.now);
            spare.exclude(part);
            (part.node, spare)
        };
        let mut left: Narrowed = clearance.allocation.iter().map(spare).collect();
        victims.iter().all(|id| {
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
