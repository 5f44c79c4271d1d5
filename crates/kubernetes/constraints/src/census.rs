//! Who runs where, with running counts so that no rule has to look at every pod.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use berth_kube_objects::watch::Key;

use crate::labels::Labels;
use crate::peers::{Namespaces, Peers, Term};
use crate::rules::Rules;

/// Each running count slows every arrival a little, and none is known to be finished with.
const MOST_COUNTS: usize = 128;

/// Pods by node.
pub(crate) type Counts = HashMap<String, i64>;

#[derive(Debug, Default)]
pub(crate) struct Census {
    homes: HashMap<Key, (String, Arc<Rules>)>,
    residents: HashMap<String, Vec<Arc<Rules>>>,
    namespaces: Namespaces,
    /// The pods that are among all of these peers.
    counts: HashMap<Vec<Peers>, Counts>,
    /// The pods that state this term.
    stated: HashMap<Term, Counts>,
}

impl Census {
    pub fn is_at(&self, pod: &Key, node: &str, rules: &Rules) -> bool {
        self.homes.get(pod).is_some_and(|home| home.0 == node && *home.1 == *rules)
    }

    pub fn add(&mut self, pod: &Key, node: &str, rules: &Arc<Rules>) {
        self.homes.insert(pod.clone(), (node.to_owned(), rules.clone()));
        self.residents.entry(node.to_owned()).or_default().push(rules.clone());
        self.recount(node, rules, 1);
    }

    /// The node that it was on.
    pub fn remove(&mut self, pod: &Key) -> Option<String> {
        let (node, rules) = self.homes.remove(pod)?;
        let residents = self.residents.get_mut(&node)?;
        residents.swap_remove(residents.iter().position(|it| Arc::ptr_eq(it, &rules))?);
        if residents.is_empty() {
            self.residents.remove(&node);
        }
        self.recount(&node, &rules, -1);
        Some(node)
    }

    fn recount(&mut self, node: &str, rules: &Rules, step: i64) {
        for (peers, counts) in &mut self.counts {
            if peers.iter().all(|it| it.include(&rules.identity, &self.namespaces)) {
                adjust(counts, node, step);
            }
        }
        for term in &rules.needs.terms {
            let counts = self.stated.entry(term.clone()).or_default();
            adjust(counts, node, step);
            if counts.is_empty() {
                self.stated.remove(term);
            }
        }
    }

    /// Whether that is news.
    pub fn label_namespace(&mut self, name: &str, labels: Option<Labels>) -> bool {
        if self.namespaces.get(name) == labels.as_ref() {
            return false;
        }
        self.namespaces.remove(name);
        self.namespaces.extend(labels.map(|labels| (name.to_owned(), labels)));
        self.counts.clear();
        true
    }

    pub fn on(&self, node: &str) -> &[Arc<Rules>] {
        self.residents.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn everyone(&self) -> impl Iterator<Item = &Arc<Rules>> {
        self.residents.values().flatten()
    }

    pub fn is_among(&self, pod: &Rules, peers: &[Peers]) -> bool {
        peers.iter().all(|it| it.include(&pod.identity, &self.namespaces))
    }

    pub fn count(&self, peers: &[Peers]) -> Cow<'_, Counts> {
        if let Some(counts) = self.counts.get(peers) {
            return Cow::Borrowed(counts);
        }
        let mut counts = Counts::new();
        for (node, _) in self.homes.values().filter(|(_, pod)| self.is_among(pod, peers)) {
            adjust(&mut counts, node, 1);
        }
        Cow::Owned(counts)
    }

    /// Makes [`Self::count`] quick for these peers from now on.
    pub fn keep_count(&mut self, peers: Vec<Peers>) {
        if let Cow::Owned(counts) = self.count(&peers) {
            if self.counts.len() == MOST_COUNTS {
                self.counts.clear();
            }
            self.counts.insert(peers, counts);
        }
    }

    /// The terms of running pods that speak of this one, and where those pods are.
    pub fn terms_about(&self, pod: &Rules) -> impl Iterator<Item = (&Term, &Counts)> {
        self.stated.iter().filter(|(term, _)| term.peers.include(&pod.identity, &self.namespaces))
    }
}

fn adjust(counts: &mut Counts, node: &str, step: i64) {
    let count = counts.entry(node.to_owned()).or_default();
    *count += step;
    if *count == 0 {
        counts.remove(node);
    }
}
