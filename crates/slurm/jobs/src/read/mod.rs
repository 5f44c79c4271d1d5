//! What has become of jobs: Slurm's word while it remembers them, and then their files'.

mod array;
mod doctor;
mod fate;
mod logs;
mod nodes;
mod numbers;
mod site;
mod survey;
mod sweep;
mod usage;
mod view;
mod wait;
mod waiting;

use std::collections::BTreeSet;

use berth_api::{Job, JobState, Why};
use berth_server::home::Home;
use berth_slurm_commands::{Error, Slurm, Which};
use berth_slurm_link::messages::Earlier;
use berth_slurm_link::{Client, LinkError};

pub(crate) use self::fate::Fates;
pub(crate) use self::survey::Survey;
use crate::errors::explain;
use crate::files::Name;
use crate::{Cluster, Result};

impl Cluster {
    /// Berth's unfinished jobs, or with `all` finished ones too; the newest `limit`, oldest first.
    pub async fn jobs(
        &self,
        all: bool,
        user: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<Job>> {
        // Listed before Slurm is asked, or a job submitted in between would seem to have vanished.
        let own = self.files.ids();
        let remembered = if all { own.clone() } else { BTreeSet::new() };
        let survey = self.survey_of(None, &remembered).await?;
        let kept = self.sweep(own, &survey);
        let mut ids: BTreeSet<u64> = survey.berths_jobs().collect();
        ids.extend(kept.into_iter().filter(|_| all));
        let mut jobs: Vec<Job> = ids.into_iter().flat_map(|id| survey.members(id)).collect();
        jobs.retain(|job| (all || !job.state.is_final()) && user.is_none_or(|it| it == job.user));
        if all {
            let which = Earlier { id: None, user: user.map(str::to_owned), limit };
            jobs.splice(..0, earlier_jobs(which).await);
        }
        Ok(jobs.split_off(jobs.len().saturating_sub(limit.unwrap_or(usize::MAX))))
    }

    /// Any job that Slurm has, Berth's or not, or one of the caller's from before the cluster.
    pub async fn job(&self, id: u64) -> Result<Job> {
        let found = self.survey(&[id]).await?.job(id);
        match found {
            Err(unknown) => earlier_job(id).await.ok_or(unknown),
            found => found,
        }
    }

    /// These jobs, Berth's or not, and all other elements of their arrays.
    pub async fn jobs_around(&self, ids: &[u64], user: Option<&str>) -> Result<Vec<Job>> {
        let survey = self.survey(ids).await?;
        let mut jobs = Vec::new();
        for id in BTreeSet::from_iter(ids.iter().map(|&id| Name::numbered(id).id)) {
            match survey.members(id) {
                unknown if unknown.is_empty() => jobs.extend(earlier_job(id).await),
                members => jobs.extend(members),
            }
        }
        jobs.retain(|job| user.is_none_or(|user| user == job.user));
        Ok(jobs)
    }

    /// The ids of jobs and of arrays' elements, for at most one request of the controller.
    pub async fn ids(&self, names: &[(u64, Option<u32>)]) -> Result<Vec<u64>> {
        let arrays = Vec::from_iter(names.iter().filter_map(|&(id, index)| index.and(Some(id))));
        if arrays.is_empty() {
            return Ok(names.iter().map(|&(id, _)| id).collect());
        }
        let survey = self.survey(&arrays).await?;
        let id = |&(id, index)| match index {
            Some(_) => Ok(survey.named(Name { id, index })?.id),
            None => Ok(id),
        };
        names.iter().map(id).collect()
    }

    pub async fn element(&self, array: u64, index: u32) -> Result<Job> {
        self.survey(&[array]).await?.named(Name { id: array, index: Some(index) })
    }

    pub async fn why(&self, id: u64) -> Result<Why> {
        let survey = self.survey(&[id]).await?;
        let job = match survey.job(id) {
            Ok(job) => job,
            Err(unknown) => earlier_job(id).await.ok_or(unknown)?,
        };
        let rows = survey.rows_of(Name::of(&job)).filter(|_| job.state == JobState::Pending);
        let expected_start = rows.filter_map(waiting::expected_start).min();
        let Job { state, reason, array, .. } = job;
        Ok(Why { id, state, reason, array, expected_start, ..Why::default() })
    }

    /// One request of the controller, however many jobs.
    pub(crate) async fn survey(&self, ids: &[u64]) -> Result<Survey<'_>> {
        let ids: BTreeSet<u64> = ids.iter().map(|&id| Name::numbered(id).id).collect();
        let own: Vec<_> = ids.iter().filter_map(|&id| self.files.submitted(id)).collect();
        let remembered = own.iter().map(|it| it.job.id).collect();
        let survey = self.survey_of(Some(ids.into_iter().collect()), &remembered).await?;
        own.iter().for_each(|submitted| self.remove_spent_order(submitted, &survey));
        Ok(survey)
    }

    /// `remembered` are wanted even if Slurm has forgotten them.
    async fn survey_of(
        &self,
        ids: Option<Vec<u64>>,
        remembered: &BTreeSet<u64>,
    ) -> Result<Survey<'_>> {
        let rows =
            ask(move |slurm| slurm.jobs(ids.as_deref().map_or(Which::All, Which::Ids))).await?;
        let mut survey = Survey::new(&self.files, rows);
        let keyed = survey.with_keys(remembered);
        if !keyed.is_empty() {
            // Without the server there is still all that Slurm knows.
            survey.add_views(ask_server(move |server| server.jobs(&keyed)).await);
        }
        Ok(survey)
    }
}

/// Those of a single server that the cluster grew from. Without Berth's server there are none.
async fn earlier_jobs(which: Earlier) -> Vec<Job> {
    let answer = ask_server(move |server| server.earlier_jobs(which)).await;
    answer.and_then(|jobs| jobs.ok()).unwrap_or_default()
}

async fn earlier_job(id: u64) -> Option<Job> {
    earlier_jobs(Earlier { id: Some(id), ..Earlier::default() }).await.pop()
}

/// A managed cluster's.
fn settings() -> std::result::Result<Option<berth_slurm_link::Cluster>, LinkError> {
    let usual = Home::locate().map(|home| home.config().to_owned()).unwrap_or_default();
    berth_slurm_link::Cluster::find(&usual)
}

pub(crate) fn is_managed() -> bool {
    matches!(settings(), Ok(Some(_)))
}

/// `None` on an unmodified cluster.
pub(crate) async fn ask_server<T: Send + 'static>(
    call: impl FnOnce(&Client) -> std::result::Result<T, LinkError> + Send + 'static,
) -> Option<std::result::Result<T, LinkError>> {
    let managed = settings().transpose()?;
    Some(aside(move || call(&managed?.client()?)).await)
}

pub(crate) async fn ask<T: Send + 'static>(
    call: impl FnOnce(Slurm) -> std::result::Result<T, Error> + Send + 'static,
) -> Result<T> {
    aside(|| call(Slurm::find()?)).await.map_err(explain)
}

/// Slurm's commands take many seconds to give up, and signals must be heard meanwhile.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}
