//! The agent's way with real cards: the fake NVML, under a real kubelet and runtime.

use std::fs;
use std::os::unix::fs::symlink;

use berth_core::allocation::{Device, Grant as Kind};
use berth_core::units::Mib;
use berth_kube_objects::admitted::Admitted;
use berth_kube_objects::grant::Grant;
use berth_kube_objects::inventory::{InSlice, Inventory};
use berth_kube_objects::names;
use fake_nvml::{FakeNvml, Gpu, Machine, Process};
use serde_json::{Value, json};

use super::{await_event, bind_by_hand};
use crate::harness::{SYSTEM, Said, Site, eventually, on_node, pod};

/// An agent that has taken the place of the chart's on n2.
struct StandIn<'a> {
    site: &'a Site,
    nvml: FakeNvml,
    pid: String,
}

impl<'a> StandIn<'a> {
    fn start(site: &'a Site, gpus: Vec<Gpu>) -> Self {
        let mut agent =
            Self { site, nvml: FakeNvml::install(Machine::new(gpus)), pid: String::new() };
        let root = agent.nvml.dir().to_owned();
        ["dev", "lib", "bin"].iter().for_each(|it| fs::create_dir(root.join(it)).unwrap());
        symlink("../libnvidia-ml.so.1", root.join("lib/libnvidia-ml.so.1")).unwrap();
        fs::write(root.join("bin/nvidia-smi"), "the host's\n").unwrap();
        let cards = agent.nvml.state().gpus.into_iter().map(|gpu| gpu.minor.to_string());
        for name in cards.chain(["ctl".to_owned()]) {
            // Each is /dev/null under another name.
            let made = on_node("n2", &format!("mknod {}/dev/nvidia{name} c 1 3", root.display()));
            assert_eq!(made.status, 0, "{made:?}");
        }
        let settings = format!("gpus.driver_root = {root:?}");
        site.ok(&format!("create configmap berth '--from-literal=berth.toml={settings}'"));

        site.ok(&format!("label node n2 {}-", names::ENABLED));
        let charts = format!("-n {SYSTEM} get pods -o name --field-selector spec.nodeName=n2");
        eventually(|| Some(site.ok(&charts)).filter(|it| it.contains("agent")).map_or(Ok(()), Err));
        let (namespace, log) = (&site.namespace, root.join("log"));
        let flags = format!("--namespace {namespace} >{} 2>&1 & echo $!", log.display());
        agent.pid = agent.command(&flags).stdout;
        agent
    }

    fn command(&self, flags: &str) -> Said {
        let (berth, root) = (env!("CARGO_BIN_EXE_berth"), self.nvml.dir().display());
        on_node("n2", &format!("{berth} agent --node n2 --state-dir {root}/agent {flags}"))
    }

    /// Waits until it publishes something that is `wanted`.
    #[track_caller]
    fn published(&self, wanted: impl Fn(&Inventory) -> bool) -> Inventory {
        // The last test's agent may have left its slice behind.
        let own = Vec::from_iter(self.nvml.state().gpus.into_iter().map(|gpu| gpu.uuid));
        let is_own = |it: &Inventory| {
            it.gpus.len() == own.len() && it.gpus.iter().all(|gpu| own.contains(&gpu.uuid))
        };
        eventually(|| {
            let text = self.site.kubectl("get resourceslice n2-gpu.berth.dev -o json").stdout;
            let found = serde_json::from_str(&text).ok().and_then(|slice| Inventory::of(&slice));
            found.map(|(_, it)| it).filter(|it| is_own(it) && wanted(it)).ok_or(text)
        })
    }

    /// Starts a pod with 1 GiB of a card.
    fn share(&self, name: &str, gpu: usize) {
        let device = Device { gpu, memory: Mib(1024), grant: Kind::Share };
        self.bind(name, &self.grant(json!({names::GPU_MEMORY_MIB: "1024"}), device));
    }

    fn grant(&self, limits: Value, device: Device) -> Grant {
        let asking = pod("any", limits)["spec"].take();
        let admitted = Admitted::of(&serde_json::from_value(asking).unwrap(), Mib(1));
        Grant::new("n2", &self.published(|_| true).gpus, &[device], &admitted.unwrap().unwrap())
    }

    fn bind(&self, name: &str, grant: &Grant) {
        bind_by_hand(self.site, name, serde_json::to_value(grant.to_allocation()).unwrap());
    }

