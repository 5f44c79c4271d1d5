//! What Berth asks of an autoscaler. The test plays the autoscaler.

use serde_json::{Value, json};

use crate::harness::{SYSTEM, Site, eventually, inventories, kubectl, pod, with};

/// Autoscaling is on while this lives.
struct Autoscaling<'a> {
    site: &'a Site,
    usual_settings: String,
}

impl<'a> Autoscaling<'a> {
    fn on(site: &'a Site) -> Self {
        assert_eq!(site.send("apply", &definition()).status, 0);
        site.ok("wait --for=condition=Established crd/provisioningrequests.autoscaling.x-k8s.io");
        let usual = site.get(&format!("-n {SYSTEM} configmap/berth"));
        let this =
            Self { site, usual_settings: usual["data"]["berth.toml"].as_str().unwrap().into() };
        let more = "[queues.capped]\nmax_gpus = 1\n[kubernetes]\nautoscaling = true";
        this.set(&this.usual_settings.replace("[kubernetes]", more));
        this
    }

    fn set(&self, settings: &str) {
        self.site.patch(
            &format!("-n {SYSTEM} configmap/berth"),
            &json!({"data": {"berth.toml": settings}}),
        );
    }

    /// Waits until there are just these requests, each written as `COUNTxGPUS`. Gives each one's
    /// uid, and the spec of its stand-ins.
    #[track_caller]
    fn await_requests<const N: usize>(&self, expected: [&str; N]) -> [(Value, Value); N] {
        eventually(|| {
            let all = self.site.get(&format!("-n {SYSTEM} provisioningrequests,podtemplates"));
            let (requests, templates): (Vec<_>, Vec<_>) =
                all["items"].as_array().unwrap().iter().partition(|it| it["kind"] != "PodTemplate");
            let read = |request: &Value| {
                let set = &request["spec"]["podSets"][0];
                let template = templates
                    .iter()
                    .find(|it| it["metadata"]["name"] == set["podTemplateRef"]["name"])?;
                let spec = &template["template"]["spec"];
                let gpus =
                    spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"].as_str()?;
                Some((
                    format!("{}x{gpus}", set["count"]),
                    (request["metadata"]["uid"].clone(), spec.clone()),
                ))
            };
            let mut found: Vec<_> = requests.iter().copied().filter_map(read).collect();
            found.sort_by_key(|(size, _)| size.clone());
            let (sizes, found): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            let is_exact = sizes == expected && [requests.len(), templates.len()] == [N; 2];
            found.try_into().ok().filter(|_| is_exact).ok_or(sizes)
        })
    }
}

impl Drop for Autoscaling<'_> {
    fn drop(&mut self) {
        self.site.kubectl("delete pods --all --force --wait=false");
        self.set(&self.usual_settings);
    }
}

/// As much of the real definition as Berth must obey.
fn definition() -> Value {
    let fields = |properties: Value| {
        let required = Vec::from_iter(properties.as_object().unwrap().keys());
        json!({"type": "object", "required": required, "properties": properties})
    };
    let text = json!({"type": "string"});
    let set = fields(
        json!({"podTemplateRef": fields(json!({"name": text})), "count": {"type": "integer", "minimum": 1}}),
    );
    let sets = json!({"type": "array", "items": set, "minItems": 1, "maxItems": 32});
    let schema =
        fields(json!({"spec": fields(json!({"podSets": sets, "provisioningClassName": text}))}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "provisioningrequests.autoscaling.x-k8s.io"},
        "spec": {
            "group": "autoscaling.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "ProvisioningRequest", "plural": "provisioningrequests"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn await_scheduled_reason(site: &Site, pod: &str, reason: &str) {
    let condition = r#".status.conditions[?(@.type=="PodScheduled")].reason"#;
    site.ok(&format!("wait pod/{pod} '--for=jsonpath={{{condition}}}={reason}' --timeout=2m"));
}

#[test]
#[ignore = "needs Kubernetes"]
fn whole_gpus_are_asked_for_while_pods_need_them_whoever_leads() {
    let site = Site::alone();
    let own_nodes =
        json!({"scheduler.alpha.kubernetes.io/node-selector": format!("lab={}", site.namespace)});
    site.patch(
        &format!("namespace/{}", site.namespace),
        &json!({"metadata": {"annotations": own_nodes}}),
    );
    let autoscaling = Autoscaling::on(&site);
    let cards = |count: usize| inventories(&format!("a100-40gb:{count}")).remove(0);
    let typed = json!({"metadata": {"labels": {"node.kubernetes.io/instance-type": "large"}}});
    site.add_node(0, &cards(1), typed);

    let capped = |name| {
        with(
            pod(name, json!({"nvidia.com/gpu": "1"})),
            json!({"metadata": {"labels": {"berth.dev/queue": "capped"}}}),
        )
    };
    site.create(&capped("holder"));
    site.await_bound("holder");
    site.create(&capped("over-quota"));
    site.await_reason("over-quota", "quota");
    await_scheduled_reason(&site, "over-quota", "Waiting");

    // 24 times 2 GiB, at the lab's unit of 128 MiB.
    let spot = json!({"key": "spot", "operator": "Exists"});
    let share = |at| {
        with(
            pod(&format!("share-{at}"), json!({"aliyun.com/gpu-mem": "16"})),
            json!({"spec": {"tolerations": [spot]}}),
        )
    };
    site.create(&(0..24).map(share).collect());
    await_scheduled_reason(&site, "share-0", "Unschedulable");
    let [(for_shares, spec)] = autoscaling.await_requests(["2x1"]);
    assert!(spec["tolerations"].as_array().unwrap().contains(&spot), "{spec}");
    let selector = json!({"lab": site.namespace, "berth.dev/enabled": "true", "node.kubernetes.io/instance-type": "large"});
    assert_eq!(spec["nodeSelector"], selector);

    assert_eq!(kubectl("rollout restart deployment/berth-scheduler").status, 0);
    assert_eq!(kubectl("rollout status deployment/berth-scheduler --timeout=3m").status, 0);
    let terms = json!({"berth.dev/gang": "train", "berth.dev/gang-size": "3", "berth.dev/one-per-node": "true"});
    let member = |at| {
        with(
            pod(&format!("train-{at}"), json!({"nvidia.com/gpu": "4"})),
            json!({"metadata": {"labels": terms}}),
        )
    };
    site.create(&(0..3).map(member).collect());
    let [(still_for_shares, _), (_, spec)] = autoscaling.await_requests(["2x1", "3x4"]);
    assert_eq!(still_for_shares, for_shares);
    assert!(spec["affinity"]["podAntiAffinity"].is_object(), "{spec}");

    site.add_node(1, &cards(2), json!({}));
    autoscaling.await_requests(["3x4"]);
    (2..5).for_each(|at| site.add_node(at, &cards(4), json!({})));
    site.await_bound("train-2");
    autoscaling.await_requests([]);
}
