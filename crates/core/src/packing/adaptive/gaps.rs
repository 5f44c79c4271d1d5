//! How much of a gap on a card will go to waste.
//!
//! A gap is worth little if only rare sizes fit it, or if many other gaps wait for the same
//! sizes. So each size of request has a price, raised while the cluster's gaps would like more of
//! that size than will come, and lowered while they would like fewer. A gap then costs what its
//! cheapest filling does: the prices of the requests in it, and the room left over. These are the
//! dual prices of the cutting-stock problem, with the minimum smoothed so that they settle.

use crate::packing::state::STEPS;

/// A figure for each size from nothing to a whole card, in steps.
pub(super) type BySize = [f64; STEPS + 1];

/// Fillings whose costs differ by less than about this many GPUs are taken to be as likely.
const SMOOTHING: f64 = 0.008;
/// How far a price moves in a round, for each factor of e by which its size is short.
const PRICE_STEP: f64 = 0.003;
const ROUNDS: usize = 25;
/// Shares go on fitting after the last idle card has gone. Their prices allow for this much more
/// load, as a fraction of the cluster.
const OVERTIME: f64 = 0.3;

/// The prices on cards of one capacity, in GPUs.
#[derive(Debug, Clone)]
pub(super) struct Market {
    prices: BySize,
}

impl Default for Market {
    fn default() -> Self {
        Self { prices: [0.0; STEPS + 1] }
    }
}

/// The ways to fill each gap, the cheaper ones being the likelier.
struct Fillings {
    /// The sizes in demand, rising, each with the odds that its price gives it.
    odds: Vec<(usize, f64)>,
    /// For each gap, the odds of all its fillings together.
    total: BySize,
}

impl Market {
    /// Moves the prices towards those at which `gaps` would be filled by requests in the
    /// proportions of `frequency`, and returns the cost of each gap.
    pub(super) fn settle(&mut self, frequency: &BySize, gaps: &BySize, cards: f64) -> BySize {
        let sizes: Vec<usize> = (1..=STEPS).filter(|&size| frequency[size] > 0.0).collect();
        let unfilled = std::array::from_fn(|gap| (-fraction(gap) / SMOOTHING).exp());
        for _ in 0..ROUNDS {
            let wanted = self.fillings(&sizes, &unfilled).requests_to_fill(gaps);
            self.adjust(&sizes, frequency, &wanted, OVERTIME * cards);
        }
        self.fillings(&sizes, &unfilled).total.map(|odds| -SMOOTHING * odds.ln())
    }

    fn fillings(&self, sizes: &[usize], unfilled: &BySize) -> Fillings {
        let odds: Vec<_> =
            sizes.iter().map(|&size| (size, (-self.prices[size] / SMOOTHING).exp())).collect();
        let mut total = *unfilled;
        for gap in 1..=STEPS {
            let fitting = odds.iter().take_while(|&&(size, _)| size <= gap);
            total[gap] += fitting.map(|&(size, odds)| odds * total[gap - size]).sum::<f64>();
        }
        Fillings { odds, total }
    }

    /// One step of each price. How much will arrive before the cluster is full is not known, and
    /// is taken to be the amount that makes the mean price zero.
    fn adjust(&mut self, sizes: &[usize], frequency: &BySize, wanted: &BySize, overtime: f64) {
        // Loads are logarithms. This is the one that would bring as many of a size as are wanted.
        let needed: Vec<(usize, f64)> = sizes
            .iter()
            .map(|&size| (size, (wanted[size].max(1e-9) / frequency[size]).ln()))
            .collect();
        let old = self.prices;
        let prices_at = |load: f64| {
            let longer = (load.exp() + overtime).ln();
            needed.iter().map(move |&(size, needed)| {
                let moved = |load: f64| old[size] + PRICE_STEP * (needed - load);
                let price = match moved(load) {
                    price if price > 0.0 && size < STEPS => moved(longer).max(0.0),
                    price => price,
                };
                // The bounds keep the odds within the range of a float.
                (size, price.clamp(-(4.0 * fraction(size)).min(1.0), fraction(size) + 0.2))
            })
        };
        let (mut low, mut high) = (-25.0, 25.0);
        for _ in 0..12 {
            let middle = f64::midpoint(low, high);
            let mean: f64 = prices_at(middle).map(|(size, price)| frequency[size] * price).sum();
            (low, high) = if mean > 0.0 { (middle, high) } else { (low, middle) };
        }
        prices_at(f64::midpoint(low, high)).for_each(|(size, price)| self.prices[size] = price);
    }
}

impl Fillings {
    /// How many requests of each size it would take to fill `gaps`.
    fn requests_to_fill(&self, gaps: &BySize) -> BySize {
        let mut gaps = *gaps;
        let mut requests = [0.0; STEPS + 1];
        for gap in (1..=STEPS).rev() {
            let per_odds = gaps[gap] / self.total[gap];
            for &(size, odds) in self.odds.iter().take_while(|&&(size, _)| size <= gap) {
                let taken = per_odds * (odds * self.total[gap - size]);
                requests[size] += taken;
                gaps[gap - size] += taken;
            }
        }
        requests
    }
}

pub(super) fn fraction(steps: usize) -> f64 {
    steps as f64 / STEPS as f64
}
