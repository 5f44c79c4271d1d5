//! Each test has a [`Site`]: a namespace that has opted in, whose pods go only to the test's nodes.

mod lab;
mod nodes;
mod pods;

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub use self::lab::{SYSTEM, beside_api, kubectl, on_node, run};
pub use self::nodes::inventories;
pub use self::pods::{pod, script_pod, with};
pub use crate::support::Said;

const PATIENCE: Duration = Duration::from_secs(120);
/// The value of the node label `lab` on the real nodes.
const KUBELETS: &str = "kubelets";

static CLUSTER: RwLock<()> = RwLock::new(());
static REAL_NODES: Mutex<()> = Mutex::new(());

pub struct Site {
    pub namespace: String,
    /// The administrator's, with the site's namespace as its default.
    kubeconfig: NamedTempFile,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    real_nodes: Option<MutexGuard<'static, ()>>,
    _among_others: Option<RwLockReadGuard<'static, ()>>,
    _alone: Option<RwLockWriteGuard<'static, ()>>,
}

impl Site {
    /// With no nodes until some are added. Such tests run side by side.
    pub fn empty() -> Self {
        let shared = CLUSTER.read().unwrap_or_else(PoisonError::into_inner);
        Self::open(Turn { _among_others: Some(shared), ..Turn::default() })
    }

    /// With the machines of a `--virtual` spec, as nodes with no kubelet: pods are bound, and never run.
    pub fn with_nodes(spec: &str) -> Self {
        let site = Self::empty();
        site.add_nodes(&inventories(spec));
        site
    }

    /// With the real nodes `n1` and `n2` to itself. Each is a virtual `dgx-a100`.
    pub fn on_kubelets() -> Self {
        let real_nodes = Some(REAL_NODES.lock().unwrap_or_else(PoisonError::into_inner));
        let shared = CLUSTER.read().unwrap_or_else(PoisonError::into_inner);
        Self::open(Turn { real_nodes, _among_others: Some(shared), _alone: None })
    }

    /// On the real nodes, while no other test runs: for those that stop Berth or change its settings.
    pub fn alone() -> Self {
        let real_nodes = Some(REAL_NODES.lock().unwrap_or_else(PoisonError::into_inner));
        let alone = CLUSTER.write().unwrap_or_else(PoisonError::into_inner);
        Self::open(Turn { real_nodes, _among_others: None, _alone: Some(alone) })
    }

    fn open(turn: Turn) -> Self {
        let namespace = format!("test-{:08x}", RandomState::new().hash_one(()) as u32);
        let kubeconfig = NamedTempFile::new().unwrap();
        let context = format!("namespace: {namespace}, cluster: lab");
        fs::write(&kubeconfig, lab::kubeconfig().replace("cluster: lab", &context)).unwrap();
        let site = Self { namespace, kubeconfig, turn };

        let has_kubelets = site.turn.real_nodes.is_some();
        let nodes = format!("lab={}", if has_kubelets { KUBELETS } else { &site.namespace });
        let metadata = json!({
            "name": site.namespace,
            "labels": {"berth.dev/enabled": "true"},
            "annotations": {"scheduler.alpha.kubernetes.io/node-selector": nodes},
        });
        site.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        site.ok("wait --for=create serviceaccount/default");
        if has_kubelets {
            site.ok(&format!("-n {SYSTEM} rollout status daemonset/berth-agent --timeout=2m"));
        }
        site
    }

    /// A program that reaches the cluster as its administrator, in the site's namespace.
    pub fn command(&self, program: &str, line: &str) -> Command {
        let mut command = beside_api("env");
        command.arg(format!("KUBECONFIG={}", self.kubeconfig.path().display())).arg(program);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn kubectl(&self, line: &str) -> Said {
        run(self.command("kubectl", line), "")
    }

    /// The output of a kubectl command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        succeeded(self.kubectl(line))
    }

    /// One object, such as `pod/train`, or a list, such as `pods`.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("get {what} -o json"))).unwrap()
    }

    /// Gives kubectl one object or an array of them, with a verb such as `create` or `apply`.
    pub fn send(&self, verb: &str, objects: &Value) -> Said {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let input = if objects.is_array() { &list } else { objects };
        run(self.command("kubectl", &format!("{verb} --validate=false -f -")), &input.to_string())
    }

    #[track_caller]
    pub fn create(&self, objects: &Value) {
        succeeded(self.send("create", objects));
    }

    /// A JSON merge patch, of something like `pod/train` or `pod/train --subresource=status`.
    #[track_caller]
    pub fn patch(&self, what: &str, patch: &Value) -> Said {
        let mut command = self.command("kubectl", &format!("patch {what} --type=merge --patch"));
        command.arg(patch.to_string());
        let said = run(command, "");
        assert_eq!(said.status, 0, "{said:?}");
        said
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.kubectl("get pods,resourceclaims,events -o wide").stdout);
            eprintln!("{}", lab::logs());
        }
        let namespace = &self.namespace;
        self.kubectl(&format!("delete namespace {namespace} --wait=false"));
        self.kubectl(&format!("delete nodes,resourceslices -l lab={namespace} --wait=false"));
        // The next test on the real nodes must find their GPUs free.
        self.kubectl(match self.turn.real_nodes {
            Some(_) => "delete pods,resourceclaims --all --grace-period=1 --timeout=1m",
            None => "delete pods --all --force --wait=false",
        });
    }
}

#[track_caller]
fn succeeded(said: Said) -> String {
    assert_eq!(said.status, 0, "{said:?}");
    said.stdout
}

/// Slow enough for `attempt` to run kubectl.
#[track_caller]
pub fn eventually<T, E: std::fmt::Debug>(attempt: impl FnMut() -> Result<T, E>) -> T {
    crate::support::retry(Duration::from_millis(400), PATIENCE, attempt)
}
