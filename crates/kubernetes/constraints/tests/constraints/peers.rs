//! Rules about other pods.

use super::*;

fn app(name: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}})
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn near(terms: &[Value]) -> Value {
    spec(json!({"affinity": {"podAffinity": {REQUIRED: terms}}}))
}

fn apart(term: Value) -> Value {
    spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
}

fn spread(key: &str, more: Value) -> Value {
    let usual =
        merged(term("web", key), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    merged(app("web"), spec(json!({"topologySpreadConstraints": [merged(usual, more)]})))
}

#[test]
fn affinity_and_anti_affinity_go_by_domain() {
    let mut site = Site::new();
    site.run("a", app("db"));
    site.run("b", app("cache"));
    site.expect([
        (near(&[term("db", "host")]), "a"),
        (near(&[term("db", "zone")]), "ab"),
        (near(&[term("db", "zone"), term("db", "host")]), "a"),
        // One pod must meet every term.
        (near(&[term("db", "zone"), term("cache", "zone")]), ""),
        (near(&[term("web", "zone")]), ""),
        (merged(app("web"), near(&[term("web", "zone")])), "abc"),
        (merged(app("db"), near(&[term("db", "zone")])), "ab"),
        (apart(term("db", "host")), "bcd"),
        (apart(term("db", "zone")), "cd"),
        (apart(json!({"topologyKey": "host"})), "abcd"),
        (apart(json!({"topologyKey": "host", "labelSelector": {}})), "cd"),
    ]);
}

#[test]
fn a_running_pod_keeps_away_those_that_it_names() {
    let mut site = Site::new();
    assert_eq!(site.open_to(app("web")), "abcd");
    let loner = site.run("a", apart(term("web", "zone")));
    let foreign = merged(app("web"), json!({"metadata": {"namespace": "other"}}));
    site.expect([(app("web"), "cd"), (app("db"), "abcd"), (foreign, "abcd")]);
    site.cluster.vacate(&loner);
    assert_eq!(site.open_to(app("web")), "abcd");
}

#[test]
fn terms_look_in_the_namespaces_that_they_name_or_select() {
    let team =
        |name: &str| object(json!({"metadata": {"name": "other", "labels": {"team": name}}}));
    let mut site = Site::new();
    site.cluster.put_namespace(&team("red"));
    site.run("a", app("db"));
    site.run("b", merged(app("db"), json!({"metadata": {"namespace": "other"}})));
    let within = |more| near(&[merged(term("db", "host"), more)]);
    let red = json!({"namespaceSelector": {"matchLabels": {"team": "red"}}});
    site.expect([
        (within(json!({})), "a"),
        (within(json!({"namespaces": ["other"]})), "b"),
        (within(json!({"namespaceSelector": {}})), "ab"),
        (within(red.clone()), "b"),
        (within(merged(red.clone(), json!({"namespaces": ["lab"]}))), "ab"),
    ]);
    site.cluster.put_namespace(&team("blue"));
    assert_eq!(site.open_to(within(red)), "");
}

#[test]
fn pods_on_a_node_that_is_not_offered_or_not_yet_known_count() {
    let mut site = Site::new();
    site.cluster.remove_node("a");
    site.run("a", app("db"));
    assert_eq!(site.open_to(apart(term("db", "zone"))), "bcd");
    site.cluster.put_node(&object(node("a")), false);
    site.expect([(apart(term("db", "zone")), "cd"), (near(&[term("db", "zone")]), "b")]);
}

#[test]
fn spread_bounds_the_skew() {
    let mut site = Site::new();
    assert_eq!(site.open_to(spread("zone", json!({}))), "abc");
    site.run("a", app("web"));
    site.run("c", merged(app("web"), json!({"metadata": {"namespace": "other"}})));
    site.run(
        "c",
        merged(app("web"), json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}})),
    );
    let second = json!({"metadata": {"labels": {"revision": "2"}}});
    site.expect([
        (spread("zone", json!({})), "c"),
        (spread("host", json!({})), "bcd"),
        (spread("zone", json!({"maxSkew": 2})), "abc"),
        (merged(spread("zone", json!({})), app("db")), "abc"),
        (merged(spread("zone", json!({"matchLabelKeys": ["revision"]})), second), "abc"),
        (spread("zone", json!({"matchLabelKeys": ["absent"]})), "c"),
        (spread("zone", json!({"whenUnsatisfiable": "ScheduleAnyway"})), "abcd"),
    ]);
    site.run("c", app("web"));
    site.expect([
        (spread("zone", json!({"minDomains": 2})), "abc"),
        (spread("zone", json!({"minDomains": 3})), ""),
    ]);
}

#[test]
fn policies_say_which_nodes_make_the_domains() {
    let mut site = Site::new();
    site.run("a", app("web"));
    let in_east =
        |more| merged(spread("zone", more), spec(json!({"nodeSelector": {"zone": "east"}})));
    site.expect([
        (in_east(json!({})), "ab"),
        (in_east(json!({"nodeAffinityPolicy": "Ignore"})), ""),
    ]);
    site.change("c", spec(json!({"taints": [{"key": "x", "effect": "NoSchedule"}]})));
    site.expect([
        (spread("zone", json!({})), ""),
        (spread("zone", json!({"nodeTaintsPolicy": "Honor"})), "ab"),
    ]);
}

#[test]
fn wishes_about_other_pods_make_tiers() {
    let wish = |kind: &str, app| {
        spec(
            json!({"affinity": {kind: {PREFERRED: [{"weight": 9, "podAffinityTerm": term(app, "zone")}]}}}),
        )
    };
    let mut site = Site::new();
    site.run("a", app("web"));
    assert_eq!(site.tiers(wish("podAffinity", "web")), ["ab"]);
    assert_eq!(site.tiers(wish("podAntiAffinity", "web")), ["cd"]);
    assert_eq!(
        site.tiers(spread("zone", json!({"whenUnsatisfiable": "ScheduleAnyway"}))),
        ["c", "ab"]
    );
    site.run("c", wish("podAntiAffinity", "batch"));
    assert_eq!(site.tiers(app("batch")), ["abd"]);
}
