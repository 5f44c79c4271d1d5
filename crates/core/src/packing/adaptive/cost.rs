//! What a node's state is expected to waste, in GPUs, given the mix and the rest of the cluster.

use std::collections::BTreeMap;

use super::gaps::{BySize, Market, fraction};
use super::host::Stranding;
use super::mix::Demand;
use super::wide::WideRewards;
use crate::packing::index::Index;
use crate::packing::state::{Card, Kinds, STEPS, State};
use crate::request::{DeviceKind, Shape};
use crate::units::{Mib, MilliCpus};

/// Turning MIG off takes time and may fail, so it is done only to avoid worse.
const MODE_SWITCH: f64 = 4.0;
/// The preference for the tightest gap that is left when the mix is fully trusted.
const TIGHTNESS: f64 = 0.01;
/// The preference for the node with fewest idle cards, of which trust leaves just a tie-break.
const TOGETHERNESS: f64 = 0.02;
/// A gap is fully usable once one request in this many fits it.
const USABLE_SLOPE: f64 = 15.0;
/// The fraction of demand, the most frugal with CPUs, that a node may serve and still be of no use.
const MODEST: f64 = 0.05;
/// The reward for a free GPU of a kind that choosy requests would just use up.
const SCARCITY_WEIGHT: f64 = 3.0;
const MOST_SCARCITY: f64 = 2.0;
/// GPUs added to every supply, so that the last few do not seem priceless.
const SUPPLY_FLOOR: f64 = 8.0;

#[derive(Debug, Clone, Default)]
pub(super) struct Costs {
    /// By kind of card, and then by gap.
    gaps: Vec<[GapCost; STEPS + 1]>,
    stranding: Stranding,
    wide: WideRewards,
    /// The reward for keeping idle cards together, whether or not a job has needed that yet.
    togetherness: f64,
}

#[derive(Debug, Clone, Copy)]
struct GapCost {
    waste: f64,
    /// The gap, discounted if few requests fit it.
    usable: f64,
}

/// What the cost of a node depends on, besides the cost of each gap.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Summary {
    cpus: MilliCpus,
    memory: Mib,
    usable: f64,
    idle: usize,
    /// The kind of one idle card, which stands for them all.
    idle_kind: usize,
    cost: f64,
}

