//! What if: the changes that `sim replay` sets beside the unchanged run.

use berth_core::policy::{Policy, QueueSpec};
use berth_core::units::MilliGpus;
use berth_core::words::{all_of, count, one_of};
use berth_sim::MOST_GPUS;
use berth_sim::replay::Replay;

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Changes, shown beside the unchanged run")]
pub struct Changes {
    /// Add nodes of the commonest kind, with this many GPUs in all
    #[arg(long, value_name = "N", value_parser = parse_gpus)]
    add_gpus: Option<usize>,
    /// Guarantee a queue this many GPUs
    #[arg(long, value_name = "QUEUE=GPUS", value_parser = parse_quota)]
    quota: Vec<(String, MilliGpus)>,
    /// Let a queue have at most this many GPUs
    #[arg(long, value_name = "QUEUE=GPUS", value_parser = parse_quota)]
    cap: Vec<(String, MilliGpus)>,
}

/// Jobs, machines and settings.
pub struct World {
    pub replay: Replay,
    pub policy: Policy,
}

impl Changes {
    /// The changed world and how it differs, unless it does not. `settings` are those of a named
    /// file, to take the place of the world's own.
    pub fn apply(
        &self,
        world: &World,
        settings: Option<(String, Policy)>,
    ) -> Result<Option<(World, String)>, Failure> {
        let (file, policy) = settings.unzip();
        let mut policy = world.replay.with_queues(policy.unwrap_or_else(|| world.policy.clone()));
        let mut words = Vec::from_iter(file.map(|file| format!("the settings in {file}")));
        words.extend(self.add_gpus.map(|gpus| count(gpus, "more GPU")));
        for (name, gpus) in &self.quota {
            queue(&mut policy, "--quota", name)?.guaranteed = Some(*gpus);
            words.push(format!("{name} guaranteed {}", count(gpus, "GPU")));
        }
        for (name, gpus) in &self.cap {
            queue(&mut policy, "--cap", name)?.most = Some(*gpus);
            words.push(format!("{name} capped at {}", count(gpus, "GPU")));
        }
        if words.is_empty() {
            return Ok(None);
        }
        let replay = world.replay.with_more_gpus(self.add_gpus.unwrap_or(0))?;
        Ok(Some((World { replay, policy }, all_of(words))))
    }
}

/// A parent that is only implied is spelt out, so that it can be changed.
fn queue<'a>(policy: &'a mut Policy, flag: &str, name: &str) -> Result<&'a mut QueueSpec, Failure> {
    let queues = &mut policy.queues;
    if let Some(place) = queues.iter().position(|queue| queue.name == name) {
        return Ok(&mut queues[place]);
    }
    if !queues.iter().any(|queue| queue.name.starts_with(&format!("{name}/"))) {
        let names = one_of(queues.iter().map(|queue| &queue.name));
        return Err(Failure::BadInput(format!(
            "{flag}: no queue is named {name:?}; choose {names}"
        )));
    }
    Ok(queues.push_mut(QueueSpec::named(name)))
}

pub fn parse_gpus(text: &str) -> Result<usize, String> {
    let gpus = text.trim().parse().ok().filter(|gpus| (1..=MOST_GPUS).contains(gpus));
    gpus.ok_or_else(|| format!("write a number of GPUs from 1 to {MOST_GPUS}"))
}

fn parse_quota(text: &str) -> Result<(String, MilliGpus), &'static str> {
    let quota = text.rsplit_once('=').and_then(|(name, gpus)| {
        let gpus: f64 = gpus.trim().parse().ok()?;
        let milli = MilliGpus((gpus * 1000.0).round() as u64);
        (0.0..=MOST_GPUS as f64).contains(&gpus).then(|| (name.trim().to_owned(), milli))
    });
    quota.ok_or("write a queue and a number of GPUs, as in vision=16")
}
