//! Rules about the node itself, and about what is left on it.

use super::*;

fn test(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn one_of(terms: Value) -> Value {
    spec(json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}))
}

fn all_of(tests: &[Value]) -> Value {
    one_of(json!([{"matchExpressions": tests}]))
}

fn taint(key: &str, effect: &str) -> Value {
    spec(json!({"taints": [{"key": key, "value": "yes", "effect": effect}]}))
}

#[test]
fn selectors_and_required_affinity_pick_nodes() {
    let (east, named) = (test("zone", "In", &["east"]), |it| test("metadata.name", it, &["b"]));
    let selector = spec(json!({"nodeSelector": {"zone": "east"}}));
    Site::new().expect([
        (json!({}), "abcd"),
        (selector.clone(), "ab"),
        (spec(json!({"nodeSelector": {"zone": "east", "host": "c"}})), ""),
        (all_of(&[test("zone", "In", &["east", "west"])]), "abc"),
        (all_of(&[test("zone", "NotIn", &["east"])]), "cd"),
        (all_of(&[test("zone", "Exists", &[])]), "abc"),
        (all_of(&[test("zone", "DoesNotExist", &[])]), "d"),
        (all_of(&[test("cores", "Gt", &["8"])]), "b"),
        (all_of(&[test("cores", "Lt", &["64"])]), "a"),
        (all_of(&[test("cores", "Gt", &["few"])]), ""),
        (all_of(&[test("zone", "Resembles", &["east"])]), ""),
        (all_of(&[east.clone(), test("host", "NotIn", &["a"])]), "b"),
        (one_of(json!([{"matchExpressions": [east]}, {"matchExpressions": [test("host", "In", &["d"])]}])), "abd"),
        (one_of(json!([{"matchFields": [named("In")]}])), "b"),
        (one_of(json!([{"matchFields": [named("NotIn")], "matchExpressions": [east]}])), "a"),
        (one_of(json!([{}])), ""),
        (merged(selector, all_of(&[test("host", "In", &["b", "c"])])), "b"),
    ]);
}

#[test]
fn taints_and_cordons_need_tolerations() {
    let mut site = Site::new();
    site.change("a", taint("gpu", "NoSchedule"));
    site.change("b", taint("gpu", "NoExecute"));
    site.change("c", taint("spot", "PreferNoSchedule"));
    site.change("d", spec(json!({"unschedulable": true})));
    let bearing = |toleration| spec(json!({"tolerations": [toleration]}));
    site.expect([
        (json!({}), "c"),
        (bearing(json!({"key": "gpu", "value": "yes"})), "abc"),
        (bearing(json!({"key": "gpu", "operator": "Equal", "value": "no"})), "c"),
        (bearing(json!({"key": "gpu"})), "c"),
        (bearing(json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"})), "bc"),
        (bearing(json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"})), "cd"),
        (bearing(json!({"operator": "Exists"})), "abcd"),
    ]);
}

#[test]
fn preferences_make_tiers_and_rule_nothing_out() {
    let wish = |weight: u8, key, value| json!({"weight": weight, "preference": {"matchExpressions": [test(key, "In", &[value])]}});
    let wishes = [wish(50, "zone", "east"), wish(10, "host", "b"), wish(5, "zone", "west")];
    let choosy = spec(json!({"affinity": {"nodeAffinity": {PREFERRED: wishes}}}));
    let mut site = Site::new();
    assert_eq!(site.tiers(json!({})), [""; 0]);
    assert_eq!(site.tiers(choosy.clone()), ["b", "a", "c"]);

    site.change("b", taint("spot", "PreferNoSchedule"));
    assert_eq!(site.tiers(json!({})), ["acd"]);
    assert_eq!(site.tiers(choosy.clone()), ["a", "c", "d"], "a soft taint outweighs affinity");
    assert_eq!(site.open_to(choosy), "abcd");
}

#[test]
fn a_host_port_is_held_by_one_pod() {
    let port = |more| json!({"name": "main", "ports": [merged(json!({"containerPort": 1, "hostPort": 80}), more)]});
    let serving = |more| spec(json!({"containers": [port(more)]}));
    let mut site = Site::new();
    site.run("a", serving(json!({})));
    site.run("b", serving(json!({"hostIP": "10.0.0.1"})));
    site.run("c", spec(json!({"initContainers": [merged(port(json!({})), json!({"restartPolicy": "Always"}))]})));
    site.run("d", spec(json!({"initContainers": [port(json!({}))]})));
    site.expect([
        (serving(json!({})), "d"),
        (serving(json!({"hostIP": "0.0.0.0", "protocol": "TCP"})), "d"),
        (serving(json!({"hostIP": "10.0.0.1"})), "d"),
        (serving(json!({"hostIP": "10.0.0.2"})), "bd"),
        (serving(json!({"protocol": "UDP"})), "abcd"),
        (serving(json!({"hostPort": 81})), "abcd"),
        (serving(json!({"hostPort": null})), "abcd"),
    ]);
}

#[test]
fn a_node_takes_only_so_many_pods() {
    let mut site = Site::new();
    site.change("a", json!({"status": {"allocatable": {"pods": "2"}}}));
    let first = site.run("a", json!({}));
    site.cluster.occupy(&first, "a", &rules(json!({"metadata": {"labels": {"new": "label"}}})));
    assert_eq!(site.open_to(json!({})), "abcd");
    site.run("a", json!({}));
    assert_eq!(site.open_to(json!({})), "bcd");
    site.cluster.vacate(&first);
    assert_eq!(site.open_to(json!({})), "abcd");
}

#[test]
fn resources_that_the_planner_does_not_count_must_fit() {
    let wanting = |requests| spec(json!({"containers": [asking(requests)]}));
    let stock = json!({"ephemeral-storage": "10Gi", "hugepages-2Mi": "4Mi", "rdma/hca": "2"});
    let mut site = Site::new();
    for name in ["a", "b"] {
        site.change(name, json!({"status": {"allocatable": stock}}));
    }
    assert_eq!(site.open_to(wanting(json!({"rdma/hca": "2"}))), "ab");
    site.run(
        "a",
        wanting(json!({"ephemeral-storage": "6Gi", "hugepages-2Mi": "4Mi", "rdma/hca": "1"})),
    );
    site.expect([
        (wanting(json!({"ephemeral-storage": "4Gi"})), "ab"),
        (wanting(json!({"ephemeral-storage": "4097Mi"})), "b"),
        (wanting(json!({"hugepages-2Mi": "2Mi"})), "b"),
        (wanting(json!({"rdma/hca": "2"})), "b"),
        (wanting(json!({"rdma/hca": "1e30"})), ""),
        (wanting(json!({"example.com/licence": "0"})), "abcd"),
        (wanting(json!({"cpu": "999", "nvidia.com/gpu": "8", "aliyun.com/gpu-mem": "4"})), "abcd"),
        (wanting(json!({"example.com/licence": "1"})), ""),
    ]);
    site.cluster.ignore_resources(&["example.com/licence".to_owned()]);
    assert_eq!(site.open_to(wanting(json!({"example.com/licence": "1"}))), "abcd");
}
