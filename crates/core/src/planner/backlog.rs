//! The waiting jobs, filed so that a pass need not look at each.
//!
//! A *lane* holds one user's jobs of one queue and priority, which keep their order whatever fair
//! share says. A *group* is all the jobs that ask for the same thing, so that one failure speaks
//! for them all. A *cell* is a lane's jobs of one group.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use super::accounts::{Charge, QueueId};
use super::group::{Group, Wish};
use super::{Job, Throttle};
use crate::ids::{JobId, UserId};
use crate::reason::Refusal;
use crate::units::{MilliGpus, Time};

#[derive(Debug, Clone, Default)]
pub(super) struct Backlog {
    jobs: BTreeMap<JobId, Waiting>,
    lanes: BTreeMap<LaneId, Lane>,
    group_ids: BTreeMap<Wish, GroupId>,
    groups: Vec<Group>,
    unused_groups: Vec<GroupId>,
}

#[derive(Debug, Clone)]
pub(super) struct Waiting {
    pub job: Job,
    pub charge: Charge,
    pub lane: LaneId,
    pub cell: CellId,
    pub turn: Turn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId {
    pub queue: QueueId,
    pub user: UserId,
    pub priority: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CellId {
    pub group: GroupId,
    pub throttle: Option<Throttle>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupId(pub usize);

/// A job's place in its lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    /// Zero, unless shorter jobs go first.
    pub length: Duration,
    pub since: Time,
    pub job: JobId,
}

#[derive(Debug, Clone)]
pub(super) struct Lane {
    pub first: Turn,
    turns: BTreeSet<Turn>,
    /// When its first job became its first.
    pub led_since: Time,
    pub cells: BTreeMap<CellId, Cell>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Cell {
    /// With each job's time limit.
    turns: BTreeMap<Turn, Duration>,
    /// How many jobs have each time limit.
    pub limits: BTreeMap<Duration, usize>,
    pub shortest: Duration,
}

impl Cell {
    /// The first job after `after` whose time limit is at most `longest`.
    pub fn next(&self, after: Option<Turn>, longest: Duration) -> Option<Turn> {
        if self.shortest > longest {
            return None;
        }
        let mut later =
            self.turns.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        later.find(|(_, limit)| **limit <= longest).map(|(turn, _)| *turn)
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn get(&self, id: JobId) -> Option<&Waiting> {
        self.jobs.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.jobs.values()
    }

    pub fn lanes(&self) -> &BTreeMap<LaneId, Lane> {
        &self.lanes
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id.0]
    }

    pub fn group_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.groups[id.0]
    }

    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        self.group_ids.values().copied()
    }

    /// Every group's id is below this.
    pub fn group_id_limit(&self) -> usize {
        self.groups.len()
    }

    /// Takes over from `old`, which had the same jobs, how long each has led its lane.
    pub fn recall_leads(&mut self, old: &Self) {
        for lane in self.lanes.values_mut() {
            lane.led_since = old.lanes[&old.jobs[&lane.first.job].lane].led_since;
        }
    }

    /// `refusal` is kept if the job is the first of its group.
    pub fn insert(
        &mut self,
        job: Job,
        charge: Charge,
        priority: i32,
        length: Duration,
        refusal: Option<Refusal>,
        now: Time,
    ) {
        let limit = job.longest();
        let turn = Turn { length, since: job.since, job: job.id };
        let lane_id = LaneId { queue: charge.queue, user: job.user, priority };
        let cell_id =
            CellId { group: self.join_group(&job, charge.gpus, refusal), throttle: job.throttle };
        let lane = self.lanes.entry(lane_id).or_insert_with(|| Lane {
            first: turn,
            turns: BTreeSet::new(),
            led_since: job.since.min(now),
            cells: BTreeMap::new(),
        });
        lane.first = lane.first.min(turn);
        lane.turns.insert(turn);
        let cell = lane.cells.entry(cell_id).or_default();
        cell.turns.insert(turn, limit);
        *cell.limits.entry(limit).or_default() += 1;
        self.groups[cell_id.group.0].update(cell, lane_id, cell_id.throttle);
        self.jobs.insert(job.id, Waiting { job, charge, lane: lane_id, cell: cell_id, turn });
    }

    pub fn remove(&mut self, id: JobId, now: Time) -> Option<Waiting> {
        let waiting = self.jobs.remove(&id)?;
        let lane = self.lanes.get_mut(&waiting.lane)?;
        lane.turns.remove(&waiting.turn);
        if let Some(&next) = lane.turns.first().filter(|_| lane.first == waiting.turn) {
            (lane.first, lane.led_since) = (next, now);
        }
        let cell = lane.cells.get_mut(&waiting.cell)?;
        if let Entry::Occupied(mut count) = cell.limits.entry(cell.turns.remove(&waiting.turn)?) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        let group = &mut self.groups[waiting.cell.group.0];
        group.update(cell, waiting.lane, waiting.cell.throttle);
        if cell.turns.is_empty() {
            lane.cells.remove(&waiting.cell);
        }
        if lane.turns.is_empty() {
            self.lanes.remove(&waiting.lane);
        }
        if group.cells(Duration::MAX).next().is_none() {
            self.unused_groups.extend(self.group_ids.remove(&group.wish));
        }
        Some(waiting)
    }

    fn join_group(&mut self, job: &Job, gpus: MilliGpus, refusal: Option<Refusal>) -> GroupId {
        let wish = Wish::of(job);
        if let Some(&id) = self.group_ids.get(&wish) {
            return id;
        }
        let group = Group::new(wish.clone(), gpus, refusal);
        let id = self.unused_groups.pop().unwrap_or(GroupId(self.groups.len()));
        match self.groups.get_mut(id.0) {
            Some(unused) => *unused = group,
            None => self.groups.push(group),
        }
        self.group_ids.insert(wish, id);
        id
    }
}
