//! The requests that have arrived, recent ones counting most.

use std::collections::BTreeMap;

use crate::packing::state::Kinds;
use crate::request::{DeviceKind, Shape};

/// Beyond this many shapes, the rarer half is forgotten.
const MOST_SHAPES: usize = 1024;

#[derive(Debug, Clone, Default)]
pub(super) struct Mix {
    shapes: BTreeMap<Shape, Seen>,
    arrivals: f64,
}

#[derive(Debug, Clone, Default)]
struct Seen {
    arrivals: f64,
    accepted: Vec<bool>,
}

/// One shape's part in the mix.
pub(super) struct Demand<'a> {
    pub shape: &'a Shape,
    /// By kind of card.
    pub accepted: &'a [bool],
    /// The GPUs that one request takes.
    pub gpus: f64,
    /// Its fraction of all the GPUs asked for.
    pub weight: f64,
}

impl Demand<'_> {
    /// How many devices of this shape are asked for, for each GPU asked for in all.
    pub(super) fn frequency(&self) -> f64 {
        self.weight / self.gpus * self.shape.devices as f64
    }
}

impl Mix {
    pub(super) fn arrivals(&self) -> f64 {
        self.arrivals
    }

    /// The past is scaled down so as never to count for more than `memory` arrivals.
    pub(super) fn add(&mut self, shape: &Shape, copies: f64, memory: f64) {
        match self.shapes.get_mut(shape) {
            Some(seen) => seen.arrivals += copies,
            None => {
                self.make_room();
                self.shapes.insert(shape.clone(), Seen { arrivals: copies, accepted: Vec::new() });
            }
        }
        self.arrivals += copies;
        if self.arrivals > memory {
            self.shapes.values_mut().for_each(|seen| seen.arrivals /= 2.0);
            self.keep_above(0.01);
        }
    }

    fn make_room(&mut self) {
        if self.shapes.len() >= MOST_SHAPES {
            let mut counts: Vec<f64> = self.shapes.values().map(|seen| seen.arrivals).collect();
            self.keep_above(*counts.select_nth_unstable_by(MOST_SHAPES / 2, f64::total_cmp).1);
        }
    }

    fn keep_above(&mut self, arrivals: f64) {
        self.shapes.retain(|_, seen| seen.arrivals > arrivals);
        self.arrivals = self.shapes.values().map(|seen| seen.arrivals).sum();
    }

    /// The shapes that some card could serve.
    pub(super) fn demands(&mut self, kinds: &Kinds) -> Vec<Demand<'_>> {
        let mut demands = Vec::new();
        for (shape, seen) in &mut self.shapes {
            if seen.accepted.len() != kinds.all().len() {
                seen.accepted = kinds.accepted_by(shape);
            }
            let cards = kinds.all().iter().zip(&seen.accepted).filter(|(_, accepted)| **accepted);
            let Some(largest) = cards.map(|(card, _)| card.capacity()).max() else { continue };
            let fraction = match shape.kind {
                DeviceKind::Share(memory) if memory > largest => continue,
                DeviceKind::Share(memory) => memory.0.max(1) as f64 / largest.0.max(1) as f64,
                DeviceKind::Whole | DeviceKind::Mig(_) => 1.0,
            };
            let gpus = fraction * shape.devices as f64;
            let weight = gpus * seen.arrivals;
            demands.push(Demand { shape, accepted: &seen.accepted, gpus, weight });
        }
        let total: f64 = demands.iter().map(|demand| demand.weight).sum();
        demands.iter_mut().for_each(|demand| demand.weight /= total);
        demands
    }
}
