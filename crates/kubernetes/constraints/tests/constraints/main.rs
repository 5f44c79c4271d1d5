//! Each of Kubernetes' rules, as a table of pods and the nodes that they may use.
#![allow(clippy::unwrap_used)]

mod answers;
mod nodes;
mod peers;
mod requests;
mod volumes;

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_kube_constraints::{Cluster, Rules};
use berth_kube_objects::watch::Key;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// `a` and `b` are in the zone `east`, `c` is in `west`, and `d` is in none.
struct Site {
    cluster: Cluster,
    pods: usize,
}

impl Site {
    fn new() -> Self {
        let mut site = Self { cluster: Cluster::default(), pods: 0 };
        NAMES.into_iter().for_each(|name| site.change(name, json!({})));
        site
    }

    fn change(&mut self, name: &str, change: Value) {
        self.cluster.put_node(&object(merged(node(name), change)), true);
    }

    fn run(&mut self, node: &str, pod: Value) -> Key {
        self.pods += 1;
        let key = Key::new("lab", &self.pods.to_string());
        self.cluster.occupy(&key, node, &rules(pod));
        key
    }

    /// Asks in both ways, which must agree.
    fn open_to(&mut self, pod: Value) -> String {
        let pod = rules(pod);
        let allowed =
            String::from_iter(NAMES.into_iter().filter(|it| self.cluster.allows(&pod, it)));
        let eligible = self.cluster.eligible(&pod);
        assert_eq!(letters(&eligible.nodes), allowed);
        allowed
    }

    fn tiers(&mut self, pod: Value) -> Vec<String> {
        self.cluster.eligible(&rules(pod)).preferred.iter().map(|tier| letters(tier)).collect()
    }

    #[track_caller]
    fn expect<const N: usize>(&mut self, table: [(Value, &str); N]) {
        for (pod, nodes) in table {
            assert_eq!(self.open_to(pod.clone()), nodes, "{pod}");
        }
    }
}

fn node(name: &str) -> Value {
    let labels = match name {
        "a" => json!({"zone": "east", "cores": "8"}),
        "b" => json!({"zone": "east", "cores": "64"}),
        "c" => json!({"zone": "west", "cores": "many"}),
        _ => json!({}),
    };
    let labels = merged(labels, json!({"host": name}));
    json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": {"pods": "110"}}})
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn asking(requests: Value) -> Value {
    json!({"name": "main", "resources": {"requests": requests}})
}

fn rules(pod: Value) -> Arc<Rules> {
    let plain = json!({"metadata": {"namespace": "lab", "name": "p", "uid": "1"}, "spec": {"containers": []}});
    Arc::new(Rules::of(&object(merged(plain, pod))))
}

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn merged(base: Value, change: Value) -> Value {
    let (Value::Object(mut base), Value::Object(change)) = (base, &change) else { return change };
    for (key, value) in change {
        let old = base.remove(key).unwrap_or_default();
        base.insert(key.clone(), merged(old, value.clone()));
    }
    base.into()
}

fn letters(nodes: &BTreeSet<String>) -> String {
    nodes.iter().map(String::as_str).collect()
}
