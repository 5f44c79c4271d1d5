//! All that the rules look at, and the answers that still hold.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use berth_kube_objects::watch::Key;
use k8s_openapi::api::core::v1 as api;

use crate::census::Census;
use crate::eligible::Eligible;
use crate::labels::Labels;
use crate::neighbours::Neighbours;
use crate::node::Node;
use crate::rules::Rules;
use crate::storage::{Catalogue, Storage};
use crate::trial::Trial;
use crate::{text, volumes};

const MOST_ANSWERS: usize = 16_384;

#[derive(Debug, Default)]
pub struct Cluster {
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) census: Census,
    pub(crate) storage: Catalogue,
    pub(crate) ignored: Vec<String>,
    /// These hold until a node changes, fills up with pods, or ceases to be full.
    lasting: Answers,
    /// These hold only until anything changes.
    passing: Answers,
}

#[derive(Debug, Default)]
struct Answers {
    by_fingerprint: HashMap<u64, Arc<Eligible>>,
    /// Thousands of pods with a volume each have only a few answers between them.
    node_sets: HashSet<Arc<BTreeSet<String>>>,
}

impl Cluster {
    /// Only a node on offer is a candidate, but the pods of every node count for its domains.
    pub fn put_node(&mut self, node: &api::Node, is_offered: bool) {
        let node = Node::new(node, is_offered);
        if self.nodes.get(&node.name) != Some(&node) {
            self.nodes.insert(node.name.clone(), node);
            self.forget_answers();
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        self.nodes.remove(name);
        self.forget_answers();
    }

    pub fn put_namespace(&mut self, namespace: &api::Namespace) {
        let labels = Labels::new(&namespace.metadata.labels);
        if self.census.label_namespace(text(&namespace.metadata.name), Some(labels)) {
            self.passing = Answers::default();
        }
    }

    pub fn remove_namespace(&mut self, name: &str) {
        self.census.label_namespace(name, None);
        self.passing = Answers::default();
    }

    pub fn hear_of_storage(&mut self, change: Storage) {
        if self.storage.hear(change) {
            self.passing = Answers::default();
        }
    }

    /// No node need advertise these.
    pub fn ignore_resources(&mut self, names: &[String]) {
        self.ignored = names.to_vec();
        self.passing = Answers::default();
    }

    /// Records where a pod is, in place of anything known about it. The node may be unknown as yet.
    pub fn occupy(&mut self, pod: &Key, node: &str, rules: &Arc<Rules>) {
        if !self.census.is_at(pod, node, rules) {
            self.vacate(pod);
            let before = self.census.on(node).len();
            self.census.add(pod, node, rules);
            self.note_move(node, before);
        }
    }

    pub fn vacate(&mut self, pod: &Key) {
        if let Some(node) = self.census.remove(pod) {
            self.note_move(&node, self.census.on(&node).len());
        }
    }

    /// A pod came or went; without it the node has `others`.
    fn note_move(&mut self, node: &str, others: usize) {
        self.passing = Answers::default();
        if self
            .nodes
            .get(node)
            .is_some_and(|it| it.is_full_with(others) != it.is_full_with(others + 1))
        {
            self.forget_answers();
        }
    }

    fn forget_answers(&mut self) {
        (self.lasting, self.passing) = Default::default();
    }

    pub fn allows(&self, pod: &Rules, node: &str) -> bool {
        let node = self.nodes.get(node).filter(|node| node.is_offered);
        node.is_some_and(|node| Trial::new(self, pod).is_ok_and(|trial| trial.check(node).is_ok()))
    }

    /// The claims whose volumes are made only once the pod's node is chosen.
    pub fn volumes_to_provision(&self, pod: &Rules) -> Vec<Key> {
        let disks = volumes::disks(pod, &self.storage).filter(|disk| disk.is_to_provision());
        disks.map(|disk| disk.key.clone()).collect()
    }

    pub fn eligible(&mut self, pod: &Rules) -> Arc<Eligible> {
        let is_social = pod.heeds_other_pods() || self.census.terms_about(pod).next().is_some();
        let is_lasting = !is_social && pod.needs.amounts.is_empty() && pod.needs.mounts.is_empty();
        let fingerprint = if is_social { pod.fingerprint() } else { pod.needs_fingerprint };
        if let Some(known) = self.answers(is_lasting).by_fingerprint.get(&fingerprint) {
            return known.clone();
        }
        Neighbours::peers(pod).for_each(|peers| self.census.keep_count(peers));
        let eligible = Eligible::find(self, pod);
        self.answers(is_lasting).keep(fingerprint, eligible)
    }

    fn answers(&mut self, is_lasting: bool) -> &mut Answers {
        if is_lasting { &mut self.lasting } else { &mut self.passing }
    }
}

impl Answers {
    fn keep(&mut self, fingerprint: u64, mut eligible: Eligible) -> Arc<Eligible> {
        if self.by_fingerprint.len() == MOST_ANSWERS {
            *self = Self::default();
        }
        for nodes in eligible.preferred.iter_mut().chain([&mut eligible.nodes]) {
            match self.node_sets.get(nodes) {
                Some(same) => *nodes = same.clone(),
                None => drop(self.node_sets.insert(nodes.clone())),
            }
        }
        self.by_fingerprint.entry(fingerprint).or_insert(Arc::new(eligible)).clone()
    }
}
