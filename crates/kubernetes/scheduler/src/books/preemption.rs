//! Turning the planner's evictions into orders, and taking back those that a budget refuses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_core::ids::JobId;
use berth_core::planner::{Eviction, EvictionCause};

use super::Books;
use crate::order::Order;

const ASK_BUDGET_AGAIN_AFTER: Duration = Duration::from_secs(30);

impl Books {
    pub(super) fn preempt(&mut self, evictions: Vec<Eviction>) {
        let mut by_claimant: BTreeMap<JobId, (&str, BTreeSet<JobId>)> = BTreeMap::new();
        for Eviction { job, cause } in evictions {
            let (claimant, why) = match cause {
                EvictionCause::Reclaim(claimant) => {
                    (claimant, "whose queue had lent it these GPUs")
                }
                EvictionCause::Priority(claimant) => (claimant, "which has a higher priority"),
                EvictionCause::Move(_) | EvictionCause::Reservation(_) => continue,
            };
            by_claimant.entry(claimant).or_insert((why, BTreeSet::new())).1.insert(job);
        }
        for (claimant, (why, mut victims)) in by_claimant {
            victims.retain(|id| self.pods.contains_key(id));
            victims.extend(self.left_without_a_gang(&victims));
            victims.iter().for_each(|&id| self.entry(id).is_evicted = true);
            self.stale.extend(&victims);
            self.orders.push(Order::Evict {
                victims: victims
                    .iter()
                    .map(|id| (*id, self.pods[id].pod.reference.clone()))
                    .collect(),
                why: format!("preempted for {}, {why}", self.name_of(claimant)),
            });
        }
    }

    /// A gang is stopped whole or not at all, so one pod's budget protects the rest too.
    pub(super) fn spare(&mut self, victims: &[JobId], protected: JobId) {
        let until = self.now + ASK_BUDGET_AGAIN_AFTER;
        let gang = self.pods.get(&protected).and_then(|entry| entry.pod.gang()).cloned();
        for &id in victims {
            let Some(entry) = self.pods.get_mut(&id) else { continue };
            entry.is_evicted = false;
            if id == protected || (gang.is_some() && entry.pod.gang() == gang.as_ref()) {
                entry.protected_until = until;
                self.stale_at.insert((until, id));
            }
            // The planner counts it as evicted even if nothing else has changed since.
            self.withdraw(id);
            self.stale.insert(id);
        }
    }

    /// What the planner's `id` is to people.
    pub(super) fn name_of(&self, id: JobId) -> String {
        let pod = self.pods.get(&id).map(|entry| format!("the pod {}", entry.pod.reference.key));
        let gang = || Some(format!("the gang {}", self.gang_with_placeholder(id)?.key));
        pod.or_else(gang).unwrap_or_else(|| "a pod that has ended".to_owned())
    }
}
