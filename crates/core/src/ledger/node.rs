//! The books of one node.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Conflict, GpuBook, Holding};
use crate::allocation::Part;
use crate::ids::{JobId, NodeId, UserId};
use crate::inventory::{GpuSpec, GpuStatus, NodeSpec};
use crate::room::{GpuRoom, Room};
use crate::units::{Mib, MilliCpus, Time};

/// When a job started, and when it will have ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    pub start: Time,
    pub end: Time,
}

impl Term {
    /// Two that start at an unknown time are taken to overlap.
    pub fn overlaps(self, other: Self) -> bool {
        self.start.min(Time::LAST) < other.end && other.start.min(Time::LAST) < self.end
    }
}

/// A job on a node.
#[derive(Debug, Clone)]
pub struct Tenant {
    pub user: UserId,
    pub part: Arc<Part>,
    pub term: Term,
}

/// Cheap to clone, since the planner tries out futures on copies.
#[derive(Debug, Clone)]
pub struct NodeBook {
    id: NodeId,
    spec: Arc<NodeSpec>,
    gpus: Vec<GpuBook>,
    tenants: BTreeMap<JobId, Tenant>,
    max_sharers: Option<usize>,
    cordon: Option<Arc<str>>,
    free_cpus: MilliCpus,
    free_memory: Mib,
    room: Room,
}

impl NodeBook {
    pub fn new(
        id: NodeId,
        spec: NodeSpec,
        statuses: Vec<GpuStatus>,
        max_sharers: Option<usize>,
    ) -> Self {
        assert_eq!(spec.gpus.len(), statuses.len(), "each GPU needs a status");
        let gpus: Vec<GpuBook> =
            spec.gpus.iter().zip(statuses).map(|(gpu, status)| GpuBook::new(gpu, status)).collect();
        let mut book = Self {
            id,
            free_cpus: spec.cpus,
            free_memory: spec.memory,
            spec: Arc::new(spec),
            gpus,
            tenants: BTreeMap::new(),
            max_sharers,
            cordon: None,
            room: Room::default(),
        };
        book.survey();
        book
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn spec(&self) -> &NodeSpec {
        &self.spec
    }

    pub fn gpus(&self) -> &[GpuBook] {
        &self.gpus
    }

    pub fn cards(&self) -> impl Iterator<Item = (&GpuSpec, &GpuBook)> {
        self.spec.gpus.iter().zip(&self.gpus)
    }

    pub fn tenants(&self) -> &BTreeMap<JobId, Tenant> {
        &self.tenants
    }

    pub fn room(&self) -> &Room {
        &self.room
    }

    /// Why the node takes no new work, if it takes none.
    pub fn outage(&self) -> Option<&str> {
        self.cordon.as_deref()
    }

    /// What no job holds, whether or not the node offers it.
    pub fn unbooked(&self) -> (MilliCpus, Mib) {
        (self.free_cpus, self.free_memory)
    }

    /// The room that it would offer if it were not cordoned.
    pub fn room_if_in_service(&self) -> Room {
        let gpus = self.gpus.iter().map(|gpu| gpu.room(self.max_sharers)).collect();
        Room { cpus: self.free_cpus, memory: self.free_memory, gpus }
    }

    pub fn max_sharers(&self) -> Option<usize> {
        self.max_sharers
    }

    /// What is free of each core that the node names.
    pub fn free_cores(&self) -> BTreeMap<u32, MilliCpus> {
        let mut free: BTreeMap<u32, MilliCpus> =
            self.spec.cores.iter().map(|&core| (core, MilliCpus::ONE)).collect();
        for (core, used) in self.tenants.values().flat_map(|tenant| &tenant.part.cores) {
            free.entry(*core).and_modify(|left| *left = left.saturating_sub(*used));
        }
        free
    }

    /// Books all of `part` for an unknown time, or nothing.
    pub fn book(&mut self, job: JobId, user: UserId, part: &Part) -> Result<(), Conflict> {
        self.admit(
            job,
            Tenant {
                user,
                part: Arc::new(part.clone()),
                term: Term { start: Time(0), end: Time::NEVER },
            },
        )
    }

    pub fn admit(&mut self, job: JobId, tenant: Tenant) -> Result<(), Conflict> {
        let Tenant { user, part, .. } = tenant.clone();
        if self.tenants.contains_key(&job) {
            return Err(Conflict::Twice(job));
        }
        if part.cpus > self.free_cpus || part.memory > self.free_memory {
            return Err(Conflict::Host);
        }
        if let Some(device) = part.devices.iter().find(|device| device.gpu >= self.gpus.len()) {
            return Err(Conflict::NoSuchGpu(device.gpu));
        }
        self.free_cpus -= part.cpus;
        self.free_memory -= part.memory;
        self.tenants.insert(job, tenant);
        self.survey_host();
        for &device in &part.devices {
            if let Err(conflict) =
                self.change_gpu(device.gpu, |gpu| gpu.book(Holding { job, user, device }))
            {
                self.release(job);
                return Err(conflict);
            }
        }
        Ok(())
    }

    pub fn release(&mut self, job: JobId) -> Option<Tenant> {
        let tenant = self.tenants.remove(&job)?;
        self.free_cpus += tenant.part.cpus;
        self.free_memory += tenant.part.memory;
        self.survey_host();
        for device in &tenant.part.devices {
            self.change_gpu(device.gpu, |gpu| gpu.release(job));
        }
        Some(tenant)
    }

    /// Releases the jobs that will have ended by `time`.
    pub fn release_ended(&mut self, time: Time) {
        let ended =
            self.tenants.iter().filter(|(_, tenant)| tenant.term.end <= time).map(|(&job, _)| job);
        ended.collect::<Vec<_>>().into_iter().for_each(|job| drop(self.release(job)));
    }

    pub(super) fn set_end(&mut self, job: JobId, end: Time) {
        self.tenants.entry(job).and_modify(|tenant| tenant.term.end = end);
    }

    pub(super) fn set_max_sharers(&mut self, most: Option<usize>) {
        self.max_sharers = most;
        self.survey();
    }

    pub(super) fn set_cordon(&mut self, reason: Option<String>) {
        self.cordon = reason.map(Arc::from);
        self.survey();
    }

    pub(super) fn change_gpu<T>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut GpuBook) -> T,
    ) -> T {
        let result = change(&mut self.gpus[index]);
        self.room.gpus[index] = self.gpu_room(index);
        result
    }

    fn survey(&mut self) {
        self.survey_host();
        self.room.gpus = (0..self.gpus.len()).map(|index| self.gpu_room(index)).collect();
    }

    fn survey_host(&mut self) {
        let is_full = self.spec.most_jobs.is_some_and(|most| self.tenants.len() >= most);
        (self.room.cpus, self.room.memory) =
            if self.cordon.is_none() && !is_full { self.unbooked() } else { Default::default() };
    }

    fn gpu_room(&self, index: usize) -> GpuRoom {
        if self.cordon.is_none() {
            self.gpus[index].room(self.max_sharers)
        } else {
            GpuRoom::default()
        }
    }
}
