//! What the chart grants, and upgrading it.

use serde_json::json;

use crate::harness::{SYSTEM, Site, eventually, kubectl, pod, run};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/helm/berth");

#[test]
#[ignore = "needs Kubernetes"]
fn an_upgrade_keeps_the_certificate_and_a_new_one_needs_no_restart() {
    let site = Site::alone();
    let upgrade = || {
        let line = format!("upgrade berth {CHART} -n {SYSTEM} --reuse-values --force-conflicts");
        let said = run(site.command("helm", &line), "");
        assert_eq!(said.status, 0, "{said:?}");
    };
    let certificate = || site.get(&format!("-n {SYSTEM} secret/berth-webhook"))["data"].take();
    let replicas = "pods -l app.kubernetes.io/component=scheduler";
    let processes =
        || kubectl(&format!("get {replicas} -o jsonpath={{..running.startedAt}}")).stdout;
    let first = certificate();
    upgrade();
    assert_eq!(certificate(), first);

    let before = processes();
    kubectl("delete secret/berth-webhook");
    upgrade();
    assert_ne!(certificate(), first);
    // A change to a pod has its kubelet refresh the files now, not in a minute.
    kubectl(&format!("annotate {replicas} --overwrite renewed={}", site.namespace));
    let gpu = pod("p", json!({"nvidia.com/gpu": 1}));
    // Tries in a row would share one connection, and so reach one replica.
    eventually(|| {
        std::thread::scope(|scope| {
            let send = || site.send("create --dry-run=server", &gpu);
            let tries = [(); 8].map(|()| scope.spawn(send)).map(|it| it.join().unwrap());
            tries.into_iter().find(|said| said.status != 0).map_or(Ok(()), Err)
        })
    });
    assert!(processes().split(' ').all(|start| before.contains(start)));
}

/// Kubernetes asks this question itself from 1.36.
#[test]
#[ignore = "needs Kubernetes"]
fn only_the_scheduler_may_bind_a_claim() {
    let _site = Site::alone();
    let may = |part: &str| {
        let question = "auth can-i patch resourceclaims.resource.k8s.io --subresource=binding";
        kubectl(&format!("{question} --as system:serviceaccount:{SYSTEM}:berth-{part}")).stdout
    };
    assert_eq!(["scheduler", "agent"].map(may).each_ref().map(|it| it.trim()), ["yes", "no"]);
}
