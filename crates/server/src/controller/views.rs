//! The controller's state in the API's terms.

use std::borrow::Cow;

use berth_api::{self as api, Problem, ProblemKind};
use berth_core::allocation::Grant;
use berth_core::ids::{GpuId, JobId, NodeId};
use berth_core::inventory::{ForeignProcess, GpuSpec, MigMode};
use berth_core::ledger::{GpuBook, Holding, NodeBook};
use berth_core::mig::{MigGeometry, Slot};
use berth_core::words::{count, one_of};
use berth_store::JobRecord;

use super::{Controller, booking};

impl Controller {
    pub(crate) fn record(&self, id: JobId) -> Result<Cow<'_, JobRecord>, Problem> {
        if let Some(live) = self.jobs.get(&id) {
            return Ok(Cow::Borrowed(&live.record));
        }
        let stored =
            self.store.job(id.0).map_err(|error| Problem::new(ProblemKind::Failed, error))?;
        let missing = || {
            Problem::new(
                ProblemKind::NotFound,
                format!("there is no job {id}; see `berth jobs --all`"),
            )
        };
        stored.map(Cow::Owned).ok_or_else(missing)
    }

    pub(crate) fn info(&self) -> api::ServerInfo {
        let unfinished = self.listed().filter(|record| !record.job.state.is_final());
        let running_jobs = unfinished.clone().filter(|record| record.run.is_some()).count();
        api::ServerInfo {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            engine: self.engine.name().to_owned(),
            virtual_spec: self.setup.virtual_spec.clone(),
            config_file: self.setup.config_file.clone(),
            running_jobs,
            waiting_jobs: unfinished.count() - running_jobs,
            checks: self.policy_checks().chain(self.engine.checks()).collect(),
        }
    }

    pub(crate) fn find_node(&self, name: &str) -> Result<&NodeBook, Problem> {
        let ledger = self.planner.ledger();
        ledger.node_named(name).ok_or_else(|| {
            let names = one_of(ledger.nodes().iter().map(|node| &node.spec().name));
            Problem::new(
                ProblemKind::NotFound,
                format!("there is no node {name:?}; choose {names}"),
            )
        })
    }

    pub(crate) fn find_gpu(&self, node: &str, index: usize) -> Result<GpuId, Problem> {
        let book = self.find_node(node)?;
        let gpus = book.gpus().len();
        let message =
            || format!("{node} has no GPU {index}; it has {}, numbered from 0", count(gpus, "GPU"));
        let gpu = GpuId { node: book.id(), index };
        (index < gpus).then_some(gpu).ok_or_else(|| Problem::new(ProblemKind::NotFound, message()))
    }

    pub(crate) fn nodes(&self) -> Vec<api::Node> {
        self.planner.ledger().nodes().iter().map(|node| self.node(node.id())).collect()
    }

    pub(crate) fn node(&self, id: NodeId) -> api::Node {
        let node = self.planner.ledger().node(id);
        api::Node {
            name: node.spec().name.clone(),
            is_virtual: node.spec().is_virtual,
            cpus: node.spec().cpus.as_cpus(),
            outage: node.outage().map(str::to_owned),
            free_cpus: node.unbooked().0.as_cpus(),
            memory_mib: node.spec().memory.0,
            free_memory_mib: node.unbooked().1.0,
            gpus: node
                .cards()
                .enumerate()
                .map(|(index, (spec, book))| self.gpu(index, spec, book))
                .collect(),
        }
    }

    fn gpu(&self, index: usize, spec: &GpuSpec, book: &GpuBook) -> api::Gpu {
        let status = book.status();
        api::Gpu {
            index,
            uuid: spec.uuid.clone(),
            model: spec.model.id().to_owned(),
            product: spec.model.product().to_owned(),
            state: match book.holdings().first().map(|held| held.device.grant) {
                None => api::GpuState::Free,
                Some(Grant::Whole) => api::GpuState::Whole,
                Some(Grant::Share) => api::GpuState::Shared,
                Some(Grant::Mig(_)) => api::GpuState::Partitioned,
            },
            outage: book.outage().map(str::to_owned),
            memory_mib: spec.total_memory.0,
            capacity_mib: spec.capacity().0,
            booked_mib: book.booked_memory().0,
            foreign_mib: status.foreign_memory.0,
            numa_node: spec.numa_node,
            mig_mode: match status.mig_mode {
                MigMode::Unsupported => api::MigMode::Unsupported,
                MigMode::Off => api::MigMode::Off,
                MigMode::On => api::MigMode::On,
                MigMode::PendingOn => api::MigMode::PendingOn,
                MigMode::PendingOff => api::MigMode::PendingOff,
            },
            mig_units: status.geometry.as_deref().map(MigGeometry::units),
            instances: instances(book),
            holders: book.holdings().iter().map(|held| self.holder(held)).collect(),
            foreign_processes: status.foreign_processes.iter().map(foreign_process).collect(),
        }
    }

    fn holder(&self, held: &Holding) -> api::Holder {
        let job = &self.jobs[&held.job].record.job;
        api::Holder {
            job: job.id,
            name: job.name.clone(),
            user: job.user.clone(),
            memory_mib: held.device.memory.0,
            gi_start: held.device.mig_place().map(|place| place.gi.start),
            ci: held.device.mig_place().map(booking::compute_instance),
        }
    }
}

/// The GIs that jobs hold, and those seen on the card that they have not displaced.
fn instances(book: &GpuBook) -> Vec<api::Instance> {
    let status = book.status();
    let geometry = status.geometry.as_deref();
    let held =
        || book.holdings().iter().filter_map(|held| Some((held.job, held.device.mig_place()?)));
    let seen = status
        .instances
        .iter()
        .filter(|seen| held().all(|(_, place)| !place.gi.overlaps(seen.slot)));
    let mut all: Vec<(Slot, u32, bool)> =
        seen.map(|seen| (seen.slot, seen.profile_id, seen.is_foreign)).collect();
    all.extend(held().map(|(_, place)| (place.gi, place.profile_id, false)));
    all.sort_unstable();
    all.dedup();
    let instance = |(slot, profile_id, foreign): (Slot, u32, bool)| {
        let mut jobs: Vec<u64> =
            held().filter(|(_, place)| place.gi == slot).map(|(job, _)| job.0).collect();
        jobs.dedup();
        api::Instance {
            profile: profile_name(geometry, profile_id),
            start: slot.start,
            size: slot.size,
            slices: geometry
                .and_then(|geometry| geometry.by_id(profile_id))
                .map_or(0, |gi| gi.slices),
            jobs,
            foreign,
        }
    };
    all.into_iter().map(instance).collect()
}

pub(super) fn profile_name(geometry: Option<&MigGeometry>, id: u32) -> String {
    geometry
        .and_then(|geometry| geometry.by_id(id))
        .map_or_else(|| format!("profile {id}"), |gi| gi.name.clone())
}

fn foreign_process(process: &ForeignProcess) -> api::ForeignProcess {
    api::ForeignProcess {
        pid: process.pid,
        command: process.command.clone(),
        user: process.user.clone(),
        memory_mib: process.memory.map(|memory| memory.0),
    }
}
