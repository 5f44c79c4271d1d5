//! How much of a node's free GPU will be stranded for want of CPUs or memory.

use super::mix::Demand;
use crate::units::{Mib, MilliCpus};

const CPU_WEIGHT: f64 = 1.875;
/// A slight shortfall is usually made good by a frugal request, so it counts for less.
const CPU_STEEPNESS: f64 = 1.3;
const MEMORY_WEIGHT: f64 = 0.04;
const SHUT_OUT_WEIGHT: f64 = 0.7;

#[derive(Debug, Clone, Default)]
pub(super) struct Stranding {
    cpus: Shortfall,
    memory: Shortfall,
    /// The CPUs that one-GPU shapes ask for, rising, each with the fraction that ask for at least
    /// as many.
    shut_out: Vec<(MilliCpus, f64)>,
}

impl Stranding {
    pub(super) fn new(demands: &[Demand<'_>]) -> Self {
        let small = demands.iter().filter(|demand| demand.shape.devices == 1);
        let mut shut_out: Vec<_> = small.map(|demand| (demand.shape.cpus, demand.weight)).collect();
        shut_out.sort_by_key(|&(cpus, _)| cpus);
        let total: f64 = shut_out.iter().map(|(_, weight)| weight).sum();
        let mut above = 0.0;
        for (_, weight) in shut_out.iter_mut().rev() {
            above += *weight / total;
            *weight = above;
        }
        shut_out.dedup_by_key(|&mut (cpus, _)| cpus);
        let cpus = |demand: &Demand<'_>| demand.shape.cpus.0 as f64;
        let memory = |demand: &Demand<'_>| demand.shape.memory.0 as f64;
        Self {
            cpus: Shortfall::new(demands, cpus, |short| CPU_WEIGHT * short.powf(CPU_STEEPNESS)),
            memory: Shortfall::new(demands, memory, |short| MEMORY_WEIGHT * short),
            shut_out,
        }
    }

    pub(super) fn cost(&self, gpus: f64, cpus: MilliCpus, memory: Mib) -> f64 {
        if gpus < 1e-9 {
            return 0.0;
        }
        let first_too_large = self.shut_out.partition_point(|&(asked, _)| asked <= cpus);
        let shut_out = self.shut_out.get(first_too_large).map_or(0.0, |&(_, fraction)| fraction);
        gpus * (self.cpus.at(cpus.0 as f64, gpus)
            + self.memory.at(memory.0 as f64, gpus)
            + SHUT_OUT_WEIGHT * shut_out)
    }
}

/// The cost of the fraction of GPUs that a supply of something would leave unserved, on average
/// over the shapes, as a table.
#[derive(Debug, Clone, Default)]
struct Shortfall {
    mean_per_gpu: f64,
    /// By `supply / (supply + mean need)`, which brings any supply between 0 and 1.
    costs: Vec<f64>,
}

impl Shortfall {
    const POINTS: usize = 64;

    fn new(
        demands: &[Demand<'_>],
        need: impl Fn(&Demand<'_>) -> f64,
        cost: impl Fn(f64) -> f64,
    ) -> Self {
        let needy = demands.iter().filter(|demand| need(demand) > 0.0);
        let served_per_unit: Vec<(f64, f64)> =
            needy.map(|demand| (demand.gpus / need(demand), demand.weight)).collect();
        let mean_per_gpu: f64 =
            served_per_unit.iter().map(|(served, weight)| weight / served).sum();
        let point = |at: usize| {
            let supply = mean_per_gpu * at as f64 / (Self::POINTS - at) as f64;
            let short = |&(served, weight): &(f64, f64)| weight * (1.0 - supply * served).max(0.0);
            cost(served_per_unit.iter().map(short).sum())
        };
        Self { mean_per_gpu, costs: (0..Self::POINTS).map(point).chain([0.0]).collect() }
    }

    fn at(&self, supply: f64, gpus: f64) -> f64 {
        if self.mean_per_gpu <= 0.0 {
            return 0.0;
        }
        let at = Self::POINTS as f64 * supply / (supply + self.mean_per_gpu * gpus);
        let below = (at as usize).min(Self::POINTS - 1);
        self.costs[below] + (at - below as f64) * (self.costs[below + 1] - self.costs[below])
    }
}