impl Costs {
    /// `trust`, from 0 to 1, is how far to go by the mix rather than by the tightest fit.
    pub(super) fn estimate(
        index: &Index,
        demands: &[Demand<'_>],
        markets: &mut BTreeMap<Mib, Market>,
        trust: f64,
    ) -> Self {
        let kinds = index.kinds().all();
        let mut free = vec![0.0; kinds.len()];
        let mut open_gaps = vec![[0.0; STEPS + 1]; kinds.len()];
        let least_cpus = modest_cpus(demands);
        for class in index.classes() {
            let nodes = class.nodes.len() as f64;
            for card in &class.state.cards {
                let gap = card.gap();
                free[card.kind] += nodes * fraction(gap);
                open_gaps[card.kind][gap] +=
                    if class.state.cpus >= least_cpus { nodes } else { 0.0 };
            }
        }

        let mut by_capacity = BTreeMap::new();
        let tightness = TIGHTNESS + (1.0 - trust);
        let costs_on = |kind: usize| {
            let capacity = kinds[kind].capacity();
            let (waste, usable) = by_capacity.entry(capacity).or_insert_with(|| {
                let alike = || (0..kinds.len()).filter(|&at| kinds[at].capacity() == capacity);
                let gaps = std::array::from_fn(|gap| alike().map(|at| open_gaps[at][gap]).sum());
                let served = demands.iter().filter(|demand| alike().any(|at| demand.accepted[at]));
                let frequency = frequency_by_size(served, capacity);
                let market = markets.entry(capacity).or_default();
                (market.settle(&frequency, &gaps, index.card_count() as f64), usable(&frequency))
            });
            let scarcity = scarcity(kind, demands, &free);
            std::array::from_fn(|gap| GapCost {
                waste: trust * waste[gap] + tightness * fraction(gap) * (1.0 - fraction(gap))
                    - SCARCITY_WEIGHT * scarcity * usable[gap],
                usable: usable[gap],
            })
        };
        Self {
            gaps: (0..kinds.len()).map(costs_on).collect(),
            stranding: Stranding::new(demands),
            wide: WideRewards::new(index, demands, free.iter().sum()),
            togetherness: TOGETHERNESS * (1.001 - trust),
        }
    }

    pub(super) fn covers(&self, kinds: &Kinds) -> bool {
        self.gaps.len() == kinds.all().len()
    }

    pub(super) fn summarize(&self, state: &State) -> Summary {
        let mut summary = Summary { cpus: state.cpus, memory: state.memory, ..Summary::default() };
        for card in &state.cards {
            summary.usable += self.gaps[card.kind][card.gap()].usable;
            summary.idle += usize::from(card.is_idle);
            summary.idle_kind = card.kind;
        }
        Summary { cost: self.of_node(&summary), ..summary }
    }

    /// How much a node's cost would rise if it gave `shape` its devices from `cards`.
    pub(super) fn rise(
        &self,
        before: &Summary,
        shape: &Shape,
        cards: impl Iterator<Item = Card>,
    ) -> f64 {
        let mut after = *before;
        after.cpus -= shape.cpus;
        after.memory -= shape.memory;
        let mut rise = 0.0;
        for card in cards {
            let gaps = &self.gaps[card.kind];
            let (old, new) = (gaps[card.gap()], gaps[card.without(&shape.kind).gap()]);
            rise += new.waste - old.waste + if card.needs_switch { MODE_SWITCH } else { 0.0 };
            after.usable += new.usable - old.usable;
            after.idle -= usize::from(card.is_idle);
        }
        rise + (self.of_node(&after) - before.cost)
    }

    fn of_node(&self, node: &Summary) -> f64 {
        self.stranding.cost(node.usable, node.cpus, node.memory)
            - self.wide.of_node(node.idle, node.idle_kind, node.cpus, node.memory)
            - self.togetherness * (node.idle * node.idle) as f64
    }
}

/// With fewer free CPUs than this, a node's gaps are of use to hardly any request.
fn modest_cpus(demands: &[Demand<'_>]) -> MilliCpus {
    let mut asked: Vec<_> =
        demands.iter().map(|demand| (demand.shape.cpus, demand.weight)).collect();
    asked.sort_by_key(|&(cpus, _)| cpus);
    let mut below = 0.0;
    let modest = asked.into_iter().find(|(_, weight)| {
        below += weight;
        below >= MODEST
    });
    modest.map_or(MilliCpus::ZERO, |(cpus, _)| cpus)
}

fn frequency_by_size<'a>(demands: impl Iterator<Item = &'a Demand<'a>>, capacity: Mib) -> BySize {
    let mut frequency = [0.0; STEPS + 1];
    for demand in demands {
        let size = match demand.shape.kind {
            DeviceKind::Share(memory) if memory > capacity => continue,
            DeviceKind::Share(memory) => (memory.0 * STEPS as u64).div_ceil(capacity.0.max(1)),
            DeviceKind::Whole | DeviceKind::Mig(_) => STEPS as u64,
        };
        frequency[size.max(1) as usize] += demand.frequency();
    }
    frequency
}

/// An idle card always counts in full.
fn usable(frequency: &BySize) -> BySize {
    let total = frequency.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut fitting = 0.0;
    std::array::from_fn(|gap| {
        fitting += frequency[gap] / total;
        if gap == STEPS { 1.0 } else { fraction(gap) * (USABLE_SLOPE * fitting).min(1.0) }
    })
}

/// The demand for a kind of card from requests that cannot run on every kind, over the supply.
fn scarcity(kind: usize, demands: &[Demand<'_>], free: &[f64]) -> f64 {
    let all_free: f64 = free.iter().sum();
    let choosy =
        demands.iter().filter(|demand| demand.accepted[kind] && demand.accepted.contains(&false));
    let pressure = |demand: &Demand<'_>| {
        let kinds = free.iter().zip(demand.accepted).filter(|(_, accepted)| **accepted);
        demand.weight * all_free / (kinds.map(|(free, _)| free).sum::<f64>() + SUPPLY_FLOOR)
    };
    choosy.map(pressure).sum::<f64>().min(MOST_SCARCITY)
}
