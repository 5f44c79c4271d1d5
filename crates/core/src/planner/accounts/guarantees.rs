//! What a queue is owed, and what it has only borrowed.

use super::{Accounts, Charge, Queue, QueueId};
use crate::units::MilliGpus;

impl Accounts {
    /// The most by which the queue, or one above it, falls short of what it is guaranteed.
    pub fn owed(&self, queue: QueueId) -> MilliGpus {
        let queues = self.lineage(queue).map(|id| self.queue(id));
        queues.map(|queue| queue.guaranteed.saturating_sub(queue.held)).max().unwrap_or_default()
    }

    pub fn is_owed(&self, queue: QueueId) -> bool {
        self.owed(queue) > MilliGpus::ZERO
    }

    /// What is left of `queue`'s holdings when its evicted jobs, and then `taken`, have gone.
    pub fn staying(&self, queue: QueueId, taken: &[Charge]) -> MilliGpus {
        let inside = taken.iter().filter(|charge| self.lineage(charge.queue).any(|id| id == queue));
        let Queue { held, leaving, .. } = self.queue(queue);
        held.saturating_sub(*leaving + inside.map(|charge| charge.gpus).sum())
    }

    /// The queues above `own`, and itself, that are not also above `other`.
    fn apart_from(&self, own: QueueId, other: QueueId) -> impl Iterator<Item = QueueId> {
        self.lineage(own).take_while(move |&id| self.lineage(other).all(|theirs| theirs != id))
    }

    /// Whether no guarantee shields the jobs in `victim` from one in `queue`, once `taken` have gone.
    pub fn is_borrowed(&self, victim: QueueId, queue: QueueId, taken: &[Charge]) -> bool {
        self.apart_from(victim, queue).map(|id| (id, self.queue(id).guaranteed)).all(
            |(id, guaranteed)| {
                guaranteed == MilliGpus::ZERO || self.staying(id, taken) > guaranteed
            },
        )
    }

    /// Whether `claimant` stays inside a guarantee that it does not share with a job in `other`.
    pub fn is_entitled(&self, claimant: &Charge, other: QueueId) -> bool {
        let outermost = self.apart_from(claimant.queue, other).last();
        claimant.gpus > MilliGpus::ZERO
            && outermost
                .is_some_and(|id| self.queue(id).held + claimant.gpus <= self.queue(id).guaranteed)
    }
}
