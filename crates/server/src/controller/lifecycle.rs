//! A job's way from the queue to its end.

use std::time::Duration;

use berth_api::{Io, JobState, Reason};
use berth_core::allocation::Allocation;
use berth_core::ids::{GpuId, JobId, UserId};
use berth_core::inventory::GpuStatus;
use berth_core::planner;
use berth_core::reason::{self, Refusal};
use berth_core::units::Time;
use berth_store::{JobRecord, Run, Stopping};

use super::ending::{End, over_limit};
use super::{Controller, LiveJob, booking, timestamp};
use crate::engine::{Booking, Event, Launch, Memory, Order, Outcome, ReadyDevice, RunId};

/// A job whose devices fail to be prepared this often in a row fails itself.
const MOST_SETBACKS: u32 = 10;

/// A job that keeps meeting faults is probably their cause.
const MOST_RESTARTS: u32 = 5;

const GPU_FAULT: &str = "gpu_fault";

impl Controller {
    pub(super) fn restore(&mut self, records: Vec<JobRecord>) {
        let mut bookings = Vec::new();
        for mut record in records {
            let (id, user) = (JobId(record.job.id), UserId(record.uid));
            let run = RunId { job: id, launch: record.launches };
            let since = record.job.submitted_at.map_or(self.now, |at| Time(at.as_millisecond()));
            let job = record
                .job
                .request
                .settle()
                .map(|request| planner::Job::new(id, user, request, since));
            let started = record.job.started_at.map_or(self.now, |at| Time(at.as_millisecond()));
            let (stored_run, io) = (record.run.clone(), record.job.io);
            self.jobs.insert(id, LiveJob { record, setbacks: 0 });
            match (job, stored_run) {
                (Ok(job), None) if io == Io::Pipes => drop(self.unclaimed.insert(id, job)),
                (Ok(job), None) => self.planner.enqueue(job),
                (Err(error), None) => {
                    self.finish(
                        id,
                        End::new(JobState::Failed, None, "invalid", error.to_string()),
                        self.now,
                    );
                }
                (job, Some(stored)) => {
                    let mut allocation = booking::from_stored(self.planner.ledger(), &stored.parts);
                    if !job.is_ok_and(|job| {
                        self.planner.adopt(job, allocation.clone(), started).is_ok()
                    }) {
                        tracing::warn!("job {id} runs on devices that are no longer as they were");
                        allocation.clear();
                    }
                    bookings.push(Booking { run, user, allocation });
                    let stop = Order::Stop { run, grace: self.config.jobs.grace };
                    self.unsaved.stops.extend(stored.stopping.map(|_| stop));
                }
            }
        }
        self.engine.order(Order::Adopt(bookings));
    }

    /// Somebody waits for the job again, so it may be worth a GPU.
    pub(super) fn claim(&mut self, id: JobId) {
        if let Some(job) = self.unclaimed.remove(&id) {
            self.planner.enqueue(job);
            self.needs_plan = true;
        }
    }

    pub(super) fn abandon_unclaimed(&mut self) {
        for id in std::mem::take(&mut self.unclaimed).into_keys() {
            self.finish(
                id,
                End::of(&self.jobs[&id].record.job, Outcome::Abandoned { code: None }),
                self.now,
            );
        }
    }

    pub(super) fn reconcile(&mut self) {
        self.last_reconciled = self.now;
        let booking = |(job, allocation): (&planner::Job, &Allocation)| Booking {
            run: RunId { job: job.id, launch: self.jobs[&job.id].record.launches },
            user: job.user,
            allocation: allocation.clone(),
        };
        self.engine.order(Order::Reconcile(self.planner.running().map(booking).collect()));
    }

    pub(super) fn record_start(&mut self, id: JobId, allocation: &Allocation) {
        let ledger = self.planner.ledger();
        let parts = allocation.iter().map(|part| booking::to_stored(ledger, part)).collect();
        let devices = allocation.iter().flat_map(|part| booking::devices(ledger, part)).collect();
        let hosts = allocation.iter().map(|part| booking::host(ledger, part)).collect();
        let started_at = timestamp(self.now);
        let record = self.edit(id);
        record.launches += 1;
        record.run = Some(Run { parts, stopping: None });
        (record.job.devices, record.job.hosts, record.job.started_at) =
            (devices, hosts, started_at);
    }

    pub(super) fn launch(&mut self, id: JobId, allocation: Allocation) {
        let record = &self.jobs[&id].record;
        let run = RunId { job: id, launch: record.launches };
        let Ok(Some(submission)) = self.store.submission(id.0) else {
            let message = "its command cannot be read from the database".into();
            return self.on_ended(run, Outcome::NotLaunched { message }, None, self.now);
        };
        self.engine.order(Order::Launch(Box::new(Launch {
            booking: Booking { run, user: UserId(record.uid), allocation },
            name: record.job.name.clone(),
            submission,
            time_limit: record.job.request.time_limit_s.map(Duration::from_secs),
            grace: self.config.jobs.grace,
            restarts: record.job.restarts,
            output: super::requests::output_path(&self.home, record),
        })));
    }

    /// Ends a waiting job at once, and tells a running one to end.
    pub(super) fn stop(&mut self, id: JobId, state: JobState, reason: Reason) {
        let grace = self.config.jobs.grace;
        let record = self.edit(id);
        let run = RunId { job: id, launch: record.launches };
        match &mut record.run {
            Some(stored) => {
                // The first decision stands, unless it was only to run the job again.
                if stored.stopping.as_ref().is_none_or(|earlier| !earlier.state.is_final()) {
                    stored.stopping = Some(Stopping { state, reason });
                }
                self.unsaved.stops.push(Order::Stop { run, grace });
            }
            None => self.finish(id, End { state, exit_code: None, reason: Some(reason) }, self.now),
        }
    }

