//! `jobs`.

use berth_api::{Job, JobState};
use berth_core::policy::is_under;
use berth_core::words::{number_ranges, one_of};
use berth_dialects::slurm::report::JobSpec;

use crate::engine::Engine;
use crate::failure::{Exit, Failure};
use crate::job_name::{self, JobNames};
use crate::output::{Format, note, print};
use crate::render;
use crate::whose::Whose;

/// How many of the newest jobs a search of the history reads first. Each further look reads more.
const FIRST_LOOK: usize = 1024;
const STATES: [JobState; 8] = {
    use JobState::{Cancelled, Failed, Held, Lost, Pending, Running, Succeeded, TimedOut};
    [Pending, Held, Running, Succeeded, Failed, Cancelled, TimedOut, Lost]
};

#[derive(Debug, clap::Args)]
pub struct List {
    #[arg(value_name = "ID", help = job_name::SEVERAL)]
    named: Vec<JobNames>,
    /// Include finished jobs, as an ID, --failed and a finished --state do
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    whose: Whose,
    /// Only this queue's, and those of the queues below it
    #[arg(long, short)]
    queue: Option<String>,
    /// Only those of this name
    #[arg(long)]
    name: Option<String>,
    /// Only those in these states, as in pending,held
    #[arg(long, value_name = "STATE[,STATE]", value_delimiter = ',', value_parser = parse_state)]
    state: Vec<JobState>,
    /// Only those that ended without success: failed, cancelled, timed_out or lost
    #[arg(long, conflicts_with = "state")]
    failed: bool,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print only their numbers, for `cancel`, `hold`, `release` or `wait`
    #[arg(long, conflicts_with = "json")]
    ids: bool,
    /// Print only the indices of an array's elements, for `submit --array`
    #[arg(long, requires = "named", conflicts_with_all = ["json", "ids"])]
    indices: bool,
    #[command(flatten)]
    pub format: Format,
}

impl List {
    /// Whether it prints numbers, which mean nothing on another machine.
    pub fn is_bare(&self) -> bool {
        self.ids || self.indices
    }

    pub async fn execute(self) -> Exit {
        let engine = Engine::locate().await?;
        let jobs = self.select(&engine, &self.find_named(&engine).await?).await?;
        if jobs.is_empty() && !self.format.json {
            let is_narrowed = self.is_filtered() || !self.whose.is_everybodys();
            note(match (self.has_finished(), is_narrowed) {
                (true, true) => "no job matches",
                (true, false) => "no jobs",
                (false, true) => "no such job is waiting or running; --all shows finished ones",
                (false, false) => "no job is waiting or running; --all shows finished ones",
            });
        } else if self.ids {
            print(Vec::from_iter(jobs.iter().map(|job| job.id.to_string())).join("\n"))?;
        } else if self.indices {
            let mut indices = Vec::from_iter(jobs.iter().filter_map(|job| job.array_index));
            indices.sort_unstable();
            indices.dedup();
            print(number_ranges(indices))?;
        } else {
            self.format.print(&jobs, |jobs| render::job::table(jobs))?;
        }
        Ok(0)
    }

    /// Refuses a number that no job has.
    async fn find_named(&self, engine: &Engine) -> Result<Vec<JobSpec>, Failure> {
        let named = self.named.iter().flat_map(|names| &names.0);
        // There a user is a namespace, and a number is looked up only in the caller's own.
        if self.whose.user.is_some() && matches!(engine, Engine::Kubernetes(_)) {
            return Ok(named.cloned().collect());
        }
        let mut found = Vec::new();
        for spec in named {
            let job = engine.job(spec.id).await?;
            if self.indices && job.array.is_none() {
                return Err(Failure::BadInput(format!("--indices: job {} is no array", spec.id)));
            }
            found.push(JobSpec { id: job.id, ..spec.clone() });
        }
        Ok(found)
    }

    async fn select(&self, engine: &Engine, named: &[JobSpec]) -> Result<Vec<Job>, Failure> {
        let user = self.whose.name(engine).await?;
        let ids = Vec::from_iter(named.iter().map(|spec| spec.id));
        let list = async |limit| match engine {
            // Its listing leaves out native jobs.
            Engine::Slurm(cluster) if !ids.is_empty() => {
                Box::pin(cluster.jobs_around(&ids, user.as_deref())).await
            }
            _ => engine.jobs(self.has_finished(), user.as_deref(), limit).await,
        };
        if !self.is_filtered() {
            return Ok(list(self.limit).await?);
        }
        // Only a local server reads less for a limit, and its history may be very long.
        let can_stop_early = matches!(engine, Engine::Local(_))
            && self.has_finished()
            && (self.limit.is_some() || !named.is_empty());
        let oldest_named = ids.iter().copied().min();
        let mut look = can_stop_early.then_some(FIRST_LOOK);
        loop {
            let mut jobs = list(look).await?;
            let has_seen_all = look.is_none_or(|look| jobs.len() < look)
                || oldest_named.is_some_and(|oldest| jobs[0].id <= oldest);
            jobs.retain(|job| {
                self.admits(job) && (named.is_empty() || named.iter().any(|it| it.covers(job)))
            });
            let limit = self.limit.unwrap_or(usize::MAX);
            if has_seen_all || jobs.len() >= limit {
                return Ok(jobs.split_off(jobs.len().saturating_sub(limit)));
            }
            look = look.and_then(|look| look.checked_mul(8));
        }
    }

    fn has_finished(&self) -> bool {
        self.all
            || self.failed
            || !self.named.is_empty()
            || self.state.iter().any(|it| it.is_final())
    }

    /// Whether it asks for more than an engine can select.
    fn is_filtered(&self) -> bool {
        self.failed
            || self.queue.is_some()
            || self.name.is_some()
            || !(self.named.is_empty() && self.state.is_empty())
    }

    fn admits(&self, job: &Job) -> bool {
        let has_failed = job.state.is_final() && job.state != JobState::Succeeded;
        (has_failed || !self.failed)
            && (self.state.is_empty() || self.state.contains(&job.state))
            && self.queue.as_ref().is_none_or(|queue| is_under(&job.queue, queue))
            && self.name.as_ref().is_none_or(|name| *name == job.name)
    }
}

fn parse_state(text: &str) -> Result<JobState, String> {
    let found = STATES.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("choose {}", one_of(STATES.map(JobState::as_str))))
}
