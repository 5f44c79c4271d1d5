//! One machine: its books, its driver and its cards.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::allocation::{Device, Part};
use berth_core::ids::{JobId, NodeId, UserId};
use berth_core::inventory::{GpuStatus, NodeSpec};
use berth_core::ledger::{Conflict, NodeBook};
use berth_core::units::MilliCpus;
use berth_gpu::nvml::Nvml;
use berth_gpu::virtual_gpus::VirtualMachine;
use berth_gpu::{Discovery, Driver, DriverError};

use crate::card::{Card, Visit};
use crate::{Host, PrepareError, Settings, environment};

/// What a job needs to know of its devices.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Prepared {
    /// One for each device: the MIG device's, else the card's.
    pub uuids: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// The real cores to pin the job to; any, if empty.
    pub cores: Vec<u32>,
    /// What the job must be able to open. Virtual cards need nothing.
    pub access: Vec<Access>,
}

/// A device, in the numbers by which the kernel knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access {
    /// The N of `/dev/nvidiaN`.
    pub minor: u32,
    /// The ids of the GI and the CI.
    pub instance: Option<(u32, u32)>,
}

pub struct Node {
    host: Host,
    driver: Result<Box<dyn Driver>, DriverError>,
    driver_version: Option<String>,
    book: NodeBook,
    cards: Vec<Card>,
    /// The process from which all of a job's others descend.
    roots: BTreeMap<JobId, u32>,
    /// The statuses as [`Self::take_changes`] last gave them.
    reported: Vec<GpuStatus>,
}

impl Node {
    /// This machine. Without a working driver it has no GPUs, and [`Self::driver_error`] says why.
    pub fn real(settings: &Settings) -> Self {
        let driver = Nvml::load().map(|nvml| Box::new(nvml) as Box<dyn Driver>);
        Self::new(Host::this(), driver, false, settings)
    }

    /// A machine whose GPUs are treated as real: locked, watched and left in their mode.
    pub fn with_driver(host: Host, driver: Box<dyn Driver>, settings: &Settings) -> Self {
        Self::new(host, Ok(driver), false, settings)
    }

    pub fn from_virtual(machine: VirtualMachine, settings: &Settings) -> Self {
        let VirtualMachine { name, cpus, memory, driver } = machine;
        let host = Host { name, cores: (0..cpus).collect(), memory, ..Host::this() };
        Self::new(host, Ok(Box::new(driver)), true, settings)
    }

    fn new(
        host: Host,
        driver: Result<Box<dyn Driver>, DriverError>,
        is_virtual: bool,
        settings: &Settings,
    ) -> Self {
        let mut spec = NodeSpec {
            name: host.name.clone(),
            is_virtual,
            cpus: MilliCpus(host.cores.len() as u64 * MilliCpus::ONE.0),
            cores: host.cores.clone(),
            memory: host.memory,
            ..NodeSpec::default()
        };
        let (mut cards, mut driver_version) = (Vec::new(), None);
        let driver = driver.and_then(|mut driver| {
            let found;
            Discovery { driver_version, cards: found, links: spec.links } = driver.discover()?;
            for mut card in found {
                card.spec.near_cores.sort_unstable();
                cards.push(Card::new(&card, is_virtual));
                spec.gpus.push(card.spec);
            }
            Ok(driver)
        });
        let book = NodeBook::new(NodeId(0), spec, vec![GpuStatus::default(); cards.len()], None);
        let (roots, reported) = Default::default();
        let mut node = Self { host, driver, driver_version, book, cards, roots, reported };
        node.reconfigure(settings);
        node.refresh();
        node.reported = node.statuses();
        node
    }

    pub fn spec(&self) -> &NodeSpec {
        self.book.spec()
    }

    pub fn statuses(&self) -> Vec<GpuStatus> {
        self.cards.iter().map(Card::status).collect()
    }

    /// The statuses that have changed since the last call, or since the node was made.
    pub fn take_changes(&mut self) -> Vec<(usize, GpuStatus)> {
        let mut changes = Vec::new();
        for (gpu, (card, reported)) in self.cards.iter().zip(&mut self.reported).enumerate() {
            let status = card.status();
            if status != *reported {
                reported.clone_from(&status);
                changes.push((gpu, status));
            }
        }
        changes
    }

    pub fn driver_version(&self) -> Option<&str> {
        self.driver_version.as_deref()
    }

    pub fn driver_error(&self) -> Option<&DriverError> {
        self.driver.as_ref().err()
    }

    /// Whether the cards can change by themselves, so that [`Self::refresh`] should be called often.
    pub fn needs_watching(&self) -> bool {
        !self.spec().is_virtual && !self.cards.is_empty()
    }

