//! What the agent refuses, and what it survives.

use std::collections::BTreeSet;

use berth_kube_objects::grant::Grant;
use serde_json::{Value, json};

use super::{SLICE, await_event, bind_by_hand, on_n1, reporter, seen_by};
use crate::harness::{SYSTEM, Site, eventually, kubectl, on_node};

fn agent_of(node: &str) -> Value {
    let pods = kubectl(&format!("get pods --field-selector spec.nodeName={node} -o json")).stdout;
    let pods: Value = serde_json::from_str(&pods).unwrap();
    let mut pods = pods["items"].as_array().unwrap().iter();
    pods.find(|pod| pod["spec"]["containers"][0]["name"] == "agent").unwrap().clone()
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_double_or_untrusted_allocation_is_refused() {
    let site = Site::on_kubelets();
    let holders = ["holder", "leaver"];
    site.create(
        &holders.map(|it| reporter(it, json!({"nvidia.com/gpu": 1}))).into_iter().collect(),
    );
    let [_, left] = holders.map(|pod| seen_by(&site, pod));
    let allocation = |grant: &Grant| serde_json::to_value(grant.to_allocation()).unwrap();
    let mut grant = site.grant("holder");
    bind_by_hand(&site, "double", allocation(&grant));

    let mut untrusted = allocation(&grant);
    untrusted["devices"]["config"][0]["source"] = "FromClaim".into();
    bind_by_hand(&site, "untrusted", untrusted);
    await_event(&site, "untrusted", "Berth's scheduler did not allocate the claim");

    // The agent waits for a neighbour that is on its way out.
    bind_by_hand(&site, "early", allocation(&site.grant("leaver")));
    site.ok("delete pod leaver");
    assert!(site.await_log("early", "\n").starts_with(&left));
    assert!(!site.ok("get events --field-selector involvedObject.name=early").contains("Failed"));

    grant.devices[0].uuid = "GPU-gone".to_owned();
    bind_by_hand(&site, "hopeless", allocation(&grant));

    await_event(&site, "hopeless", "cannot be prepared: the node has no GPU GPU-gone");
    site.ok("wait --for=delete pod/hopeless --timeout=2m");

    await_event(&site, "double", "is held by another pod");
    for (pod, phase) in [("double", "Pending"), ("untrusted", "Pending"), ("holder", "Running")] {
        assert_eq!(site.get(&format!("pod/{pod}"))["status"]["phase"], phase, "{pod}");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_that_alters_its_limit_is_stopped_with_an_event() {
    let site = Site::on_kubelets();
    let script = "echo more >>/.berth/ledger; exec sleep 3600";
    site.create(&on_n1("cheat", json!({"nvidia.com/gpumem": 1024}), script));
    await_event(&site, "cheat", "GPUMemoryExceeded");
    site.ok("wait --for=delete pod/cheat --timeout=2m");
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_agent_stops_no_pod_of_another_node() {
    let site = Site::on_kubelets();
    site.create(&reporter("a", json!({"nvidia.com/gpu": 1})));
    site.await_bound("a");
    let delete_from = |node| {
        let agent = agent_of(node)["metadata"]["name"].as_str().unwrap().to_owned();
        let bound = format!("--bound-object-kind=Pod --bound-object-name={agent}");
        let token = site.ok(&format!("-n {SYSTEM} create token berth-agent {bound}"));
        site.kubectl(&format!("delete pod a --dry-run=server --token={token}"))
    };
    assert!(delete_from("n2").stderr.contains("on its own node"), "{:?}", delete_from("n2"));
    assert_eq!(delete_from("n1").status, 0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn killing_the_agent_or_the_kubelet_loses_no_pod_and_books_nothing_twice() {
    let site = Site::alone();
    let agent = agent_of("n1");
    let container = agent["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
    let container = container.trim_start_matches("containerd://");
    let kill_agent = format!("ctr -n k8s.io tasks kill --signal KILL {container}");
    let mut pods = Vec::new();
    for (round, kill) in
        ["true", &kill_agent, "kill -KILL $(cat /run/kubelet.pid)"].iter().enumerate()
    {
        let names = ["whole", "mig"].map(|kind| format!("{kind}-{round}"));
        let limits = [json!({"nvidia.com/gpu": 1}), json!({"nvidia.com/mig-2g.20gb": 1})];
        site.create(&names.iter().zip(limits).map(|(name, it)| reporter(name, it)).collect());
        site.await_bound(&names[0]);
        assert_eq!(on_node("n1", kill).status, 0);
        names.iter().for_each(|pod| drop(seen_by(&site, pod)));
        pods.extend(names);
    }
    assert_ne!(agent_of("n1")["status"]["containerStatuses"][0]["restartCount"], 0);
    assert_eq!(pods.iter().map(|pod| seen_by(&site, pod)).collect::<BTreeSet<_>>().len(), 6);
    for pod in site.get("pods")["items"].as_array().unwrap() {
        let status = &pod["status"]["containerStatuses"][0];
        assert!(status["state"]["running"].is_object() && status["restartCount"] == 0, "{status}");
    }

    // The new agent knows what the old one prepared, and frees it.
    bind_by_hand(
        &site,
        "double",
        serde_json::to_value(site.grant("whole-0").to_allocation()).unwrap(),
    );
    let log = format!("logs {}", agent["metadata"]["name"].as_str().unwrap());
    let refusal = format!("{}/double waits: GPU", site.namespace);
    eventually(|| Some(kubectl(&log).stdout).filter(|it| it.contains(&refusal)).ok_or(&refusal));
    site.ok("delete pods --all");
    let leftovers = "find /var/run/cdi /var/lib/berth-agent/claims -mindepth 1";
    eventually(|| {
        Some(on_node("n1", leftovers).stdout).filter(|it| !it.is_empty()).map_or(Ok(()), Err)
    });
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_slice_that_is_wiped_comes_back_owned_by_its_node() {
    let site = Site::on_kubelets();
    site.ok(&format!("wait --for=create {SLICE} --timeout=2m"));
    site.ok(&format!("delete {SLICE} --wait=false"));
    site.ok(&format!("wait --for=create {SLICE} --timeout=2m"));
    let owner = &site.get(SLICE)["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], site.get("node/n1")["metadata"]["uid"]);
}
