//! A job's way from the queue to its end.

use std::time::Duration;

use berth_api::{Io, Job, JobState, Reason};
use berth_core::allocation::Allocation;
use berth_core::ids::{GpuId, JobId, UserId};
use berth_core::inventory::GpuStatus;
use berth_core::planner;
use berth_core::reason::{self, Refusal};
use berth_core::units::{Span, Time};
use berth_store::{JobRecord, Run, Stopping};
use nix::sys::signal::Signal;

use super::{Controller, LiveJob, booking, timestamp};
use crate::engine::{Booking, Event, Launch, Order, Outcome, RunId};

/// A job whose devices fail to be prepared this often in a row fails itself.
const MOST_SETBACKS: u32 = 10;

/// How a job ended.
pub(super) struct End {
    pub state: JobState,
    pub exit_code: Option<i32>,
    pub reason: Option<Reason>,
}

impl End {
    pub(super) fn new(
        state: JobState,
        exit_code: Option<i32>,
        code: &str,
        message: impl Into<String>,
    ) -> Self {
        Self { state, exit_code, reason: Some(Reason::new(code, message)) }
    }

    fn of(job: &Job, outcome: Outcome) -> Self {
        use JobState::{Cancelled, Failed, Lost, Succeeded, TimedOut};
        match outcome {
            Outcome::Exited { code } => Self {
                state: if code == 0 { Succeeded } else { Failed },
                exit_code: Some(code),
                reason: None,
            },
            Outcome::Signalled { signal } => match Signal::try_from(signal) {
                Ok(Signal::SIGINT) if job.io != Io::Batch => Self::new(
                    Cancelled,
                    Some(128 + signal),
                    "interrupted",
                    "interrupted from its terminal",
                ),
                known => {
                    let name = known
                        .map_or_else(|_| format!("signal {signal}"), |known| known.to_string());
                    Self::new(Failed, Some(128 + signal), "signal", format!("killed by {name}"))
                }
            },
            Outcome::TimedOut { code } => {
                let limit = Span(Duration::from_secs(job.request.time_limit_s.unwrap_or(0)));
                Self::new(
                    TimedOut,
                    Some(code),
                    "time_limit",
                    format!("reached its time limit of {limit}"),
                )
            }
            Outcome::Stopped { code } => Self::new(Cancelled, code, "cancelled", "cancelled"),
            Outcome::Abandoned { code } => {
                Self::new(Cancelled, code, "abandoned", "its `berth run` went away")
            }
            Outcome::Unrunnable { code, message } => {
                Self::new(Failed, Some(code), "not_started", message)
            }
            Outcome::NotLaunched { message } => Self::new(Failed, None, "launch_failed", message),
            Outcome::Lost => Self::new(
                Lost,
                None,
                "lost",
                "its supervisor vanished, as in a reboot, so its end is unknown",
            ),
        }
    }
}

impl Controller {
    pub(super) fn restore(&mut self, records: Vec<JobRecord>) {
        let mut bookings = Vec::new();
        for mut record in records {
            let (id, user) = (JobId(record.job.id), UserId(record.uid));
            let run = RunId { job: id, launch: record.launches };
            let job = record.job.request.settle().map(|request| planner::Job { id, user, request });
            let started = record.job.started_at.map_or(self.now, |at| Time(at.as_millisecond()));
            let stored_run = record.run.clone();
            self.jobs.insert(id, LiveJob { record, setbacks: 0 });
            match (job, stored_run) {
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
            return self.on_ended(run, Outcome::NotLaunched { message }, self.now);
        };
        self.engine.order(Order::Launch(Box::new(Launch {
            booking: Booking { run, user: UserId(record.uid), allocation },
            name: record.job.name.clone(),
            submission,
            time_limit: record.job.request.time_limit_s.map(Duration::from_secs),
            grace: self.config.jobs.grace,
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
                stored.stopping.get_or_insert(Stopping { state, reason });
                self.unsaved.stops.push(Order::Stop { run, grace });
            }
            None => self.finish(id, End { state, exit_code: None, reason: Some(reason) }, self.now),
        }
    }

    pub(super) fn on_event(&mut self, event: Event) {
        match event {
            Event::Started { run, uuids } => self.on_started(run, uuids),
            Event::Ended { run, outcome, at } => self.on_ended(run, outcome, at),
            Event::Gpu { gpu, status } => self.on_gpu(gpu, *status),
            Event::MigSwitched { gpu, result } => self.on_mig_switched(gpu, result),
        }
    }

    fn current_run(&self, run: RunId) -> Option<&Run> {
        let record = &self.jobs.get(&run.job)?.record;
        record.run.as_ref().filter(|_| record.launches == run.launch)
    }

    fn on_started(&mut self, run: RunId, uuids: Vec<String>) {
        if self.current_run(run).is_none() {
            return;
        }
        let job = &mut self.edit_lazily(run.job).job;
        job.state = JobState::Running;
        if uuids.len() == job.devices.len() {
            job.devices.iter_mut().zip(uuids).for_each(|(device, uuid)| device.uuid = uuid);
        }
        self.wake_waiters(run.job);
    }

    fn on_ended(&mut self, run: RunId, outcome: Outcome, at: Time) {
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
        // A job that ended by itself just as it was told to stop keeps its own result.
        let was_stopped = matches!(outcome, Outcome::Stopped { .. } | Outcome::NotLaunched { .. });
        let mut end = End::of(&live.record.job, outcome);
        if let Some(Stopping { state, reason }) = stopping.filter(|_| was_stopped) {
            (end.state, end.reason) = (state, Some(reason));
        }
        self.finish(run.job, end, at);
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
        let Some(job) = self.planner.remove(id) else {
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
        self.planner.remove(id);
        self.needs_plan = true;
        let record = self.edit(id);
        record.run = None;
        let job = &mut record.job;
        (job.state, job.exit_code, job.reason) = (end.state, end.exit_code, end.reason);
        job.ended_at = timestamp(at).max(job.started_at);
        self.wake_waiters(id);
    }
}
