//! Each node in brief, so that a search of the whole cluster need not open its books.

use std::collections::BTreeMap;

use super::accounts::{Charge, QueueId};
use super::lifecycle::Running;
use crate::allocation::Grant;
use crate::ids::JobId;
use crate::ledger::NodeBook;
use crate::request::{DeviceKind, Shape};
use crate::units::Time;

#[derive(Debug, Clone, Default)]
pub(super) struct Roster {
    /// Cards that could be had whole now.
    pub idle: usize,
    /// When each card will have no job on it, soonest first.
    pub clear_at: Vec<Time>,
    pub first_end: Option<Time>,
    pub occupants: Vec<Occupant>,
    /// Those of its occupants, each once.
    pub classes: Vec<Class>,
    /// The pass during or after which it was drawn up.
    pub changed_in: u64,
}

/// What decides whether a job may be evicted from a node, and at what cost.
#[derive(Debug, Clone, Copy)]
pub(super) struct Occupant {
    pub job: JobId,
    pub charge: Charge,
    pub priority: i32,
    pub start: Time,
    /// The pass that started it.
    pub pass: u64,
    /// One bit for each card that it is on.
    pub cards: u64,
    pub has_whole_cards: bool,
    pub is_evicted: bool,
    pub is_protected: bool,
    pub is_movable: bool,
    /// Whether it gives way to higher priorities.
    pub yields: bool,
    pub names_reservation: bool,
}

/// Jobs that the same others may evict, but for what is particular to each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    pub priority: i32,
    pub queue: QueueId,
    pub yields: bool,
}

impl Occupant {
    pub fn class(&self) -> Class {
        Class { priority: self.priority, queue: self.charge.queue, yields: self.yields }
    }
}

impl Roster {
    pub fn new(node: &NodeBook, running: &BTreeMap<JobId, Running>, changed_in: u64) -> Self {
        let mut clear_at = vec![Time(i64::MIN); node.gpus().len()];
        let mut occupants = Vec::new();
        for (id, tenant) in node.tenants() {
            let (running, devices) = (&running[id], &tenant.part.devices);
            for device in devices {
                clear_at[device.gpu] = clear_at[device.gpu].max(tenant.term.end);
            }
            occupants.push(Occupant {
                job: *id,
                charge: running.charge,
                priority: running.priority,
                start: running.term.start,
                pass: running.pass,
                cards: devices.iter().fold(0, |cards, device| cards | card_bit(device.gpu)),
                has_whole_cards: devices.iter().any(|device| device.grant == Grant::Whole),
                is_evicted: running.is_evicted,
                is_protected: running.job.is_protected,
                is_movable: running.job.is_movable(),
                yields: running.yields,
                names_reservation: running.job.reservation.is_some(),
            });
        }
        clear_at.sort_unstable();
        let mut classes: Vec<Class> = occupants.iter().map(Occupant::class).collect();
        classes.sort_unstable();
        classes.dedup();
        Self {
            idle: node.room().gpus.iter().filter(|gpu| gpu.whole).count(),
            clear_at,
            first_end: node.tenants().values().map(|tenant| tenant.term.end).min(),
            occupants,
            classes,
            changed_in,
        }
    }
}

/// Cards past the 64th have none, which only makes a bound on their cost less tight.
pub(super) fn card_bit(index: usize) -> u64 {
    1u64.unbounded_shl(index as u32)
}

/// How many idle cards a node must have for `shape`.
pub(super) fn whole_cards(shape: &Shape) -> usize {
    if shape.kind == DeviceKind::Whole { shape.devices } else { 0 }
}
