//! The least that an engine does: it hands each plan to a node, and the node's news back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use berth_core::allocation::{Device, Part};
use berth_core::ids::{JobId, NodeId, UserId};
use berth_core::inventory::GpuStatus;
use berth_core::units::{Mib, MilliCpus};
use berth_node::{MigSwitching, Node, Prepared, Settings};

use crate::bench::{Bench, let_pass, virtual_machine};
use crate::queue::{ANN, Queue};

pub struct Rig {
    pub queue: Queue,
    pub node: Node,
    pub prepared: BTreeMap<JobId, Prepared>,
    /// What the node said to each order that it refused.
    pub refusals: Vec<String>,
    users: BTreeMap<JobId, UserId>,
}

impl Rig {
    pub fn new(node: Node) -> Self {
        let queue = Queue::new([(node.spec().clone(), node.statuses())]);
        let (prepared, refusals, users) = Default::default();
        Self { queue, node, prepared, refusals, users }
    }

    pub fn on_virtual(spec: &str) -> Self {
        Self::new(Node::from_virtual(virtual_machine(spec), &Settings::default()))
    }

    /// With changes of mode allowed.
    pub fn on(bench: &Bench) -> Self {
        Self::new(bench.node(MigSwitching::All))
    }

    pub fn submit(&mut self, flags: &str) -> JobId {
        self.submit_as(ANN, flags)
    }

    pub fn submit_as(&mut self, user: UserId, flags: &str) -> JobId {
        let job = self.queue.enqueue(user, flags);
        self.users.insert(job, user);
        self.settle();
        job
    }

    /// Submits a job that must start at once.
    #[track_caller]
    pub fn start(&mut self, flags: &str) -> JobId {
        let job = self.submit(flags);
        self.assert_runs(job);
        job
    }

    /// Starts a job in a full instance of GPU 0 that the test chooses.
    pub fn start_at(&mut self, name: &str, start: u8) -> JobId {
        let geometry = self.status().geometry.unwrap();
        let gi = geometry.by_name(name).unwrap();
        let ci = gi.compute_profile(gi.slices).unwrap();
        let part = part_of([Device::mig(0, (gi, gi.slot_at(start).unwrap()), (ci, ci.slots[0]))]);
        let job = self.queue.adopt(ANN, &format!("--mig {name}"), part.clone());
        self.prepared.insert(job, self.node.prepare(job, ANN, &part).unwrap());
        job
    }

    pub fn end(&mut self, jobs: impl IntoIterator<Item = JobId>) {
        for job in jobs {
            self.prepared.remove(&job);
            self.queue.remove(job);
            self.node.release(job);
        }
        self.settle();
    }

    pub fn refresh_after(&mut self, seconds: u64) {
        let_pass(seconds);
        self.node.refresh();
        self.settle();
    }

    /// A child that another test has forked keeps a dropped node's locks until it execs.
    pub fn wait_for_locks(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(30);
        let is_locked = |status: &GpuStatus| {
            status.fault.as_ref().is_some_and(|why| why.contains("Berth server"))
        };
        while self.node.statuses().iter().any(is_locked) && Instant::now() < deadline {
            std::thread::yield_now();
            self.refresh_after(0);
        }
    }

    /// Plans until there is nothing to do, which must happen even if the node refuses orders.
    pub fn settle(&mut self) {
        for _ in 0..10 {
            for (gpu, status) in self.node.take_changes() {
                self.queue.observe(gpu, status);
            }
            let plan = self.queue.plan();
            if plan.starts.is_empty() && plan.mig_probes.is_empty() {
                return;
            }
            for gpu in plan.mig_probes {
                let refusal = self.node.set_mig_mode(gpu.index, true).err();
                self.refusals.extend(refusal.map(|error| error.to_string()));
            }
            for (job, parts) in plan.starts {
                match self.node.prepare(job, self.users[&job], &parts[0]) {
                    Ok(prepared) => drop(self.prepared.insert(job, prepared)),
                    Err(error) => {
                        self.refusals.push(error.to_string());
                        self.queue.requeue(job);
                    }
                }
            }
        }
        panic!("the planner and the node go round in circles: {:?}", self.refusals);
    }

    #[track_caller]
    pub fn assert_runs(&self, job: JobId) {
        assert!(self.prepared.contains_key(&job), "{:?} {:?}", self.queue.why(job), self.refusals);
    }

    #[track_caller]
    pub fn assert_waits(&self, job: JobId, because: &str) {
        let why = self.queue.why(job);
        assert!(why.as_ref().is_some_and(|why| why.contains(because)), "{why:?}");
    }

    /// GPU 0's.
    pub fn status(&self) -> GpuStatus {
        self.node.statuses().remove(0)
    }

    /// GPU 0's instances, as in `4g.20gb@0 3g.20gb@4`.
    pub fn layout(&self) -> String {
        let GpuStatus { geometry, instances, .. } = self.status();
        let name = |id| &geometry.as_ref().unwrap().by_id(id).unwrap().name;
        let named = instances.iter().map(|gi| format!("{}@{}", name(gi.profile_id), gi.slot.start));
        named.collect::<Vec<_>>().join(" ")
    }

    pub fn variable(&self, job: JobId, name: &str) -> Option<&str> {
        let mut environment = self.prepared[&job].environment.iter();
        environment.find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

pub fn part_of(devices: impl Into<Vec<Device>>) -> Part {
    let (cpus, memory) = (MilliCpus::ZERO, Mib::ZERO);
    Part { node: NodeId(0), cpus, cores: Vec::new(), memory, devices: devices.into() }
}
