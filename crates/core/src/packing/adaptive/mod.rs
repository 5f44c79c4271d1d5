//! The default policy: of the places where a request fits, take the one whose expected waste it
//! raises least. What will be wasted is estimated from the requests that have come so far.

mod cost;
mod gaps;
mod host;
mod mix;
mod wide;

use std::collections::BTreeMap;

use self::cost::{Costs, Summary};
use self::gaps::Market;
use self::mix::Mix;
use super::index::{ClassId, Index};
use super::state::{Card, State};
use super::{Choice, Narrowed};
use crate::ledger::Ledger;
use crate::place::Ask;
use crate::request::Shape;
use crate::units::Mib;

/// The mix remembers about this many arrivals for each card in the cluster.
const MEMORY_PER_CARD: usize = 4;
const LEAST_MEMORY: usize = 2000;
/// With this many arrivals and this many cards, the mix alone decides.
const FULLY_TRUSTED: f64 = 100.0;
/// An estimate reads every class, so in a larger cluster it lasts for more events.
const CARDS_PER_EVENT: usize = 125;
const LEAST_EVENTS: usize = 16;
/// How many classes on each shelf are compared.
const SHELF_SAMPLE: usize = 5;
/// How many narrowed nodes that fit are compared.
const NARROWED_SAMPLE: usize = 64;

#[derive(Debug, Clone, Default)]
pub(super) struct Adaptive {
    mix: Mix,
    markets: BTreeMap<Mib, Market>,
    costs: Costs,
    /// By class, at the present costs.
    summaries: Vec<Summary>,
    /// Arrivals and changes to nodes that may pass before the costs are estimated again.
    fresh_for: usize,
    /// Counts the choices, so that each samples different classes.
    turn: usize,
}

/// The cheapest choice so far. The first of equals wins.
#[derive(Default)]
struct Cheapest(Option<(f64, Choice)>);

impl Cheapest {
    fn offer(&mut self, rise: f64, choice: impl FnOnce() -> Option<Choice>) {
        if self.0.as_ref().is_none_or(|(least, _)| rise < least - 1e-9)
            && let Some(choice) = choice()
        {
            self.0 = Some((rise, choice));
        }
    }
}

impl Adaptive {
    pub(super) fn learn(&mut self, index: &Index, shape: &Shape, copies: usize) {
        if shape.devices > 0 && copies > 0 {
            let memory = (MEMORY_PER_CARD * index.card_count()).max(LEAST_MEMORY);
            // However large an array is, it must not erase all else that is known.
            let copies = copies.min(memory / 4);
            self.mix.add(shape, copies as f64, memory as f64);
            self.fresh_for = self.fresh_for.saturating_sub(copies);
        }
    }

    /// Notes that a node has joined `class`, which may be new.
    pub(super) fn update(&mut self, index: &Index, class: ClassId) {
        self.fresh_for = self.fresh_for.saturating_sub(1);
        if self.is_fresh(index) {
            self.summaries.resize(index.classes().len(), Summary::default());
            self.summaries[class] = self.costs.summarize(&index.classes()[class].state);
        }
    }

    pub(super) fn choose(
        &mut self,
        index: &Index,
        ledger: &Ledger,
        ask: Ask<'_>,
        narrowed: &Narrowed,
    ) -> Option<Choice> {
        let shape = ask.shape;
        if !self.is_fresh(index) {
            self.estimate(index);
        }
        self.turn = self.turn.wrapping_add(1);
        let accepted = index.kinds().accepted_by(shape);
        let search = |sample| self.search_shelves(index, shape, &accepted, narrowed, sample);
        let mut cheapest = search(SHELF_SAMPLE);
        if cheapest.0.is_none() {
            cheapest = search(usize::MAX);
        }

        let fitting = narrowed.iter().filter(|(id, room)| {
            index.class_of(**id).is_some() && ask.fits(ledger.node(**id).spec(), room)
        });
        for (&node, room) in fitting.take(NARROWED_SAMPLE) {
            let state = index.state(ledger.node(node), room);
            let summary = self.costs.summarize(&state);
            self.price(
                &state,
                &summary,
                shape,
                &accepted,
                |_| true,
                |rise, card| {
                    cheapest.offer(rise, || Some(Choice { node, card }));
                },
            );
        }
        cheapest.0.map(|(_, choice)| choice)
    }

    /// Looks at about `sample` classes on each shelf, spread evenly from fewest CPUs to most.
    fn search_shelves(
        &self,
        index: &Index,
        shape: &Shape,
        accepted: &[bool],
        narrowed: &Narrowed,
        sample: usize,
    ) -> Cheapest {
        let mut cheapest = Cheapest::default();
        for (shelf, classes) in index.shelves_for(shape, accepted) {
            let stride = classes.len().div_ceil(sample).max(1);
            let spread = classes.iter().skip(self.turn % stride).step_by(stride);
            // The last is often the large class of untouched nodes.
            for &(_, id) in spread.chain(classes.last().filter(|_| stride > 1)) {
                let class = &index.classes()[id];
                let on_shelf = |card: &Card| shelf.lists(card);
                self.price(
                    &class.state,
                    &self.summaries[id],
                    shape,
                    accepted,
                    on_shelf,
                    |rise, card| {
                        cheapest.offer(rise, || {
                            Some(Choice { node: class.first_outside(narrowed)?, card })
                        });
                    },
                );
            }
        }
        cheapest
    }

    /// Reports each way to put `shape` on a node. One device may come from any card that is
    /// `eligible`, while several come from the tightest.
    fn price(
        &self,
        state: &State,
        summary: &Summary,
        shape: &Shape,
        accepted: &[bool],
        eligible: impl Fn(&Card) -> bool,
        mut report: impl FnMut(f64, Option<Card>),
    ) {
        if shape.cpus > state.cpus || shape.memory > state.memory {
            return;
        }
        let cards = state.cards_for(shape, accepted);
        if shape.devices != 1 {
            if state.fits(shape, accepted) {
                report(self.costs.rise(summary, shape, cards.take(shape.devices)), None);
            }
            return;
        }
        let mut last = None;
        for card in cards.filter(|&card| last.replace(card) != Some(card)).filter(eligible) {
            report(self.costs.rise(summary, shape, std::iter::once(card)), Some(card));
        }
    }

    fn is_fresh(&self, index: &Index) -> bool {
        self.fresh_for > 0 && self.costs.covers(index.kinds())
    }

    fn estimate(&mut self, index: &Index) {
        let (arrivals, cards) = (self.mix.arrivals(), index.card_count() as f64);
        // Averages say little about a few requests, or a few cards.
        let trust = (arrivals.min(cards) / FULLY_TRUSTED).min(1.0).powi(2);
        let demands = self.mix.demands(index.kinds());
        self.costs = Costs::estimate(index, &demands, &mut self.markets, trust);
        self.summaries =
            index.classes().iter().map(|class| self.costs.summarize(&class.state)).collect();
        let events = (index.card_count() / CARDS_PER_EVENT).max(LEAST_EVENTS);
        self.fresh_for = 1 + events.min(arrivals as usize / 2);
    }
}
