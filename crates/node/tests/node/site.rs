//! A node on the stand-in for NVML, with a procfs and a fault file, that can be restarted.

use std::fs;
use std::path::PathBuf;

use berth_core::ids::JobId;
use berth_gpu::nvml::Nvml;
use berth_node::{Incident, MigSwitching, Node, Settings};
use fake_nvml::{FakeNvml, Gpu, Machine, Process};

use crate::bench::Bench;
use crate::queue::ANN;
use crate::rig::Rig;

pub struct Site {
    pub fake: FakeNvml,
    pub rig: Rig,
    pub settings: Settings,
    /// Only its procfs is used.
    pub bench: Bench,
}

impl Site {
    pub fn of(gpus: impl Into<Vec<Gpu>>) -> Self {
        Self::new(Machine::new(gpus.into()))
    }

    pub fn new(machine: Machine) -> Self {
        let fake = FakeNvml::install(machine);
        let settings = Settings {
            switch_mig_mode: MigSwitching::All,
            fault_file: Some(fake.dir().join("faults.json")),
            ..Settings::default()
        };
        let mut site = Self { fake, rig: Rig::on_virtual("t4"), settings, bench: Bench::new("t4") };
        site.reboot();
        site
    }

    pub fn fault_file(&self) -> PathBuf {
        self.settings.fault_file.clone().unwrap()
    }

    pub fn reboot(&mut self) {
        let dir = self.bench.host().proc_dir.join("sys/kernel/random");
        fs::create_dir_all(&dir).unwrap();
        let last = fs::read_to_string(dir.join("boot_id")).unwrap_or_default();
        fs::write(dir.join("boot_id"), last + "1").unwrap();
        self.restart();
    }

    pub fn restart(&mut self) {
        // The old node must let go of its locks first.
        self.rig = Rig::on_virtual("t4");
        let driver = Box::new(Nvml::load_from(&self.fake.library()).unwrap());
        self.rig = Rig::new(Node::with_driver(self.bench.host(), driver, &self.settings));
        self.rig.wait_for_locks();
    }

    pub fn restart_with(&mut self, job: JobId) {
        let part = self.rig.queue.part(job).clone();
        self.restart();
        self.rig.node.adopt(job, ANN, &part).unwrap();
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings);
        self.rig.node.reconfigure(&self.settings);
    }

    /// Gives the job a root process, with the processes that are to use its GPU as children.
    pub fn root(&mut self, job: JobId, root: u32, children: &[u32]) {
        self.bench.spawn(root, 1, "berth");
        children.iter().for_each(|&pid| self.bench.spawn(pid, root, "python"));
        self.rig.node.set_root_process(job, root);
    }

    /// Lists a process on GPU 0, in place of any with the same pid.
    pub fn run(&self, process: Process) {
        self.fake.edit(|machine| {
            machine.gpus[0].remove_process(process.pid);
            machine.gpus[0].add_process(process);
        });
    }

    /// Changes the machine, and gives what the next look finds.
    pub fn after(&mut self, change: impl FnOnce(&mut Machine)) -> Vec<Incident> {
        self.fake.edit(change);
        self.looks(1)
    }

    pub fn looks(&mut self, count: usize) -> Vec<Incident> {
        (0..count).for_each(|_| self.rig.refresh_after(2));
        self.rig.node.take_incidents()
    }

    pub fn out_of_service(&self) -> Vec<usize> {
        let statuses = self.rig.node.statuses().into_iter().enumerate();
        statuses.filter_map(|(gpu, status)| status.fault.map(|_| gpu)).collect()
    }
}
