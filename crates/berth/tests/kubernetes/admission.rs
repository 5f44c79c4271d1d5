//! What the webhook makes of pods, and what it leaves alone.

use berth_kube_objects::demand::{COUNTS, MEBIBYTES, PERCENTAGES};
use berth_kube_objects::grant::GrantedKind;
use serde_json::{Value, json};

use crate::harness::{Site, eventually, inventories, kubectl, pod, with};

pub fn annotated(name: &str, annotations: Value) -> Value {
    with(pod(name, json!({})), json!({"metadata": {"annotations": annotations}}))
}

#[track_caller]
pub fn refusal(site: &Site, object: &Value) -> String {
    let said = site.send("create", object);
    assert_ne!(said.status, 0, "{said:?}");
    said.stderr
}

/// Each device's kind, and its memory unless it is whole.
fn held(site: &Site, pod: &str) -> String {
    let devices = site.grant(pod).devices.into_iter().map(|device| match device.kind {
        GrantedKind::Whole => "whole".to_owned(),
        GrantedKind::Share => format!("{} MiB", device.memory_mib),
        GrantedKind::Mig { gi_slices, ci_slices, .. } => format!("MIG {gi_slices}/{ci_slices}"),
    });
    devices.collect::<Vec<_>>().join(", ")
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_projects_spelling_gets_what_it_means() {
    let site = Site::empty();
    let gpus = &inventories("a100-40gb:24")[0];
    let taint = json!({"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"});
    site.add_node(0, gpus, json!({"spec": {"taints": [taint]}}));
    let quarter = format!("{} MiB", gpus.gpus[0].capacity().0 / 4);

    let limits = |limits| pod("", limits);
    let mut cases = vec![
        (limits(json!({"aliyun.com/gpu-mem": 16})), "2048 MiB"),
        (limits(json!({"nvidia.com/gpu": 2, "nvidia.com/gpumem": "3k"})), "3000 MiB, 3000 MiB"),
        (limits(json!({"nvidia.com/mig-3g.20gb": 1})), "MIG 3/3"),
        (limits(json!({"berth.dev/mig-2-1": 1})), "MIG 2/1"),
        (annotated("", json!({"berth.dev/mig": "3/2"})), "MIG 3/2"),
        (annotated("", json!({"gpu-fraction": "0.25"})), &quarter),
        (
            annotated("", json!({"gpu-memory": "900", "gpu-fraction-num-devices": "2"})),
            "900 MiB, 900 MiB",
        ),
        (
            with(
                limits(json!({"nvidia.com/gpu": 1})),
                json!({"spec": {"schedulerName": "volcano"}}),
            ),
            "whole",
        ),
    ];
    cases.extend(COUNTS.map(|name| (limits(json!({name: 1})), "whole")));
    cases.extend(MEBIBYTES.map(|name| (limits(json!({name: 1000})), "1000 MiB")));
    cases.extend(PERCENTAGES.map(|name| (limits(json!({name: 25})), quarter.as_str())));

    let named = |(at, (pod, _)): (usize, &(Value, _))| {
        with(pod.clone(), json!({"metadata": {"name": format!("p{at}")}}))
    };
    site.create(&cases.iter().enumerate().map(named).collect());
    for (at, (pod, meaning)) in cases.iter().enumerate() {
        assert_eq!(held(&site, &format!("p{at}")), *meaning, "{pod}");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_quota_counts_resources_and_annotations() {
    let site = Site::empty();
    site.ok(
        "create quota gpus --hard=requests.nvidia.com/gpu=1,requests.berth.dev/gpu-memory=3000",
    );
    site.await_field("quota/gpus", ".status.used");
    let whole = |name| pod(name, json!({"nvidia.com/gpu": 1}));
    let share = |name| annotated(name, json!({"gpu-memory": "2000"}));
    site.create(&json!([whole("a"), share("b")]));
    for one_more in [whole("c"), share("d")] {
        assert!(refusal(&site, &one_more).contains("exceeded quota: gpus"));
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_author_hears_of_mistakes_and_a_dry_run_leaves_nothing() {
    let site = Site::empty();
    let two_ways = pod("p", json!({"nvidia.com/gpu": 1, "nvidia.com/mig-1g.5gb": 1}));
    assert!(refusal(&site, &two_ways).contains("different ways to ask for a GPU; keep one"));

    let odd = pod("p", json!({"aliyun.com/gpu-mem": 1, "nvidia.com/gpucores": 30}));
    let said = site.send("create --dry-run=server", &odd);
    assert_eq!(said.status, 0, "{said:?}");
    assert!(said.stderr.contains("Warning: the container main gets 128 MiB"), "{said:?}");
    assert!(said.stderr.contains("Warning: Berth does not enforce nvidia.com/gpucores"));
    assert_eq!(site.ok("get resourceclaimtemplates -o name"), "");
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_has_not_opted_in_is_untouched() {
    let site = Site::empty();
    let not_opted_in = json!({"metadata": {"labels": {"berth.dev/enabled": null}}});
    let from_plugin = json!({"nvidia.com/gpu": "1"});
    let mut node = not_opted_in.clone();
    node["status"] = json!({"capacity": from_plugin, "allocatable": from_plugin});
    site.add_node(0, &inventories("t4:1")[0], node);
    site.create(&pod("ours", json!({"nvidia.com/gpu": 1})));
    eventually(|| site.reason("ours").ok_or("no reason"));

    site.patch(&format!("namespace/{}", site.namespace), &not_opted_in);
    // The API server learns of the label a moment later.
    let theirs = pod("theirs", json!({"nvidia.com/gpu": 1}));
    eventually(|| {
        let said = site.send("create --dry-run=server -o json", &theirs);
        if said.stdout.contains("default-scheduler") { Ok(()) } else { Err(said) }
    });
    site.create(&theirs);
    assert_eq!(site.await_bound("theirs"), site.node(0));
    assert_eq!(site.get("pod/theirs")["spec"]["resourceClaims"], Value::Null);
    assert_eq!(site.get("pod/ours")["spec"]["nodeName"], Value::Null);
}

#[test]
#[ignore = "needs Kubernetes"]
fn with_the_webhook_down_only_pods_with_gpus_are_held_up() {
    struct Outage;
    impl Drop for Outage {
        fn drop(&mut self) {
            kubectl("scale deployment/berth-scheduler --replicas=2");
            kubectl("rollout status deployment/berth-scheduler --timeout=2m");
        }
    }
    let site = Site::alone();
    let outage = Outage;
    kubectl("scale deployment/berth-scheduler --replicas=0");
    kubectl("wait --for=delete pods -l app.kubernetes.io/component=scheduler --timeout=1m");
    assert_eq!(site.get("-n berth-system lease/berth")["spec"]["holderIdentity"], Value::Null);

    let gpu = pod("gpu", json!({"nvidia.com/gpu": 1}));
    assert!(refusal(&site, &gpu).contains("failed calling webhook"));
    site.create(&json!([
        pod("plain", json!({})),
        pod("none", json!({"cpu": "100m", "nvidia.com/gpu": 0})),
        annotated("noted", json!({"note": "gpu-memory"})),
    ]));
    site.ok(&format!("annotate namespace {} berth.dev/gpu-mem-unit=1MiB", site.namespace));
    site.await_phase("plain", "Running");

    drop(outage);
    eventually(|| Some(site.send("create", &gpu)).filter(|said| said.status == 0).ok_or("refused"));
    site.await_bound("gpu");
}

#[test]
#[ignore = "needs Kubernetes"]
fn another_spelling_is_no_way_round_a_quota() {
    let site = Site::empty();
    site.ok("create quota memory --hard=requests.aliyun.com/gpu-mem=16");
    site.await_field("quota/memory", ".status.used");
    for dodge in [
        annotated("dodge", json!({"gpu-fraction": "0.9"})),
        pod("dodge", json!({"volcano.sh/gpu-number": 8})),
        pod("dodge", json!({"aliyun.com/gpu-mem": 16, "berth.dev/gpu": 8})),
    ] {
        assert!(refusal(&site, &dodge).contains("quotas do not count"), "{dodge}");
    }
    site.create(&pod("paid", json!({"aliyun.com/gpu-mem": 16})));
}
