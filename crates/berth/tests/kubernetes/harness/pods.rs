//! Making pods, and seeing what became of them.

use berth_kube_objects::grant::Grant;
use berth_kube_objects::names;
use serde_json::{Value, json};

use super::{PATIENCE, Site, eventually};

/// It sleeps, and is gone as soon as it is deleted.
pub fn pod(name: &str, limits: Value) -> Value {
    script_pod(name, limits, "exec sleep 3600")
}

/// The script has busybox, and the fake CUDA driver's client as `cuda`.
pub fn script_pod(name: &str, limits: Value, script: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": "localhost/workload:1",
        "command": ["sh", "-c", script],
        "resources": {"limits": limits},
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0},
    })
}

/// `object`, after a JSON merge patch.
pub fn with(mut object: Value, changes: Value) -> Value {
    json_patch::merge(&mut object, &changes);
    object
}

impl Site {
    /// Waits until a field, such as `.status.phase`, has a value, or the one after `=`.
    #[track_caller]
    pub fn await_field(&self, what: &str, field: &str) -> Value {
        let (path, value) = field.split_at(field.find('=').unwrap_or(field.len()));
        let patience = PATIENCE.as_secs();
        let line =
            format!("wait {what} '--for=jsonpath={{{path}}}{value}' --timeout={patience}s -o json");
        serde_json::from_str(&self.ok(&line)).unwrap()
    }

    /// Gives the pod's node.
    #[track_caller]
    pub fn await_bound(&self, pod: &str) -> String {
        let pod = self.await_field(&format!("pod/{pod}"), ".spec.nodeName");
        pod["spec"]["nodeName"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_phase(&self, pod: &str, phase: &str) -> Value {
        self.await_field(&format!("pod/{pod}"), &format!(".status.phase={phase}"))
    }

    /// Waits until the pod is unbound for the reason with this code, and gives the message.
    #[track_caller]
    pub fn await_reason(&self, pod: &str, code: &str) -> String {
        eventually(|| match self.reason(pod) {
            Some((found, message)) if found == code => Ok(message),
            other => Err(other),
        })
    }

    /// The code and the message, if it waits.
    #[track_caller]
    pub fn reason(&self, pod: &str) -> Option<(String, String)> {
        let pod =
            Some(self.get(&format!("pod/{pod}"))).filter(|it| it["spec"]["nodeName"].is_null())?;
        let conditions = pod["status"]["conditions"].as_array()?;
        let waiting = conditions.iter().find(|it| it["type"] == names::WAITING)?;
        Some((waiting["reason"].as_str()?.to_owned(), waiting["message"].as_str()?.to_owned()))
    }

    /// Waits until the pod is bound, and gives what its claim says that it holds.
    #[track_caller]
    pub fn grant(&self, pod: &str) -> Grant {
        let pod = self.await_field(&format!("pod/{pod}"), ".spec.nodeName");
        let claim =
            pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"].as_str().unwrap();
        let claim = serde_json::from_value(self.get(&format!("resourceclaim/{claim}"))).unwrap();
        Grant::of(&claim).unwrap()
    }

    /// Waits until the pod's output contains `text`, and gives all of it.
    #[track_caller]
    pub fn await_log(&self, pod: &str, text: &str) -> String {
        eventually(|| {
            let said = self.kubectl(&format!("logs {pod}"));
            if said.stdout.contains(text) { Ok(said.stdout) } else { Err(said) }
        })
    }
}
