//! The nodes, grouped so that a choice need look at few of them.
//!
//! Nodes in the same state form a *class*, which is scored once. A class stands on a *shelf* for
//! each kind of card and size of gap that it offers, in order of free CPUs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Narrowed;
use super::state::{Card, Kinds, STEPS, State, steps};
use crate::ids::NodeId;
use crate::ledger::{Ledger, NodeBook};
use crate::request::{DeviceKind, Shape};
use crate::room::Room;
use crate::units::MilliCpus;

pub(super) type ClassId = usize;

#[derive(Debug, Clone, Default)]
pub(super) struct Class {
    pub state: State,
    pub nodes: BTreeSet<NodeId>,
}

impl Class {
    /// The first of its nodes that is all on offer.
    pub(super) fn first_outside(&self, narrowed: &Narrowed) -> Option<NodeId> {
        self.nodes.iter().copied().find(|node| !narrowed.contains_key(node))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shelf {
    NoGpuRoom,
    Gap {
        kind: usize,
        steps: usize,
    },
    /// `count` is of all the node's idle cards, whatever their kinds.
    Idle {
        kind: usize,
        count: usize,
    },
}

impl Shelf {
    fn all_of(state: &State) -> Vec<Self> {
        let count = state.idle_cards();
        let shelf = |card: &Card| match card.gap() {
            STEPS => Self::Idle { kind: card.kind, count },
            steps => Self::Gap { kind: card.kind, steps },
        };
        let mut shelves: Vec<Self> = state.cards.iter().map(shelf).collect();
        shelves.sort_unstable();
        shelves.dedup();
        if shelves.is_empty() { vec![Self::NoGpuRoom] } else { shelves }
    }

    /// Whether `card` is a reason for its class to stand here.
    pub(super) fn lists(self, card: &Card) -> bool {
        match self {
            Self::NoGpuRoom => false,
            Self::Gap { kind, steps } => !card.is_idle && card.kind == kind && card.gap() == steps,
            Self::Idle { kind, .. } => card.is_idle && card.kind == kind,
        }
    }
}

#[derive(Debug, Clone)]
struct Member {
    kinds: Vec<usize>,
    /// A cordoned node is in no class.
    class: Option<ClassId>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Index {
    kinds: Kinds,
    members: Vec<Member>,
    card_count: usize,
    classes: Vec<Class>,
    /// Ids of classes that have lost their last node, to be used again.
    vacant: Vec<ClassId>,
    /// Never iterated, so its order decides nothing.
    by_state: HashMap<State, ClassId>,
    shelves: BTreeMap<Shelf, Vec<(MilliCpus, ClassId)>>,
}

impl Index {
    pub(super) fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub(super) fn card_count(&self) -> usize {
        self.card_count
    }

    /// By id. Those not in use have no nodes and no room.
    pub(super) fn classes(&self) -> &[Class] {
        &self.classes
    }

    pub(super) fn class_of(&self, node: NodeId) -> Option<ClassId> {
        self.members.get(node.0)?.class
    }

    /// The state that a node would be in if it had only `room`.
    pub(super) fn state(&self, node: &NodeBook, room: &Room) -> State {
        State::new(&self.members[node.id().0].kinds, node.spec(), room)
    }

    /// `room` with only the cards that are like `card`.
    pub(super) fn only(&self, card: Card, node: &NodeBook, room: &Room) -> Room {
        let mut room = room.clone();
        let cards = self.members[node.id().0].kinds.iter().zip(&node.spec().gpus);
        for ((&kind, spec), gpu) in cards.zip(&mut room.gpus) {
            if Card::new(kind, spec, gpu) != Some(card) {
                *gpu = Default::default();
            }
        }
        room
    }

    /// Every class that `shape` fits is on one of these, and all on them have the CPUs for it.
    pub(super) fn shelves_for<'a>(
        &'a self,
        shape: &'a Shape,
        accepted: &'a [bool],
    ) -> impl Iterator<Item = (Shelf, &'a [(MilliCpus, ClassId)])> {
        let may_serve = move |shelf: Shelf| match (shelf, &shape.kind) {
            _ if shape.devices == 0 => true,
            (Shelf::Idle { kind, count }, device) => {
                accepted[kind] && (count >= shape.devices || *device != DeviceKind::Whole)
            }
            (Shelf::Gap { kind, steps: gap }, DeviceKind::Share(memory)) => {
                accepted[kind] && gap >= steps(*memory, self.kinds.all()[kind].capacity())
            }
            _ => false,
        };
        let first = match shape.kind {
            DeviceKind::Whole if shape.devices > 0 => Shelf::Idle { kind: 0, count: 0 },
            _ => Shelf::NoGpuRoom,
        };
        self.shelves.range(first..).filter(move |(shelf, _)| may_serve(**shelf)).map(
            |(&shelf, classes)| {
                (shelf, &classes[classes.partition_point(|&(cpus, _)| cpus < shape.cpus)..])
            },
        )
    }

    /// Files a node under its present state, and returns its class.
    pub(super) fn update(&mut self, ledger: &Ledger, id: NodeId) -> Option<ClassId> {
        for node in ledger.nodes().iter().skip(self.members.len()) {
            self.card_count += node.spec().gpus.len();
            self.members.push(Member { kinds: self.kinds.register(node.spec()), class: None });
        }
        let node = ledger.node(id);
        if let Some(old) = self.members[id.0].class.take() {
            self.leave(old, id);
        }
        if node.outage().is_none() {
            let class = self.find_or_found(self.state(node, node.room()));
            self.classes[class].nodes.insert(id);
            self.members[id.0].class = Some(class);
        }
        self.class_of(id)
    }

    fn find_or_found(&mut self, state: State) -> ClassId {
        if let Some(&id) = self.by_state.get(&state) {
            return id;
        }
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.classes.push(Class::default());
            self.classes.len() - 1
        });
        for shelf in Shelf::all_of(&state) {
            let classes = self.shelves.entry(shelf).or_default();
            classes.insert(classes.partition_point(|&at| at < (state.cpus, id)), (state.cpus, id));
        }
        self.classes[id].state = state.clone();
        self.by_state.insert(state, id);
        id
    }

    fn leave(&mut self, id: ClassId, node: NodeId) {
        let class = &mut self.classes[id];
        class.nodes.remove(&node);
        if !class.nodes.is_empty() {
            return;
        }
        let state = std::mem::take(&mut class.state);
        for shelf in Shelf::all_of(&state) {
            let classes = self.shelves.entry(shelf).or_default();
            classes.remove(classes.partition_point(|&at| at < (state.cpus, id)));
            if classes.is_empty() {
                self.shelves.remove(&shelf);
            }
        }
        self.by_state.remove(&state);
        self.vacant.push(id);
    }
}
