//! `show`, `why`, `cancel`, `hold`, `release`, `update` and `queues`.

use berth_api::client::ClientError;
use berth_api::{Job, JobState};

use crate::engine::Engine;
use crate::failure::{Exit, Failure};
use crate::job_name::{self, JobName, JobNames};
use crate::output::{Format, note};
use crate::render;
use crate::request::remark_on;
use crate::terms::Terms;

#[derive(Debug, clap::Args)]
pub struct One {
    #[arg(help = job_name::ONE)]
    id: JobName,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Several {
    #[arg(value_name = "ID", required = true, help = job_name::SEVERAL)]
    ids: Vec<JobNames>,
    #[command(flatten)]
    pub(super) format: Format,
}

#[derive(Debug, clap::Args)]
#[command(mut_args = without_default)]
pub struct Update {
    #[arg(help = job_name::ONE)]
    id: JobName,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    terms: Terms,
}

impl One {
    pub async fn show(self) -> Exit {
        self.format.print(&self.id.find(&Engine::locate().await?).await?, render::job::details)?;
        Ok(0)
    }

    pub async fn why(self) -> Exit {
        let engine = Engine::locate().await?;
        let job = self.id.find(&engine).await?;
        self.format.print(&engine.why(job.id).await?, |why| render::scheduling::why(&job, why))?;
        Ok(0)
    }
}

impl Several {
    pub(super) fn names(&self) -> impl Iterator<Item = JobName> {
        self.ids.iter().flat_map(JobNames::each)
    }

    pub async fn cancel(self) -> Exit {
        self.change(Engine::cancel).await
    }

    pub async fn hold(self) -> Exit {
        self.change(Engine::hold).await
    }

    pub async fn release(self) -> Exit {
        self.change(Engine::release).await
    }

    /// One job that cannot be changed does not spare the others.
    async fn change(self, change: impl AsyncFn(&Engine, u64) -> Result<Job, ClientError>) -> Exit {
        let engine = Engine::resume().await?;
        let (mut jobs, mut status) = (Vec::new(), 0);
        for name in self.names() {
            match async { change(&engine, name.id(&engine).await?).await }.await {
                Ok(job) => jobs.push(job),
                Err(error) if error.is_outage() => return Err(error.into()),
                Err(error) => status = status.max(Failure::from(error).report(1)),
            }
        }
        let ended_by_itself = |job: &&Job| {
            job.state.is_final()
                && job.state != JobState::Cancelled
                && job.array.as_ref().is_none_or(|array| array.cancelled == 0)
        };
        for job in jobs.iter().filter(ended_by_itself) {
            let (name, state) = (render::job::listed_as(job), job.state.as_str());
            note(format!("job {name} had already ended: {state}"));
        }
        self.format.print(&jobs, |_| String::new())?;
        Ok(status)
    }
}

impl Update {
    pub async fn execute(self) -> Exit {
        let update = self.terms.update()?;
        if update == berth_api::Update::default() {
            return Err(Failure::BadInput("say what to change, as in --time 2h".into()));
        }
        let engine = Engine::resume().await?;
        let job = engine.update(self.id.id(&engine).await?, &update).await?;
        if update != update.while_running() {
            remark_on(&job.request);
        }
        self.format.print(&job, |_| String::new())?;
        Ok(0)
    }
}

pub async fn queues(format: Format) -> Exit {
    let engine = Engine::locate().await?;
    let queues = engine.queues().await?;
    match engine {
        Engine::Local(_) => {}
        Engine::Kubernetes(_) => {
            note("only your namespace's jobs are counted, and a share as a whole GPU")
        }
        Engine::Slurm(_) => {
            note("these are Slurm's partitions; native jobs count too, and shards as no GPU")
        }
    }
    format.print(&queues, |queues| render::scheduling::queues(queues))?;
    Ok(0)
}

/// What `update` is not given stays as it is, whatever a new job would get.
fn without_default(flag: clap::Arg) -> clap::Arg {
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    match help.split_once(" [default: ") {
        Some((meaning, _)) => flag.help(meaning.to_owned()),
        None => flag,
    }
}
