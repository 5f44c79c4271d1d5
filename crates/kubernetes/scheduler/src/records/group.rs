//! The PodGroups of coscheduling and of Volcano.

use berth_kube_objects::watch::Key;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dialect {
    Coscheduling,
    Volcano,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GangId {
    /// `None` for Berth's own gangs, which have no object.
    pub dialect: Option<Dialect>,
    pub key: Key,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct GroupRecord {
    pub size: usize,
    pub queue: Option<String>,
    /// The widest level allowed, where 1 is the innermost, and whether that is a must.
    pub tier: Option<(usize, bool)>,
    /// Volcano's clients make no pods until a scheduler has changed the group's phase.
    pub awaits_welcome: bool,
}

impl Dialect {
    pub const ALL: [Self; 2] = [Self::Coscheduling, Self::Volcano];

    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::Coscheduling => ("scheduling.x-k8s.io", "v1alpha1"),
            Self::Volcano => ("scheduling.volcano.sh", "v1beta1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, "PodGroup"))
    }
}

impl GroupRecord {
    pub fn new(dialect: Dialect, group: &DynamicObject) -> Self {
        let (spec, phase) = (&group.data["spec"], group.data["status"]["phase"].as_str());
        let network = &spec["networkTopology"];
        let tier = network["highestTierAllowed"].as_u64().or(network.is_object().then_some(1));
        Self {
            size: spec["minMember"].as_u64().unwrap_or(1) as usize,
            queue: spec["queue"].as_str().filter(|queue| !queue.is_empty()).map(str::to_owned),
            tier: tier.map(|tier| (tier as usize, network["mode"] != "soft")),
            awaits_welcome: dialect == Dialect::Volcano && matches!(phase, None | Some("Pending")),
        }
    }
}
