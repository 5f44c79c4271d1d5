//! Whose turn it is: a deterministic function of the queue, the ledger and the time.
//!
//! Jobs are taken in order. One that does not fit claims the place that will be clear soonest,
//! and later jobs may have only what it will not need.

mod job;
mod vacate;

pub use job::{Eviction, EvictionCause, Job, Plan, Throttle};

use std::collections::{BTreeMap, BTreeSet};

use crate::allocation::Allocation;
use crate::ids::{GpuId, JobId, NodeId};
use crate::inventory::MigMode;
use crate::ledger::{Conflict, Ledger, NodeBook, Term};
use crate::packing::{Narrowed, Packer};
use crate::policy::Policy;
use crate::reason::{Reason, Refusal, Shortage};
use crate::request::DeviceKind;
use crate::room::Room;
use crate::units::Time;

#[derive(Debug, Clone)]
struct Running {
    job: Job,
    allocation: Allocation,
    ends: Time,
}

/// What a node will still have free once a waiting job has started there.
#[derive(Debug, Clone)]
struct Claim {
    job: JobId,
    node: NodeBook,
}

#[derive(Debug, Clone, Default)]
pub struct Planner {
    ledger: Ledger,
    packer: Packer,
    waiting: BTreeMap<JobId, Job>,
    running: BTreeMap<JobId, Running>,
    claims: BTreeMap<NodeId, Vec<Claim>>,
}

impl Planner {
    pub fn new(ledger: Ledger, policy: Policy) -> Self {
        Self { ledger, packer: Packer::new(policy.packing), ..Self::default() }
    }

    /// Starts a one-node job now if it fits, and otherwise forgets it. For workloads with no queue.
    pub fn offer(&mut self, job: Job, now: Time) -> Option<Allocation> {
        for node in self.ledger.take_changes().into_keys() {
            self.packer.update(&self.ledger, node);
        }
        self.packer.learn(&self.ledger, &job.request.shape, 1);
        let allocation =
            vec![self.packer.choose(&self.ledger, job.ask(), &Narrowed::new(), now)?];
        self.adopt(job, allocation.clone(), now).expect("placement uses only free room");
        Some(allocation)
    }

    /// Changes a running job's time limit, which counts from its start.
    pub fn set_time_limit(&mut self, id: JobId, limit: std::time::Duration) -> Result<(), Refusal> {
        if let Some(running) = self.running.get_mut(&id) {
            let start = self.ledger.node(running.allocation[0].node).tenants()[&id].term.start;
            running.job.request.time_limit = Some(limit);
            running.ends = start + limit;
            self.ledger.set_end(id, &running.allocation, running.ends);
        }
        Ok(())
    }

    /// When to plan again even if nothing has happened.
    pub fn next_wake(&self) -> Option<Time> {
        None
    }

