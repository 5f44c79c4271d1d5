//! `run`, `attach` and `exec`: the commands that join the user's terminal or pipes to a job.

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use berth_api::client::ClientError;
use berth_api::terminal::{Outcome, Session, Signals, is_in_front_of, relay};
use berth_api::{Io, Job, JobState, Milestone, OsText, ProblemKind, Reason};
use berth_core::words::one_of;
use berth_server::config::EngineName;

use crate::engine::{self, Engine};
use crate::failure::{Exit, Failure};
use crate::job_name::{self, JobName};
use crate::output::note;
use crate::request::{RequestFlags, check_first_word, remark_on};
use crate::{on_slurm, render};

#[derive(Debug, clap::Args)]
#[command(override_usage = "berth run [OPTIONS] -- COMMAND...")]
pub struct Run {
    /// The command and its arguments [default with --pty: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Give the job a terminal, which survives a dropped connection; Ctrl-P Ctrl-Q detaches
    #[arg(long)]
    pty: bool,
    /// Do not say what the job waits for or what it got
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    request: RequestFlags,
}

#[derive(Debug, clap::Args)]
pub struct Attach {
    /// The job's number [default: your only job with a terminal]
    id: Option<JobName>,
}

#[derive(Debug, clap::Args)]
pub struct Exec {
    #[arg(help = job_name::ONE)]
    id: JobName,
    /// Which of the job's nodes, counted from 0
    #[arg(long, default_value_t = 0)]
    rank: usize,
    /// The command [default: the job's shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub async fn execute(self) -> Exit {
        let has_own_terminal = self.pty;
        let status = self.submit_and_join().await?;
        if status == 128 + libc::SIGINT && !has_own_terminal {
            interrupt_the_shell();
        }
        Ok(status)
    }

    async fn submit_and_join(mut self) -> Exit {
        check_first_word(&self.command)?;
        let io = if self.pty { Io::Terminal } else { Io::Pipes };
        let chosen = engine::chosen()?;
        // An image may not have the user's shell.
        let is_on_hosts = chosen != EngineName::Kubernetes && !self.request.has_image();
        if self.pty && self.command.is_empty() && is_on_hosts {
            let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
            self.command.push(shell.unwrap_or_else(|| "/bin/sh".into()));
        }
        self.request.number_elements().await?;
        let mut submission = self.request.submission(chosen, self.command, None, io)?;
        engine::settle(chosen, &mut submission)?;
        let engine = Engine::named(chosen).await?;
        let mut signals = Signals::listen()?;
        let job = engine.submit(&submission).await?;
        remark_on(&job.request);
        follow(&engine, job, &mut signals, self.quiet).await
    }
}

/// Waits for a job that has just been submitted, and relays its streams until it ends.
pub async fn follow(engine: &Engine, job: Job, signals: &mut Signals, quiet: bool) -> Exit {
    if let Engine::Slurm(cluster) = engine {
        return on_slurm::attend(cluster, job, signals, quiet).await;
    }
    let (id, io) = (job.id, job.io);
    let has_terminal = io == Io::Terminal;
    if let Some(reason) = job.reason.filter(|reason| reason.code != Reason::STARTING && !quiet) {
        note(format!("job {id} waits: {}", reason.message));
    }

    let started =
        engine.patiently(async |engine| engine.wait(id, Milestone::Started, io == Io::Pipes).await);
    let job = tokio::select! {
        job = started => job?,
        signal = signals.next() => {
            // A terminal job keeps its place in the queue when the connection drops.
            if !(has_terminal && signal == libc::SIGHUP) {
                let cancelled = engine.cancel(id).await;
                // The next server drops a `run` that nobody comes back for.
                if has_terminal || !cancelled.as_ref().is_err_and(ClientError::is_outage) {
                    cancelled?;
                }
                note(format!("job {id} cancelled"));
            }
            return Ok(128 + signal);
        }
    };
    if !quiet && job.state == JobState::Running && (has_terminal || !job.devices.is_empty()) {
        note(format!("job {id} runs on {}", render::job::placement(&job)));
    }
    join(engine, id, signals).await
}

impl Attach {
    pub async fn execute(self) -> Exit {
        let engine = Engine::resume().await?;
        let id = match self.id {
            Some(name) => name.id(&engine).await?,
            None => only_terminal(&engine).await?,
        };
        let job = started(&engine, id).await?;
        if job.io != Io::Terminal {
            let id = job.id;
            return Err(Failure::BadInput(format!(
                "job {id} has no terminal; use `berth logs -f {id}` or `berth exec {id}`"
            )));
        }
        if job.state.is_final() {
            note(render::job::verdict(&job));
            return Ok(job.exit_status());
        }
        join(&engine, job.id, &mut Signals::listen()?).await
    }
}

