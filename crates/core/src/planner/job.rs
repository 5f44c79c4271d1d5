//! A job as the planner knows it, and what the planner decides.

use std::time::Duration;

use crate::allocation::Allocation;
use crate::ids::{GpuId, JobId, UserId};
use crate::ledger::Term;
use crate::place::Ask;
use crate::policy::DEFAULT_QUEUE;
use crate::request::Request;
use crate::units::Time;

const MOST_MOVES: u32 = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    pub user: UserId,
    pub request: Request,
    pub queue: String,
    /// Higher goes first.
    pub priority: i32,
    /// When it became free to start. A job that is queued again keeps its time, and so its place.
    pub since: Time,
    /// Whether it may be stopped and run again, for a higher priority or to make room.
    pub restartable: bool,
    /// How often it has been moved to make room.
    pub moves: u32,
    /// Whether others may be evicted for it.
    pub may_evict: bool,
    /// Nothing evicts it.
    pub is_protected: bool,
    /// A service, whose end nobody should wait for.
    pub is_endless: bool,
    pub throttle: Option<Throttle>,
    /// The reservation to run in.
    pub reservation: Option<String>,
}

/// At most `most` of the jobs that name `array` run at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Throttle {
    pub array: JobId,
    pub most: usize,
}

/// What the engine should do. The planner has already booked the starts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub starts: Vec<(JobId, Allocation)>,
    /// Each keeps its devices until the planner is told that it has ended or been queued again.
    pub evictions: Vec<Eviction>,
    /// Idle cards on which to turn MIG on, because a job waits and their profiles are unknown.
    pub mig_probes: Vec<GpuId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Eviction {
    pub job: JobId,
    pub cause: EvictionCause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EvictionCause {
    #[error("preempted for job {0}, which has a higher priority")]
    Priority(JobId),
    #[error("preempted for job {0}, whose queue had lent it these GPUs")]
    Reclaim(JobId),
    #[error("moved to make room for job {0}")]
    Move(JobId),
    #[error("stopped for the reservation {0:?}")]
    Reservation(String),
}

impl Job {
    /// An ordinary job in the default queue.
    pub fn new(id: JobId, user: UserId, request: Request, since: Time) -> Self {
        Self {
            id,
            user,
            request,
            queue: DEFAULT_QUEUE.to_owned(),
            priority: 0,
            since,
            restartable: false,
            moves: 0,
            may_evict: true,
            is_protected: false,
            is_endless: false,
            throttle: None,
            reservation: None,
        }
    }

    pub(super) fn ask(&self) -> Ask<'_> {
        Ask { shape: &self.request.shape, user: self.user }
    }

    pub(super) fn longest(&self) -> Duration {
        self.request.time_limit.unwrap_or(Duration::MAX)
    }

    pub(super) fn is_movable(&self) -> bool {
        self.restartable && self.moves < MOST_MOVES && self.request.nodes == 1
    }

    /// From `start` to when it would end at the latest.
    pub(super) fn term_from(&self, start: Time) -> Term {
        Term { start, end: self.request.time_limit.map_or(Time::NEVER, |limit| start + limit) }
    }
}
