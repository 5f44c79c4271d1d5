//! Well-known policies to compare the default with. They look at every node.
//!
//! Best fit and FGD are defined as in the simulator of Weng et al., "Beware of Fragmentation"
//! (USENIX ATC 2023): nodes get whole scores from 0 to 100, and ties follow a shuffled order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::index::Index;
use super::state::{Card, Kinds, State};
use super::{Choice, Narrowed};
use crate::ids::NodeId;
use crate::ledger::Ledger;
use crate::request::{DeviceKind, Shape};
use crate::units::Mib;

/// FGD counts the commonest shapes that together make up this much of the workload.
const TYPICAL: f64 = 0.95;

#[derive(Debug, Clone)]
pub(super) enum Baseline {
    FirstFit,
    BestFit,
    WorstFit,
    Fgd(Vec<Typical>),
}

#[derive(Debug, Clone)]
pub(super) struct Typical {
    shape: Shape,
    frequency: f64,
    accepted: Vec<bool>,
}

/// A node's score, highest best, and the card that earns it.
type Scored = (u32, Option<Card>);

impl Baseline {
    pub(super) fn fgd(workload: &[Shape]) -> Self {
        let mut counts = BTreeMap::new();
        for shape in workload {
            *counts.entry(Shape { memory: Mib::ZERO, ..shape.clone() }).or_insert(0_usize) += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let mut covered = 0;
        counts.retain(|(_, count)| {
            let is_needed = (covered as f64) < TYPICAL * workload.len() as f64;
            covered += if is_needed { *count } else { 0 };
            is_needed
        });
        let typical = |(shape, count): (Shape, usize)| Typical {
            shape,
            frequency: count as f64 / covered as f64,
            accepted: Vec::new(),
        };
        Self::Fgd(counts.into_iter().map(typical).collect())
    }

    pub(super) fn choose(
        &mut self,
        index: &Index,
        ledger: &Ledger,
        shape: &Shape,
        narrowed: &Narrowed,
    ) -> Option<Choice> {
        self.meet(index.kinds());
        let accepted = index.kinds().accepted_by(shape);
        let score = |state: &State| {
            state.fits(shape, &accepted).then(|| self.score(state, shape, &accepted))
        };
        let by_class: Vec<_> = index.classes().iter().map(|class| score(&class.state)).collect();
        let scored = ledger.nodes().iter().filter_map(|node| {
            let class = index.class_of(node.id())?;
            let (score, card) = match narrowed.get(&node.id()) {
                Some(room) => score(&index.state(node, room))?,
                None => by_class[class]?,
            };
            Some((score, Choice { node: node.id(), card }))
        });
        let best = scored.min_by_key(|(score, choice)| (Reverse(*score), self.rank(choice.node)));
        best.map(|(_, choice)| choice)
    }

    fn meet(&mut self, kinds: &Kinds) {
        let Self::Fgd(typical) = self else { return };
        for typical in typical.iter_mut().filter(|it| it.accepted.len() != kinds.all().len()) {
            typical.accepted = kinds.accepted_by(&typical.shape);
        }
    }

    fn rank(&self, node: NodeId) -> u64 {
        // Multiplying by 2^64 over the golden ratio scatters neighbours.
        let shuffle = if matches!(self, Self::FirstFit) { 1 } else { 0x9E37_79B9_7F4A_7C15 };
        (node.0 as u64).wrapping_mul(shuffle)
    }

    fn score(&self, state: &State, shape: &Shape, accepted: &[bool]) -> Scored {
        let cards = state.cards_for(shape, accepted);
        let is_one_share = shape.devices == 1 && shape.kind != DeviceKind::Whole;
        let tightest = || after(state, shape, cards.clone().take(shape.devices));
        match self {
            Self::FirstFit => (0, None),
            Self::BestFit => (percent(1.0 - emptiness(&tightest())), None),
            Self::WorstFit => {
                (percent(emptiness(&tightest())), cards.last().filter(|_| is_one_share))
            }
            Self::Fgd(typical) => {
                let before = fragmentation(state, typical);
                let score = |after: State| {
                    percent(1.0 / (1.0 + (fragmentation(&after, typical) - before).exp()))
                };
                if !is_one_share {
                    return (score(tightest()), None);
                }
                let mut cards: Vec<Card> = cards.collect();
                cards.dedup();
                let on = |card: Card| (score(after(state, shape, [card].into_iter())), Some(card));
                cards
                    .into_iter()
                    .map(on)
                    .min_by_key(|&(score, _)| Reverse(score))
                    .unwrap_or_default()
            }
        }
    }
}

fn percent(fraction: f64) -> u32 {
    (100.0 * fraction) as u32
}

fn after(state: &State, shape: &Shape, taken: impl Iterator<Item = Card>) -> State {
    let mut state = State { cpus: state.cpus - shape.cpus, ..state.clone() };
    for taken in taken {
        if let Some(card) = state.cards.iter_mut().find(|card| **card == taken) {
            *card = card.without(&shape.kind);
        }
    }
    state
}

fn free_gpus<'a>(cards: impl IntoIterator<Item = &'a Card>) -> f64 {
    cards.into_iter().map(|card| card.share.0 as f64 / card.capacity.0 as f64).sum()
}

/// The mean of the free CPUs and the free GPUs, as fractions of a node with 128 and 8.
fn emptiness(state: &State) -> f64 {
    f64::midpoint(state.cpus.0 as f64 / 128_000.0, free_gpus(&state.cards) / 8.0)
}

/// The free GPUs that a typical request could not use.
fn fragmentation(state: &State, typical: &[Typical]) -> f64 {
    let served =
        typical.iter().filter(|it| it.shape.devices > 0 && state.fits(&it.shape, &it.accepted));
    let usable = |it: &Typical| {
        let cards = state.cards.iter();
        it.frequency
            * free_gpus(cards.filter(|card| it.accepted[card.kind] && card.holds(&it.shape.kind)))
    };
    free_gpus(&state.cards) - served.map(usable).sum::<f64>()
}
