//! Whose turn it is: a deterministic function of the queue, the ledger and the time.
//!
//! A [pass] takes jobs in order. The first few that do not fit [claim] the places that will be
//! clear soonest, or [evict](eviction) others. Later jobs may have only what no claim needs, or
//! what they will have given back in time.

mod accounts;
mod admission;
mod backlog;
mod calendar;
mod claim;
mod eviction;
mod explain;
mod fitting;
mod job;
mod pass;
mod promises;
mod vacate;
mod victims;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use accounts::PastUse;
pub use calendar::{Reservation, ReserveError, Reserved};
pub use explain::Outlook;
pub use job::{Eviction, EvictionCause, Job, Plan, Throttle};

use self::accounts::{Accounts, Charge, Gauge};
use self::admission::Catalogue;
use self::backlog::Backlog;
use self::calendar::Calendar;
use self::claim::Claim;
use self::eviction::Pinned;
use self::pass::Pass;
use self::promises::Promises;
use self::victims::Grounds;
use crate::allocation::Allocation;
use crate::ids::{GpuId, JobId, NodeId};
use crate::inventory::MigMode;
use crate::ledger::{Change, Conflict, Ledger, Term};
use crate::packing::Packer;
use crate::policy::{Order, Policy, QueueSpec};
use crate::reason::Refusal;
use crate::topology::Topology;
use crate::units::{MilliGpus, Time};

#[derive(Debug, Clone, Default)]
pub struct Planner {
    policy: Policy,
    ledger: Ledger,
    accounts: Accounts,
    calendar: Calendar,
    backlog: Backlog,
    pinned: Vec<Pinned>,
    running: BTreeMap<JobId, Running>,
    /// The latest time that the planner has been told.
    now: Time,

    // Indexes over the above.
    packer: Packer,
    topology: Topology,
    catalogue: Catalogue,
    undescribed_cards: Vec<GpuId>,
    /// The running jobs that give way to higher priorities, by their own.
    yielding: BTreeSet<(i32, JobId)>,
    /// When waiting jobs become overdue, and when they stop holding out for what they prefer.
    overdue_at: BTreeSet<(Time, JobId)>,
    spread_at: BTreeSet<(Time, JobId)>,

    // What the last pass left for the next.
    pass: u64,
    claims: Vec<Claim>,
    promises: Promises,
    /// The nodes that may have room which the last pass did not see or could not use.
    lately_freed: BTreeSet<NodeId>,
    fruitless_searches: BTreeMap<(JobId, Grounds), Time>,
    wake: Option<Time>,
}

#[derive(Debug, Clone)]
struct Running {
    job: Job,
    charge: Charge,
    priority: i32,
    allocation: Allocation,
    term: Term,
    is_evicted: bool,
}

/// Where a queue stands.
#[derive(Debug, Clone, Copy)]
pub struct QueueState<'a> {
    pub spec: &'a QueueSpec,
    pub guaranteed: MilliGpus,
    pub held: MilliGpus,
}

impl Planner {
    pub fn new(ledger: Ledger, policy: Policy) -> Self {
        let (accounts, packer) = (Accounts::new(&policy), Packer::new(policy.packing.clone()));
        let mut planner = Self { ledger, accounts, packer, policy, ..Self::default() };
        planner.catch_up();
        planner.survey();
        planner
    }

    /// Takes a new policy. Running jobs go on, whatever it says of them.
    pub fn reconfigure(&mut self, policy: Policy, now: Time) {
        self.advance(now);
        let past = self.past_use(now);
        self.accounts = Accounts::new(&policy);
        self.accounts.recall(&past, now);
        self.policy = policy;
        let waiting = std::mem::take(&mut self.backlog);
        self.survey();
        self.yielding.clear();
        for Running { job, allocation, term, is_evicted, .. } in
            std::mem::take(&mut self.running).into_values()
        {
            let charge = self.charge_for(&job);
            self.record_running(job, charge, allocation, term, is_evicted);
        }
        for mut pinned in std::mem::take(&mut self.pinned) {
            pinned.charge = self.charge_for(&pinned.job);
            self.accounts.charge(&pinned.charge, now);
            self.pinned.push(pinned);
        }
        waiting.iter().for_each(|waiting| self.file(waiting.job.clone()));
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// For observations and cordons; bookings go through the planner.
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn has_waiting_jobs(&self) -> bool {
        !self.backlog.is_empty() || !self.pinned.is_empty()
    }

    /// Each running job, with what it holds.
    pub fn running(&self) -> impl Iterator<Item = (&Job, &Allocation)> {
        self.running.values().map(|running| (&running.job, &running.allocation))
    }

    pub fn queues(&self) -> impl Iterator<Item = QueueState<'_>> {
        let in_use = self
            .accounts
            .queues()
            .iter()
            .filter(|queue| queue.is_open || queue.held > MilliGpus::ZERO);
        in_use.map(|queue| QueueState {
            spec: &queue.spec,
            guaranteed: queue.guaranteed(),
            held: queue.held,
        })
    }

