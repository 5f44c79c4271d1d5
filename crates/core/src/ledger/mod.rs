//! Who holds what: one set of books for whole GPUs, MIG devices and shares.
//!
//! The ledger checks each booking itself, so a mistake in placement cannot overbook a card.

mod gpu;
mod node;

pub use gpu::{Conflict, GpuBook, Holding};
pub use node::{NodeBook, Tenant, Term};

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::allocation::Part;
use crate::ids::{GpuId, JobId, NodeId, UserId};
use crate::inventory::{GpuStatus, NodeSpec};
use crate::units::Time;

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    nodes: Vec<NodeBook>,
    max_sharers: Option<usize>,
    changes: BTreeMap<NodeId, Change>,
}

/// What has happened to a node. Each implies those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Booked,
    /// It may have more room than it had, now or later.
    Freed,
    /// What it could give when empty may be different.
    Rebuilt,
}

impl Ledger {
    /// `statuses` has an entry for each of the node's GPUs.
    pub fn add_node(&mut self, spec: NodeSpec, statuses: Vec<GpuStatus>) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(NodeBook::new(id, spec, statuses, self.max_sharers));
        self.changes.insert(id, Change::Rebuilt);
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
        (0..self.nodes.len())
            .for_each(|id| self.change(NodeId(id), Change::Freed).set_max_sharers(most));
    }

    pub fn observe(&mut self, gpu: GpuId, status: GpuStatus) {
        let old = self.gpu(gpu).status();
        let is_alike = (old.mig_mode, old.may_switch_mig, &old.geometry)
            == (status.mig_mode, status.may_switch_mig, &status.geometry);
        let change = if is_alike { Change::Freed } else { Change::Rebuilt };
        self.change(gpu.node, change).change_gpu(gpu.index, |book| book.observe(status));
    }

    /// Keeps new jobs off a GPU, for the reason given, or lets them on again.
    pub fn cordon(&mut self, gpu: GpuId, reason: Option<String>) {
        self.change(gpu.node, Change::Freed).change_gpu(gpu.index, |book| book.set_cordon(reason));
    }

    /// Keeps new jobs off a node, for the reason given, or lets them on again.
    pub fn cordon_node(&mut self, node: NodeId, reason: Option<String>) {
        self.change(node, Change::Freed).set_cordon(reason);
    }

    /// Books all of `parts`, or none.
    pub fn book(
        &mut self,
        job: JobId,
        user: UserId,
        parts: &[Part],
        term: Term,
    ) -> Result<(), Conflict> {
        for (booked, part) in parts.iter().enumerate() {
            let tenant = Tenant { user, part: Arc::new(part.clone()), term };
            if let Err(conflict) = self.change(part.node, Change::Booked).admit(job, tenant) {
                self.release(job, &parts[..booked]);
                return Err(conflict);
            }
        }
        Ok(())
    }

    pub fn set_end(&mut self, job: JobId, parts: &[Part], end: Time) {
        parts.iter().for_each(|part| self.change(part.node, Change::Freed).set_end(job, end));
    }

    pub fn release(&mut self, job: JobId, parts: &[Part]) {
        for part in parts {
            self.change(part.node, Change::Freed).release(job);
        }
    }

    /// The nodes that have changed since the last call, for whoever keeps an index of them.
    pub fn take_changes(&mut self) -> BTreeMap<NodeId, Change> {
        std::mem::take(&mut self.changes)
    }

    fn change(&mut self, id: NodeId, change: Change) -> &mut NodeBook {
        let noted = self.changes.entry(id).or_insert(change);
        *noted = change.max(*noted);
        &mut self.nodes[id.0]
    }
}
