//! The answer for one pod: the nodes that it may use, those it would rather, and why not the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::Cluster;
use crate::rules::Rules;
use crate::trial::{Flaw, Trial};

const MOST_TIERS: usize = 3;
/// Taints can differ from node to node, and the tally must fit in an event.
const MOST_FLAWS: usize = 6;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Eligible {
    pub nodes: Arc<BTreeSet<String>>,
    /// Whether those are all the nodes on offer.
    pub is_all: bool,
    /// Tiers of the nodes that score above the rest, the best first.
    pub preferred: Vec<Arc<BTreeSet<String>>>,
    /// Such as "2 of 5 nodes are ruled out: 1 is cordoned, 1 has the taint x".
    pub tally: String,
    /// Why no node would do, not even a new one.
    pub obstacle: Option<String>,
}

impl Eligible {
    pub(crate) fn find(cluster: &Cluster, pod: &Rules) -> Self {
        let trial = match Trial::new(cluster, pod) {
            Ok(trial) => trial,
            Err(why) => return Self { tally: why.clone(), obstacle: Some(why), ..Self::default() },
        };
        let (mut passed, mut flaws) = (Vec::new(), BTreeMap::new());
        for node in cluster.nodes.values().filter(|node| node.is_offered) {
            match trial.check(node) {
                Ok(()) => passed.push(node),
                Err(flaw) => *flaws.entry(flaw).or_default() += 1,
            }
        }
        let mut tiers = BTreeMap::<_, Vec<_>>::new();
        for (node, score) in passed.iter().zip(trial.scores(&passed)) {
            tiers.entry(score).or_default().push(&node.name);
        }
        tiers.pop_first();
        let tiers = tiers.into_values().rev().take(MOST_TIERS);
        Self {
            nodes: Arc::new(passed.iter().map(|node| node.name.clone()).collect()),
            is_all: flaws.is_empty(),
            preferred: tiers.map(|tier| Arc::new(tier.into_iter().cloned().collect())).collect(),
            tally: tally(passed.len(), flaws),
            obstacle: None,
        }
    }
}

fn tally(passed: usize, flaws: BTreeMap<Flaw, usize>) -> String {
    let failed: usize = flaws.values().sum();
    let mut flaws = Vec::from_iter(flaws);
    flaws.sort_by_key(|(_, count)| Reverse(*count));
    let others: usize = flaws.iter().skip(MOST_FLAWS).map(|(_, count)| count).sum();
    flaws.truncate(MOST_FLAWS);
    flaws.extend((others > 0).then(|| (Flaw::Has("some other hindrance".into()), others)));
    let causes = Vec::from_iter(flaws.iter().map(|(flaw, count)| flaw.of_nodes(*count))).join(", ");
    match (failed, passed + failed) {
        (0, 0) => "no node is offered to Berth".to_owned(),
        (0, _) => "no node is ruled out".to_owned(),
        (1, 1) => format!("the only node is ruled out: {}", causes.replacen('1', "it", 1)),
        (1, all) => format!("1 of {all} nodes is ruled out: {causes}"),
        (_, all) => format!("{failed} of {all} nodes are ruled out: {causes}"),
    }
}