    pub(super) fn on_event(&mut self, event: Event) {
        match event {
            Event::Started { run, devices } => self.on_started(run, devices),
            Event::Ended { run, outcome, exhausted, at } => {
                self.on_ended(run, outcome, exhausted, at)
            }
            Event::Fault { gpu, runs, message } => self.on_fault(gpu, runs, &message),
            Event::OverLimit { run, used, limit } if self.current_run(run).is_some() => {
                self.stop(run.job, JobState::Failed, over_limit(used, limit));
            }
            Event::OverLimit { .. } => {}
            Event::Gpu { gpu, status } => self.on_gpu(gpu, *status),
            Event::MigSwitched { gpu, result } => self.on_mig_switched(gpu, result),
        }
    }

    fn current_run(&self, run: RunId) -> Option<&Run> {
        let record = &self.jobs.get(&run.job)?.record;
        record.run.as_ref().filter(|_| record.launches == run.launch)
    }

    fn on_fault(&mut self, gpu: GpuId, mut runs: Vec<RunId>, message: &str) {
        tracing::warn!(
            "GPU {} of {}: {message}",
            gpu.index,
            self.planner.ledger().node(gpu.node).spec().name
        );
        runs.retain(|&run| self.current_run(run).is_some());
        for run in runs {
            let state =
                if self.may_restart(run.job) { JobState::Pending } else { JobState::Failed };
            self.stop(
                run.job,
                state,
                Reason::new(GPU_FAULT, format!("GPU {}: {message}", gpu.index)),
            );
        }
    }

    fn may_restart(&self, id: JobId) -> bool {
        let job = &self.jobs[&id].record.job;
        job.restartable && job.restarts < MOST_RESTARTS
    }

    fn on_started(&mut self, run: RunId, ready: Vec<ReadyDevice>) {
        if self.current_run(run).is_none() {
            return;
        }
        let job = &mut self.edit_lazily(run.job).job;
        job.state = JobState::Running;
        if ready.len() == job.devices.len() {
            for (device, ready) in job.devices.iter_mut().zip(ready) {
                (device.uuid, device.limit) = (ready.uuid, Some(ready.limit));
            }
        }
        self.wake_waiters(run.job);
    }

    fn on_ended(&mut self, run: RunId, outcome: Outcome, exhausted: Option<Memory>, at: Time) {
        self.unsaved.ended_runs.push(run);
        let Some(stopping) = self.current_run(run).map(|stored| stored.stopping.clone()) else {
            return;
        };
        let Some(live) = self.jobs.get_mut(&run.job) else { return };
        if let (Outcome::NotLaunched { message }, None) = (&outcome, &stopping) {
            tracing::warn!("job {} was not launched: {message}", run.job);
            live.setbacks += 1;
            if live.setbacks < MOST_SETBACKS {
                return self.requeue(run.job);
            }
        }
        // A job that ended by itself just as it was told to stop keeps its own result, unless that
        // is the failure which a fault has caused.
        let was_stopped = matches!(
            outcome,
            Outcome::Stopped { .. } | Outcome::NotLaunched { .. } | Outcome::Lost
        );
        let mut end = End::of(&live.record.job, outcome);
        end.blame(&live.record.job, exhausted);
        match stopping {
            Some(Stopping { state, reason })
                if was_stopped || (end.state == JobState::Failed && reason.code == GPU_FAULT) =>
            {
                (end.state, end.reason) = (state, Some(reason));
            }
            _ if end.state == JobState::Lost && self.may_restart(run.job) => {
                end.state = JobState::Pending
            }
            _ => {}
        }
        if end.state.is_final() {
            return self.finish(run.job, end, at);
        }
        self.edit(run.job).job.restarts += 1;
        self.requeue(run.job);
    }

    fn on_gpu(&mut self, gpu: GpuId, status: GpuStatus) {
        let is_new_geometry = self.planner.ledger().gpu(gpu).status().geometry != status.geometry;
        self.planner.ledger_mut().observe(gpu, status);
        self.needs_plan = true;
        if !is_new_geometry {
            return;
        }
        // These were accepted on trust, before the card had described its profiles.
        let mig_jobs = self.jobs.iter().filter(|(_, live)| live.record.job.request.mig.is_some());
        let refused = mig_jobs.filter_map(|(&id, _)| match self.planner.why(id)? {
            reason @ reason::Reason::Impossible(Refusal::UnknownProfile { .. }) => {
                Some((id, reason))
            }
            _ => None,
        });
        for (id, reason) in refused.collect::<Vec<_>>() {
            self.stop(id, JobState::Failed, reason.into());
        }
    }

    /// Puts a job that has devices back in the queue, in its old place.
    pub(super) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.planner.remove(id, self.now) else {
            let end = End::new(
                JobState::Failed,
                None,
                "launch_failed",
                "its devices are no longer there",
            );
            return self.finish(id, end, self.now);
        };
        self.planner.enqueue(job);
        self.needs_plan = true;
        let record = self.edit(id);
        record.run = None;
        record.job.state = JobState::Pending;
        (record.job.devices, record.job.hosts, record.job.started_at) = Default::default();
    }

    pub(super) fn finish(&mut self, id: JobId, end: End, at: Time) {
        self.planner.remove(id, self.now);
        self.unclaimed.remove(&id);
        self.needs_plan = true;
        let record = self.edit(id);
        record.run = None;
        let job = &mut record.job;
        (job.state, job.exit_code, job.reason) = (end.state, end.exit_code, end.reason);
        job.ended_at = timestamp(at).max(job.started_at);
        self.wake_waiters(id);
    }
}
