//! One pod, tried on node after node.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::neighbours::Neighbours;
use crate::node::Node;
use crate::rules::{Port, Rules};
use crate::volumes::{self, Disk};

/// Why a node is ruled out, in words that follow its verb.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flaw {
    Is(String),
    Has(String),
}

pub(crate) struct Trial<'a> {
    cluster: &'a Cluster,
    pod: &'a Rules,
    disks: Vec<Disk<'a>>,
    neighbours: Neighbours<'a>,
}

impl Flaw {
    pub fn of_nodes(&self, count: usize) -> String {
        match (self, count) {
            (Self::Is(what), 1) => format!("1 is {what}"),
            (Self::Is(what), _) => format!("{count} are {what}"),
            (Self::Has(what), 1) => format!("1 has {what}"),
            (Self::Has(what), _) => format!("{count} have {what}"),
        }
    }
}

impl<'a> Trial<'a> {
    /// The error says why no node would do, not even a new one.
    pub fn new(cluster: &'a Cluster, pod: &'a Rules) -> Result<Self, String> {
        let disks = pod.needs.mounts.iter().map(|mount| Disk::of(mount, cluster));
        let disks = disks.collect::<Result<_, _>>()?;
        Ok(Self { cluster, pod, disks, neighbours: Neighbours::new(cluster, pod) })
    }

    pub fn check(&self, node: &Node) -> Result<(), Flaw> {
        let needs = &self.pod.needs;
        if node.is_cordoned_against(&needs.tolerations) {
            return Err(Flaw::Is("cordoned".into()));
        }
        if let Some(taint) = node.barring_taint(&needs.tolerations) {
            return Err(Flaw::Has(format!("the taint {taint}")));
        }
        if !needs.selector.selects(&node.labels) {
            return Err(Flaw::Is("outside its node selector".into()));
        }
        if !needs.affinity.matches(node) {
            return Err(Flaw::Is("outside its node affinity".into()));
        }
        self.check_room(node, self.cluster.census.on(&node.name))?;
        volumes::check(&self.disks, node, self.cluster)?;
        self.neighbours.check(node)
    }

    fn check_room(&self, node: &Node, residents: &[Arc<Rules>]) -> Result<(), Flaw> {
        let needs = &self.pod.needs;
        if node.is_full_with(residents.len()) {
            return Err(Flaw::Has("no room for another pod".into()));
        }
        let is_taken = |port: &&Port| {
            residents.iter().flat_map(|it| &it.needs.ports).any(|it| it.clashes_with(port))
        };
        if let Some(port) = needs.ports.iter().find(is_taken) {
            return Err(Flaw::Has(format!("port {} in use", port.number)));
        }
        for (name, amount) in
            needs.amounts.iter().filter(|it| !self.cluster.ignored.contains(&it.0))
        {
            let total =
                residents.iter().map(|it| it.needs.amount(name)).fold(*amount, u64::saturating_add);
            if total > node.allocatable.get(name).copied().unwrap_or(0) {
                return Err(Flaw::Has(format!("too little {name}")));
            }
        }
        Ok(())
    }

    /// Each preference is scaled to the nodes at hand, and has kube-scheduler's default weight.
    pub fn scores(&self, nodes: &[&Node]) -> Vec<i64> {
        let needs = &self.pod.needs;
        let liking = |node: &Node| {
            needs.preferences.iter().filter(|(_, term)| term.matches(node)).map(|it| it.0).sum()
        };
        let worst = nodes.iter().filter_map(|node| self.neighbours.crowding(node)).max();
        let crowding =
            |node: &Node| self.neighbours.crowding(node).unwrap_or(worst.unwrap_or(0) + 1);
        let mut scores = vec![0; nodes.len()];
        let mut add = |weight: i64, measure: &dyn Fn(&Node) -> i64| {
            let measures: Vec<_> = nodes.iter().map(|node| measure(node)).collect();
            let (Some(low), Some(high)) = (measures.iter().min(), measures.iter().max()) else {
                return;
            };
            for (score, measure) in scores.iter_mut().zip(&measures) {
                *score += weight * 100 * (measure - low) / (high - low).max(1);
            }
        };
        add(-3, &|node| node.discouraging_taints(&needs.tolerations) as i64);
        add(2, &liking);
        add(2, &|node| self.neighbours.attraction(node));
        add(-2, &crowding);
        scores
    }
}
