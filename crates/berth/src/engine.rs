//! The seam between the job commands and whatever holds the jobs.

use std::io;
use std::sync::Once;
use std::time::{Duration, Instant};

use berth_api::client::ClientError;
use berth_api::{
    Job, JobSignal, Milestone, Moment, Node, Queue, Site, Submission, TimelineQuery, Update, Usage,
    UsageQuery, Why,
};
use berth_kube_jobs::client::{Cluster, Progress};
use berth_kube_jobs::spec::Spec;
use berth_server::config::{Config, EngineName};
use berth_server::home::Home;
use tokio::net::UnixStream;

use crate::connection::{Connection, RETRY};
use crate::failure::Failure;
use crate::output::{note, pass_on};

/// How long a command that is waiting on a job waits for a server that has gone away.
const PATIENCE: Duration = Duration::from_secs(120);

pub enum Engine {
    Local(Connection),
    Kubernetes(Box<Cluster>),
    Slurm(Box<berth_slurm_jobs::Cluster>),
}

/// How far a job's log has been read: in its file, or on Kubernetes in each of its pods.
#[derive(Default)]
pub struct LogPlace {
    offset: u64,
    progress: Progress,
}

/// `BERTH_ENGINE`, or `engine` in `berth.toml`, or else Slurm if its site has set Berth up.
pub fn chosen() -> Result<EngineName, Failure> {
    match std::env::var_os("BERTH_ENGINE").filter(|name| !name.is_empty()) {
        Some(name) => EngineName::try_from(name.to_string_lossy().into_owned())
            .map_err(|mistake| Failure::BadInput(format!("BERTH_ENGINE: {mistake}"))),
        None => {
            let Ok(home) = Home::locate() else { return Ok(EngineName::Local) };
            let is_managed = || berth_slurm_link::Cluster::file_beside_slurm().is_some();
            let usual = || if is_managed() { EngineName::Slurm } else { EngineName::Local };
            Ok(Config::engine_in(home.config())?.unwrap_or_else(usual))
        }
    }
}

/// Checks all that needs no server or cluster. Gives the job as it will be listed.
pub fn settle(engine: EngineName, submission: &mut Submission) -> Result<Job, Failure> {
    match engine {
        EngineName::Local | EngineName::Slurm => Ok(submission.settle_on_hosts()?),
        EngineName::Kubernetes => {
            let job = submission.settle()?;
            // The cluster may have an image for a script that names none.
            let stand_in = submission.dialect.as_ref().map(|_| "default".into());
            let image = submission.image.clone().or(stand_in);
            let spec = Spec::of(&Submission { image, ..submission.clone() });
            let settled = spec.and_then(|spec| spec.settle()).map_err(Failure::BadInput)?;
            Ok(Job { image: job.image, ..settled })
        }
    }
}

/// Calls that every engine answers alike.
macro_rules! calls {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        pub async fn $name(&self, $($argument: $kind),*) -> Result<$answer, ClientError> {
            match self {
                Self::Local(local) => local.client.$name($($argument),*).await,
                Self::Kubernetes(cluster) => Box::pin(cluster.$name($($argument),*)).await,
                Self::Slurm(cluster) => Box::pin(cluster.$name($($argument),*)).await,
            }
        }
    )*};
}

impl Engine {
    pub async fn locate() -> Result<Self, Failure> {
        Self::named(chosen()?).await
    }

    /// For commands that act on a job: brings back the user's own server if it left any behind.
    pub async fn resume() -> Result<Self, Failure> {
        match chosen()? {
            EngineName::Local => Connection::resume().map(Self::Local),
            other => Self::named(other).await,
        }
    }

    pub async fn named(name: EngineName) -> Result<Self, Failure> {
        Ok(match name {
            EngineName::Local => Self::Local(Connection::locate()?),
            EngineName::Kubernetes => {
                Self::Kubernetes(Box::new(Box::pin(Cluster::connect(|text| note(text))).await?))
            }
            EngineName::Slurm => {
                Self::Slurm(Box::new(berth_slurm_jobs::Cluster::locate(|text| note(text))?))
            }
        })
    }

    calls! {
        jobs(all: bool, user: Option<&str>, limit: Option<usize>) -> Vec<Job>;
        job(id: u64) -> Job;
        element(array: u64, index: u32) -> Job;
        why(id: u64) -> Why;
        cancel(id: u64) -> Job;
        hold(id: u64) -> Job;
        release(id: u64) -> Job;
        update(id: u64, update: &Update) -> Job;
        nodes() -> Vec<Node>;
        site() -> Site;
        queues() -> Vec<Queue>;
        usage(query: &UsageQuery) -> Usage;
        timeline(query: &TimelineQuery) -> Vec<Moment>;
        requeue(id: u64) -> Job;
        signal(id: u64, signal: JobSignal) -> Job;
    }

