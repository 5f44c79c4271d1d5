//! A job's log, which is those of its pods: run after run, and the ranks of each as their lines come.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures_util::AsyncBufReadExt;
use futures_util::future::try_join_all;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};

use super::errors::explain;
use super::{Cluster, Result};
use crate::manifest::{CONTAINER, JOB, Place};
use crate::rank::Rank;
use crate::resource::BerthJob;

const PAUSE: Duration = Duration::from_millis(500);

/// How much of each pod's log has been copied, so that a copy can be resumed.
#[derive(Debug, Default)]
pub struct Progress(BTreeMap<Place, Copied>);

#[derive(Debug, Default)]
struct Copied {
    bytes: usize,
    is_all: bool,
}

enum Stop {
    Reading(berth_api::client::ClientError),
    Writing(io::Error),
}

impl Cluster {
    /// The inner error is the writer's.
    pub async fn copy_log(
        &self,
        id: u64,
        follow: bool,
        Progress(progress): &mut Progress,
        write: impl Fn(&[u8]) -> io::Result<()>,
    ) -> Result<io::Result<()>> {
        loop {
            let job = self.find_single(id).await?;
            let pods = self.pods_with_logs(&job).await?;
            pods.keys().for_each(|&place| _ = progress.entry(place).or_default());
            let mut unread: Vec<_> = progress
                .iter_mut()
                .filter(|(at, it)| pods.contains_key(at) && !it.is_all)
                .collect();
            // Ranks that start late would otherwise go unread until the early ones have ended.
            let is_live = follow && job.state() == berth_api::JobState::Running;
            for run in unread.chunk_by_mut(|a, b| follow && a.0.launch == b.0.launch) {
                let copies = run.iter_mut().map(|(place, copied)| {
                    self.copy_pod(**place, &pods[*place], is_live, copied, &write)
                });
                match try_join_all(copies).await {
                    Ok(_) => {}
                    Err(Stop::Reading(error)) => return Err(error),
                    Err(Stop::Writing(error)) => return Ok(Err(error)),
                }
            }
            if !follow || job.state().is_final() {
                return Ok(Ok(()));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn pods_with_logs(&self, job: &BerthJob) -> Result<BTreeMap<Place, Rank>> {
        let own = ListParams::default().labels(&format!("{JOB}={}", job.id().unwrap_or(0)));
        let pods = self.pods.list(&own).await.map_err(explain)?;
        let has_log =
            |rank: &Rank| rank.begun_at.is_some() && Some(&rank.owner) == job.uid().as_ref();
        Ok(pods.iter().filter_map(Rank::of).filter(|(_, rank)| has_log(rank)).collect())
    }

    async fn copy_pod(
        &self,
        place: Place,
        rank: &Rank,
        follow: bool,
        copied: &mut Copied,
        write: &impl Fn(&[u8]) -> io::Result<()>,
    ) -> std::result::Result<(), Stop> {
        let params =
            LogParams { container: Some(CONTAINER.into()), follow, ..LogParams::default() };
        let mut log = match self.pods.log_stream(&place.name(), &params).await {
            Ok(log) => Box::pin(log),
            Err(kube::Error::Api(status)) if status.is_not_found() || rank.is_leaving() => {
                return Ok(());
            }
            Err(error) => return Err(Stop::Reading(explain(error))),
        };
        let (mut line, mut read) = (Vec::new(), 0);
        let broken = |error| Stop::Reading(explain(kube::Error::ReadEvents(error)));
        while log.read_until(b'\n', &mut line).await.map_err(broken)? > 0 {
            let news = line.get(copied.bytes.saturating_sub(read)..).unwrap_or_default();
            write(news).map_err(Stop::Writing)?;
            read += line.len();
            copied.bytes = copied.bytes.max(read);
            line.clear();
        }
        copied.is_all = rank.outcome.is_some();
        Ok(())
    }
}
