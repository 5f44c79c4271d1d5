//! `wait`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use berth_api::{Job, JobState, Milestone};

use super::jobs::Several;
use crate::engine::Engine;
use crate::failure::{Exit, Failure};
use crate::output::note;
use crate::render::job::verdict;

/// How often it looks whether there is news for a terminal.
const LOOK_PERIOD: Duration = Duration::from_secs(5);

/// A terminal is told how a job stands. Anybody is told of a hold, which may never end.
#[derive(Default)]
struct Commentary {
    told: String,
}

impl Several {
    pub async fn wait(self) -> Exit {
        let engine = Engine::locate().await?;
        let mut jobs = Vec::new();
        if let Engine::Slurm(cluster) = &engine {
            let names = Vec::from_iter(self.names().map(|name| (name.id, name.index)));
            let (ids, mut commentary) = (cluster.ids(&names).await?, Commentary::default());
            jobs = cluster.wait_for_all(&ids, Milestone::Ended, |job| commentary.on(job)).await?;
        } else {
            // A mistyped number is better found now than after the jobs before it have ended.
            for name in self.names() {
                jobs.push(name.find(&engine).await?);
            }
        }
        for job in &mut jobs {
            if !job.state.is_final() {
                *job = await_end(&engine, job).await?;
            }
            if job.state != JobState::Succeeded {
                note(verdict(job));
            }
        }
        self.format.print(&jobs, |_| String::new())?;
        Ok(jobs.iter().map(Job::exit_status).find(|&status| status != 0).unwrap_or(0))
    }
}

impl Commentary {
    fn on(&mut self, job: &Job) {
        let news = verdict(job);
        if news != self.told && (job.state == JobState::Held || io::stderr().is_terminal()) {
            note(&news);
            self.told = news;
        }
    }
}

async fn await_end(engine: &Engine, job: &Job) -> Result<Job, Failure> {
    let (id, mut commentary) = (job.id, Commentary::default());
    if !io::stderr().is_terminal() {
        commentary.on(job);
    }
    let report = async {
        while io::stderr().is_terminal() {
            if let Some(job) = engine.job(id).await.ok().filter(|job| !job.state.is_final()) {
                commentary.on(&job);
            }
            tokio::time::sleep(LOOK_PERIOD).await;
        }
        std::future::pending().await
    };
    let ended = engine.patiently(async |engine| engine.wait(id, Milestone::Ended, false).await);
    tokio::select! {
        ended = ended => ended,
        never = report => never,
    }
}
