//! Waiting, which on Slurm means asking again: ever more seldom, unless a job's files change.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use berth_api::{Job, Milestone, ProblemKind};
use tokio::time::sleep;

use crate::files::Name;
use crate::{Cluster, Result, refusal};

/// Between two requests of the controller.
const SHORTEST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(10);
/// So many requests may follow changes closely. After that, one in [`SUSTAINED`].
const BURST: u32 = 10;
const SUSTAINED: Duration = Duration::from_secs(2);
/// Jobs run on through an outage of the controller.
const PATIENCE: Duration = Duration::from_secs(3600);

impl Cluster {
    pub async fn wait(&self, id: u64, until: Milestone) -> Result<Job> {
        Ok(self.wait_for_all(&[id], until, |_| {}).await?.swap_remove(0))
    }

    /// Each round is one request for them all, and shows the first that is still awaited.
    pub async fn wait_for_all(
        &self,
        ids: &[u64],
        until: Milestone,
        mut show: impl FnMut(&Job),
    ) -> Result<Vec<Job>> {
        let mut reached: Vec<Option<Job>> = vec![None; ids.len()];
        let (mut pace, mut down_since) = (Pace::default(), None);
        let mut open = ids.to_vec();
        loop {
            let before = self.last_change(&open);
            match self.survey(&open).await {
                Ok(survey) => {
                    down_since = None;
                    open.clear();
                    for (&id, slot) in ids.iter().zip(&mut reached).filter(|(_, it)| it.is_none()) {
                        let job = survey.job(id)?;
                        if job.has_reached(until) {
                            *slot = Some(job);
                            continue;
                        }
                        if open.is_empty() {
                            show(&job);
                        }
                        open.push(id);
                    }
                }
                Err(error) if !error.is_outage() => return Err(error),
                Err(error) => match down_since {
                    None => {
                        (self.note)(
                            "Slurm's controller does not answer; waiting for it to come back",
                        );
                        down_since = Some(Instant::now());
                    }
                    Some(since) if since.elapsed() > PATIENCE => {
                        return Err(refusal(ProblemKind::Failed, error));
                    }
                    Some(_) => {}
                },
            }
            if open.is_empty() {
                return Ok(reached.into_iter().flatten().collect());
            }
            pace.rest(|| self.last_change(&open) > before).await;
        }
    }

    /// A wrapper writes as its job starts and ends. Only the last job is watched, as all must end.
    fn last_change(&self, ids: &[u64]) -> Option<SystemTime> {
        fs::metadata(self.files.runs(Name::numbered(*ids.last()?).id)).ok()?.modified().ok()
    }
}

struct Pace {
    interval: Duration,
    /// When the requests made so far would have been due at the sustained rate.
    paid_until: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self { interval: SHORTEST, paid_until: Instant::now() }
    }
}

impl Pace {
    async fn rest(&mut self, has_news: impl Fn() -> bool) {
        let start = Instant::now();
        sleep(self.least_rest(start)).await;
        while start.elapsed() < self.interval && !has_news() {
            sleep(SHORTEST).await;
        }
        self.interval = if has_news() { SHORTEST } else { LONGEST.min(self.interval * 3 / 2) };
    }

    fn least_rest(&mut self, now: Instant) -> Duration {
        self.paid_until = self.paid_until.max(now) + SUSTAINED;
        (self.paid_until - now).saturating_sub(SUSTAINED * BURST).max(SHORTEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_news_cannot_raise_the_rate() {
        let mut pace = Pace::default();
        let start = pace.paid_until;
        let end = (0..110).fold(start, |now, _| now + pace.least_rest(now));
        assert_eq!(end - start, SUSTAINED * 100);
    }
}
