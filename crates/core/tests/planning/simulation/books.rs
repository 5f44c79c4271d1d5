//! What is true of the simulated cluster, kept apart from what the planner believes.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::allocation::Allocation;
use berth_core::ids::{GpuId, JobId, NodeId};
use berth_core::inventory::GpuStatus;
use berth_core::ledger::Ledger;
use berth_core::planner::{Job, PastUse, Planner, Reservation};
use berth_core::policy::Policy;
use berth_core::units::Time;

use crate::machines::Machine;
use crate::queue::ledger_of;

#[derive(Default)]
pub struct Books {
    pub machines: Vec<Machine>,
    pub policy: Policy,
    pub max_sharers: Option<usize>,
    pub now: Time,
    pub lost_nodes: BTreeSet<NodeId>,
    pub faulty_gpus: BTreeSet<GpuId>,
    pub reservations: Vec<Reservation>,
    pub waiting: BTreeMap<JobId, Job>,
    pub running: BTreeMap<JobId, Run>,
}

pub struct Run {
    pub job: Job,
    pub allocation: Allocation,
    pub start: Time,
    /// When it will in fact leave.
    pub exit: Time,
    pub is_evicted: bool,
}

impl Run {
    pub fn latest_end(&self) -> Time {
        self.job.request.time_limit.map_or(Time::NEVER, |limit| self.start + limit)
    }

    pub fn gpus(&self) -> impl Iterator<Item = GpuId> {
        self.allocation.iter().flat_map(|part| {
            part.devices.iter().map(|device| GpuId { node: part.node, index: device.gpu })
        })
    }
}

impl Books {
    /// Tells `ledger` how a node and its GPUs are.
    pub fn report(&self, node: NodeId, ledger: &mut Ledger) {
        ledger.cordon_node(node, self.lost_nodes.contains(&node).then(|| "lost".to_owned()));
        for (index, status) in self.machines[node.0].1.iter().enumerate() {
            let gpu = GpuId { node, index };
            let fault = self.faulty_gpus.contains(&gpu).then(|| "Xid 79".to_owned());
            ledger.observe(gpu, GpuStatus { fault, ..status.clone() });
        }
    }

    /// A planner as a server builds one when it starts.
    pub fn planner(&self, past: &PastUse) -> Planner {
        let mut ledger = ledger_of(self.machines.clone());
        ledger.set_max_sharers(self.max_sharers);
        (0..self.machines.len()).for_each(|node| self.report(NodeId(node), &mut ledger));
        let mut planner = Planner::new(ledger, self.policy.clone());
        planner.recall(past, self.now);
        for run in self.running.values() {
            planner.adopt(run.job.clone(), run.allocation.clone(), run.start).unwrap();
        }
        self.reservations.iter().for_each(|it| planner.reserve(it.clone(), true).unwrap());
        self.waiting.values().for_each(|job| planner.enqueue(job.clone()));
        planner
    }
}