    /// None, for a user who may see jobs but not nodes. The user is told so once.
    pub async fn visible_nodes(&self) -> Result<Vec<Node>, ClientError> {
        static TOLD: Once = Once::new();
        match self.nodes().await {
            Err(ClientError::Refused(problem))
                if problem.code == berth_api::ProblemKind::Forbidden =>
            {
                TOLD.call_once(|| note(format!("no GPUs are shown: {}", problem.message)));
                Ok(Vec::new())
            }
            answer => answer,
        }
    }

    pub async fn stream(&self, id: u64) -> Result<UnixStream, ClientError> {
        match self {
            Self::Local(local) => local.client.stream(id).await,
            Self::Kubernetes(cluster) => Box::pin(cluster.stream(id)).await,
            Self::Slurm(_) => Err(no_attaching_on_slurm()),
        }
    }

    /// The name under which the caller's jobs are listed.
    pub async fn user(&self) -> Result<String, ClientError> {
        if let Self::Kubernetes(cluster) = self {
            return Ok(cluster.user().to_owned());
        }
        Ok(berth_server::own_name())
    }

    pub async fn submit(&self, submission: &Submission) -> Result<Job, Failure> {
        match self {
            Self::Local(local) => local.submit(submission).await,
            Self::Kubernetes(cluster) => Ok(Box::pin(cluster.submit(submission)).await?),
            Self::Slurm(cluster) => Ok(Box::pin(cluster.submit(submission)).await?),
        }
    }

    /// With `or_cancel`, a local job is cancelled if this process dies while it waits.
    pub async fn wait(
        &self,
        id: u64,
        until: Milestone,
        or_cancel: bool,
    ) -> Result<Job, ClientError> {
        match self {
            Self::Local(local) => local.client.wait(id, until, or_cancel).await,
            Self::Kubernetes(cluster) => Box::pin(cluster.wait(id, until)).await,
            Self::Slurm(cluster) => Box::pin(cluster.wait(id, until)).await,
        }
    }

    /// All of it, to standard output.
    pub async fn copy_log(&self, id: u64, follow: bool) -> Result<(), Failure> {
        self.copy_log_from(id, &mut LogPlace::default(), follow, pass_on).await
    }

    pub async fn copy_log_from(
        &self,
        id: u64,
        LogPlace { offset, progress }: &mut LogPlace,
        follow: bool,
        write: impl Fn(&[u8]) -> io::Result<()> + Copy,
    ) -> Result<(), Failure> {
        let copied = self.patiently(async |engine| match engine {
            Self::Local(local) => {
                let mut log = local.client.log(id, *offset, follow).await?;
                while let Some(chunk) = log.next().await? {
                    if let Err(error) = write(&chunk) {
                        return Ok(Err(error));
                    }
                    *offset += chunk.len() as u64;
                }
                Ok(Ok(()))
            }
            Self::Kubernetes(cluster) => {
                Box::pin(cluster.copy_log(id, follow, progress, write)).await
            }
            Self::Slurm(cluster) => Box::pin(cluster.copy_log(id, follow, offset, write)).await,
        });
        Ok(copied.await??)
    }

    /// From about the last `bytes`, where the engine can skip the rest, until the job ends.
    pub async fn follow_log(
        &self,
        id: u64,
        bytes: u64,
        write: impl Fn(&[u8]),
    ) -> Result<(), ClientError> {
        let infallibly = |data: &[u8]| {
            write(data);
            Ok(())
        };
        match self {
            Self::Local(local) => {
                let mut log = local.client.log_tail(id, bytes).await?;
                while let Some(chunk) = log.next().await? {
                    write(&chunk);
                }
                Ok(())
            }
            Self::Kubernetes(cluster) => {
                let mut progress = Progress::default();
                Box::pin(cluster.copy_log(id, true, &mut progress, infallibly)).await.map(drop)
            }
            Self::Slurm(cluster) => {
                let mut offset = Box::pin(cluster.log_length(id)).await?.saturating_sub(bytes);
                Box::pin(cluster.copy_log(id, true, &mut offset, infallibly)).await.map(drop)
            }
        }
    }

    /// Repeats `call` through an outage, since jobs outlive their server.
    pub async fn patiently<T>(
        &self,
        mut call: impl AsyncFnMut(&Self) -> Result<T, ClientError>,
    ) -> Result<T, Failure> {
        let mut last_seen = None;
        loop {
            let error = match call(self).await {
                Err(error) if error.is_outage() => error,
                answer => return Ok(answer?),
            };
            if last_seen.is_none() {
                note("the server has gone away; waiting for it to come back");
            }
            let was_there = !matches!(error, ClientError::NoServer(_) | ClientError::Offline(_));
            let since = last_seen.filter(|_| !was_there).unwrap_or_else(Instant::now);
            if since.elapsed() > PATIENCE {
                return Err(error.into());
            }
            last_seen = Some(since);
            tokio::time::sleep(RETRY * 4).await;
        }
    }
}

pub fn no_attaching_on_slurm() -> ClientError {
    berth_slurm_jobs::refusal(
        berth_api::ProblemKind::Invalid,
        "on Slurm a terminal cannot be attached; `berth exec ID` opens a new shell in a running job",
    )
}
