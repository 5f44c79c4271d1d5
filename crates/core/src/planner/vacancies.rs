//! The room that has lately come free or is being kept, and until when it can be had.
//!
//! A group that fitted nowhere in the last pass can fit only here, so one look at this short list
//! says how long a job of it may be and still have a chance.

use std::cmp::Reverse;
use std::time::Duration;

use super::Planner;
use super::roster::whole_cards;
use crate::ids::NodeId;
use crate::place::Ask;
use crate::request::DeviceKind;
use crate::room::{GpuRoom, Room};
use crate::units::{Mib, Time};

/// The longest lasting first. Room only shrinks during a pass, so an old list errs on the side of hope.
#[derive(Default)]
pub(super) struct Vacancies {
    with_gpus: Vec<Vacancy>,
    without: Vec<Vacancy>,
}

struct Vacancy {
    until: Time,
    node: NodeId,
    room: Room,
    idle: usize,
    largest_share: Mib,
    has_mig: bool,
}

impl Vacancy {
    fn new(node: NodeId, until: Time, room: Room) -> Self {
        let has_free_units = |gpu: &GpuRoom| {
            let mig = gpu.mig.as_ref();
            mig.is_some_and(|mig| {
                mig.blocked().count_ones() < mig.geometry.units().into()
                    || mig.busy.iter().any(|busy| busy.open_to.is_some())
            })
        };
        Self {
            until,
            node,
            idle: room.gpus.iter().filter(|gpu| gpu.whole).count(),
            largest_share: room.gpus.iter().map(|gpu| gpu.share).max().unwrap_or_default(),
            has_mig: room.gpus.iter().any(has_free_units),
            room,
        }
    }

    fn has_gpus(&self) -> bool {
        self.idle > 0 || self.largest_share > Mib::ZERO || self.has_mig
    }

    fn holds(&self, ask: Ask<'_>, planner: &Planner) -> bool {
        let has_kind = match ask.shape.kind {
            _ if ask.shape.devices == 0 => true,
            DeviceKind::Whole => self.idle >= ask.shape.devices,
            DeviceKind::Share(memory) => self.largest_share >= memory,
            DeviceKind::Mig(_) => self.has_mig,
        };
        has_kind && ask.fits(planner.ledger.node(self.node).spec(), &self.room)
    }
}

impl Vacancies {
    /// Looks at `nodes` afresh, which are in order.
    pub fn survey(&mut self, planner: &Planner, nodes: &[NodeId]) {
        for list in [&mut self.with_gpus, &mut self.without] {
            list.retain(|vacancy| nodes.binary_search(&vacancy.node).is_err());
        }
        for &node in nodes {
            let claims = planner.claims.iter().filter(|claim| claim.places.contains_key(&node));
            let mut deadlines: Vec<Time> = (claims.map(|claim| claim.lent_until))
                .chain(planner.calendar.edges(node))
                .filter(|&deadline| deadline > planner.now)
                .chain([Time::NEVER])
                .collect();
            deadlines.sort_unstable();
            deadlines.dedup();
            for until in deadlines {
                let vacancy = Vacancy::new(node, until, planner.room_until(node, None, until));
                if vacancy.has_gpus() { &mut self.with_gpus } else { &mut self.without }
                    .push(vacancy);
            }
        }
        self.with_gpus.sort_by_key(|vacancy| Reverse(vacancy.until));
        self.without.sort_by_key(|vacancy| Reverse(vacancy.until));
    }

    /// The longest time limit with which a job might start on `nodes` nodes, one of them from here.
    pub fn longest(&self, planner: &Planner, ask: Ask<'_>, nodes: usize) -> Option<Duration> {
        let holds = |vacancy: &&Vacancy| vacancy.holds(ask, planner);
        let bare = self.without.iter().take_while(|_| ask.shape.devices == 0).find(holds);
        let until = self.with_gpus.iter().find(holds).into_iter().chain(bare);
        let mut until = until.map(|vacancy| vacancy.until).max()?;
        if nodes > 1 && whole_cards(ask.shape) > 0 {
            until = until.min(planner.gang_may_stay_until(ask, nodes, self)?);
        }
        Some(if until == Time::NEVER { Duration::MAX } else { until.since(planner.now) })
    }
}

impl Planner {
    /// Until when `count` nodes are all to be had, whatever their places in the topology.
    fn gang_may_stay_until(&self, ask: Ask<'_>, count: usize, known: &Vacancies) -> Option<Time> {
        let roomy = self.nodes_with_idle_cards(whole_cards(ask.shape));
        let until = |node: NodeId| {
            let mut here = known.with_gpus.iter().filter(|vacancy| vacancy.node == node).peekable();
            if here.peek().is_some() {
                return here.find(|vacancy| vacancy.holds(ask, self)).map(|vacancy| vacancy.until);
            }
            let node = self.ledger.node(node);
            ask.fits(node.spec(), node.room()).then_some(Time::NEVER)
        };
        let mut deadlines: Vec<_> = roomy.filter_map(until).map(Reverse).collect();
        (deadlines.len() >= count).then(|| deadlines.select_nth_unstable(count - 1).1.0)
    }
}
