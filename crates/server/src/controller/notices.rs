//! When to tell the notification command, and what.

use std::time::Duration;

use berth_api::JobState;
use berth_core::ids::{GpuId, JobId};
use berth_core::units::{Span, Time};
use berth_core::words::count;
use berth_store::JobRecord;

use super::Controller;
use crate::notify::{Notice, Occasion};

impl Controller {
    /// An array speaks once, for all its elements.
    pub(super) fn tell_of_end(&mut self, id: JobId) {
        let job = &self.jobs[&id].record.job;
        let failed = job.array.as_ref().map_or(0, |array| array.failed);
        let is_failure =
            failed > 0 || !matches!(job.state, JobState::Succeeded | JobState::Cancelled);
        let event = if is_failure { Occasion::Failure } else { Occasion::End };
        if job.array_id.is_some() || !self.config.notify.wants(event) {
            return;
        }
        let cause = match (&job.reason, job.exit_code) {
            _ if failed > 0 => format!(": {} failed", count(failed, "element")),
            (Some(reason), _) => format!(": {}", reason.message),
            (None, Some(code @ 1..)) => format!(": exit status {code}"),
            (None, _) => String::new(),
        };
        let message = format!("job {id} ({}) ended as {}{cause}", job.name, job.state.as_str());
        self.unsaved.notices.push(Notice::of_job(event, job, message));
    }

    pub(super) fn tell_of_fault(&mut self, gpu: GpuId, message: &str) {
        let node = self.planner.ledger().node(gpu.node).spec().name.clone();
        let message = format!("GPU {} of {node}: {message}", gpu.index);
        tracing::warn!("{message}");
        if self.config.notify.wants(Occasion::GpuFault) {
            let (event, node, gpu) = (Occasion::GpuFault, Some(node), Some(gpu.index));
            self.unsaved.notices.push(Notice { event, message, job: None, node, gpu });
        }
    }

    /// To be called whenever [`Self::warning_time`] may have changed.
    pub(super) fn schedule_warning(&mut self, id: JobId) {
        let time = self.warning_time(&self.jobs[&id].record);
        self.warnings.extend(time.map(|time| (time, id)));
    }

    pub(super) fn cancel_warning(&mut self, id: JobId) {
        if let Some(time) = self.warning_time(&self.jobs[&id].record) {
            self.warnings.remove(&(time, id));
        }
    }

    pub(super) fn warn_of_limits(&mut self) {
        let due: Vec<_> =
            self.warnings.extract_if(..=(self.now, JobId(u64::MAX)), |_| true).collect();
        for (time, id) in due {
            let live = self.jobs.get(&id);
            if live.and_then(|live| self.warning_time(&live.record)) != Some(time) {
                continue;
            }
            let now = self.now;
            let record = self.edit(id);
            let Some((started, limit)) = term(record) else { continue };
            if let Some(run) = &mut record.run {
                run.warned_of_limit_s = Some(limit.as_secs());
            }
            let (name, left) = (&record.job.name, Span((started + limit).since(now)));
            let message = format!(
                "job {id} ({name}) reaches its time limit in {left}; `berth update {id} --time` extends it"
            );
            let notice = Notice::of_job(Occasion::TimeLimit, &record.job, message);
            self.unsaved.notices.push(notice);
        }
    }

    /// A short job is warned half-way. An array's elements would be too many.
    fn warning_time(&self, record: &JobRecord) -> Option<Time> {
        let (notify, run) = (&self.config.notify, record.run.as_ref()?);
        let (started, limit) = term(record)?;
        let is_wanted = notify.wants(Occasion::TimeLimit)
            && record.job.array_id.is_none()
            && run.stopping.is_none()
            && run.warned_of_limit_s != Some(limit.as_secs());
        is_wanted.then(|| started + (limit - notify.time_warning.min(limit / 2)))
    }
}

fn term(record: &JobRecord) -> Option<(Time, Duration)> {
    let started = Time(record.job.started_at?.as_millisecond());
    Some((started, Duration::from_secs(record.job.request.time_limit_s?)))
}
