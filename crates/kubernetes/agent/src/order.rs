//! What a claim entitles a pod to on this node, and why it may get nothing.

use std::collections::BTreeSet;
use std::{fmt, io};

use berth_core::ledger::Conflict;
use berth_kube_objects::grant::{Grant, Served};
use berth_node::PrepareError;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::api::resource::v1::ResourceClaim;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// The claim's.
    pub uid: String,
    pub name: String,
    pub pod: PodRef,
    pub grant: Grant,
    /// The requests of privileged containers, which can open every card.
    #[serde(default)]
    pub privileged: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the claim has been deleted")]
    Gone,
    #[error("Berth's scheduler did not allocate the claim; ask for GPUs in the pod's resources")]
    Untrusted,
    #[error("the claim was allocated on the node {0}")]
    Elsewhere(String),
    #[error("the claim is reserved for no pod")]
    Unreserved,
    #[error("the claim's allocation names devices or memory that it does not hold")]
    Malformed,
    #[error("the node has no GPU {0}")]
    NoSuchCard(String),
    #[error("GPU {0} is held by another pod")]
    Held(usize),
    #[error("the claim is still prepared for an earlier allocation")]
    Reallocated,
    #[error(transparent)]
    Node(PrepareError),
    #[error(transparent)]
    Files(#[from] io::Error),
    #[error("cannot read the claim or its pod: {0}")]
    Api(#[from] kube::Error),
}

impl Order {
    /// `uid` is that of the claim which the kubelet means.
    pub fn of(claim: &ResourceClaim, uid: &str, node: &str) -> Result<Self, Refusal> {
        if claim.metadata.uid.as_deref() != Some(uid) {
            return Err(Refusal::Gone);
        }
        let grant = Grant::of(claim).ok_or(Refusal::Untrusted)?;
        if grant.node != node {
            return Err(Refusal::Elsewhere(grant.node));
        }
        let pod = PodRef::holding(claim).ok_or(Refusal::Unreserved)?;
        let is_sound = |served: &Served| {
            let holds = |&at: &usize| {
                grant.devices.get(at).is_some_and(|it| served.memory_mib <= Some(it.memory_mib))
            };
            is_name(&served.name) && !served.devices.is_empty() && served.devices.iter().all(holds)
        };
        let are_named = is_name(uid) && is_name(&pod.uid);
        if !are_named || grant.requests.is_empty() || !grant.requests.iter().all(is_sound) {
            return Err(Refusal::Malformed);
        }
        let name = claim.metadata.name.clone().unwrap_or_default();
        Ok(Self { uid: uid.to_owned(), name, pod, grant, privileged: BTreeSet::new() })
    }

    pub fn note_privileges(&mut self, pod: &PodSpec) {
        let is_privileged = |container: &&Container| {
            container.security_context.as_ref().and_then(|it| it.privileged) == Some(true)
        };
        let containers = pod.init_containers.iter().flatten().chain(&pod.containers);
        let resources = containers.filter(is_privileged).flat_map(|it| &it.resources);
        let claims = resources.flat_map(|it| it.claims.iter().flatten());
        self.privileged = claims.filter_map(|claim| claim.request.clone()).collect();
    }

    /// Whether both give the same pod the same devices.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (&self.pod, &self.grant) == (&other.pod, &other.grant)
    }
}

/// Whether it is safe in the name of a file and of a CDI device.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

impl PodRef {
    pub(crate) fn holding(claim: &ResourceClaim) -> Option<Self> {
        let consumers = claim.status.as_ref()?.reserved_for.as_ref()?;
        let pod = consumers.iter().find(|consumer| consumer.resource == "pods")?;
        let namespace = claim.metadata.namespace.clone()?;
        Some(Self { namespace, name: pod.name.clone(), uid: pod.uid.clone() })
    }

    /// What the kubelet puts in the name of the pod's cgroup.
    pub(crate) fn cgroup(&self) -> String {
        format!("pod{}", self.uid)
    }
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Refusal {
    /// Whether asking again may help.
    pub fn may_pass(&self) -> bool {
        use Refusal::*;
        matches!(self, Held(_) | Reallocated | Node(_) | Files(_) | Api(_))
    }
}

impl From<PrepareError> for Refusal {
    /// The node's job numbers mean nothing outside the agent.
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::Conflict(Conflict::Held { gpu, .. }) | PrepareError::Held { gpu, .. } => {
                Self::Held(gpu)
            }
            error => Self::Node(error),
        }
    }
}
