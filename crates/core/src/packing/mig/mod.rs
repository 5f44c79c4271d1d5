//! Choosing the card and the position for MIG devices.
//!
//! A *place* is one slot of one profile. A new instance goes where the places that it covers are
//! worth least: each has its profile's price, times the chance that it is open or soon will be.

mod census;
mod outlook;
mod prices;

use std::collections::BTreeSet;

use census::Census;
use outlook::Outlook;
use prices::{Demand, Prices};

use super::{Narrowed, Packing};
use crate::allocation::Part;
use crate::ids::NodeId;
use crate::ledger::{Ledger, NodeBook};
use crate::mig::MigRequest;
use crate::place::Ask;
use crate::place::mig::{Loss, Order};
use crate::request::{DeviceKind, Shape};
use crate::room::{MigRoom, Room};
use crate::units::Time;

/// How many cards are compared by the ages of their jobs as well as by their layouts.
const SHORTLIST: usize = 32;

#[derive(Debug, Clone, Default)]
pub(super) struct MigPacker {
    baseline: Option<Baseline>,
    demand: Demand,
    census: Census,
}

/// Picks a card by its free units alone, and the first position on it.
#[derive(Debug, Clone, Copy)]
enum Baseline {
    First,
    Fullest,
    Emptiest,
}

impl MigPacker {
    pub(super) fn new(packing: &Packing) -> Self {
        let baseline = match packing {
            Packing::Adaptive => None,
            Packing::FirstFit => Some(Baseline::First),
            Packing::BestFit | Packing::Fgd(_) => Some(Baseline::Fullest),
            Packing::WorstFit => Some(Baseline::Emptiest),
        };
        Self { baseline, ..Self::default() }
    }

    pub(super) fn learn(&mut self, shape: &Shape, copies: usize) {
        if let DeviceKind::Mig(request) = &shape.kind {
            self.demand.learn(&request.gi, copies.saturating_mul(shape.devices));
        }
    }

    pub(super) fn update(&mut self, ledger: &Ledger, node: NodeId) {
        self.census.update(ledger.node(node));
    }

    pub(super) fn choose(
        &mut self,
        ledger: &Ledger,
        ask: Ask<'_>,
        narrowed: &Narrowed,
        now: Time,
    ) -> Option<Part> {
        let DeviceKind::Mig(request) = &ask.shape.kind else { return None };
        let search = Search { ledger, narrowed, ask, request };
        if let Some(baseline) = self.baseline {
            return search.best(ledger.nodes(), |node, gpu, room, mask| {
                baseline.loss(node.id(), gpu, room, mask)
            });
        }
        if ask.shape.devices == 0 {
            return search.best(ledger.nodes(), |_, _, _, _| 0);
        }
        let prices = Prices::new(&self.demand, &self.census);
        let nodes = search.shortlist(&self.census, &prices);
        let outlook = Outlook::new(&nodes, now);
        search.best(nodes, |node, gpu, room, mask| {
            prices.loss(room, mask, |slot| outlook.chance_of_ending(node, gpu, slot))
        })
    }
}

impl Baseline {
    fn loss(self, node: NodeId, gpu: usize, room: &MigRoom, mask: u32) -> u64 {
        let used = room.blocked().count_ones();
        let rank = match self {
            Self::First => 0,
            Self::Fullest => u32::BITS - used,
            Self::Emptiest => used,
        };
        let card = (node.0 as u64) << 16 | gpu as u64;
        u64::from(rank) << 48 | card << 8 | u64::from(mask.trailing_zeros())
    }
}

/// One request's way through the cluster.
struct Search<'a> {
    ledger: &'a Ledger,
    narrowed: &'a Narrowed,
    ask: Ask<'a>,
    request: &'a MigRequest,
}

impl<'a> Search<'a> {
    /// The nodes of the most promising cards, judged by one card of each layout. It is empty only
    /// if the request fits nowhere.
    fn shortlist(&self, census: &Census, prices: &Prices<'_>) -> Vec<&'a NodeBook> {
        let loss = |_, room: &MigRoom, mask| prices.loss(room, mask, |_| outlook::USUAL_CHANCE);
        let order = self.order(&loss);
        let mut layouts: Vec<_> = census
            .layouts()
            .filter_map(|(card, alike)| {
                let (cost, devices) = order.cheapest(&[(0, card)]);
                (!devices.is_empty()).then_some((cost, alike))
            })
            .collect();
        layouts.sort_by_key(|&(cost, _)| cost);

        let cards = layouts.into_iter().flat_map(|(_, alike)| alike);
        let mut seen = BTreeSet::new();
        let (mut nodes, mut card_count) = (Vec::new(), 0);
        for card in cards {
            let node = self.ledger.node(card.node);
            if !self.ask.shape.accepts(&node.spec().gpus[card.index]) || !seen.insert(card.node) {
                continue;
            }
            if self.ask.fits(node.spec(), self.room(node)) {
                nodes.push(node);
                // The layouts of a narrowed node promise more than it may give.
                if !self.narrowed.contains_key(&card.node) {
                    card_count += node.gpus().len();
                }
            }
            if card_count >= SHORTLIST {
                break;
            }
        }
        nodes
    }

    fn best(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeBook>,
        loss: impl Fn(&NodeBook, usize, &MigRoom, u32) -> u64,
    ) -> Option<Part> {
        let fitting = nodes.into_iter().filter(|node| self.ask.fits(node.spec(), self.room(node)));
        let bids = fitting.map(|node| {
            let cards: Vec<_> = self.ask.cards(node.spec(), self.room(node)).collect();
            let loss = |gpu, room: &MigRoom, mask| loss(node, gpu, room, mask);
            (self.order(&loss).cheapest(&cards), node)
        });
        let ((_, devices), node) = bids.min_by_key(|((cost, _), node)| (*cost, node.id()))?;
        Some(self.ask.part_with(node, devices))
    }

    fn order<'o>(&'o self, loss: Loss<'o>) -> Order<'o> {
        Order { request: self.request, user: self.ask.user, count: self.ask.shape.devices, loss }
    }

    fn room(&self, node: &'a NodeBook) -> &'a Room {
        self.narrowed.get(&node.id()).unwrap_or(node.room())
    }
}