    pub fn past_use(&self, now: Time) -> PastUse {
        self.accounts.past_use(now)
    }

    /// Takes up what an earlier planner's [`Self::past_use`] gave at `at`, before any job is adopted.
    pub fn recall(&mut self, past: &PastUse, at: Time) {
        self.accounts.recall(past, at);
    }

    pub fn enqueue(&mut self, job: Job) {
        self.advance(job.since);
        self.catch_up();
        self.packer.learn(&self.ledger, &job.request.shape, job.request.nodes);
        self.file(job);
    }

    /// Starts a job now if it fits, and otherwise forgets it. For workloads with no queue.
    pub fn offer(&mut self, job: Job, now: Time) -> Option<Allocation> {
        self.advance(now);
        self.catch_up();
        self.packer.learn(&self.ledger, &job.request.shape, job.request.nodes);
        let allocation = self.place(&job)?;
        let (charge, mut plan) = (self.charge_for(&job), Plan::default());
        self.start(job, charge, allocation, &mut plan);
        plan.starts.pop().map(|(_, allocation)| allocation)
    }

    /// Books a job that is already running.
    pub fn adopt(
        &mut self,
        job: Job,
        allocation: Allocation,
        started: Time,
    ) -> Result<(), Conflict> {
        self.advance(started);
        let (term, charge) = (job.term_from(started), self.charge_for(&job));
        self.ledger.book(job.id, job.user, &allocation, term)?;
        self.record_running(job, charge, allocation, term, false);
        Ok(())
    }

    /// Changes a running job's time limit, which counts from its start.
    pub fn set_time_limit(&mut self, id: JobId, limit: Duration) -> Result<(), Refusal> {
        let Some(running) = self.running.get(&id) else { return Ok(()) };
        self.check_time(&running.job, Some(limit))?;
        let gained = Term { start: running.term.end, end: running.term.start + limit };
        let mut reservations = self.reservations().iter().filter(|_| gained.end > gained.start);
        if let Some(reservation) =
            reservations.find(|it| it.is_broken_by(&running.job, &running.allocation, gained))
        {
            return Err(Refusal::IntoReservation(reservation.name.clone()));
        }
        if let Some(running) = self.running.get_mut(&id) {
            running.job.request.time_limit = Some(limit);
            running.term.end = if running.is_evicted { running.term.end } else { gained.end };
            self.ledger.set_end(id, &running.allocation, running.term.end);
        }
        Ok(())
    }

    /// Forgets a job, waiting or running, and frees what it held.
    pub fn remove(&mut self, id: JobId, now: Time) -> Option<Job> {
        self.advance(now);
        if let Some(running) = self.running.remove(&id) {
            self.ledger.release(id, &running.allocation);
            self.accounts.discharge(&running.charge, running.is_evicted, self.now);
            self.yielding.remove(&(running.priority, id));
            return Some(running.job);
        }
        if let Some(pinned) = self.pinned.extract_if(.., |pinned| pinned.job.id == id).next() {
            self.accounts.discharge(&pinned.charge, false, self.now);
            return Some(pinned.job);
        }
        self.backlog.remove(id, self.now).map(|waiting| waiting.job)
    }

    /// Frees what a running job held, and puts it back in the queue.
    pub fn requeue(&mut self, id: JobId, now: Time) -> bool {
        self.remove(id, now).map(|job| self.file(job)).is_some()
    }

    pub fn plan(&mut self, now: Time) -> Plan {
        self.advance(now);
        self.catch_up();
        self.let_time_pass();
        let mut plan = Plan::default();
        let earlier_claims = std::mem::take(&mut self.claims);
        self.promises = Promises::default();
        self.pass += 1;

        self.enforce_reservations(&mut plan);
        self.tend_pinned(&mut plan);
        Pass::new(self, &mut plan, earlier_claims).run();
        self.lately_freed = self.kept_nodes().collect();
        self.move_for_first_claim(&mut plan);
        plan
    }

    /// When to plan again even if nothing has happened.
    pub fn next_wake(&self) -> Option<Time> {
        let edges = self
            .reservations()
            .iter()
            .flat_map(|it| [it.term.start, it.term.end])
            .filter(|&edge| edge > self.now);
        edges.chain(self.spread_at.first().map(|&(time, _)| time)).chain(self.wake).min()
    }

    fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    fn wake_at(&mut self, time: Time) {
        self.wake = self.wake.into_iter().chain([time]).min();
    }

    /// Brings the indexes up to date with the ledger.
    fn catch_up(&mut self) {
        let changes = self.ledger.take_changes();
        for (&node, &change) in &changes {
            self.packer.update(&self.ledger, node);
            if change >= Change::Freed && !self.backlog.is_empty() {
                self.lately_freed.insert(node);
            }
        }
        if changes.values().any(|&change| change == Change::Rebuilt) {
            self.survey();
        }
    }

