//! All the waiting jobs that ask for the same thing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::backlog::{Cell, LaneId};
use super::{Job, Throttle};
use crate::ids::UserId;
use crate::place::Ask;
use crate::reason::Refusal;
use crate::request::{DeviceKind, Request};
use crate::units::MilliGpus;

/// All about a job that decides where it fits, but for its time limit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Wish {
    pub request: Request,
    /// Matters only to a job that could join its user's GPU instances, or a reservation.
    user: Option<UserId>,
    pub reservation: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Group {
    pub wish: Wish,
    pub gpus: MilliGpus,
    pub refusal: Option<Refusal>,
    /// Its cells, by the shortest time limit in each.
    cells: BTreeSet<(Duration, LaneId, Option<Throttle>)>,
    /// The first of those limits.
    pub shortest: Duration,
    /// The last pass in which it was known to need one of the nodes that have lately been freed.
    pub stuck_in: u64,
}

impl Group {
    pub fn new(wish: Wish, gpus: MilliGpus, refusal: Option<Refusal>) -> Self {
        Self { wish, gpus, refusal, cells: BTreeSet::new(), shortest: Duration::MAX, stuck_in: 0 }
    }

    /// The cells that have a job whose time limit is at most `longest`.
    pub fn cells(&self, longest: Duration) -> impl Iterator<Item = (LaneId, Option<Throttle>)> {
        let short = self.cells.iter().take_while(move |(shortest, ..)| *shortest <= longest);
        short.map(|&(_, lane, throttle)| (lane, throttle))
    }

    /// Notes that one of its cells has gained or lost a job.
    pub fn update(&mut self, cell: &mut Cell, lane: LaneId, throttle: Option<Throttle>) {
        self.cells.remove(&(cell.shortest, lane, throttle));
        if let Some(&shortest) = cell.limits.keys().next() {
            cell.shortest = shortest;
            self.cells.insert((shortest, lane, throttle));
        }
        self.shortest = self.cells.first().map_or(Duration::MAX, |&(shortest, ..)| shortest);
    }
}

impl Wish {
    pub fn of(job: &Job) -> Self {
        let shares_instances =
            matches!(&job.request.shape.kind, DeviceKind::Mig(mig) if mig.ci_slices.is_some());
        Self {
            request: Request { time_limit: None, ..job.request.clone() },
            user: (shares_instances || job.reservation.is_some()).then_some(job.user),
            reservation: job.reservation.clone(),
        }
    }

    pub fn ask(&self) -> Ask<'_> {
        Ask { shape: &self.request.shape, user: self.user.unwrap_or(UserId(0)) }
    }
}
