//! The planner's model of a job's step: the collective model, on the nodes that the job might get.
//!
//! No measurement backs the difference that it finds between a good place and a bad one.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::ids::NodeId;
use berth_core::topology::{NVLINK, Topology};
use berth_core::traffic::{Exchange, Gang, Groups, StepModel};

use crate::collective::{self, Group, Operation, Spread};
use crate::hardware::{Gpu, System};

/// Takes each node to be NVIDIA's reference design for its GPU or that GPU's kin, or else an H100's.
#[derive(Debug, Clone, Copy)]
pub struct ReferenceDesigns;

/// A node that has no domain at a level is near no other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Domain {
    Shared(usize),
    Alone(NodeId),
}

impl StepModel for ReferenceDesigns {
    fn seconds(&self, exchange: &Exchange, gang: Gang<'_>) -> f64 {
        let operation = exchange.operation;
        let (systems, bytes) = (systems(gang), exchange.size.bytes() as f64);
        let mut slowest = 0.0;
        for members in members(exchange.groups, gang) {
            for system in &systems {
                let groups = views(&members, system, operation, gang.topology).into_iter();
                let times = groups.map(|it| collective::seconds(system, operation, bytes, it));
                slowest = times.fold(slowest, f64::max);
            }
        }
        slowest
    }
}

fn systems(Gang { nodes, shape, ledger, .. }: Gang<'_>) -> Vec<System> {
    let card = |&node: &NodeId| ledger.node(node).spec().gpus.iter().find(|it| shape.accepts(it));
    let models: BTreeSet<_> = nodes.iter().filter_map(card).map(|card| &card.model).collect();
    let system = |name: &str| name.parse().map(System::of).or_else(|_| System::of_kin(name));
    models.into_iter().map(|it| system(it.product()).unwrap_or(System::of(Gpu::H100))).collect()
}

/// For each group, how many ranks it has on each node. Groups on the same nodes are given once.
fn members(groups: Option<Groups>, gang: Gang<'_>) -> BTreeSet<BTreeMap<NodeId, u32>> {
    let each = gang.shape.devices.max(1);
    let all = each * gang.nodes.len();
    let Groups { gpus, stride } = groups.unwrap_or(Groups { gpus: all, stride: 1 });
    let span = (gpus * stride).max(1);
    let firsts =
        (0..all).step_by(span).flat_map(|block| (block..all.min(block + stride)).step_by(each));
    let group = |first: usize| {
        let mut ranks = BTreeMap::new();
        for rank in (first..all).step_by(stride).take(gpus) {
            *ranks.entry(gang.nodes[rank / each]).or_default() += 1;
        }
        ranks
    };
    firsts.map(group).collect()
}

/// The collective model knows one tier of switches, so it is shown each tier in turn.
fn views(
    members: &BTreeMap<NodeId, u32>,
    system: &System,
    operation: Operation,
    topology: &Topology,
) -> Vec<Group> {
    let levels = topology.levels();
    let ranks_by_domain = |level: Option<usize>| {
        let mut ranks: BTreeMap<Domain, u32> = BTreeMap::new();
        for (&node, count) in members {
            let shared = level.and_then(|level| topology.domain(node, level));
            *ranks.entry(shared.map_or(Domain::Alone(node), Domain::Shared)).or_default() += count;
        }
        ranks
    };
    let linked = ranks_by_domain(levels.iter().position(|level| level == NVLINK));
    let domains = linked.len() as u32;
    let per_domain = linked.values().sum::<u32>().div_ceil(domains);
    let slowest_link = match linked.values().min() {
        // In an all-to-all each rank uses only its own adapter, whatever its domain has.
        Some(&smallest) if operation != Operation::AllToAll => {
            Spread::lopsided(system, smallest, per_domain)
        }
        _ => 1.0,
    };
    let view = |leaves: u32, oversubscription| Group {
        per_domain,
        domains,
        spread: Spread { leaves: leaves.min(domains), oversubscription, slowest_link },
    };
    // What lies inside a leaf, such as a rack, has no switch of its own.
    let outside = levels.iter().position(|level| level == "leaf").map_or(levels.len(), |at| at + 1);
    let mut views = vec![view(1, 1.0)];
    let mut narrowing = vec![1.0; members.len()];
    for level in (0..outside).rev().filter(|&level| levels[level] != NVLINK) {
        for (&node, ratio) in members.keys().zip(&mut narrowing) {
            *ratio *= topology.oversubscription(node, level).ratio();
        }
        let narrowest = narrowing.iter().copied().fold(1.0, f64::max);
        views.push(view(ranks_by_domain(Some(level)).len() as u32, narrowest));
    }
    views
}
