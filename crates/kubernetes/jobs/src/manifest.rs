//! The pod that runs one rank of a job.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_api::{Io, Job, Request};
use berth_core::units::MilliCpus;
use berth_kube_objects::{demand, names};
use berth_server::rendezvous;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use serde_json::{Value, json};

use crate::launcher::{self, GIVEN, PEERS_FILE, SCRIPT_FILE, SESSIONS};
use crate::resource::BerthJob;

pub const CONTAINER: &str = "job";
/// A label, which holds the job's number.
pub const JOB: &str = "berth.dev/job";
/// An annotation with the variables that are known only once every rank has a place.
pub const PEERS: &str = "berth.dev/peers";
const SCRIPT: &str = "berth.dev/script";
/// Each pod has an address of its own, so torchrun's default is always free.
const MASTER_PORT: u16 = 29500;

/// A pod's place in its job, which is also its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub job: u64,
    pub launch: u32,
    pub rank: usize,
}

impl Place {
    pub fn name(self) -> String {
        format!("{}-{}", self.gang(), self.rank)
    }

    fn gang(self) -> String {
        format!("berth-{}-{}", self.job, self.launch)
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut numbers = name.strip_prefix("berth-")?.splitn(3, '-');
        let (job, launch) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        Some(Self { job, launch, rank: numbers.next()?.parse().ok()? })
            .filter(|place| place.name() == name)
    }
}

pub fn pod(owner: &BerthJob, place: Place, grace: Duration) -> serde_json::Result<Pod> {
    let (job, spec) = (owner.to_job(), &owner.spec);
    let io = launcher::io_of(spec, place.rank);
    let mut labels = json!({JOB: job.id.to_string()});
    if job.request.nodes > 1 {
        labels[names::GANG] = place.gang().into();
    }
    let file = |path: &str, annotation: &str| {
        let field = format!("metadata.annotations['{annotation}']");
        json!({"path": path, "mode": 0o555, "fieldRef": {"fieldPath": field}})
    };
    let container = json!({
        "name": CONTAINER,
        "image": spec.image,
        "command": launcher::job(spec, place.rank).iter().map(literal).collect::<Vec<_>>(),
        "env": environment(&job, &spec.env, place.rank),
        "resources": resources(&job.request),
        "stdin": io != Io::Batch,
        "stdinOnce": io == Io::Pipes,
        "tty": io == Io::Terminal,
        "volumeMounts": [
            {"name": "given", "mountPath": GIVEN},
            {"name": "sessions", "mountPath": SESSIONS},
        ],
    });
    serde_json::from_value(json!({
        "metadata": {
            "name": place.name(),
            "labels": labels,
            "annotations": annotations(owner, &job.request),
            "ownerReferences": [owner.controller_owner_ref(&())],
        },
        "spec": {
            "schedulerName": names::SCHEDULER,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": job.request.time_limit_s,
            "terminationGracePeriodSeconds": grace.as_secs(),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // As process 1, the command would ignore every signal that it does not handle.
            "shareProcessNamespace": true,
            "containers": [container],
            "volumes": [
                {"name": "given", "downwardAPI": {"items": [file(SCRIPT_FILE, SCRIPT), file(PEERS_FILE, PEERS)]}},
                {"name": "sessions", "emptyDir": {"sizeLimit": "16Mi"}},
            ],
        },
    }))
}

/// The value of [`PEERS`].
pub fn peers(master: &str, nodes: &[&str]) -> String {
    let lines = rendezvous::master(master, MASTER_PORT).chain([("BERTH_NODES", nodes.join(","))]);
    lines.map(|(name, value)| format!("{name}={value}\n")).collect()
}

fn annotations(owner: &BerthJob, request: &Request) -> BTreeMap<&'static str, String> {
    let is_gang = request.nodes > 1;
    let level = request.segment_level.as_ref().map(|level| format!(":{level}")).unwrap_or_default();
    let all = [
        (SCRIPT, owner.spec.script.clone()),
        (names::QUEUE, owner.spec.queue.clone()),
        (names::GPU_MODEL, request.gpu_model.clone()),
        (names::MIN_GPU_MEM, request.min_gpu_memory_mib.map(|mib| format!("{mib}MiB"))),
        (names::WITHIN, request.within.clone()),
        (names::PREFER, request.prefer.clone()),
        (names::SEGMENT, request.segment_size.map(|size| format!("{size}{level}"))),
        (names::GANG_SIZE, is_gang.then(|| request.nodes.to_string())),
        (names::ONE_PER_NODE, is_gang.then(|| true.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The CPUs that a job books on each node.
pub fn cpus(request: &Request) -> MilliCpus {
    request.clone().settle().map_or(MilliCpus::ZERO, |request| request.shape.cpus)
}

fn resources(request: &Request) -> Value {
    let mig = request.mig.as_ref().and_then(|mig| mig.parse().ok());
    // The name that a site's quotas already count.
    let devices = mig.as_ref().map_or(demand::NVIDIA_GPU.to_owned(), demand::mig_resource);
    let limits = [
        (&*devices, (request.gpus > 0).then(|| request.gpus.to_string())),
        (names::GPU_MEMORY_MIB, request.gpu_memory_mib.map(|mib| mib.to_string())),
        ("memory", request.memory_mib.map(|mib| format!("{mib}Mi"))),
        ("cpu", Some(cpus(request).0).filter(|&cpus| cpus > 0).map(|cpus| format!("{cpus}m"))),
    ];
    let limits = limits.into_iter().filter_map(|(name, amount)| Some((name, amount?)));
    json!({"limits": limits.collect::<BTreeMap<_, _>>()})
}

/// The agent adds what tells a job of its devices.
fn environment(job: &Job, own: &BTreeMap<String, String>, rank: usize) -> Vec<Value> {
    let (request, cpus) = (&job.request, cpus(&job.request));
    let no_devices = || (request.gpus == 0).then(String::new);
    let of_job = [
        ("BERTH_JOB_ID", Some(job.id.to_string())),
        ("BERTH_JOB_NAME", Some(job.name.clone())),
        ("BERTH_RESTARTS", Some(job.restarts.to_string())),
        ("BERTH_NODE_COUNT", Some(request.nodes.to_string())),
        ("BERTH_NODE_RANK", Some(rank.to_string())),
        ("BERTH_ARRAY_ID", job.array_id.map(|id| id.to_string())),
        ("BERTH_ARRAY_INDEX", job.array_index.map(|index| index.to_string())),
        ("BERTH_CPUS", (cpus > MilliCpus::ZERO).then(|| cpus.as_cpus().to_string())),
        ("BERTH_GPU_UUIDS", no_devices()),
        ("CUDA_VISIBLE_DEVICES", no_devices()),
    ];
    let of_job = of_job.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let plain = |name: &str, text: &str| json!({"name": name, "value": literal(text)});
    let mut all: BTreeMap<&str, Value> =
        own.iter().map(|(name, text)| (name.as_str(), plain(name, text))).collect();
    for (name, text) in of_job.chain(rendezvous::place(request, rank)) {
        all.insert(name, plain(name, &text));
    }
    for name in ["BERTH_NODE", "BERTH_NODES"] {
        let node = json!({"fieldRef": {"fieldPath": "spec.nodeName"}});
        all.insert(name, json!({"name": name, "valueFrom": node}));
    }
    all.into_values().collect()
}

/// Kubernetes would otherwise expand `$(NAME)`, and halve `$$`.
fn literal(text: impl AsRef<str>) -> String {
    text.as_ref().replace('$', "$$")
}
