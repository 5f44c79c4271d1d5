//! Preempting pods through the Eviction API, which holds to disruption budgets.

use berth_core::ids::JobId;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Errands, has_code, words};
use crate::order::{Reference, Report};

impl Errands {
    /// All are rehearsed first, so that none goes for nothing because another is protected.
    pub(super) async fn evict(&self, victims: Vec<(JobId, Reference)>, why: &str) -> Report {
        for dry_run in [true, false] {
            for (at, (id, pod)) in victims.iter().enumerate() {
                if let Err(error) = self.post_eviction(pod, dry_run).await {
                    tracing::info!("{} is not preempted: {}", pod.key, words(&error));
                    let running = &victims[if dry_run { 0 } else { at }..];
                    let victims = running.iter().map(|&(id, _)| id).collect();
                    return Report::NotEvicted { victims, protected: *id };
                }
                if !dry_run {
                    self.record(pod, "Preempted", why).await;
                }
            }
        }
        Report::Done
    }

    async fn post_eviction(&self, pod: &Reference, dry_run: bool) -> kube::Result<()> {
        let Reference { key, uid, .. } = pod;
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": key.name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let (api, params) = (self.api::<Pod>(key), PostParams { dry_run, ..PostParams::default() });
        match api.create_subresource::<_, IgnoredAny>("eviction", &key.name, &params, &body).await {
            Err(error) if !has_code(&error, &[404]) => Err(error),
            _ => Ok(()),
        }
    }
}
