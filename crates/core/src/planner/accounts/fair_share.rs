//! What each queue and user has lately had.

use std::time::Duration;

use super::{Accounts, QueueId};
use crate::ids::UserId;
use crate::units::Time;

/// What is held now counts as if it had been held this long already, so that a user who has just
/// been served gives way at once.
const HEAD_START: Duration = Duration::from_secs(3600);

/// Decayed GPU-seconds, which outlive a server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PastUse {
    pub queues: Vec<(String, f64)>,
    pub users: Vec<(UserId, f64)>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    past: f64,
    rate: f64,
    at: Time,
}

impl Usage {
    fn past_at(&self, now: Time, half_life: Duration) -> f64 {
        let mean_life = half_life.as_secs_f64() / std::f64::consts::LN_2;
        let kept = (-now.since(self.at).as_secs_f64() / mean_life).exp();
        self.past * kept + self.rate * mean_life * (1.0 - kept)
    }

    fn standing(&self, now: Time, half_life: Duration) -> f64 {
        self.past_at(now, half_life) + self.rate * HEAD_START.as_secs_f64()
    }

    pub fn change_rate(&mut self, by: f64, now: Time, half_life: Duration) {
        *self = Self {
            past: self.past_at(now, half_life),
            rate: (self.rate + by).max(0.0),
            at: now.max(self.at),
        };
    }
}

impl Accounts {
    pub fn user_standing(&self, user: UserId, now: Time) -> u64 {
        self.users.get(&user).map_or(0, |usage| usage.standing(now, self.half_life) as u64)
    }

    /// For each queue, its place in line: at each level, whoever has had least for its weight.
    pub fn queue_ranks(&self, now: Time) -> Vec<usize> {
        let standing = |id: QueueId| {
            let queue = self.queue(id);
            (queue.usage.standing(now, self.half_life) / queue.spec.weight) as u64
        };
        let path = |index| {
            self.lineage(QueueId(index))
                .map(standing)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect()
        };
        let paths: Vec<Vec<u64>> = (0..self.queues.len()).map(path).collect();
        let mut sorted: Vec<&Vec<u64>> = paths.iter().collect();
        sorted.sort_unstable();
        paths.iter().map(|path| sorted.partition_point(|other| *other < path)).collect()
    }

    pub fn past_use(&self, now: Time) -> PastUse {
        let past = |usage: &Usage| usage.past_at(now, self.half_life);
        PastUse {
            queues: self
                .queues
                .iter()
                .map(|queue| (queue.spec.name.clone(), past(&queue.usage)))
                .collect(),
            users: self.users.iter().map(|(&user, usage)| (user, past(usage))).collect(),
        }
    }

    /// `past` is as it stood at `at`. Nothing may have been charged yet.
    pub fn recall(&mut self, past: &PastUse, at: Time) {
        self.users =
            past.users.iter().map(|&(user, past)| (user, Usage { past, rate: 0.0, at })).collect();
        for (name, past) in &past.queues {
            if let Some(id) = self.queue_named(name) {
                self.queues[id.0].usage = Usage { past: *past, rate: 0.0, at };
            }
        }
    }
}
