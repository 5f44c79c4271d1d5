//! `jobs`, `show`, `why`, `logs`, `wait` and `cancel`.

use std::io::{self, Write};

use berth_api::{JobState, Milestone};
use serde_json::json;

use crate::connection::Connection;
use crate::failure::{Exit, Failure};
use crate::output::{Format, note};
use crate::render;

#[derive(Debug, clap::Args)]
pub struct List {
    /// Include finished jobs
    #[arg(long, short)]
    all: bool,
    /// Only this user's
    #[arg(long, short)]
    user: Option<String>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct One {
    #[arg(value_parser = parse_id)]
    id: u64,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Several {
    #[arg(value_name = "ID", required = true, value_parser = parse_id, value_delimiter = ',')]
    ids: Vec<u64>,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Logs {
    #[arg(value_parser = parse_id)]
    id: u64,
    /// Go on until the job ends
    #[arg(long, short)]
    follow: bool,
}

pub fn parse_id(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "write a job's number, as `berth jobs` shows it")
}

impl List {
    pub async fn execute(self) -> Exit {
        let jobs =
            Connection::locate()?.client.jobs(self.all, self.user.as_deref(), self.limit).await?;
        if jobs.is_empty() && !self.format.json {
            note(if self.all {
                "no jobs"
            } else {
                "no job is waiting or running; --all shows finished ones"
            });
        }
        self.format.print(&jobs, |jobs| render::job::table(jobs))?;
        Ok(0)
    }
}

impl One {
    pub async fn show(self) -> Exit {
        self.format
            .print(&Connection::locate()?.client.job(self.id).await?, render::job::details)?;
        Ok(0)
    }

    pub async fn why(self) -> Exit {
        let job = Connection::locate()?.client.job(self.id).await?;
        let answer = json!({"id": job.id, "state": job.state, "reason": job.reason});
        self.format
            .print(&answer, |_| berth_text::printable(&render::job::verdict(&job)).into_owned())?;
        Ok(0)
    }
}

impl Several {
    pub async fn wait(self) -> Exit {
        let connection = Connection::locate()?;
        // A mistyped number is better found now than after the jobs before it have ended.
        let mut jobs = Vec::new();
        for &id in &self.ids {
            jobs.push(connection.client.job(id).await?);
        }
        for job in &mut jobs {
            if !job.state.is_final() {
                *job = connection
                    .patiently(async |client| client.wait(job.id, Milestone::Ended, false).await)
                    .await?;
            }
            if job.state != JobState::Succeeded {
                note(render::job::verdict(job));
            }
        }
        self.format.print(&jobs, |_| String::new())?;
        Ok(jobs.iter().map(berth_api::Job::exit_status).find(|&status| status != 0).unwrap_or(0))
    }

    /// One job that cannot be cancelled does not spare the others.
    pub async fn cancel(self) -> Exit {
        let client = Connection::resume()?.client;
        let (mut jobs, mut status) = (Vec::new(), 0);
        for id in self.ids {
            match client.cancel(id).await {
                Ok(job) => jobs.push(job),
                Err(error) if error.is_outage() => return Err(error.into()),
                Err(error) => status = status.max(Failure::from(error).report(1)),
            }
        }
        for job in
            jobs.iter().filter(|job| job.state.is_final() && job.state != JobState::Cancelled)
        {
            note(format!("job {} had already ended: {}", job.id, job.state.as_str()));
        }
        self.format.print(&jobs, |_| String::new())?;
        Ok(status)
    }
}

impl Logs {
    pub async fn execute(self) -> Exit {
        let connection = Connection::locate()?;
        let job = connection.client.job(self.id).await?;
        if !job.has_reached(Milestone::Started) {
            note(render::job::verdict(&job));
        }
        copy_log(&connection, self.id, self.follow).await?;
        Ok(0)
    }
}

pub async fn copy_log(connection: &Connection, id: u64, follow: bool) -> Result<(), Failure> {
    let mut offset = 0;
    let copied = connection.patiently(async |client| {
        let mut log = client.log(id, offset, follow).await?;
        while let Some(chunk) = log.next().await? {
            if let Err(error) = io::stdout().write_all(&chunk).and_then(|()| io::stdout().flush()) {
                return Ok(Err(error));
            }
            offset += chunk.len() as u64;
        }
        Ok(Ok(()))
    });
    Ok(copied.await??)
}
