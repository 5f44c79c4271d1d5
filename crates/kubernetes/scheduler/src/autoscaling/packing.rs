//! How many whole GPUs some shares and slices come to.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_core::mig::{MigGeometry, MigRequest};
use berth_core::units::{Mib, MilliCpus};
use berth_kube_objects::demand::{Demand, Kind};

use super::need::{Place, StandIn};

/// All of something. Parts of it are rounded down, so that seven sevenths fit.
const WHOLE: u64 = 1 << 30;
const USUAL_SLICES: u8 = 7;
/// A stand-in must fit a node beside its DaemonSets.
const HOST_PERCENT: u64 = 90;

/// The kind of card that new nodes are expected to have, and the machine around it.
#[derive(Debug, Clone)]
pub(crate) struct Card {
    pub capacity: Mib,
    pub geometry: Option<Arc<MigGeometry>>,
    pub host_cpus: MilliCpus,
    pub host_memory: Mib,
    pub host_pods: usize,
}

/// One waiting pod.
pub(crate) struct Want {
    pub place: Place,
    pub gpus: Option<Demand>,
    pub cpus: MilliCpus,
    pub memory: Mib,
    pub card: Card,
}

/// Parts of a card's memory, slices and seats, and of its host's CPUs, memory and pods.
type Load = [u64; 6];

struct Bin {
    stand_in: StandIn,
    load: Load,
}

impl Default for Card {
    /// For when no node shows what will come. It is large, since too few nodes are made up for
    /// by the next request, while too many are paid for.
    fn default() -> Self {
        let (host_cpus, host_memory) = (MilliCpus::whole(32), Mib::gib(256));
        Self { capacity: Mib::gib(80), geometry: None, host_cpus, host_memory, host_pods: 110 }
    }
}

/// First fit, the largest first. With how many of each, the commonest first.
pub(crate) fn stand_ins(wants: &[Want], max_sharers: Option<usize>) -> Vec<(StandIn, usize)> {
    let mut sized: Vec<_> = wants.iter().map(|want| (want.size(max_sharers), want)).collect();
    sized.sort_by_key(|((_, load), want)| Reverse((*load, want.cpus, want.memory)));
    let (mut open, mut closed) = (BTreeMap::<_, Vec<Bin>>::new(), Vec::new());
    for ((gpus, load), Want { place, cpus, memory, gpus: demand, .. }) in sized {
        let stand_in = StandIn { place: place.clone(), gpus, cpus: *cpus, memory: *memory };
        let Some(load) = load.filter(|_| !place.one_per_node) else {
            closed.push(stand_in);
            continue;
        };
        let is_mig = matches!(demand, Some(Demand { kind: Kind::Mig(_), .. }));
        let bins = open.entry((place, gpus, is_mig)).or_default();
        match bins.iter_mut().find(|bin| bin.has_room_for(load)) {
            Some(bin) => bin.add(&stand_in, load),
            None => bins.push(Bin { stand_in, load }),
        }
    }
    let mut counts = BTreeMap::new();
    for stand_in in open.into_values().flatten().map(|bin| bin.stand_in).chain(closed) {
        *counts.entry(stand_in).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

impl Want {
    /// How many cards it lies on and, if others can join it there, how much of each it takes.
    fn size(&self, max_sharers: Option<usize>) -> (usize, Option<Load>) {
        let Some(Demand { devices, kind }) = &self.gpus else { return (0, None) };
        let (card, seat) = (&self.card, max_sharers.map_or(0, |most| part(1, most as u64)));
        let (cards, [memory, slices, seats]) = match kind {
            Kind::Whole => return (*devices, None),
            Kind::Share(size) => (*devices, [part(size.0, card.capacity.0), 0, seat]),
            Kind::Percent(percent) => (*devices, [part(*percent, 100), 0, seat]),
            // Unlike its shares, a pod's slices may lie on one card.
            Kind::Mig(mig) => {
                let each = card.slice(mig);
                let per_card = WHOLE / each.into_iter().fold(1, u64::max);
                let cards = (*devices as u64).div_ceil(per_card);
                (cards as usize, each.map(|it| it * (*devices as u64).div_ceil(cards)))
            }
        };
        let of_host = |own, all| part(own, all * HOST_PERCENT / 100);
        let (cpus, host_memory) =
            (of_host(self.cpus.0, card.host_cpus.0), of_host(self.memory.0, card.host_memory.0));
        (cards, Some([memory, slices, seats, cpus, host_memory, of_host(1, card.host_pods as u64)]))
    }
}

impl Card {
    /// Its parts of the card's memory, of its slices, and of its one set of media engines.
    fn slice(&self, mig: &MigRequest) -> [u64; 3] {
        let known = self.geometry.as_ref().and_then(|it| Some((it, mig.resolve(it)?)));
        let Some((geometry, (gi, ci))) = known else {
            return [0, part(mig.slices().into(), USUAL_SLICES.into()), 0];
        };
        let units = gi.slots.first().map_or(0, |slot| slot.size);
        let of_card = [
            part(units.into(), geometry.units().into()),
            part(gi.slices.into(), geometry.slices().into()),
            if gi.takes_media_engines() { WHOLE } else { 0 },
        ];
        of_card.map(|it| it / ci.slots.len().max(1) as u64)
    }
}

impl Bin {
    fn has_room_for(&self, load: Load) -> bool {
        self.load.iter().zip(load).all(|(ours, more)| ours + more <= WHOLE)
    }

    fn add(&mut self, other: &StandIn, load: Load) {
        self.stand_in.cpus += other.cpus;
        self.stand_in.memory += other.memory;
        self.load.iter_mut().zip(load).for_each(|(ours, more)| *ours += more);
    }
}

fn part(own: u64, all: u64) -> u64 {
    (own.min(all) * WHOLE).checked_div(all).unwrap_or(0)
}
