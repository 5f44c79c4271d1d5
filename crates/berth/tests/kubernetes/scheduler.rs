//! Single pods: the books, preemption and fail-over.

use std::collections::BTreeSet;

use berth_kube_objects::grant::Grant;
use serde_json::{Value, json};

use crate::harness::{Site, eventually, inventories, kubectl, on_node, pod, with};

pub fn gpu_pod(name: &str, gpus: usize) -> Value {
    pod(name, json!({"nvidia.com/gpu": gpus}))
}

fn queued(pod: Value, queue: &str) -> Value {
    with(pod, json!({"metadata": {"labels": {"berth.dev/queue": queue}}}))
}

/// The names of the pods that are bound, and of those that are not.
pub fn census(site: &Site, selector: &str) -> [Vec<String>; 2] {
    let pods = site.get(&format!("pods -l '{selector}'"));
    [true, false].map(|is_bound| {
        let all = pods["items"].as_array().unwrap().iter();
        let alike = all.filter(|pod| pod["spec"]["nodeName"].is_string() == is_bound);
        alike.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    })
}

/// Waits for so many pods to be bound and so many not, and gives the latter.
#[track_caller]
pub fn await_census(site: &Site, selector: &str, counts: [usize; 2]) -> Vec<String> {
    eventually(|| match census(site, selector) {
        [bound, waiting] if [bound.len(), waiting.len()] == counts => Ok(waiting),
        other => Err(other),
    })
}

