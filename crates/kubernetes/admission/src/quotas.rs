//! A ResourceQuota counts a resource by its name, and Berth takes many names for a GPU. Where quotas
//! count some of them, the others would be a way round.

use std::collections::BTreeSet;

use berth_core::units::Mib;
use berth_core::words::one_of;
use berth_kube_objects::demand::{COUNTS, Demand, MIG_PREFIXES, is_gpu_resource};
use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceQuota};
use kube::api::ListParams;
use kube::{Api, Client};

#[derive(Debug, thiserror::Error)]
#[error(
    "this namespace's quotas do not count {resource}; ask for GPUs as {}, or have requests.{resource} added to a quota",
    one_of(counted)
)]
pub struct Uncounted {
    resource: String,
    counted: BTreeSet<String>,
}

/// The GPU resources that the namespace's quotas name.
pub async fn counted(client: &Client, namespace: &str) -> kube::Result<BTreeSet<String>> {
    let api: Api<ResourceQuota> = Api::namespaced(client.clone(), namespace);
    let quotas = api.list(&ListParams::default()).await?;
    let keys = quotas.into_iter().filter_map(|it| it.spec?.hard).flat_map(|hard| hard.into_keys());
    let names = keys.filter_map(|key| Some(key.strip_prefix("requests.")?.to_owned()));
    Ok(names.filter(|name| is_gpu_resource(name)).collect())
}

/// A count of devices pays for anything on them. A size pays for one device.
pub fn check(pod: &PodSpec, counted: BTreeSet<String>) -> Result<(), Uncounted> {
    let is_count = |name: &&String| {
        COUNTS.contains(&name.as_str()) || MIG_PREFIXES.iter().any(|it| name.starts_with(it))
    };
    let uncounted = |container: &Container| {
        let demand = Demand::of(container, Mib(1)).ok()??;
        let limits = container.resources.as_ref()?.limits.as_ref()?.iter();
        let asked = limits.filter(|(name, amount)| is_gpu_resource(name) && amount.0 != "0");
        let paying =
            asked.map(|(name, _)| name).filter(|name| demand.devices == 1 || is_count(name));
        paying.clone().all(|name| !counted.contains(name)).then(|| paying.max().cloned())?
    };
    let mut containers = pod.init_containers.iter().flatten().chain(&pod.containers);
    match containers.find_map(uncounted).filter(|_| !counted.is_empty()) {
        Some(resource) => Err(Uncounted { resource, counted }),
        None => Ok(()),
    }
}
