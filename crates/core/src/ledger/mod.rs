//! Who holds what: one set of books for whole GPUs, MIG devices and shares.
//!
//! The ledger checks each booking itself, so a mistake in placement cannot overbook a card.

mod gpu;
mod node;

pub use gpu::{Conflict, GpuBook, Holding};
pub use node::{NodeBook, Tenant};

use crate::allocation::Part;
use crate::ids::{GpuId, JobId, NodeId, UserId};
use crate::inventory::{GpuStatus, NodeSpec};

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    nodes: Vec<NodeBook>,
    max_sharers: Option<usize>,
}

impl Ledger {
    /// `statuses` has an entry for each of the node's GPUs.
    pub fn add_node(&mut self, spec: NodeSpec, statuses: Vec<GpuStatus>) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(NodeBook::new(id, spec, statuses, self.max_sharers));
        id
    }

    pub fn nodes(&self) -> &[NodeBook] {
        &self.nodes
    }

    pub fn node(&self, id: NodeId) -> &NodeBook {
        &self.nodes[id.0]
    }

    pub fn node_named(&self, name: &str) -> Option<&NodeBook> {
        self.nodes.iter().find(|node| node.spec().name == name)
    }

    pub fn gpu(&self, id: GpuId) -> &GpuBook {
        &self.node(id.node).gpus()[id.index]
    }

    /// Caps the shares on each card. Jobs already over the cap stay.
    pub fn set_max_sharers(&mut self, most: Option<usize>) {
        self.max_sharers = most;
        self.nodes.iter_mut().for_each(|node| node.set_max_sharers(most));
    }

    pub fn observe(&mut self, gpu: GpuId, status: GpuStatus) {
        self.nodes[gpu.node.0].change_gpu(gpu.index, |book| book.observe(status));
    }

    /// Keeps new jobs off a GPU, for the reason given, or lets them on again.
    pub fn cordon(&mut self, gpu: GpuId, reason: Option<String>) {
        self.nodes[gpu.node.0].change_gpu(gpu.index, |book| book.set_cordon(reason));
    }

    /// Keeps new jobs off a node, for the reason given, or lets them on again.
    pub fn cordon_node(&mut self, node: NodeId, reason: Option<String>) {
        self.nodes[node.0].set_cordon(reason);
    }

    /// Books all of `parts`, or none.
    pub fn book(&mut self, job: JobId, user: UserId, parts: &[Part]) -> Result<(), Conflict> {
        for (booked, part) in parts.iter().enumerate() {
            if let Err(conflict) = self.nodes[part.node.0].book(job, user, part) {
                self.release(job, &parts[..booked]);
                return Err(conflict);
            }
        }
        Ok(())
    }

    pub fn release(&mut self, job: JobId, parts: &[Part]) {
        for part in parts {
            self.nodes[part.node.0].release(job);
        }
    }
}
