//! Switching a card's MIG mode on purpose: keep new jobs off it, let it empty, then switch.

use berth_api::{Problem, ProblemKind};
use berth_core::ids::GpuId;
use berth_core::inventory::MigMode;
use tokio::sync::oneshot;

use super::Controller;
use crate::engine::Order;

type Verdict = Result<(), String>;

pub(super) struct Change {
    on: bool,
    is_ordered: bool,
    /// The administrator who waits for it; nobody, if the planner asked.
    requester: Option<oneshot::Sender<Verdict>>,
}

impl Change {
    pub(super) fn reason(&self) -> String {
        format!("MIG is being turned {}", if self.on { "on" } else { "off" })
    }
}

impl Controller {
    /// The change is called off if the receiver is dropped while the card still drains.
    pub(crate) fn change_mig_mode(
        &mut self,
        gpu: GpuId,
        on: bool,
    ) -> Result<oneshot::Receiver<Verdict>, Problem> {
        let (requester, verdict) = oneshot::channel();
        let book = self.planner.ledger().gpu(gpu);
        let conflict = |what: &str| {
            Err(Problem::new(ProblemKind::Conflict, format!("GPU {} {what}", gpu.index)))
        };
        match book.status().mig_mode {
            _ if self.mig_changes.contains_key(&gpu) => {
                return conflict("is already changing its MIG mode");
            }
            MigMode::Unsupported if on => return conflict("has no MIG"),
            mode if mode.is_on() == on && !mode.is_pending() => {
                requester.send(Ok(())).ok();
            }
            _ => self.begin_mig_change(gpu, on, Some(requester)),
        }
        Ok(verdict)
    }

    /// Turns MIG on, so that the card describes its profiles.
    pub(super) fn probe_mig(&mut self, gpu: GpuId) {
        if self.mig_changes.values().all(|change| change.requester.is_some()) {
            self.begin_mig_change(gpu, true, None);
            self.advance_mig_changes();
        }
    }

    fn begin_mig_change(
        &mut self,
        gpu: GpuId,
        on: bool,
        requester: Option<oneshot::Sender<Verdict>>,
    ) {
        self.mig_changes.insert(gpu, Change { on, is_ordered: false, requester });
        self.apply_cordon(gpu);
    }

    pub(super) fn advance_mig_changes(&mut self) {
        let mut called_off = Vec::new();
        for (&gpu, change) in self.mig_changes.iter_mut().filter(|(_, change)| !change.is_ordered) {
            if change.requester.as_ref().is_some_and(oneshot::Sender::is_closed) {
                called_off.push(gpu);
            } else if self.planner.ledger().gpu(gpu).holdings().is_empty() {
                change.is_ordered = true;
                self.engine.order(Order::SwitchMig { gpu, on: change.on });
            }
        }
        called_off.into_iter().for_each(|gpu| self.on_mig_switched(gpu, Ok(())));
    }

    pub(super) fn on_mig_switched(&mut self, gpu: GpuId, verdict: Verdict) {
        if let Some(Change { requester: Some(requester), .. }) = self.mig_changes.remove(&gpu) {
            requester.send(verdict).ok();
        }
        self.apply_cordon(gpu);
    }
}
