//! Gangs from PodGroups.

use serde_json::{Value, json};

use crate::harness::{Site, eventually, inventories, pod, with};
use crate::scheduler::{await_census, events, gpu_pod};

const COSCHEDULING: (&str, &str) = ("scheduling.x-k8s.io", "v1alpha1");
const VOLCANO: (&str, &str) = ("scheduling.volcano.sh", "v1beta1");

/// Installs a definition that takes any fields, and makes a group called `job`.
fn create_group(site: &Site, (group, version): (&str, &str), spec: Value) {
    let (name, fields) = (
        format!("podgroups.{group}"),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    let served = json!({"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": fields}, "subresources": {"status": {}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"}, "versions": [served]},
    });
    // Another test may have been first.
    site.send("create", &definition);
    let object = json!({"apiVersion": format!("{group}/{version}"), "kind": "PodGroup", "metadata": {"name": "job"}, "spec": spec});
    eventually(|| Some(site.send("create", &object)).filter(|said| said.status == 0).ok_or(&name));
}

fn member(pod: Value) -> Value {
    let labels = json!({"scheduling.x-k8s.io/pod-group": "job"});
    with(pod, json!({"metadata": {"labels": labels}, "spec": {"schedulerName": "coscheduler"}}))
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_two_node_gang_starts_together_or_not_at_all() {
    let site = Site::on_kubelets();
    site.create(&gpu_pod("small", 1));
    site.await_bound("small");
    site.create(&json!([member(gpu_pod("worker-0", 8)), member(pod("launcher", json!({})))]));
    assert!(site.await_reason("worker-0", "gang").contains("does not exist"));
    create_group(&site, COSCHEDULING, json!({"minMember": 3}));
    site.create(&member(gpu_pod("worker-1", 8)));
    site.await_reason("worker-0", "nodes");
    await_census(&site, "scheduling.x-k8s.io/pod-group", [0, 3]);

    site.ok("delete pod small");
    let [first, second, _] =
        ["worker-0", "worker-1", "launcher"].map(|it| site.await_phase(it, "Running"));
    assert_ne!(first["spec"]["nodeName"], second["spec"]["nodeName"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_volcano_group_is_welcomed_and_kept_to_its_tier() {
    let (site, gpus) = (Site::empty(), inventories("t4:1").remove(0));
    for (number, rack) in ["a", "b", "c", "b"].into_iter().enumerate() {
        site.add_node(
            number,
            &gpus,
            json!({"metadata": {"labels": {"rack": format!("{}{rack}", site.namespace)}}}),
        );
    }
    let network = json!({"mode": "hard", "highestTierAllowed": 1});
    create_group(&site, VOLCANO, json!({"minMember": 2, "queue": "a", "networkTopology": network}));
    site.await_field("podgroups.scheduling.volcano.sh/job", ".status.phase=Inqueue");
    let group = json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "job"}}});
    site.create(&json!(["w0", "w1"].map(|name| with(gpu_pod(name, 1), group.clone()))));
    assert_eq!(["w0", "w1"].map(|name| site.await_bound(name)), [site.node(1), site.node(3)]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_broken_by_a_drain_is_mended_before_an_older_rival_starts() {
    let site = Site::empty();
    site.add_nodes(&[(); 2].map(|()| inventories("t4:1").remove(0)));
    create_group(&site, COSCHEDULING, json!({"minMember": 2}));
    site.create(&json!([member(gpu_pod("w0", 1)), member(gpu_pod("w1", 1))]));
    let node = site.await_bound("w1");
    site.ok(&format!("cordon {node}"));
    site.ok("delete pod w1");
    site.create(&gpu_pod("rival", 1));
    assert!(site.await_reason("rival", "gpus_busy").contains("cordoned"));
    site.create(&member(gpu_pod("w2", 1)));
    site.await_reason("w2", "gpus_busy");
    site.ok(&format!("uncordon {node}"));
    assert_eq!(await_census(&site, "", [2, 1]), ["rival"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_whose_binding_fails_part_way_is_rolled_back() {
    let site = Site::with_nodes("t4:2");
    let (name, api) = (&site.namespace, "admissionregistration.k8s.io/v1");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let check =
        format!("request.namespace != '{name}' || request.dryRun || !request.name.endsWith('-1')");
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check, "message": "not this one"}]});
    site.create(&json!([
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": policy},
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}},
    ]));
    let probe = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "probe-1"}, "target": {"name": "none"}});
    let path = format!("create --raw /api/v1/namespaces/{name}/pods/probe-1/binding -f -");
    eventually(|| {
        let said = crate::harness::run(site.command("kubectl", &path), &probe.to_string());
        said.stderr.contains("not this one").then_some(()).ok_or(said)
    });

    create_group(&site, COSCHEDULING, json!({"minMember": 2}));
    site.create(&json!([member(gpu_pod("w-0", 1)), member(gpu_pod("w-1", 1))]));
    eventually(|| events(&site, "GangRolledBack").pop().ok_or("not yet"));
    assert_eq!(await_census(&site, "", [0, 1]), ["w-1"]);
    site.create(&gpu_pod("whole", 2));
    site.await_bound("whole");
    site.ok(&format!("delete validatingadmissionpolicy,validatingadmissionpolicybinding {name}"));
}
