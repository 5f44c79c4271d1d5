//! The CPUs and memory that a pod takes.

use super::*;

#[test]
fn a_pod_takes_the_most_that_it_ever_needs() {
    let cpu = |amount: &str| asking(json!({"cpu": amount}));
    let sidecar = |amount| merged(cpu(amount), json!({"restartPolicy": "Always"}));
    let main = [cpu("1"), cpu("500m")];
    for (more, millis) in [
        (json!({}), 1500),
        (json!({"initContainers": [cpu("1"), cpu("1")]}), 1500),
        (json!({"initContainers": [cpu("4")]}), 4000),
        (json!({"initContainers": [sidecar("1")]}), 2500),
        (json!({"initContainers": [sidecar("1"), cpu("4")]}), 5000),
        (json!({"initContainers": [cpu("4"), sidecar("1")]}), 4000),
        (json!({"overhead": {"cpu": "250m"}}), 1750),
        (json!({"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "1"}}), 4000),
        (json!({"resources": {"requests": {"memory": "1Gi"}}}), 1500),
    ] {
        assert_eq!(
            rules(spec(merged(json!({"containers": main}), more.clone()))).cpus.0,
            millis,
            "{more}"
        );
    }
}

#[test]
fn memory_is_summed_and_then_rounded_up() {
    let mib = |amount: &str| {
        rules(spec(json!({"containers": vec![asking(json!({"memory": amount})); 2]}))).memory.0
    };
    assert_eq!(["0", "1", "512Ki", "1G", "1e99"].map(mib), [0, 1, 1, 1908, 1 << 30]);
}

#[test]
fn a_resize_counts_at_the_larger_size_unless_it_was_refused() {
    for (asked, allocated, actual, pending, millis) in [
        ("4", "2", "2", "Deferred", 4000),
        ("4", "2", "2", "Infeasible", 2000),
        ("1", "1", "2", "", 2000),
        ("1", "3", "2", "", 3000),
    ] {
        let report = merged(
            asking(json!({"cpu": actual})),
            json!({"allocatedResources": {"cpu": allocated}}),
        );
        let condition = json!({"type": "PodResizePending", "status": "True", "reason": pending});
        let pod = json!({
            "spec": {"containers": [asking(json!({"cpu": asked}))]},
            "status": {"containerStatuses": [report], "conditions": [condition]},
        });
        assert_eq!(rules(pod).cpus.0, millis, "{asked} {allocated} {actual} {pending}");
    }
}