    /// Has the driver list the pod's first process.
    fn allocate(&self, pod: &str, gpu: usize, mib: u64) {
        let pod = self.site.await_phase(pod, "Running");
        let container = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        let id = container.trim_start_matches("containerd://");
        let task = on_node("n2", &format!("ctr -n k8s.io tasks list | grep {id}")).stdout;
        let pid = task.split_whitespace().nth(1).unwrap().parse().unwrap();
        self.nvml.edit(|machine| machine.gpus[gpu].add_process(Process::new(pid, mib)));
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        eprintln!("{}", fs::read_to_string(self.nvml.dir().join("log")).unwrap_or_default());
        self.site.kubectl("delete pods --all --timeout=1m");
        on_node("n2", &format!("kill {}", self.pid));
        self.site.kubectl(&format!("label --overwrite node n2 {}=true", names::ENABLED));
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn pods_get_the_drivers_files_and_are_stopped_for_overuse_and_faults() {
    let site = Site::alone();
    let agent = StandIn::start(&site, vec![Gpu::t4(), Gpu::t4()]);
    for (pod, gpu) in [("greedy", 0), ("modest", 0), ("struck", 1)] {
        agent.share(pod, gpu);
    }
    agent.allocate("modest", 0, 1000);
    let minor = agent.nvml.state().gpus[0].minor;
    let look = "echo /dev/nvidia* /usr/lib64/libnvidia*; cat /dev/nvidiactl /usr/bin/nvidia-smi";
    assert_eq!(
        site.ok(&format!("exec modest -- sh -c '{look}'")),
        format!("/dev/nvidia{minor} /dev/nvidiactl /usr/lib64/libnvidia-ml.so.1\nthe host's\n")
    );

    agent.allocate("greedy", 0, 3072);
    site.await_phase("struck", "Running");
    agent.nvml.edit(|machine| machine.raise_xid(1, 48, None));
    let overuse = "stopped by the watchdog for using 3 GiB of GPU memory, over its limit of 1 GiB";
    await_event(&site, "greedy", overuse);
    await_event(&site, "struck", "GPU 1 of n2: Xid 48");
    site.ok("wait --for=delete pod/greedy pod/struck --timeout=2m");
    assert_eq!(site.get("pod/modest")["status"]["phase"], "Running");

    agent.published(|it| it.statuses[1].fault.is_some());
    assert!(agent.command("--resume 7").stderr.contains("the node has no GPU 7"));
    assert_eq!(agent.command("--resume 1").status, 0);
    agent.published(|it| it.statuses[1].fault.is_none());
    assert!(agent.command("").stderr.contains("another agent is running"));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_is_capped_while_it_runs_and_has_its_energy_when_it_ends() {
    let site = Site::alone();
    let agent = StandIn::start(&site, vec![Gpu::a100_40gb().with_power(100, 400)]);
    let limit = || agent.nvml.state().gpus[0].power.unwrap().limit;
    let count = |joules: u64| {
        agent.nvml.edit(|it| it.gpus[0].power.as_mut().unwrap().millijoules = Some(joules * 1000));
    };
    count(1000);
    let memory = agent.published(|_| true).gpus[0].capacity();
    let whole =
        agent.grant(json!({names::GPU: "1"}), Device { gpu: 0, memory, grant: Kind::Whole });
    agent.bind("capped", &Grant { power_cap_w: Some(250), ..whole });
    site.await_phase("capped", "Running");
    assert_eq!(limit(), 250_000);

    count(1900);
    site.patch("pod/capped", &json!({"spec": {"activeDeadlineSeconds": 1}}));
    let ended = site.await_phase("capped", "Failed");
    let mut conditions = ended["status"]["conditions"].as_array().unwrap().iter();
    let energy = conditions.find(|it| it["type"] == names::ENERGY);
    assert_eq!(energy.map(|it| &it["message"]), Some(&json!("900")), "{ended:#}");
    assert_eq!(limit(), 400_000);
}

#[test]
#[ignore = "needs Kubernetes"]
fn usage_is_measured_and_an_idle_pod_is_warned_and_then_stopped() {
    let site = Site::alone();
    let agent = StandIn::start(&site, vec![Gpu::t4(), Gpu::t4()]);
    for (pod, gpu) in [("busy", 0), ("idle", 1)] {
        agent.share(pod, gpu);
        agent.allocate(pod, gpu, 600);
    }
    agent.nvml.edit(|machine| machine.gpus[0].processes[0].busy = 50);
    let settings = format!(
        "gpus.driver_root = {:?}\nusage.idle = {{ warn_after = '6s', reclaim_after = '8s' }}",
        agent.nvml.dir()
    );
    site.patch("configmap berth", &json!({"data": {"berth.toml": settings}}));
    await_event(&site, "idle", "has not used its GPUs");
    site.ok("wait --for=delete pod/idle --timeout=2m");
    assert_eq!(site.get("pod/busy")["status"]["phase"], "Running");
    eventually(|| {
        let text = site.ok("get berthusages -l berth.dev/until!=99999999999 -o json");
        text.contains(r#""peak_mib": 600"#).then_some(()).ok_or(text)
    });
}