    /// Reads every card again, and lets passing troubles expire.
    pub fn refresh(&mut self) {
        self.visit_each(0..self.cards.len(), |card| card.refresh());
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        let is_virtual = self.spec().is_virtual;
        for (gpu, card) in self.cards.iter_mut().enumerate() {
            card.may_switch_mig = settings.switch_mig_mode.allows(gpu, is_virtual);
        }
    }

    /// Books `part` and makes its devices ready.
    ///
    /// After a failure nothing is booked, and the card's status no longer offers what was ordered.
    pub fn prepare(
        &mut self,
        job: JobId,
        user: UserId,
        part: &Part,
    ) -> Result<Prepared, PrepareError> {
        self.admit(job, user, part, |card, devices| card.prepare(job, devices))
    }

    /// Books a job that is already running. Real cards are left exactly as they are.
    pub fn adopt(
        &mut self,
        job: JobId,
        user: UserId,
        part: &Part,
    ) -> Result<Prepared, PrepareError> {
        let is_virtual = self.spec().is_virtual;
        self.admit(job, user, part, |card, devices| {
            card.adopt();
            if is_virtual { card.restore(job, devices) } else { Ok(()) }
        })
    }

    /// Names the subreaper from which all of the job's processes descend.
    pub fn set_root_process(&mut self, job: JobId, pid: u32) {
        if self.book.tenants().contains_key(&job) {
            self.roots.insert(job, pid);
            self.visit_each(self.gpus_held_by(job), |card| card.settle_doubts());
        }
    }

    /// Frees what the job held. Its instances stay, idle, until their room is needed.
    pub fn release(&mut self, job: JobId) {
        // What is still on the card now is known to be the job's, and so to be on its way out.
        self.visit_each(self.gpus_held_by(job), |card| card.glance());
        self.book.release(job);
        self.roots.remove(&job);
    }

    /// Changes a card's mode, whatever the settings allow.
    pub fn set_mig_mode(&mut self, gpu: usize, on: bool) -> Result<(), PrepareError> {
        self.visit(gpu)?.order_mode(on)
    }

    fn admit(
        &mut self,
        job: JobId,
        user: UserId,
        part: &Part,
        ready: impl Fn(&mut Visit<'_>, &[Device]) -> Result<(), PrepareError>,
    ) -> Result<Prepared, PrepareError> {
        self.book.book(job, user, part)?;
        for gpu in self.gpus_held_by(job) {
            let devices: Vec<Device> =
                part.devices.iter().filter(|device| device.gpu == gpu).copied().collect();
            if let Err(error) = self.visit(gpu).and_then(|mut card| ready(&mut card, &devices)) {
                self.book.release(job);
                return Err(error);
            }
        }
        Ok(self.describe(part))
    }

    fn describe(&self, part: &Part) -> Prepared {
        let spec = self.spec();
        let uuid = |device: &Device| {
            let instance = device.mig_place().and_then(|at| self.cards[device.gpu].compute_at(at));
            instance.map_or(&spec.gpus[device.gpu].uuid, |instance| &instance.uuid).clone()
        };
        let uuids: Vec<String> = part.devices.iter().map(uuid).collect();
        let is_numbered = |card: &&Card| spec.is_virtual || card.keeps_its_cuda_number();
        let numbered = self.cards.iter().take_while(is_numbered).count();
        let environment = environment::for_job(spec, part, &uuids, numbered);
        let cores = if spec.is_virtual { BTreeSet::new() } else { part.cores_to_run_on(spec) };
        let access = part.devices.iter().filter_map(|device| self.cards[device.gpu].access(device));
        Prepared {
            uuids,
            environment,
            cores: cores.into_iter().collect(),
            access: access.collect(),
        }
    }

    fn gpus_held_by(&self, job: JobId) -> BTreeSet<usize> {
        let tenant = self.book.tenants().get(&job);
        tenant.iter().flat_map(|tenant| &tenant.part.devices).map(|device| device.gpu).collect()
    }

    fn visit(&mut self, gpu: usize) -> Result<Visit<'_>, PrepareError> {
        let (Some(card), Ok(driver)) = (self.cards.get_mut(gpu), &mut self.driver) else {
            return Err(Conflict::NoSuchGpu(gpu).into());
        };
        Ok(Visit {
            gpu,
            card,
            driver: driver.as_mut(),
            book: &self.book.gpus()[gpu],
            roots: &self.roots,
            host: &self.host,
            newcomer: None,
        })
    }

    fn visit_each(&mut self, gpus: impl IntoIterator<Item = usize>, act: impl Fn(&mut Visit<'_>)) {
        for gpu in gpus {
            if let Ok(mut card) = self.visit(gpu) {
                act(&mut card);
            }
        }
    }
}
