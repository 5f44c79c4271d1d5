//! What becomes of a pod, with no cluster.
#![allow(clippy::unwrap_used)]

use berth_core::units::Mib;
use berth_kube_admission::pod::route;
use berth_kube_objects::admitted::{Admitted, entry};
use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::{Value, from_value, json};

const UNIT: Mib = Mib(128);

fn pod(annotations: Value, limits: Value) -> Pod {
    let containers = json!([{"name": "main", "resources": {"limits": limits}}, {"name": "side"}]);
    from_value(
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}}),
    )
    .unwrap()
}

/// Each container's demand, as the scheduler will read it.
fn demands(pod: &Pod) -> String {
    let spec = pod.spec.as_ref().unwrap();
    let admitted = Admitted::of(spec, entry(spec).unwrap().1).unwrap().unwrap();
    admitted.containers.iter().map(|it| format!("{}: {}", it.container, it.demand)).collect()
}

#[test]
fn annotations_become_resources_and_a_second_look_changes_nothing() {
    for (annotations, meaning) in [
        (json!({"gpu-memory": " 2000 "}), "main: 1 x share of 2000 MiB"),
        (json!({"gpu-fraction": ".5", "gpu-fraction-num-devices": "2"}), "main: 2 x share of 50%"),
        (json!({"gpu-fraction": "0.29"}), "main: 1 x share of 29%"),
        (
            json!({"gpu-fraction": "1", "gpu-fraction-container-name": "side"}),
            "side: 1 x share of 100%",
        ),
        (json!({"berth.dev/mig": "3/2"}), "main: 1 x MIG 3/2"),
        (json!({"berth.dev/mig": "1g.5gb+me"}), "main: 1 x MIG 1g.5gb+me"),
    ] {
        let mut pod = pod(annotations, json!({"nvidia.com/gpu": "0"}));
        assert_eq!(route(&mut pod, UNIT).unwrap().warnings, [""; 0]);
        assert_eq!(demands(&pod), meaning);
        let once = pod.clone();
        route(&mut pod, UNIT).unwrap();
        assert_eq!(pod, once);
    }
}

#[test]
fn a_sidecar_put_in_front_by_another_webhook_gets_no_share() {
    let mut pod = pod(json!({"gpu-memory": "2000"}), json!({}));
    route(&mut pod, UNIT).unwrap();
    let proxy = Container { name: "proxy".to_owned(), ..Container::default() };
    pod.spec.as_mut().unwrap().containers.insert(0, proxy);
    route(&mut pod, UNIT).unwrap();
    assert_eq!(demands(&pod), "main: 1 x share of 2000 MiB");
}

#[test]
fn a_fraction_is_rounded_down_with_a_warning() {
    let warnings =
        route(&mut pod(json!({"gpu-fraction": "0.125"}), json!({})), UNIT).unwrap().warnings;
    assert_eq!(warnings, ["gpu-fraction 0.125 is rounded down to 12% of a GPU"]);
}

#[test]
fn a_pod_without_a_gpu_is_left_as_it_is() {
    let original = pod(json!({"note": "x"}), json!({"cpu": "1", "nvidia.com/gpu": "0"}));
    let mut pod = original.clone();
    assert_eq!(route(&mut pod, UNIT).unwrap().claim, None);
    assert_eq!(pod, original);
}

#[test]
fn mistakes_are_named() {
    let refusal = |mut pod: Pod| route(&mut pod, UNIT).unwrap_err().to_string();
    for (annotations, part) in [
        (json!({"gpu-memory": "2Gi"}), "gpu-memory must be a whole number from 1"),
        (json!({"gpu-memory": "0"}), "gpu-memory must be a whole number from 1"),
        (json!({"gpu-fraction": "0,5"}), "from 0.01 to 1"),
        (json!({"gpu-fraction": "1.5"}), "from 0.01 to 1"),
        (json!({"gpu-fraction": "0.5", "gpu-memory": "100"}), "keep one"),
        (json!({"gpu-fraction": "0.5", "gpu-fraction-num-devices": "33"}), "from 1 to 32"),
        (json!({"gpu-fraction-num-devices": "2"}), "needs gpu-memory or gpu-fraction"),
        (json!({"gpu-memory": "900", "gpu-fraction-container-name": "x"}), "no such container"),
        (json!({"berth.dev/mig": "5"}), "the annotation berth.dev/mig: "),
    ] {
        let message = refusal(pod(annotations, json!({})));
        assert!(message.contains(part), "{message}");
    }
    for resource in ["nvidia.com/gpu", "berth.dev/gpu-memory"] {
        let message = refusal(pod(json!({"gpu-memory": "900"}), json!({resource: "1"})));
        assert!(message.contains(&format!("{resource} ask for different things")), "{message}");
    }
    let mut bound = pod(json!({}), json!({"nvidia.com/gpu": "1"}));
    bound.spec.as_mut().unwrap().node_name = Some("n1".to_owned());
    assert!(refusal(bound).contains("kubernetes.io/hostname"));
}
