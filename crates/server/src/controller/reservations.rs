//! Making, keeping and ending reservations.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_api::{self as api, NewReservation, Problem, ProblemKind};
use berth_core::ids::{NodeId, UserId};
use berth_core::ledger::Term;
use berth_core::planner::{Reservation, ReserveError, Reserved};
use berth_core::units::Time;
use berth_store::ReservationRecord;

use super::{Controller, timestamp};

/// A start this long ago is still taken to mean now.
const LATEST_NOW: Duration = Duration::from_secs(120);

impl Controller {
    pub(crate) fn reservations(&self) -> Vec<api::Reservation> {
        let current = self.planner.reservations().iter();
        let mut all: Vec<_> = current
            .filter_map(|it| Some(self.reservations.get(&it.name)?.reservation.clone()))
            .collect();
        all.sort_by_key(|reservation| reservation.starts_at);
        all
    }

    /// `uids` are those of `wanted.users`.
    pub(crate) fn reserve(
        &mut self,
        wanted: NewReservation,
        uids: Vec<u32>,
    ) -> Result<api::Reservation, Problem> {
        let invalid =
            |message: &dyn ToString| Problem::new(ProblemKind::Invalid, message.to_string());
        wanted.check().map_err(|mistake| invalid(&mistake))?;
        let start = wanted.starts_at.map_or(self.now, |at| Time(at.as_millisecond()));
        let end = wanted.duration_s.map_or(Time::NEVER, |it| start + Duration::from_secs(it));
        if end <= self.now || start + LATEST_NOW < self.now {
            return Err(invalid(&"--start is in the past; leave it out to begin now"));
        }
        let term = Term { start: start.max(self.now), end };
        let places = match wanted.request {
            Some(mut request) => {
                let request = request.settle().map_err(|mistake| invalid(&mistake))?;
                self.planner.find_reservable(&request, term).map_err(refusal)?
            }
            None => self.named_places(&wanted.places)?,
        };
        let shown = |place: &Reserved| api::ReservedPlace {
            node: self.planner.ledger().node(place.node).spec().name.clone(),
            gpus: place.gpus.clone(),
        };
        let reservation = api::Reservation {
            name: wanted.name,
            starts_at: timestamp(term.start).unwrap_or_default(),
            ends_at: timestamp(end),
            users: wanted.users,
            places: places.iter().map(shown).collect(),
        };
        let record = ReservationRecord { reservation: reservation.clone(), uids };
        self.planner.reserve(self.in_planners_terms(&record), wanted.force).map_err(refusal)?;
        self.reservations.insert(reservation.name.clone(), record);
        self.reservations_changed();
        Ok(reservation)
    }

    pub(crate) fn end_reservation(&mut self, name: &str) -> Result<api::Reservation, Problem> {
        let record = self.planner.cancel_reservation(name).and(self.reservations.remove(name));
        let missing = || format!("there is no reservation {name:?}; see `berth reserve --list`");
        let record = record.ok_or_else(|| Problem::new(ProblemKind::NotFound, missing()))?;
        self.reservations_changed();
        Ok(record.reservation)
    }

    pub(super) fn restore_reservations(&mut self, records: Vec<ReservationRecord>) {
        for record in records {
            let name = record.reservation.name.clone();
            match self.planner.reserve(self.in_planners_terms(&record), true) {
                Ok(()) => drop(self.reservations.insert(name, record)),
                Err(error) => tracing::warn!("the reservation {name:?} is dropped: {error}"),
            }
        }
    }

    fn reservations_changed(&mut self) {
        let current = self.planner.reservations();
        self.reservations.retain(|name, _| current.iter().any(|it| it.name == *name));
        (self.unsaved.reservations, self.unsaved.is_due, self.needs_plan) = (true, true, true);
    }

    /// Every node, if none is named.
    fn named_places(&self, named: &[api::ReservedPlace]) -> Result<Vec<Reserved>, Problem> {
        let mut places: BTreeMap<NodeId, Option<Vec<usize>>> = BTreeMap::new();
        for api::ReservedPlace { node, gpus } in named {
            gpus.iter().flatten().try_for_each(|&gpu| self.find_gpu(node, gpu).map(drop))?;
            let so_far = places.entry(self.find_node(node)?.id()).or_insert(Some(Vec::new()));
            *so_far = so_far.take().zip(gpus.as_ref()).map(|(mut so_far, more)| {
                so_far.extend(more);
                so_far.sort_unstable();
                so_far.dedup();
                so_far
            });
        }
        if named.is_empty() {
            places.extend(self.planner.ledger().nodes().iter().map(|node| (node.id(), None)));
        }
        Ok(places.into_iter().map(|(node, gpus)| Reserved { node, gpus }).collect())
    }

    /// Leaves out the nodes that are no longer there.
    fn in_planners_terms(&self, record: &ReservationRecord) -> Reservation {
        let ReservationRecord { reservation, uids } = record;
        let place = |place: &api::ReservedPlace| {
            let node = self.planner.ledger().node_named(&place.node)?.id();
            Some(Reserved { node, gpus: place.gpus.clone() })
        };
        Reservation {
            name: reservation.name.clone(),
            term: Term {
                start: Time(reservation.starts_at.as_millisecond()),
                end: reservation.ends_at.map_or(Time::NEVER, |end| Time(end.as_millisecond())),
            },
            users: uids.iter().copied().map(UserId).collect(),
            places: reservation.places.iter().filter_map(place).collect(),
        }
    }
}

fn refusal(error: ReserveError) -> Problem {
    let is_impossible = matches!(error, ReserveError::Impossible(_));
    Problem::new(if is_impossible { ProblemKind::NeverFits } else { ProblemKind::Conflict }, error)
}