pub fn events(site: &Site, reason: &str) -> Vec<Value> {
    site.get(&format!("events --field-selector reason={reason}"))["items"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
#[ignore = "needs Kubernetes"]
fn of_24_shares_of_2000_mib_on_46068_one_waits_and_says_why() {
    let (site, mut card) = (Site::empty(), inventories("t4:1"));
    (card[0].gpus[0].total_memory.0, card[0].gpus[0].reserved_memory.0) = (46_068, 0);
    site.add_nodes(&card);
    let share = |at| pod(&format!("p{at}"), json!({"nvidia.com/gpumem": 2000}));
    site.create(&(0..24).map(share).collect());
    let last = &await_census(&site, "", [23, 1])[0];
    let message = site.await_reason(last, "gpu_memory");
    assert!(message.contains("68 MiB"), "{message}");
    eventually(|| {
        let all = events(&site, "FailedScheduling");
        all.iter().any(|event| event["message"] == message).then_some(()).ok_or(all)
    });
}

#[test]
#[ignore = "needs Kubernetes"]
fn lost_gpus_do_not_make_a_full_node_look_free() {
    let (site, mut gpus) = (Site::with_nodes("t4:8"), inventories("t4:8").remove(0));
    site.create(&json!([gpu_pod("six", 6), gpu_pod("two", 2)]));
    site.await_bound("six");
    for lost in site.grant("two").devices {
        gpus.statuses[lost.gpu].fault = Some("it has fallen off the bus".into());
    }
    site.publish(0, &gpus);
    site.ok(&format!("label node {} touched=yes", site.node(0)));
    site.ok("delete pod two");
    site.create(&gpu_pod("next", 6));
    assert!(site.await_reason("next", "out_of_service").contains("fallen off the bus"));
    site.ok("delete pod six");
    assert!(site.grant("next").devices.iter().all(|it| gpus.statuses[it.gpu].fault.is_none()));
}

#[test]
#[ignore = "needs Kubernetes"]
fn two_queues_do_not_both_get_the_last_node() {
    let site = Site::with_nodes("t4:8");
    site.create(&json!([queued(gpu_pod("a", 8), "a"), queued(gpu_pod("b", 8), "b")]));
    site.await_reason(&await_census(&site, "", [1, 1])[0], "gpus_busy");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_terminating_pod_keeps_its_gpu_until_it_is_gone() {
    let site = Site::with_nodes("t4:1");
    site.create(&with(gpu_pod("old", 1), json!({"spec": {"terminationGracePeriodSeconds": 3600}})));
    site.await_bound("old");
    site.ok("delete pod old --wait=false");
    site.create(&gpu_pod("new", 1));
    site.await_reason("new", "gpus_busy");
    site.ok("delete pod old --force");
    site.await_bound("new");
}

#[test]
#[ignore = "needs Kubernetes"]
fn other_schedulers_pods_count_and_a_gate_holds_until_it_is_lifted() {
    let site = Site::with_nodes("t4:2");
    site.create(&with(
        pod("other", json!({"cpu": 60})),
        json!({"spec": {"nodeName": site.node(0)}}),
    ));
    let gate = json!({"spec": {"schedulingGates": [{"name": "example.com/hold"}]}});
    let init = json!({"name": "first", "image": "localhost/workload:1", "resources": {"limits": {"cpu": 8}}});
    let hungry = with(gpu_pod("hungry", 1), json!({"spec": {"initContainers": [init]}}));
    site.create(&json!([with(gpu_pod("gated", 1), gate), hungry]));
    assert!(site.await_reason("hungry", "cpus").contains("needs 8 CPUs"));
    site.ok("delete pod other");
    await_census(&site, "", [1, 1]);
    site.patch("pod/gated", &json!({"spec": {"schedulingGates": null}}));
    site.await_bound("gated");
}

#[test]
#[ignore = "needs Kubernetes"]
fn reclaim_takes_the_guarantee_and_then_stops() {
    let site = Site::with_nodes("t4:12");
    let twelve = |queue: &str| {
        let labels = json!({"berth.dev/queue": queue});
        let spec = with(gpu_pod("", 1)["spec"].clone(), json!({"restartPolicy": "Always"}));
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec =
            json!({"replicas": 12, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": queue}, "spec": spec})
    };
    site.create(&twelve("borrower"));
    await_census(&site, "", [12, 0]);
    site.create(&twelve("owner"));
    for queue in ["owner", "borrower"] {
        for waiting in await_census(&site, &format!("berth.dev/queue={queue}"), [6, 6]) {
            site.await_reason(&waiting, "gpus_busy");
        }
    }
    assert_eq!(events(&site, "Preempted").len(), 6);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_priority_class_preempts_whom_no_budget_protects() {
    let site = Site::with_nodes("t4:2");
    let class =
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100});
    let classes = [("urgent", "PreemptLowerPriority"), ("meek", "Never")].map(|(name, policy)| {
        with(class.clone(), json!({"metadata": {"name": name}, "preemptionPolicy": policy}))
    });
    assert_eq!(site.send("apply", &json!(classes)).status, 0);
    // The newer pod would lose less work.
    for name in ["open", "guarded"] {
        site.create(&with(gpu_pod(name, 1), json!({"metadata": {"labels": {"app": name}}})));
        site.await_bound(name);
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        site.patch(&format!("pod/{name} --subresource=status"), &json!({"status": status}));
    }
    site.ok("create pdb budget --selector app=guarded --min-available 1");
    site.await_field("pdb/budget", ".status.currentHealthy=1");

    let classed = |name| with(gpu_pod(name, 1), json!({"spec": {"priorityClassName": name}}));
    site.create(&classed("meek"));
    site.await_reason("meek", "gpus_busy");
    site.ok("delete pod meek");
    site.create(&classed("urgent"));
    site.await_bound("urgent");
    assert_eq!(census(&site, "")[0], ["guarded", "urgent"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_other_replica_takes_over_from_a_leader_killed_in_mid_flight() {
    let site = Site::alone();
    site.create(&gpu_pod("running", 1));
    site.await_phase("running", "Running");
    let holder = || kubectl("get lease berth -o jsonpath={.spec.holderIdentity}").stdout;
    let before = holder();
    let replicas = site.get("pods -n berth-system -l app.kubernetes.io/component=scheduler");
    let leads = |pod: &&Value| before.starts_with(pod["metadata"]["name"].as_str().unwrap());
    let leader = replicas["items"].as_array().unwrap().iter().find(leads).unwrap();
    let container = leader["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
    let kill = format!(
        "ctr -n k8s.io tasks kill -s KILL {}",
        container.trim_start_matches("containerd://")
    );

    // They are admitted first, since the webhook runs in the same replicas.
    let gate = json!({"spec": {"schedulingGates": [{"name": "example.com/hold"}]}});
    let names: Vec<String> = (0..16).map(|at| format!("p{at}")).collect();
    site.create(&names.iter().map(|name| with(gpu_pod(name, 1), gate.clone())).collect());
    std::thread::scope(|scope| {
        let lift = json!({"spec": {"schedulingGates": null}});
        scope.spawn(|| site.patch(&format!("pods {}", names.join(" ")), &{ lift }));
        site.await_bound("p0");
        assert_eq!(on_node(leader["spec"]["nodeName"].as_str().unwrap(), &kill).status, 0);
    });
    eventually(|| Some(holder()).filter(|now| *now != before).ok_or("the same leader"));

    site.await_reason(&await_census(&site, "", [16, 1])[0], "gpus_busy");
    let claims: Vec<_> =
        serde_json::from_value(site.get("resourceclaims")["items"].clone()).unwrap();
    let devices = claims.iter().filter_map(Grant::of).flat_map(|grant| grant.devices);
    let uuids: Vec<String> = devices.map(|device| device.uuid).collect();
    assert_eq!((uuids.len(), BTreeSet::from_iter(&uuids).len()), (16, 16));
    assert_eq!(site.get("pod/running")["status"]["phase"], "Running");
    assert_eq!(kubectl("rollout status deployment/berth-scheduler --timeout=2m").status, 0);
}