    /// Works out again what depends on the machines alone.
    fn survey(&mut self) {
        self.topology = Topology::new(&self.policy.topology, &self.ledger);
        self.catalogue = Catalogue::new(&self.ledger);
        let cards =
            self.ledger.nodes().iter().flat_map(|node| {
                (0..node.gpus().len()).map(|index| GpuId { node: node.id(), index })
            });
        let is_undescribed = |&id: &GpuId| {
            let status = self.ledger.gpu(id).status();
            status.geometry.is_none() && status.mig_mode != MigMode::Unsupported
        };
        self.undescribed_cards = cards.filter(is_undescribed).collect();
        for id in self.backlog.group_ids().collect::<Vec<_>>() {
            let refusal = self.refusal(&self.backlog.group(id).wish.request.clone());
            self.backlog.group_mut(id).refusal = refusal;
        }
        self.forget_failures();
    }

    /// Makes the next pass try every group afresh.
    fn forget_failures(&mut self) {
        self.pass += 2;
    }

    fn let_time_pass(&mut self) {
        let now = self.now;
        self.wake = None;
        self.fruitless_searches.retain(|_, again| *again > now);
        if self
            .calendar
            .reservations
            .extract_if(.., |reservation| reservation.term.end <= now)
            .count()
            > 0
        {
            self.forget_failures();
        }
        let is_due = |&(time, _): &(Time, JobId)| time <= now;
        let range = ..=(now, JobId(u64::MAX));
        let due: Vec<_> = self
            .overdue_at
            .extract_if(range, is_due)
            .chain(self.spread_at.extract_if(range, is_due))
            .collect();
        for (_, id) in due {
            if let Some(waiting) = self.backlog.remove(id, now) {
                self.file(waiting.job);
            }
        }
    }

    fn file(&mut self, mut job: Job) {
        if job.request.spread.prefer.is_some() {
            let gives_up = job.since + self.policy.prefer_for;
            if gives_up <= self.now || self.refusal(&job.request).is_some() {
                job.request.spread.prefer = None;
            } else {
                self.spread_at.insert((gives_up, job.id));
            }
        }
        let overdue = job.since + self.policy.patience();
        let mut length = Duration::ZERO;
        if self.policy.order == Order::Responsive && overdue > self.now {
            length = job.request.time_limit.unwrap_or(Duration::MAX);
            self.overdue_at.insert((overdue, job.id));
        }
        let (charge, refusal) = (self.charge_for(&job), self.refusal(&job.request));
        let priority = self.accounts.priority(&job, charge.queue);
        self.backlog.insert(job, charge, priority, length, refusal, self.now);
    }

    fn charge_for(&mut self, job: &Job) -> Charge {
        Charge::new(job, self.accounts.queue_or_new(&job.queue), self.catalogue.gpus(&job.request))
    }

    fn start(&mut self, job: Job, charge: Charge, allocation: Allocation, plan: &mut Plan) {
        let term = job.term_from(self.now);
        self.ledger
            .book(job.id, job.user, &allocation, term)
            .expect("placement uses only free room");
        for claim in self.claims.iter_mut().filter(|claim| term.end > claim.lent_until) {
            for part in &allocation {
                claim.places.entry(part.node).and_modify(|place| place.spare.exclude(part));
            }
        }
        plan.starts.push((job.id, allocation.clone()));
        self.record_running(job, charge, allocation, term, false);
    }

    fn record_running(
        &mut self,
        job: Job,
        charge: Charge,
        allocation: Allocation,
        term: Term,
        is_evicted: bool,
    ) {
        self.accounts.charge(&charge, self.now);
        if is_evicted {
            self.accounts.note_eviction(&charge, self.now);
        }
        let priority = self.accounts.priority(&job, charge.queue);
        if job.restartable || self.accounts.specs(charge.queue).any(|spec| spec.preemptible) {
            self.yielding.insert((priority, job.id));
        }
        self.running
            .insert(job.id, Running { job, charge, priority, allocation, term, is_evicted });
    }

    fn is_throttled(&self, job: &Job) -> bool {
        job.throttle
            .is_some_and(|throttle| self.accounts.running_in_array(throttle.array) >= throttle.most)
    }

    /// The first limit that `job` would pass, counting what is promised to the jobs ahead of it.
    fn exceeded(&self, job: &Job, charge: &Charge) -> Option<Gauge> {
        let end = job.term_from(self.now).end;
        let mut gauges = self.accounts.gauges(charge.queue, charge.user, charge.gpus);
        gauges.find(|gauge| {
            gauge.is_exceeded(
                self.promises
                    .ahead_of(job.id, end, gauge.limit)
                    .map(|promise| promise.amount)
                    .sum(),
            )
        })
    }
}