    /// Frees what a running job held, and puts it back in the queue.
    pub fn requeue(&mut self, id: JobId, now: Time) -> bool {
        self.remove(id, now).map(|job| self.enqueue(job)).is_some()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// For observations and cordons; bookings go through the planner.
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    /// Checks that a job could run on the empty cluster, and gives it its queue's time limit.
    pub fn admit(&mut self, job: &mut Job) -> Result<(), Refusal> {
        Refusal::check(&self.ledger, &job.request)
    }

    pub fn has_waiting_jobs(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Each running job, with what it holds.
    pub fn running(&self) -> impl Iterator<Item = (&Job, &Allocation)> {
        self.running.values().map(|running| (&running.job, &running.allocation))
    }

    pub fn enqueue(&mut self, job: Job) {
        self.waiting.insert(job.id, job);
    }

    /// Books a job that is already running.
    pub fn adopt(
        &mut self,
        job: Job,
        allocation: Allocation,
        started: Time,
    ) -> Result<(), Conflict> {
        let ends = job.ends_if_started(started);
        self.ledger.book(job.id, job.user, &allocation, Term { start: started, end: ends })?;
        self.running.insert(job.id, Running { job, allocation, ends });
        Ok(())
    }

    /// Forgets a job, waiting or running, and frees what it held.
    pub fn remove(&mut self, id: JobId, _now: Time) -> Option<Job> {
        let Some(running) = self.running.remove(&id) else { return self.waiting.remove(&id) };
        self.ledger.release(id, &running.allocation);
        Some(running.job)
    }

    pub fn plan(&mut self, now: Time) -> Plan {
        let mut plan = Plan::default();
        let mut blocked = BTreeSet::new();
        self.claims.clear();
        for job in std::mem::take(&mut self.waiting).into_values() {
            if !blocked.contains(&(job.user, job.request.clone())) {
                if let Some(allocation) = self.place(&job) {
                    self.start(job, allocation, now, &mut plan);
                    continue;
                }
                blocked.insert((job.user, job.request.clone()));
                self.claim(&job);
                if plan.mig_probes.is_empty() {
                    plan.mig_probes.extend(self.undescribed_card(&job));
                }
            }
            self.waiting.insert(job.id, job);
        }
        plan
    }

    /// Why a job was left waiting by the last plan.
    pub fn why(&self, id: JobId) -> Option<Reason> {
        let job = self.waiting.get(&id)?;
        if let Err(refusal) = Refusal::check(&self.ledger, &job.request) {
            return Some(Reason::Impossible(refusal));
        }
        if let Some(shortage) = Shortage::find(&self.ledger, job.ask(), job.request.nodes) {
            return Some(Reason::Short(shortage));
        }
        self.claims.values().flatten().map(|claim| claim.job).min().map(Reason::KeptFor)
    }

    fn unclaimed_room(&self, node: &NodeBook) -> Room {
        let mut room = node.room().clone();
        for claim in self.claims.get(&node.id()).into_iter().flatten() {
            room.narrow_to(claim.node.room());
        }
        room
    }

    fn place(&self, job: &Job) -> Option<Allocation> {
        let mut nodes: Vec<&NodeBook> = self.ledger.nodes().iter().collect();
        nodes.sort_by_key(|node| node.room().gpus.iter().filter(|gpu| gpu.whole).count());
        let parts =
            nodes.into_iter().filter_map(|node| job.ask().place(node, &self.unclaimed_room(node)));
        Some(parts.take(job.request.nodes).collect::<Allocation>())
            .filter(|parts| parts.len() == job.request.nodes)
    }

    fn start(&mut self, job: Job, allocation: Allocation, now: Time, plan: &mut Plan) {
        let booked = allocation.iter().try_for_each(|part| {
            let mut claims = self.claims.get_mut(&part.node).into_iter().flatten();
            claims.try_for_each(|claim| claim.node.book(job.id, job.user, part))
        });
        plan.starts.push((job.id, allocation.clone()));
        booked
            .and_then(|()| self.adopt(job, allocation, now))
            .expect("placement uses only free room");
    }

    fn claim(&mut self, job: &Job) {
        let ends = |id: &JobId| self.running.get(id).map(|running| running.ends);
        let mut options = Vec::new();
        for node in self.ledger.nodes() {
            let mut future = self
                .claims
                .get(&node.id())
                .and_then(|claims| claims.last())
                .map_or(node, |claim| &claim.node)
                .clone();
            let times: BTreeSet<Time> = future.tenants().keys().filter_map(ends).collect();
            let soonest = std::iter::once(Time(0)).chain(times).find_map(|time| {
                let gone =
                    future.tenants().keys().filter(|id| ends(id).is_some_and(|end| end <= time));
                let gone: Vec<_> = gone.map(|&id| (id, 1.0)).collect();
                Some((time, vacate::vacate(&mut future, job.ask(), &gone)?.len()))
            });
            options.extend(soonest.map(|cost| (cost, future)));
        }
        if options.len() < job.request.nodes {
            return;
        }
        options.sort_by_key(|(cost, _)| *cost);
        for (_, mut node) in options.into_iter().take(job.request.nodes) {
            let part = job.ask().place(&node, node.room());
            if part.is_some_and(|part| node.book(job.id, job.user, &part).is_ok()) {
                self.claims.entry(node.id()).or_default().push(Claim { job: job.id, node });
            }
        }
    }

    fn undescribed_card(&self, job: &Job) -> Option<GpuId> {
        let shape = &job.request.shape;
        let DeviceKind::Mig(_) = shape.kind else { return None };
        self.ledger.nodes().iter().find_map(|node| {
            let index = node.cards().position(|(spec, book)| {
                let status = book.status();
                (status.mig_mode == MigMode::Off
                    && status.geometry.is_none()
                    && status.can_switch_mig())
                    && (shape.accepts(spec)
                        && book.holdings().is_empty()
                        && book.outage().is_none())
            })?;
            Some(GpuId { node: node.id(), index })
        })
    }
}