impl Exec {
    pub async fn execute(self) -> Exit {
        let engine = Engine::resume().await?;
        let job = started(&engine, self.id.id(&engine).await?).await?;
        let command: Vec<_> = self.command.into_iter().map(OsText::from).collect();
        let (id, terminal) = (job.id, io::stdin().is_terminal() && io::stdout().is_terminal());
        if let Engine::Slurm(cluster) = &engine {
            return Ok(cluster.exec(&job, self.rank, &command, terminal).await?);
        }
        let session = Session::Exec { command, task: self.rank, terminal };
        match relay(engine.stream(id).await?, session, &mut Signals::listen()?).await? {
            Outcome::Ended { exit_code } => Ok(exit_code),
            Outcome::Detached => Ok(0),
            Outcome::Refused(message) => Err(Failure::Other(message)),
            Outcome::Dropped => Err(Failure::Other(format!("job {id} has ended"))),
        }
    }
}

/// A shell breaks out of a loop only if its child dies of the Ctrl-C, rather than exiting.
#[allow(unsafe_code)]
fn interrupt_the_shell() {
    use nix::unistd::{getpid, getsid};
    let terminal = std::fs::File::open("/dev/tty").ok();
    if terminal.and_then(is_in_front_of) == Some(true) && getsid(None) != Ok(getpid()) {
        // SAFETY: neither call touches memory, and no handler is left to run.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::raise(libc::SIGINT);
        }
    }
}

/// Whoever has lost a connection has often lost the job's number with it.
async fn only_terminal(engine: &Engine) -> Result<u64, Failure> {
    if let Engine::Slurm(_) = engine {
        return Err(engine::no_attaching_on_slurm().into());
    }
    let mut jobs = engine.jobs(false, Some(&engine.user().await?), None).await?;
    jobs.retain(|job| job.io == Io::Terminal);
    Err(Failure::BadInput(match &jobs[..] {
        [only] => return Ok(only.id),
        [] => "you have no job with a terminal; `berth run --pty` starts one".to_owned(),
        _ => format!("you have several terminals; name {}", one_of(jobs.iter().map(|job| job.id))),
    }))
}

async fn started(engine: &Engine, id: u64) -> Result<Job, Failure> {
    let job = engine.job(id).await?;
    if !job.has_reached(Milestone::Started)
        && job.reason.as_ref().is_none_or(|reason| reason.code != Reason::STARTING)
    {
        note(render::job::verdict(&job));
    }
    engine.patiently(async |engine| engine.wait(id, Milestone::Started, false).await).await
}

/// Relays the job's own streams until it ends or the user detaches.
async fn join(engine: &Engine, id: u64, signals: &mut Signals) -> Exit {
    let stream = engine.patiently(async |engine| match engine.stream(id).await {
        Err(ClientError::Refused(problem)) if problem.code == ProblemKind::Conflict => Ok(None),
        stream => stream.map(Some),
    });
    let outcome = match stream.await? {
        Some(stream) => Some(relay(stream, Session::Attach, signals).await?),
        None => None,
    };
    let job = match outcome {
        Some(Outcome::Refused(message)) => return Err(Failure::Other(message)),
        Some(Outcome::Detached) => {
            note(format!("job {id} goes on; `berth attach {id}` resumes it"));
            return Ok(0);
        }
        // The server adds why it ended, but the status stands without it.
        Some(Outcome::Ended { exit_code }) => {
            match engine.wait(id, Milestone::Ended, false).await {
                Ok(job) => job,
                Err(_) => return Ok(exit_code),
            }
        }
        Some(Outcome::Dropped) | None => {
            let ended =
                engine.patiently(async |engine| engine.wait(id, Milestone::Ended, false).await);
            let job = tokio::select! {
                job = ended => job?,
                signal = signals.next() => return Ok(128 + signal),
            };
            if outcome.is_none() && job.io == Io::Terminal {
                engine.copy_log(id, false).await?;
            }
            job
        }
    };
    Ok(conclude(&job))
}

/// Says why the job has ended, if that is news. Gives its status.
pub fn conclude(job: &Job) -> i32 {
    // The job's own streams have already told of these.
    let is_news = |reason: &Reason| !matches!(reason.code.as_str(), "not_started" | "interrupted");
    if job.reason.as_ref().is_some_and(is_news) && job.exit_code != Some(128 + libc::SIGPIPE) {
        note(render::job::verdict(job));
    }
    job.exit_status()
}
