//! Who would be read differently if the unit of `aliyun.com/gpu-mem` changed.

use std::time::Duration;

use berth_core::units::Mib;
use berth_core::words::count;
use berth_kube_objects::admitted::Admitted;
use berth_kube_objects::demand::ALIYUN_GPU_MEM;
use berth_kube_objects::quantity;
use berth_kube_objects::watch::Key;
use futures_util::future::try_join_all;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{PodSpec, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

/// The API server passes on 4,096 characters of warnings.
const MOST_NAMED: usize = 15;
/// Less than the API server waits for an answer.
const PATIENCE: Duration = Duration::from_secs(8);
const PAGE: u32 = 500;

pub struct UnitChange {
    pub namespaces: Vec<String>,
    pub from: Mib,
    pub to: Mib,
}

impl UnitChange {
    pub async fn warnings(&self, client: &Client) -> Vec<String> {
        if self.from == self.to || self.namespaces.is_empty() {
            return Vec::new();
        }
        let kinds = [
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<DaemonSet>(&()),
            ApiResource::erase::<Job>(&()),
            ApiResource::erase::<CronJob>(&()),
            ApiResource::erase::<ResourceQuota>(&()),
        ];
        let search = try_join_all(kinds.iter().map(|kind| self.search(client, kind)));
        let unknown = |why| vec![format!("cannot tell what the new unit affects: {why}")];
        let mut warnings = match tokio::time::timeout(PATIENCE, search).await {
            Ok(Ok(found)) => found.concat(),
            Ok(Err(error)) => return unknown(error.to_string()),
            Err(_) => return unknown("the API server is slow".to_owned()),
        };
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if warnings.len() > MOST_NAMED {
            let rest = count(warnings.split_off(MOST_NAMED).len(), "more object");
            warnings.push(format!("and {rest}, named in the log of a scheduler replica"));
        }
        warnings
    }

    async fn search(&self, client: &Client, kind: &ApiResource) -> kube::Result<Vec<String>> {
        let api: Api<DynamicObject> = match self.namespaces.as_slice() {
            [only] => Api::namespaced_with(client.clone(), only, kind),
            _ => Api::all_with(client.clone(), kind),
        };
        let (mut params, mut found) = (ListParams::default().limit(PAGE), Vec::new());
        loop {
            let page = api.list(&params).await?;
            found.extend(page.items.iter().filter_map(|object| {
                let key =
                    Some(Key::of(object)).filter(|it| self.namespaces.contains(&it.namespace))?;
                let effect = self.on_workload(&object.data).or(self.on_quota(&object.data))?;
                Some(format!("{} {key}: {effect}", kind.kind))
            }));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    fn on_workload(&self, workload: &Value) -> Option<String> {
        let conditions = workload["status"]["conditions"].as_array().into_iter().flatten();
        let mut holding = conditions.filter(|it| it["status"] == "True");
        if holding.any(|it| it["type"] == "Complete" || it["type"] == "Failed") {
            return None;
        }
        let owner = workload["spec"].get("jobTemplate").unwrap_or(workload);
        let pod = PodSpec::deserialize(owner.pointer("/spec/template/spec")?).ok()?;
        let [before, after] = [self.from, self.to].map(|unit| match Admitted::of(&pod, unit) {
            Ok(admitted) => admitted.map(|admitted| admitted.total.to_string()),
            Err(_) => Some("a refusal".to_owned()),
        });
        let (before, after) = before.zip(after).filter(|(before, after)| before != after)?;
        Some(format!("its next pods get {after}, not {before}"))
    }

    fn on_quota(&self, quota: &Value) -> Option<String> {
        let most = quota["spec"]["hard"].get(format!("requests.{ALIYUN_GPU_MEM}"))?;
        let most = quantity::units(&Quantity::deserialize(most).ok()?).filter(|&most| most > 0)?;
        let [before, after] = [self.from, self.to].map(|unit| Mib(most.saturating_mul(unit.0)));
        Some(format!("its {most} of {ALIYUN_GPU_MEM} allow {after}, not {before}"))
    }
}
