//! What it is worth to keep a node able to take a job of several whole GPUs.

use super::mix::Demand;
use crate::packing::index::Index;
use crate::request::{DeviceKind, Shape};
use crate::units::{Mib, MilliCpus};

/// The reward for each GPU of a node that a wide job is expected to need.
const REWARD: f64 = 0.2;
/// Only this many shapes have nodes kept for them.
const MOST_SHAPES: usize = 16;
/// The fraction of demand that is assumed to need all of the largest idle node. Such jobs are
/// rare, and those nodes would be gone by the time the first was seen.
const UNSEEN: f64 = 0.0015;

/// Narrowest first.
#[derive(Debug, Clone, Default)]
pub(super) struct WideRewards(Vec<Wide>);

/// A shape, and the reward for each like it that a node could take.
#[derive(Debug, Clone)]
struct Wide {
    devices: usize,
    cpus: MilliCpus,
    memory: Mib,
    accepted: Vec<bool>,
    reward: f64,
}

impl WideRewards {
    pub(super) fn new(index: &Index, demands: &[Demand<'_>], free_gpus: f64) -> Self {
        let is_wide = |shape: &Shape| shape.devices > 1 && shape.kind == DeviceKind::Whole;
        let mut wide: Vec<_> = demands.iter().filter(|demand| is_wide(demand.shape)).collect();
        wide.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        wide.truncate(MOST_SHAPES);

        let (shape, accepted) = (largest_idle(index), &vec![true; index.kinds().all().len()]);
        let unseen = Demand { shape: &shape, accepted, gpus: shape.devices as f64, weight: UNSEEN };
        let widest = wide.iter().map(|demand| demand.gpus).fold(1.0, f64::max);
        wide.extend(is_wide(&shape).then_some(&unseen));
        wide.sort_by_key(|demand| demand.shape.devices);

        let rewarded = |demand: &Demand<'_>| {
            let Shape { devices, cpus, memory, .. } = *demand.shape;
            let expected = demand.weight * free_gpus / demand.gpus;
            let need = (expected / (1 + hosts(index, demand)) as f64).min(1.0);
            // Room for the narrower shapes comes with room for the widest.
            let reward = REWARD * demand.gpus * need * (demand.gpus / widest).min(1.0).powi(3);
            Wide { devices, cpus, memory, accepted: demand.accepted.to_vec(), reward }
        };
        Self(wide.into_iter().map(rewarded).collect())
    }

    pub(super) fn of_node(&self, idle: usize, kind: usize, cpus: MilliCpus, memory: Mib) -> f64 {
        let narrow_enough = self.0.iter().take_while(|wide| wide.devices <= idle);
        narrow_enough
            .filter(|wide| wide.cpus <= cpus && wide.memory <= memory && wide.accepted[kind])
            .map(|wide| wide.reward * (idle / wide.devices) as f64)
            .sum()
    }
}

/// All the room on the node with most idle cards, and then most CPUs.
fn largest_idle(index: &Index) -> Shape {
    let states = index.classes().iter().map(|class| &class.state);
    let rooms = states.map(|state| (state.idle_cards(), state.cpus, state.memory));
    let (devices, cpus, memory) = rooms.max().unwrap_or_default();
    Shape { devices, cpus, memory, ..Shape::default() }
}

/// How many nodes could take a request.
fn hosts(index: &Index, demand: &Demand<'_>) -> usize {
    let shelved = index.shelves_for(demand.shape, demand.accepted).flat_map(|(_, shelf)| shelf);
    let classes = shelved.map(|&(_, id)| &index.classes()[id]);
    let roomy = classes.filter(|class| class.state.memory >= demand.shape.memory);
    roomy.map(|class| class.nodes.len()).sum()
}
