//! Taking nodes and GPUs out of service, and putting them back. Running jobs are left alone.

use berth_api::{Drain, Problem, ProblemKind};
use berth_core::ids::{GpuId, NodeId};
use tokio::sync::oneshot;

use super::Controller;
use super::mig_mode::Change;
use crate::caller::Caller;
use crate::engine::Order;

const LONGEST_REASON: usize = 500;

impl Controller {
    pub(crate) fn drain(
        &mut self,
        caller: &Caller,
        node: &str,
        drain: Drain,
    ) -> Result<NodeId, Problem> {
        if drain.reason.as_ref().is_some_and(|reason| reason.chars().count() > LONGEST_REASON) {
            return Err(Problem::new(
                ProblemKind::Invalid,
                format!("a reason may have {LONGEST_REASON} characters"),
            ));
        }
        let target = match drain.gpu {
            Some(index) => self.uuid(self.find_gpu(node, index)?),
            None => node.to_owned(),
        };
        let id = self.find_node(node)?.id();
        let reason = drain.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        self.drains.insert(target, format!("drained by {}{reason}", caller.name));
        self.drains_changed();
        Ok(id)
    }

    /// Also forgets faults. Without `gpu`, resumes the node and every GPU in it.
    pub(crate) fn resume(&mut self, node: &str, gpu: Option<usize>) -> Result<NodeId, Problem> {
        let book = self.find_node(node)?;
        let (id, all) = (book.id(), 0..book.gpus().len());
        for index in gpu.map_or_else(|| all.collect(), |index| vec![index]) {
            let gpu = self.find_gpu(node, index)?;
            self.drains.remove(&self.uuid(gpu));
            self.engine.order(Order::Resume(gpu));
        }
        if gpu.is_none() {
            self.drains.remove(node);
        }
        self.drains_changed();
        Ok(id)
    }

    /// Resolves once the engine has carried out the orders so far, and reported what came of them.
    pub(crate) fn engine_caught_up(&self) -> oneshot::Receiver<()> {
        let (done, caught_up) = oneshot::channel();
        self.engine.order(Order::Flush(done));
        caught_up
    }

    fn drains_changed(&mut self) {
        (self.unsaved.drains, self.unsaved.is_due) = (true, true);
        self.apply_cordons();
    }

    pub(super) fn apply_cordons(&mut self) {
        for node in (0..self.planner.ledger().nodes().len()).map(NodeId) {
            let book = self.planner.ledger().node(node);
            let (reason, gpus) = (self.drains.get(&book.spec().name).cloned(), book.gpus().len());
            self.planner.ledger_mut().cordon_node(node, reason);
            (0..gpus).for_each(|index| self.apply_cordon(GpuId { node, index }));
        }
        self.needs_plan = true;
    }

    pub(super) fn apply_cordon(&mut self, gpu: GpuId) {
        let reason = self.drains.get(&self.uuid(gpu)).cloned();
        self.planner
            .ledger_mut()
            .cordon(gpu, reason.or_else(|| self.mig_changes.get(&gpu).map(Change::reason)));
        self.needs_plan = true;
    }

    fn uuid(&self, gpu: GpuId) -> String {
        self.planner.ledger().node(gpu.node).spec().gpus[gpu.index].uuid.clone()
    }
}
