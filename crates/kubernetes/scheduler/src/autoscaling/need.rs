//! The nodes that some waiting pods need, and the objects that say so.

use std::hash::{DefaultHasher, Hash, Hasher};

use berth_core::units::{Mib, MilliCpus};
use berth_kube_objects::names;
use berth_kube_objects::watch::Key;
use serde_json::{Value, json};

use crate::records::Placement;

/// On all the objects of one subject, however its need changes.
pub const SUBJECT: &str = "berth.dev/need";
const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
/// What autoscalers count the GPUs of a node group by.
const WHOLE_GPU: &str = "nvidia.com/gpu";
/// A request may list no more. What is left out is asked for once those have been served.
const MOST_SETS: usize = 32;

/// It is met whole or not at all.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    pub subject: Subject,
    /// With how many of each.
    pub stand_ins: Vec<(StandIn, usize)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Subject {
    Gang(Key),
    /// All the pods outside gangs that need this kind of node.
    Singles(Place),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StandIn {
    pub place: Place,
    pub gpus: usize,
    pub cpus: MilliCpus,
    pub memory: Mib,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub placement: Placement,
    /// Set where the pods were sized for the cards of that type.
    pub instance_type: Option<String>,
    pub one_per_node: bool,
    /// The node label of the level that must hold the whole gang.
    pub within: Option<String>,
}

impl Need {
    /// A request cannot be edited, so it is named after all that it says.
    pub(super) fn name(&self) -> String {
        format!("berth-{}", digest(self))
    }

    pub(super) fn subject_label(&self) -> String {
        digest(&self.subject)
    }

    pub(super) fn request(&self) -> Value {
        let set = |(name, _, count)| json!({"podTemplateRef": {"name": name}, "count": count});
        json!({
            "apiVersion": "autoscaling.x-k8s.io/v1",
            "kind": "ProvisioningRequest",
            "metadata": self.metadata(&self.name()),
            "spec": {"provisioningClassName": CLASS, "podSets": Vec::from_iter(self.sets().map(set))},
        })
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = Value> {
        let labels = json!({SUBJECT: self.subject_label()});
        self.sets().map(move |(name, stand_in, _)| {
            json!({
                "apiVersion": "v1",
                "kind": "PodTemplate",
                "metadata": self.metadata(&name),
                "template": {"metadata": {"labels": labels}, "spec": stand_in.spec(&labels)},
            })
        })
    }

    fn sets(&self) -> impl Iterator<Item = (String, &StandIn, usize)> {
        let (name, sets) = (self.name(), self.stand_ins.iter().take(MOST_SETS).enumerate());
        sets.map(move |(at, (stand_in, count))| (format!("{name}-{at}"), stand_in, *count))
    }

    fn metadata(&self, name: &str) -> Value {
        let description = match &self.subject {
            Subject::Gang(gang) => format!("Nodes for the gang {gang}"),
            Subject::Singles(_) => "Nodes for waiting pods".to_owned(),
        };
        json!({
            "name": name,
            "labels": {SUBJECT: self.subject_label()},
            "annotations": {"kubernetes.io/description": description},
        })
    }
}

impl Place {
    pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
}

impl StandIn {
    fn spec(&self, own_labels: &Value) -> Value {
        let Self { place, gpus, cpus, memory } = self;
        let mut spec = place.placement.to_spec();
        spec["nodeSelector"][names::ENABLED] = "true".into();
        if let Some(instance_type) = &place.instance_type {
            spec["nodeSelector"][Place::INSTANCE_TYPE] = json!(instance_type);
        }
        let by = |key: &str| {
            let term = json!({"labelSelector": {"matchLabels": own_labels}, "topologyKey": key});
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
        };
        if place.one_per_node {
            spec["affinity"]["podAntiAffinity"] = by("kubernetes.io/hostname");
        }
        if let Some(level) = &place.within {
            spec["affinity"]["podAffinity"] = by(level);
        }
        let gpus = gpus.to_string();
        let requests = json!({"cpu": format!("{}m", cpus.0), "memory": format!("{}Mi", memory.0), WHOLE_GPU: gpus});
        let resources = json!({"requests": requests, "limits": {WHOLE_GPU: gpus}});
        spec["containers"] =
            json!([{"name": "stand-in", "image": "never-run", "resources": resources}]);
        spec
    }
}

/// The same in every replica of one build.
fn digest(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
