//! Rules about volumes.

use berth_kube_constraints::storage::{SELECTED_NODE, Storage};
use berth_kube_objects::watch::Change;
use kube::Resource;

use super::*;

impl Site {
    fn put<K: Resource + DeserializeOwned>(
        &mut self,
        kind: fn(Change<K>) -> Storage,
        value: Value,
    ) {
        let value: K = object(value);
        self.cluster.hear_of_storage(kind(Change::Put(Key::of(&value), Box::new(value))));
    }

    fn claim(&mut self, name: &str, more: Value) {
        self.put(
            Storage::Claim,
            merged(json!({"metadata": {"namespace": "lab", "name": name}}), more),
        );
    }

    fn bound(&mut self, name: &str, claim: Value, volume: Value) {
        let notes = json!({"pv.kubernetes.io/bind-completed": "yes"});
        self.claim(
            name,
            merged(
                json!({"metadata": {"annotations": notes}, "spec": {"volumeName": name}}),
                claim,
            ),
        );
        self.put(Storage::Volume, merged(json!({"metadata": {"name": name}}), volume));
    }

    /// A class, and a claim of that name and class.
    fn unbound(&mut self, name: &str, class: Value) {
        let usual = json!({"metadata": {"name": name}, "provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer"});
        self.put(Storage::Class, merged(usual, class));
        self.claim(name, spec(json!({"storageClassName": name})));
    }

    fn obstacle(&mut self, pod: Value) -> String {
        assert_eq!(self.open_to(pod.clone()), "");
        self.cluster.eligible(&rules(pod)).obstacle.clone().unwrap()
    }
}

fn using(claims: &[&str]) -> Value {
    let volume = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    spec(json!({"volumes": Vec::from_iter(claims.iter().map(volume))}))
}

#[test]
fn a_volume_that_no_node_can_give_is_an_obstacle() {
    let mut site = Site::new();
    site.unbound("eager", json!({"volumeBindingMode": "Immediate"}));
    site.unbound("local", json!({"provisioner": "kubernetes.io/no-provisioner"}));
    site.bound(
        "dying",
        json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
        json!({}),
    );
    site.bound("lost", spec(json!({"volumeName": "gone"})), json!({}));
    let inline = spec(json!({"volumes": [{"name": "old", "gcePersistentDisk": {"pdName": "x"}}]}));
    for (pod, words) in [
        (using(&["absent"]), "the volume claim absent does not exist"),
        (using(&["eager"]), "is not bound yet"),
        (using(&["local"]), "set its volumeName"),
        (using(&["dying"]), "is being deleted"),
        (using(&["lost"]), "has lost its volume"),
        (inline, "the inline disk old"),
    ] {
        let obstacle = site.obstacle(pod);
        assert!(obstacle.contains(words), "{obstacle}");
    }
    site.bound("eager", json!({}), json!({}));
    site.expect([
        (using(&["eager"]), "abcd"),
        (spec(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]})), "abcd"),
    ]);
}

#[test]
fn a_bound_volume_keeps_its_pod_within_reach() {
    let mut site = Site::new();
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["east"]}]});
    site.bound(
        "east",
        json!({}),
        spec(json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})),
    );
    let labelled = |key: &str, zone: &str| json!({"metadata": {"labels": {key: zone}}});
    for (node, zone) in [("a", "1"), ("b", "2"), ("c", "3")] {
        site.change(node, labelled("topology.kubernetes.io/zone", zone));
    }
    site.bound("two", json!({}), labelled("topology.kubernetes.io/zone", "2__3"));
    site.bound("old", json!({}), labelled("failure-domain.beta.kubernetes.io/zone", "1"));
    site.expect([
        (using(&["east"]), "ab"),
        (using(&["two"]), "bcd"),
        (using(&["old"]), "ad"),
        (using(&["east", "two"]), "b"),
    ]);
}

#[test]
fn a_volume_still_to_be_made_follows_its_class() {
    let mut site = Site::new();
    let east = json!({"matchLabelExpressions": [{"key": "zone", "values": ["east"]}]});
    site.unbound("zonal", json!({"allowedTopologies": [east]}));
    site.unbound("free", json!({}));
    site.bound("made", json!({}), json!({}));
    site.claim("begun", json!({"metadata": {"annotations": {SELECTED_NODE: "c"}}, "spec": {"storageClassName": "free"}}));
    site.expect([(using(&["zonal"]), "ab"), (using(&["free"]), "abcd"), (using(&["begun"]), "c")]);
    let to_make = site.cluster.volumes_to_provision(&rules(using(&["made", "zonal"])));
    assert_eq!(to_make, [Key::new("lab", "zonal")]);
}

#[test]
fn an_ephemeral_volume_needs_the_pods_own_claim() {
    let pod = spec(json!({"volumes": [{"name": "scratch", "ephemeral": {}}]}));
    let owned =
        |uid: &str| json!({"metadata": {"ownerReferences": [{"uid": uid, "controller": true}]}});
    let mut site = Site::new();
    assert_eq!(site.obstacle(pod.clone()), "the volume claim p-scratch does not exist");
    site.bound("p-scratch", owned("2"), json!({}));
    assert!(site.obstacle(pod.clone()).contains("was not made for this pod"));
    site.bound("p-scratch", owned("1"), json!({}));
    assert_eq!(site.open_to(pod), "abcd");
}

#[test]
fn read_write_once_pod_admits_one_pod() {
    let mut site = Site::new();
    site.bound("solo", spec(json!({"accessModes": ["ReadWriteOncePod"]})), json!({}));
    let holder = site.run("a", using(&["solo"]));
    assert!(site.obstacle(using(&["solo"])).contains("another pod has it"));
    site.cluster.vacate(&holder);
    assert_eq!(site.open_to(using(&["solo"])), "abcd");
}

#[test]
fn a_node_attaches_only_so_many_volumes_of_a_driver() {
    let mut site = Site::new();
    for (name, driver) in [("one", "disks"), ("two", "disks"), ("other", "files")] {
        site.bound(name, json!({}), spec(json!({"csi": {"driver": driver, "volumeHandle": name}})));
    }
    site.unbound("new", json!({}));
    for (node, count) in [("a", 1), ("b", 1), ("c", 2)] {
        let driver = json!({"name": "disks", "nodeID": node, "allocatable": {"count": count}});
        site.put(
            Storage::Limits,
            json!({"metadata": {"name": node}, "spec": {"drivers": [driver]}}),
        );
    }
    site.run("a", using(&["one"]));
    site.expect([
        (using(&["one", "other"]), "abcd"),
        (using(&["two"]), "bcd"),
        (using(&["new"]), "bcd"),
        (using(&["one", "two"]), "cd"),
        (using(&["one", "two", "new"]), "d"),
    ]);
}
