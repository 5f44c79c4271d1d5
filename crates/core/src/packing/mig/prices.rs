//! What a place is worth: more if its profile is large, often asked for, or has few places left.

use std::collections::BTreeMap;

use super::census::{Census, Stock};
use crate::mig::{GiChoice, GiProfile, MigGeometry, Slot};
use crate::room::MigRoom;

/// About how many of the latest devices asked for make up the mix.
const MEMORY: f64 = 200.0;

/// The demand assumed for each plain profile, so that none is ever worth nothing.
const PRIOR: f64 = 5.0;

/// Losses are whole numbers, so that equal ones tie exactly.
const SCALE: f64 = 1e9;

/// How often each profile has been asked for lately.
#[derive(Debug, Clone, Default)]
pub(super) struct Demand(BTreeMap<GiChoice, f64>);

impl Demand {
    pub(super) fn learn(&mut self, choice: &GiChoice, devices: usize) {
        let kept = (1.0 - 1.0 / MEMORY).powi(i32::try_from(devices).unwrap_or(i32::MAX));
        self.0.retain(|_, weight| {
            *weight *= kept;
            *weight > 0.01
        });
        *self.0.entry(choice.clone()).or_default() += MEMORY * (1.0 - kept);
    }

    /// For each of the geometry's profiles.
    fn on(&self, geometry: &MigGeometry) -> Vec<f64> {
        let prior = |profile: &GiProfile| if profile.is_plain() { PRIOR } else { 0.0 };
        let mut demand: Vec<f64> = geometry.profiles.iter().map(prior).collect();
        for (choice, weight) in &self.0 {
            let id = choice.resolve(geometry).map(|profile| profile.id);
            if let Some(at) = geometry.profiles.iter().position(|profile| Some(profile.id) == id) {
                demand[at] += weight;
            }
        }
        demand
    }
}

/// The places of each geometry, with their prices.
pub(super) struct Prices<'a>(Vec<(&'a Stock, Vec<(u32, f64)>)>);

impl<'a> Prices<'a> {
    pub(super) fn new(demand: &Demand, census: &'a Census) -> Self {
        let places = |stock: &Stock| {
            let profiles = stock.geometry.profiles.iter().zip(&stock.open_places);
            let priced =
                profiles.zip(demand.on(&stock.geometry)).flat_map(|((profile, &open), demand)| {
                    let price = demand * f64::from(profile.slices) / (f64::from(open) + 0.5);
                    profile.slots.iter().map(move |slot| (slot.mask(), price))
                });
            priced.collect()
        };
        Self(census.stocks().iter().map(|stock| (stock, places(stock))).collect())
    }

    /// The worth of the places that `mask` covers. One that is in use counts by the chance that
    /// every instance in its way ends soon.
    pub(super) fn loss(&self, room: &MigRoom, mask: u32, chance: impl Fn(Slot) -> f64) -> u64 {
        let Some((_, places)) = self.0.iter().find(|(stock, _)| stock.geometry == room.geometry)
        else {
            return 0;
        };
        let busy: Vec<_> = room.busy.iter().map(|gi| (gi.slot.mask(), chance(gi.slot))).collect();
        let worth = |&(place, price): &(u32, f64)| {
            let in_the_way = busy.iter().filter(|(units, _)| units & place != 0);
            (in_the_way.map(|(_, chance)| chance).product::<f64>() * price * SCALE) as u64
        };
        places.iter().filter(|(place, _)| place & mask != 0).map(worth).sum()
    }
}
