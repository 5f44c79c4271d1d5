//! What matters about a node, and the rules that need nothing else: affinity and taints.

use std::collections::BTreeMap;
use std::fmt;

use berth_kube_objects::quantity;
use k8s_openapi::api::core::v1 as api;

use crate::labels::{Labels, Requirement, Selector};
use crate::text;

/// A heartbeat changes none of this.
#[derive(Debug, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub labels: Labels,
    pub is_offered: bool,
    is_cordoned: bool,
    taints: Vec<Taint>,
    pub allocatable: BTreeMap<String, u64>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Taint {
    key: String,
    value: String,
    effect: String,
}

/// An empty key or effect stands for any.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    key: Box<str>,
    effect: Box<str>,
    value: Requirement,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeTerm {
    labels: Selector,
    /// The API allows no field but the name.
    name: Vec<Requirement>,
}

/// One of the terms must hold. With no list of terms, every node matches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeAffinity(Option<Vec<NodeTerm>>);

impl Node {
    pub fn new(node: &api::Node, is_offered: bool) -> Self {
        let spec = node.spec.as_ref();
        let taints = spec.iter().flat_map(|it| it.taints.iter().flatten()).map(|taint| Taint {
            key: taint.key.clone(),
            value: text(&taint.value).to_owned(),
            effect: taint.effect.clone(),
        });
        let allocatable = node.status.iter().flat_map(|it| it.allocatable.iter().flatten());
        Self {
            name: text(&node.metadata.name).to_owned(),
            labels: Labels::new(&node.metadata.labels),
            is_offered,
            is_cordoned: spec.is_some_and(|it| it.unschedulable == Some(true)),
            taints: taints.collect(),
            allocatable: allocatable
                .map(|(name, amount)| (name.clone(), quantity::units(amount).unwrap_or(0)))
                .collect(),
        }
    }

    pub fn is_full_with(&self, pods: usize) -> bool {
        self.allocatable.get("pods").is_some_and(|&most| pods as u64 >= most)
    }

    pub fn is_cordoned_against(&self, tolerations: &[Toleration]) -> bool {
        let is_exempt =
            |it: &Toleration| it.covers("node.kubernetes.io/unschedulable", "", "NoSchedule");
        self.is_cordoned && !tolerations.iter().any(is_exempt)
    }

    pub fn barring_taint(&self, tolerations: &[Toleration]) -> Option<&Taint> {
        self.taints.iter().find(|taint| !taint.is_soft() && taint.repels(tolerations))
    }

    pub fn discouraging_taints(&self, tolerations: &[Toleration]) -> usize {
        self.taints.iter().filter(|taint| taint.is_soft() && taint.repels(tolerations)).count()
    }
}

impl Taint {
    fn is_soft(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }

    fn repels(&self, tolerations: &[Toleration]) -> bool {
        !tolerations.iter().any(|it| it.covers(&self.key, &self.value, &self.effect))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}", self.key, self.value)
    }
}

impl Toleration {
    pub fn new(toleration: &api::Toleration) -> Self {
        let value = match text(&toleration.operator) {
            "" | "Equal" => Requirement::equals("", text(&toleration.value)),
            operator => Requirement::new("", operator, Some(toleration.value.as_slice())),
        };
        Self { key: text(&toleration.key).into(), effect: text(&toleration.effect).into(), value }
    }

    fn covers(&self, key: &str, value: &str, effect: &str) -> bool {
        let fits = |ours: &str, theirs| ours.is_empty() || ours == theirs;
        fits(&self.key, key) && fits(&self.effect, effect) && self.value.holds_for(Some(value))
    }
}

impl NodeTerm {
    pub fn new(term: &api::NodeSelectorTerm) -> Self {
        let read = |all: &Option<Vec<api::NodeSelectorRequirement>>| {
            let all = all.iter().flatten();
            all.map(|it| Requirement::new(&it.key, &it.operator, it.values.as_deref())).collect()
        };
        Self { labels: Selector(read(&term.match_expressions)), name: read(&term.match_fields) }
    }

    /// An empty term matches no node.
    pub fn matches(&self, node: &Node) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.selects(&node.labels)
            && self.name.iter().all(|it| it.holds_for(Some(&node.name)))
    }
}

impl NodeAffinity {
    pub fn new(required: Option<&api::NodeSelector>) -> Self {
        Self(required.map(|it| it.node_selector_terms.iter().map(NodeTerm::new).collect()))
    }

    pub fn of_topologies(allowed: &[api::TopologySelectorTerm]) -> Self {
        let terms = allowed.iter().map(|term| {
            let all = term.match_label_expressions.iter().flatten();
            let all = all.map(|it| Requirement::new(&it.key, "In", Some(&it.values)));
            NodeTerm { labels: Selector(all.collect()), name: Vec::new() }
        });
        Self((!allowed.is_empty()).then(|| terms.collect()))
    }

    pub fn matches(&self, node: &Node) -> bool {
        self.0.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}
