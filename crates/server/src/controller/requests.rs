//! What users ask to be done with jobs.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use berth_api::{
    Job, JobState, Milestone, OsText, Problem, ProblemKind, Reason, Submission, UnfinishedJobs,
};
use berth_core::ids::{JobId, UserId};
use berth_core::planner;
use berth_store::JobRecord;
use tokio::sync::oneshot;

use super::{Controller, LiveJob, timestamp};
use crate::caller::Caller;
use crate::engine::{Order, RunId};
use crate::home::Home;

impl Controller {
    pub(crate) fn submit(
        &mut self,
        caller: &Caller,
        mut submission: Submission,
    ) -> Result<JobId, Problem> {
        if self.is_closing {
            return Err(Problem::new(ProblemKind::Unavailable, "the server is shutting down"));
        }
        if !crate::serve::serves_everyone() && caller.uid != rustix::process::geteuid().as_raw() {
            return Err(Problem::new(
                ProblemKind::Forbidden,
                "this server runs only its owner's jobs",
            ));
        }
        self.check_virtual_spec(submission.virtual_spec.as_deref())?;
        let (mut job, request) =
            submission.settle().map_err(|error| Problem::new(ProblemKind::Invalid, error))?;
        if job.request.compute_percent.is_some() && self.config.gpus.mps_pipe_directory.is_none() {
            let message = "MPS is not set up here; drop --mps, or set mps_pipe_directory under [gpus] in berth.toml";
            return Err(Problem::new(ProblemKind::NeverFits, message));
        }
        let id = JobId(self.last_id.0 + 1);
        let mut planned = planner::Job::new(id, UserId(caller.uid), request, self.now);
        self.planner
            .admit(&mut planned)
            .map_err(|refusal| Problem::new(ProblemKind::NeverFits, refusal))?;

        self.last_id = id;
        (job.id, job.user, job.submitted_at) = (id.0, caller.name.clone(), timestamp(self.now));
        let output = submission.output.as_ref().map(|pattern| {
            OsText::from(Path::new(&submission.directory).join(expand_output(pattern, &job)))
        });
        job.output = output.as_ref().map(|path| path.lossy().into_owned());
        let record = JobRecord { job, uid: caller.uid, output, ..JobRecord::default() };
        self.jobs.insert(id, LiveJob { record, setbacks: 0 });
        self.edit(id);
        self.unsaved.submissions.push((id, submission));
        self.planner.enqueue(planned);
        self.needs_plan = true;
        Ok(id)
    }

    fn check_virtual_spec(&self, wanted: Option<&str>) -> Result<(), Problem> {
        let Some(wanted) =
            wanted.filter(|&wanted| Some(wanted) != self.setup.virtual_spec.as_deref())
        else {
            return Ok(());
        };
        let actual = match &self.setup.virtual_spec {
            Some(spec) => format!("--virtual {spec}"),
            None => "this machine's own hardware".to_owned(),
        };
        let message = format!(
            "the server runs with {actual}, not --virtual {wanted}; `berth shutdown` stops it"
        );
        Err(Problem::new(ProblemKind::Invalid, message))
    }

    /// Cancelling a job that has ended changes nothing.
    pub(crate) fn cancel(&mut self, caller: &Caller, id: JobId) -> Result<JobId, Problem> {
        let record = self.record(id)?;
        caller.must_own(&record)?;
        if !record.job.state.is_final() {
            self.stop(
                id,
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

pub(crate) fn output_path(home: &Home, record: &JobRecord) -> PathBuf {
    record.output.as_ref().map_or_else(|| home.log(JobId(record.job.id)), PathBuf::from)
}

fn expand_output(pattern: &OsText, job: &Job) -> OsText {
    let mut path = Vec::new();
    let mut rest = pattern.as_bytes();
    while let Some((&byte, tail)) = rest.split_first() {
        let replacement = match (byte, tail.first()) {
            (b'%', Some(b'j')) => Some(job.id.to_string()),
            (b'%', Some(b'x')) => Some(job.name.replace('/', "_")),
            (b'%', Some(b'%')) => Some("%".to_owned()),
            _ => None,
        };
        path.extend(replacement.as_ref().map_or(&[byte][..], String::as_bytes));
        rest = &tail[usize::from(replacement.is_some())..];
    }
    path.into()
}
