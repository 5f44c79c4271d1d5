//! How answers are worded, and how long they are kept.

use super::*;

#[test]
fn the_tally_counts_each_node_under_its_first_flaw() {
    let mut site = Site::new();
    let in_east = rules(spec(json!({"nodeSelector": {"zone": "east"}})));
    assert!(site.cluster.eligible(&rules(json!({}))).is_all);
    site.change(
        "a",
        spec(json!({"unschedulable": true, "taints": [{"key": "x", "effect": "NoSchedule"}]})),
    );
    let eligible = site.cluster.eligible(&in_east);
    assert_eq!(
        eligible.tally,
        "3 of 4 nodes are ruled out: 2 are outside its node selector, 1 is cordoned"
    );
    assert!(!eligible.is_all);
    for name in ["b", "c", "d"] {
        site.cluster.put_node(&object(node(name)), false);
    }
    assert_eq!(site.cluster.eligible(&in_east).tally, "the only node is ruled out: it is cordoned");
}

#[test]
fn heartbeats_and_plain_pods_leave_an_answer_standing() {
    let named = |name: &str| json!({"metadata": {"labels": {"pod-name": name}}});
    let mut site = Site::new();
    let answer = site.cluster.eligible(&rules(named("one")));
    site.change("a", json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    let passer_by = site.run("a", json!({}));
    site.cluster.vacate(&passer_by);
    assert!(Arc::ptr_eq(&answer, &site.cluster.eligible(&rules(named("two")))));
}

#[test]
fn a_fingerprint_covers_what_other_pods_can_see_and_not_size() {
    let plain = rules(json!({})).fingerprint();
    let large =
        json!({"metadata": {"name": "q"}, "spec": {"containers": [asking(json!({"cpu": "9"}))]}});
    assert_eq!(rules(large).fingerprint(), plain);
    for different in [
        json!({"metadata": {"namespace": "other"}}),
        json!({"metadata": {"labels": {"app": "web"}}}),
        spec(json!({"tolerations": [{"operator": "Exists"}]})),
    ] {
        assert_ne!(rules(different).fingerprint(), plain);
    }
}
