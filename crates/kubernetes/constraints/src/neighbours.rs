//! What the pods already placed mean for one more, domain by domain.

use std::collections::HashMap;
use std::slice;

use crate::census::Counts;
use crate::cluster::Cluster;
use crate::node::Node;
use crate::peers::{Force, Peers, Spread};
use crate::rules::Rules;
use crate::trial::Flaw;

/// Pods, by the value of one label on their nodes.
struct Domains<'a> {
    key: &'a str,
    pods: HashMap<&'a str, i64>,
}

#[derive(Default)]
pub(crate) struct Neighbours<'a> {
    sought: Vec<Domains<'a>>,
    /// The first of a group that seeks its own kind has nobody to join.
    is_founder: bool,
    shunned: Vec<Domains<'a>>,
    hostile: Vec<Domains<'a>>,
    leanings: Vec<(Domains<'a>, i64)>,
    /// With the most pods that a domain may have before this one joins it.
    caps: Vec<(Domains<'a>, i64)>,
    crowds: Vec<Domains<'a>>,
}

impl<'a> Domains<'a> {
    fn new(cluster: &'a Cluster, key: &'a str, counts: &Counts) -> Self {
        let known =
            counts.iter().filter_map(|(node, &count)| Some((cluster.nodes.get(node)?, count)));
        Self::sum(key, known)
    }

    fn sum(key: &'a str, counts: impl Iterator<Item = (&'a Node, i64)>) -> Self {
        let mut pods = HashMap::new();
        for (domain, count) in counts.filter_map(|(node, it)| Some((node.labels.get(key)?, it))) {
            *pods.entry(domain).or_default() += count;
        }
        Self { key, pods }
    }

    /// `None` if the node is in no domain.
    fn around(&self, node: &Node) -> Option<i64> {
        Some(self.pods.get(node.labels.get(self.key)?).copied().unwrap_or(0))
    }
}

impl<'a> Neighbours<'a> {
    /// Every group of peers that [`Self::new`] counts.
    pub fn peers(pod: &Rules) -> impl Iterator<Item = Vec<Peers>> {
        let terms = pod.needs.terms.iter().filter(|it| it.force != Force::Together);
        let single = terms.map(|it| &it.peers).chain(pod.needs.spreads.iter().map(|it| &it.peers));
        single.map(|it| vec![it.clone()]).chain(Some(companions(pod)).filter(|it| !it.is_empty()))
    }

    pub fn new(cluster: &'a Cluster, pod: &'a Rules) -> Self {
        let (census, mut this) = (&cluster.census, Self::default());
        let companions = companions(pod);
        for term in &pod.needs.terms {
            let domains = |peers| Domains::new(cluster, &term.topology_key, &census.count(peers));
            let peers = slice::from_ref(&term.peers);
            match term.force {
                Force::Together => this.sought.push(domains(&companions)),
                Force::Apart => this.shunned.push(domains(peers)),
                Force::Leaning(weight) => this.leanings.push((domains(peers), weight)),
            }
        }
        this.is_founder =
            this.sought.iter().all(|it| it.pods.is_empty()) && census.is_among(pod, &companions);
        for (term, counts) in census.terms_about(pod) {
            let domains = Domains::new(cluster, &term.topology_key, counts);
            match term.force {
                Force::Together => this.leanings.push((domains, 1)),
                Force::Apart => this.hostile.push(domains),
                Force::Leaning(weight) => this.leanings.push((domains, weight)),
            }
        }
        for spread in &pod.needs.spreads {
            this.add_spread(cluster, pod, spread);
        }
        this
    }

    fn add_spread(&mut self, cluster: &'a Cluster, pod: &Rules, spread: &'a Spread) {
        let (needs, peers) = (&pod.needs, slice::from_ref(&spread.peers));
        let takes_part = |node: &&Node| {
            let mut alike = needs.spreads.iter().filter(|it| it.is_required == spread.is_required);
            alike.all(|it| node.labels.get(&it.topology_key).is_some())
                && (!spread.honours_affinity || needs.selects(node))
                && (!spread.honours_taints || node.barring_taint(&needs.tolerations).is_none())
        };
        let counts = cluster.census.count(peers);
        let nodes = cluster.nodes.values().filter(takes_part);
        let counts = nodes.map(|node| (node, counts.get(&node.name).copied().unwrap_or(0)));
        let domains = Domains::sum(&spread.topology_key, counts);
        if spread.is_required {
            let least =
                domains.pods.values().min().filter(|_| domains.pods.len() >= spread.min_domains);
            let itself = i64::from(cluster.census.is_among(pod, peers));
            let cap = least.unwrap_or(&0) + spread.max_skew - itself;
            self.caps.push((domains, cap));
        } else {
            self.crowds.push(domains);
        }
    }

    pub fn check(&self, node: &Node) -> Result<(), Flaw> {
        let unlabelled = |it: &Domains| Flaw::Has(format!("no label {}", it.key));
        for (domains, cap) in &self.caps {
            if domains.around(node).ok_or_else(|| unlabelled(domains))? > *cap {
                return Err(Flaw::Has(format!(
                    "too many of its kind for an even spread over {}",
                    domains.key
                )));
            }
        }
        for domains in &self.sought {
            if domains.around(node).ok_or_else(|| unlabelled(domains))? == 0 && !self.is_founder {
                return Err(Flaw::Is("away from the pods that it must be near".into()));
            }
        }
        let is_near = |all: &[Domains]| all.iter().any(|it| it.around(node) > Some(0));
        if is_near(&self.shunned) {
            return Err(Flaw::Is("near a pod that it must avoid".into()));
        }
        if is_near(&self.hostile) {
            return Err(Flaw::Is("near a pod that must avoid it".into()));
        }
        Ok(())
    }

    pub fn attraction(&self, node: &Node) -> i64 {
        self.leanings.iter().map(|(it, weight)| it.around(node).unwrap_or(0) * weight).sum()
    }

    /// How badly a pod here would serve the spreads that are only wished for. `None` is the worst.
    pub fn crowding(&self, node: &Node) -> Option<i64> {
        // A pod weighs more where there are more domains to choose from.
        let weight = |it: &Domains| (it.pods.len() as f64 + 2.0).ln();
        let each = self.crowds.iter().map(|it| Some(it.around(node)? as f64 * weight(it)));
        Some(each.sum::<Option<f64>>()?.round() as i64)
    }
}

/// Only a pod that meets all of the required affinity terms counts for any of them.
fn companions(pod: &Rules) -> Vec<Peers> {
    let required = pod.needs.terms.iter().filter(|it| it.force == Force::Together);
    required.map(|it| it.peers.clone()).collect()
}
