//! What users ask to be done with jobs.

use std::os::unix::net::UnixStream;

use berth_api::{Job, JobState, Milestone, Problem, ProblemKind, Reason, UnfinishedJobs};
use berth_core::ids::JobId;
use tokio::sync::oneshot;

use super::{Controller, must_be_single};
use crate::caller::Caller;
use crate::engine::{Order, RunId};

impl Controller {
    /// Cancelling a job that has ended changes nothing.
    pub(crate) fn cancel(&mut self, caller: &Caller, id: JobId) -> Result<JobId, Problem> {
        let record = self.record(id)?;
        caller.must_own(&record)?;
        for member in self.members(id) {
            self.stop(
                member,
                JobState::Cancelled,
                Reason::new("cancelled", format!("cancelled by {}", caller.name)),
            );
        }
        Ok(id)
    }

    /// Takes no more jobs. Gives those that it cancelled.
    pub(crate) fn close(
        &mut self,
        caller: &Caller,
        unfinished: UnfinishedJobs,
    ) -> Result<Vec<JobId>, Problem> {
        let ids: Vec<JobId> = match unfinished {
            UnfinishedJobs::Refuse if !self.jobs.is_empty() => {
                return Err(Problem::new(ProblemKind::Conflict, "the server has unfinished jobs"));
            }
            UnfinishedJobs::Cancel => self.jobs.keys().copied().collect(),
            UnfinishedJobs::Leave | UnfinishedJobs::Refuse => Vec::new(),
        };
        self.is_closing = true;
        ids.into_iter().map(|id| self.cancel(caller, id)).collect()
    }

    pub(crate) fn watch(
        &mut self,
        id: JobId,
        until: Milestone,
    ) -> Result<oneshot::Receiver<Job>, Problem> {
        if until == Milestone::Started {
            self.claim(id);
        }
        let job = self.job(id)?;
        let (waiter, woken) = oneshot::channel();
        if job.has_reached(until) {
            waiter.send(job).ok();
        } else {
            let waiters = self.waiters.entry(id).or_default();
            waiters.retain(|(_, waiter)| !waiter.is_closed());
            waiters.push((until, waiter));
        }
        Ok(woken)
    }

    pub(super) fn wake_waiters(&mut self, id: JobId) {
        let Some(mut waiters) = self.waiters.remove(&id) else { return };
        let Ok(job) = self.job(id) else { return };
        for (_, waiter) in waiters.extract_if(.., |(until, _)| job.has_reached(*until)) {
            waiter.send(job.clone()).ok();
        }
        if !waiters.is_empty() {
            self.waiters.insert(id, waiters);
        }
    }

    /// The run to which `caller` may connect.
    pub(crate) fn running(&self, caller: &Caller, id: JobId) -> Result<RunId, Problem> {
        let record = self.record(id)?;
        caller.must_own(&record)?;
        must_be_single(&record.job)?;
        if record.job.state != JobState::Running {
            let message = format!("job {id} is not running; it is {}", record.job.state.as_str());
            return Err(Problem::new(ProblemKind::Conflict, message));
        }
        Ok(RunId { job: id, launch: record.launches })
    }

    pub(crate) fn connect(&self, run: RunId, client: UnixStream) {
        self.engine.order(Order::Connect { run, client });
    }
}
