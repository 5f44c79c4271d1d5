//! Who goes first.

use std::cmp::Reverse;

use super::Planner;
use super::accounts::QueueId;
use super::backlog::{CellId, Lane, LaneId, Turn};
use crate::policy::Order;
use crate::units::MilliGpus;

/// Compared field by field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// Whether the job would take its queue past what is guaranteed.
    pub borrows: bool,
    priority: Reverse<i32>,
    /// The queue's place in line, then the user's recent use. `None` for a job that is overdue.
    fair_share: Option<(usize, u64)>,
    pub turn: Turn,
}

impl Rank {
    pub fn borrowing(self) -> Self {
        Self { borrows: true, ..self }
    }
}

/// How the queues stand until the next job starts.
pub(super) struct Ranking {
    places: Vec<usize>,
    owed: Vec<MilliGpus>,
}

impl Ranking {
    pub fn new(Planner { accounts, now, .. }: &Planner) -> Self {
        let owed = accounts.queue_ids().map(|queue| accounts.owed(queue)).collect();
        Self { places: accounts.queue_ranks(*now), owed }
    }

    /// The largest job that the queue could start without borrowing.
    pub fn owed(&self, queue: QueueId) -> MilliGpus {
        self.owed[queue.0]
    }

    /// No job in the lane ranks higher.
    pub fn of_lane(&self, planner: &Planner, id: LaneId, lane: &Lane) -> Rank {
        self.rank(planner, id, Some(lane), lane.first, MilliGpus::ZERO)
    }

    pub fn of_job(&self, planner: &Planner, lane: LaneId, cell: CellId, turn: Turn) -> Rank {
        let led = planner.backlog.lanes().get(&lane).filter(|lane| lane.first == turn);
        self.rank(planner, lane, led, turn, planner.backlog.group(cell.group).gpus)
    }

    /// `led` is the job's lane, if it is the first there.
    fn rank(
        &self,
        Planner { policy, accounts, now, .. }: &Planner,
        lane: LaneId,
        led: Option<&Lane>,
        turn: Turn,
        gpus: MilliGpus,
    ) -> Rank {
        let is_overdue =
            led.is_some_and(|lane| lane.led_since.max(turn.since) + policy.patience() <= *now);
        let standing = || (self.places[lane.queue.0], accounts.user_standing(lane.user, *now));
        Rank {
            borrows: self.owed(lane.queue) < gpus.max(MilliGpus(1)),
            priority: Reverse(lane.priority),
            fair_share: (policy.order == Order::Fair && !is_overdue).then(standing),
            turn,
        }
    }
}
