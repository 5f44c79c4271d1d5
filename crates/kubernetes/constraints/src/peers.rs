//! What a pod says about other pods: affinity, anti-affinity and spread.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Affinity, PodAffinityTerm, TopologySpreadConstraint};

use crate::labels::{Labels, Requirement, Selector};
use crate::text;

/// The labels of each namespace.
pub(crate) type Namespaces = HashMap<String, Labels>;

/// What other pods' rules can see of a pod.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub namespace: String,
    pub labels: Labels,
    pub is_leaving: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Peers {
    labels: Selector,
    namespaces: Vec<String>,
    more_namespaces: Selector,
    counts_leaving: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub peers: Peers,
    pub topology_key: String,
    pub force: Force,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Force {
    Together,
    Apart,
    /// A preference: for company if positive, against it if negative.
    Leaning(i64),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub peers: Peers,
    pub topology_key: String,
    pub max_skew: i64,
    pub min_domains: usize,
    pub is_required: bool,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl Peers {
    pub fn include(&self, pod: &Identity, namespaces: &Namespaces) -> bool {
        let is_selected = || {
            let labels = namespaces.get(&pod.namespace);
            self.more_namespaces.selects(labels.unwrap_or(&Labels::default()))
        };
        (self.counts_leaving || !pod.is_leaving)
            && self.labels.selects(&pod.labels)
            && (self.namespaces.contains(&pod.namespace) || is_selected())
    }
}

impl Term {
    pub fn all(affinity: &Affinity, owner: &Identity) -> Vec<Self> {
        // The two kinds have the same fields and no common type.
        macro_rules! read {
            ($kind:expr, $force:expr, $signed:expr) => {
                $kind.iter().flat_map(|it| {
                    let required = it.required_during_scheduling_ignored_during_execution.iter();
                    let preferred = it.preferred_during_scheduling_ignored_during_execution.iter();
                    let preferred = preferred.flatten().map(|it| {
                        (&it.pod_affinity_term, Force::Leaning($signed(it.weight).into()))
                    });
                    required.flatten().map(|term| (term, $force)).chain(preferred)
                })
            };
        }
        read!(affinity.pod_affinity, Force::Together, std::convert::identity)
            .chain(read!(affinity.pod_anti_affinity, Force::Apart, i32::saturating_neg))
            .map(|(term, force)| Self::new(term, force, owner))
            .collect()
    }

    /// The API server has already folded `matchLabelKeys` and `mismatchLabelKeys` into the selector.
    fn new(term: &PodAffinityTerm, force: Force, owner: &Identity) -> Self {
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(owner.namespace.clone());
        }
        let peers = Peers {
            labels: Selector::new(&term.label_selector),
            namespaces,
            more_namespaces: Selector::new(&term.namespace_selector),
            counts_leaving: true,
        };
        Self { peers, topology_key: term.topology_key.clone(), force }
    }
}

impl Spread {
    pub fn new(constraint: &TopologySpreadConstraint, owner: &Identity) -> Self {
        let mut labels = Selector::new(&constraint.label_selector);
        let keys = constraint.match_label_keys.iter().flatten();
        labels
            .0
            .extend(keys.filter_map(|key| Some(Requirement::equals(key, owner.labels.get(key)?))));
        let peers = Peers {
            // Here alone, kube-scheduler counts no pod for an empty selector.
            labels: if labels.0.is_empty() { Selector::nothing() } else { labels },
            namespaces: vec![owner.namespace.clone()],
            more_namespaces: Selector::nothing(),
            counts_leaving: false,
        };
        Self {
            peers,
            topology_key: constraint.topology_key.clone(),
            max_skew: constraint.max_skew.into(),
            min_domains: constraint.min_domains.unwrap_or(1).unsigned_abs() as usize,
            is_required: constraint.when_unsatisfiable != "ScheduleAnyway",
            honours_affinity: text(&constraint.node_affinity_policy) != "Ignore",
            honours_taints: text(&constraint.node_taints_policy) == "Honor",
        }
    }
}
