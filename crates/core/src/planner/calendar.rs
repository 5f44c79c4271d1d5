//! Reservations: GPUs or nodes set aside for some users, or for nobody, over a span of time.

use std::collections::BTreeSet;

use super::{Job, Planner};
use crate::allocation::Part;
use crate::ids::{GpuId, JobId, NodeId, UserId};
use crate::ledger::{Ledger, NodeBook, Term};
use crate::place::Ask;
use crate::reason::Refusal;
use crate::request::Request;
use crate::room::{GpuRoom, Room};
use crate::units::Time;
use crate::words::all_of;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub name: String,
    pub term: Term,
    /// Who may run jobs in it; nobody, for maintenance.
    pub users: Vec<UserId>,
    /// By node.
    pub places: Vec<Reserved>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reserved {
    pub node: NodeId,
    /// The whole node, CPUs too, if absent.
    pub gpus: Option<Vec<usize>>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReserveError {
    #[error("there is already a reservation named {0:?}")]
    NameTaken(String),
    #[error("it overlaps the reservation {0:?}")]
    Overlap(String),
    #[error("running jobs may not have ended by then ({}); start later, or add --force to stop them when it begins", all_of(.0))]
    JobsInTheWay(Vec<JobId>),
    #[error("too few GPUs are in service and unreserved at that time")]
    NoRoom,
    #[error(transparent)]
    Impossible(Refusal),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Calendar {
    pub reservations: Vec<Reservation>,
}

impl Reservation {
    fn on(&self, node: NodeId) -> Option<&Reserved> {
        self.places.binary_search_by_key(&node, |place| place.node).ok().map(|at| &self.places[at])
    }

    pub fn covers(&self, gpu: GpuId) -> bool {
        self.on(gpu.node).is_some_and(|place| place.covers([gpu.index].into_iter()))
    }

    pub(super) fn shares_a_place_with(&self, other: &Self) -> bool {
        other.places.iter().any(|place| {
            self.on(place.node).is_some_and(|own| {
                place.gpus.as_ref().is_none_or(|gpus| own.covers(gpus.iter().copied()))
            })
        })
    }

    fn is_for(&self, job: &Job) -> bool {
        job.reservation.as_ref() == Some(&self.name) && self.users.contains(&job.user)
    }

    /// Whether `job`, holding `parts` over `term`, would be in its way.
    pub(super) fn is_broken_by(&self, job: &Job, parts: &[Part], term: Term) -> bool {
        let touches = |part: &Part| {
            self.on(part.node)
                .is_some_and(|place| place.covers(part.devices.iter().map(|device| device.gpu)))
        };
        !self.is_for(job) && self.term.overlaps(term) && parts.iter().any(touches)
    }
}

impl Reserved {
    fn covers(&self, mut gpus: impl Iterator<Item = usize>) -> bool {
        self.gpus.as_ref().is_none_or(|reserved| gpus.any(|gpu| reserved.contains(&gpu)))
    }

    /// Leaves of `room` only what is inside, or only what is outside.
    fn trim(&self, room: &mut Room, keep_inside: bool) {
        match &self.gpus {
            None if keep_inside => {}
            None => room.close(),
            Some(reserved) => {
                let gpus = room.gpus.iter_mut().enumerate();
                gpus.filter(|(index, _)| reserved.contains(index) != keep_inside)
                    .for_each(|(_, gpu)| *gpu = GpuRoom::default());
            }
        }
    }
}

impl Calendar {
    /// A job whose reservation has ended is a job like any other.
    pub fn of(&self, job: &Job) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.is_for(job))
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.reservations.iter().flat_map(|reservation| &reservation.places).map(|place| place.node)
    }

    /// The times at which what may run on `node` changes.
    pub fn edges(&self, node: NodeId) -> impl Iterator<Item = Time> {
        let here =
            self.reservations.iter().filter(move |reservation| reservation.on(node).is_some());
        here.flat_map(|reservation| [reservation.term.start, reservation.term.end])
    }

    /// Leaves of a node's `room` only what `job`, or one with no reservation, may have over `term`.
    pub fn trim(&self, room: &mut Room, node: NodeId, job: Option<&Job>, term: Term) {
        for reservation in &self.reservations {
            let is_own = job.is_some_and(|job| reservation.is_for(job));
            match reservation.on(node) {
                _ if is_own && term.start < reservation.term.start => room.close(),
                Some(place) if reservation.term.overlaps(term) => place.trim(room, is_own),
                None if is_own && reservation.term.overlaps(term) => room.close(),
                _ => {}
            }
        }
    }

    pub fn admit(&self, ledger: &Ledger, job: &Job) -> Result<(), Refusal> {
        let Some(name) = job.reservation.clone() else { return Ok(()) };
        let Some(reservation) = self.of(job) else {
            let own = self
                .reservations
                .iter()
                .filter(|reservation| reservation.users.contains(&job.user));
            return Err(Refusal::UnknownReservation {
                wanted: name,
                choices: own.map(|own| own.name.clone()).collect(),
            });
        };
        let fits = |place: &&Reserved| {
            let node = emptied(ledger.node(place.node), Time::NEVER);
            let mut room = node.room_if_in_service();
            place.trim(&mut room, true);
            job.ask().fits(node.spec(), &room)
        };
        let is_large_enough = reservation.places.iter().filter(fits).count() >= job.request.nodes;
        is_large_enough.then_some(()).ok_or(Refusal::ReservationTooSmall(name))
    }
}

/// A node without the jobs that will have ended by `time`.
fn emptied(node: &NodeBook, time: Time) -> NodeBook {
    let mut future = node.clone();
    future.release_ended(time);
    future
}

impl Planner {
    pub fn reservations(&self) -> &[Reservation] {
        &self.calendar.reservations
    }

    /// Finds whole GPUs that could be set aside over `term`, sparing running jobs if it can.
    pub fn find_reservable(
        &mut self,
        request: &Request,
        term: Term,
    ) -> Result<Vec<Reserved>, ReserveError> {
        self.catch_up();
        self.refusal(request).map_or(Ok(()), |refusal| Err(ReserveError::Impossible(refusal)))?;
        let ask = Ask { shape: &request.shape, user: UserId(0) };
        let places_at = |time: Time| {
            let part_on = |node: &NodeBook| {
                let future = emptied(node, time);
                let mut room = future.room().clone();
                self.calendar.trim(&mut room, node.id(), None, term);
                ask.place(&future, &room)
            };
            let parts: Vec<Part> = self.ledger.nodes().iter().filter_map(part_on).collect();
            let nodes: Vec<NodeId> = parts.iter().map(|part| part.node).collect();
            let chosen: BTreeSet<NodeId> =
                self.topology.gather(&nodes, request.nodes, &request.spread)?.into_iter().collect();
            let gpus = |part: &Part| Some(part.devices.iter().map(|device| device.gpu).collect());
            Some(
                parts
                    .iter()
                    .filter(|part| chosen.contains(&part.node))
                    .map(|part| Reserved { node: part.node, gpus: gpus(part) })
                    .collect(),
            )
        };
        places_at(term.start).or_else(|| places_at(Time::NEVER)).ok_or(ReserveError::NoRoom)
    }

    /// With `force`, running jobs that are still in its way when it begins are evicted.
    pub fn reserve(
        &mut self,
        mut reservation: Reservation,
        force: bool,
    ) -> Result<(), ReserveError> {
        reservation.places.sort_by_key(|place| place.node);
        reservation.places.dedup_by_key(|place| place.node);
        for other in &self.calendar.reservations {
            if other.name == reservation.name {
                return Err(ReserveError::NameTaken(reservation.name));
            }
            if other.term.overlaps(reservation.term) && other.shares_a_place_with(&reservation) {
                return Err(ReserveError::Overlap(other.name.clone()));
            }
        }
        let in_the_way = self.in_the_way_of(&reservation);
        if !force && !in_the_way.is_empty() {
            return Err(ReserveError::JobsInTheWay(in_the_way));
        }
        self.calendar.reservations.push(reservation);
        self.forget_failures();
        Ok(())
    }

    pub fn cancel_reservation(&mut self, name: &str) -> Option<Reservation> {
        let at =
            self.calendar.reservations.iter().position(|reservation| reservation.name == name)?;
        self.forget_failures();
        Some(self.calendar.reservations.remove(at))
    }

    /// Whether `job` is in a reservation, and `rival` only waits for that to end.
    pub(super) fn is_shielded(&self, job: &Job, rival: JobId) -> bool {
        let is_outside =
            |own: &Reservation| self.backlog.get(rival).is_some_and(|it| !own.is_for(&it.job));
        self.calendar.of(job).is_some_and(is_outside)
    }

    /// The job's own reservation, if that has yet to begin.
    pub(super) fn awaited_reservation(&self, job: &Job) -> Option<&Reservation> {
        self.calendar.of(job).filter(|own| own.term.start > self.now)
    }

    pub(super) fn in_the_way_of(&self, reservation: &Reservation) -> Vec<JobId> {
        let tenants = reservation
            .places
            .iter()
            .flat_map(|place| self.ledger.node(place.node).tenants().keys());
        let is_in_the_way = |id: &JobId| {
            let running = &self.running[id];
            !running.is_evicted
                && reservation.is_broken_by(&running.job, &running.allocation, running.term)
        };
        tenants.copied().filter(is_in_the_way).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
