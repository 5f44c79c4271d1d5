//! From values to places, with ticks at round numbers.

const TICKS: f64 = 6.0;

pub struct Axis {
    pub title: String,
    scale: Scale,
    label: Box<dyn Fn(f64) -> String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scale {
    /// From the least value to the greatest.
    Linear,
    /// From zero to a round number.
    FromZero,
    /// As `Linear`, with ticks at multiples of this, such as an hour's seconds.
    Every(f64),
    /// With ticks at powers of this.
    Log(f64),
}

/// An axis laid over some values. Its ends are logarithms if its scale is.
pub(crate) struct Fitted<'a> {
    axis: &'a Axis,
    values: (f64, f64),
    places: (f64, f64),
    step: f64,
}

impl Axis {
    pub fn new(title: impl Into<String>, scale: Scale) -> Self {
        let label = Box::new(|value: f64| ((value * 1e6).round() / 1e6).to_string());
        Self { title: title.into(), scale, label }
    }

    pub fn labelled(self, label: impl Fn(f64) -> String + 'static) -> Self {
        Self { label: Box::new(label), ..self }
    }

    pub(crate) fn fit(&self, values: impl Iterator<Item = f64>, from: f64, to: f64) -> Fitted<'_> {
        let values = values.filter_map(|value| self.straighten(value)).map(|value| (value, value));
        let (least, most) = values.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let least = if self.scale == Scale::FromZero { least.min(0.0) } else { least };
        let most = if most > least { most } else { least + 1.0 };
        let rough = (most - least) / TICKS;
        let step = match self.scale {
            Scale::Linear | Scale::FromZero => round_above(rough),
            Scale::Every(unit) => unit * (rough / unit).ceil(),
            Scale::Log(_) => rough.ceil(),
        };
        let values = match self.scale {
            // Sums of fractions may pass a round number by a rounding error.
            Scale::FromZero => (least, (most / step - 1e-9).ceil() * step),
            Scale::Log(_) => (least.floor(), most.ceil()),
            Scale::Linear | Scale::Every(_) => (least, most),
        };
        Fitted { axis: self, values, places: (from, to), step }
    }

    fn straighten(&self, value: f64) -> Option<f64> {
        let straight = if let Scale::Log(base) = self.scale { value.log(base) } else { value };
        straight.is_finite().then_some(straight)
    }
}

impl Fitted<'_> {
    pub fn place(&self, value: f64) -> Option<f64> {
        self.axis.straighten(value).map(|straight| self.place_straight(straight))
    }

    fn place_straight(&self, straight: f64) -> f64 {
        let ((least, most), (from, to)) = (self.values, self.places);
        ((from + (to - from) * (straight - least) / (most - least)) * 10.0).round() / 10.0
    }

    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let first = (self.values.0 / self.step).ceil();
        let all = (0..=TICKS as u8 + 2).map(move |index| (first + f64::from(index)) * self.step);
        all.take_while(|&tick| tick <= self.values.1 + self.step / 1e6).map(|tick| {
            let value = if let Scale::Log(base) = self.axis.scale { base.powf(tick) } else { tick };
            (self.place_straight(tick), (self.axis.label)(value))
        })
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_above(value: f64) -> f64 {
    let decade = 10f64.powf(value.log10().floor());
    let round = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= value);
    round.unwrap_or(10.0) * decade
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale, values: &[f64]) -> Vec<String> {
        let axis = Axis::new("", scale);
        axis.fit(values.iter().copied(), 0.0, 1.0).ticks().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Scale::FromZero, &[0.31, 0.7]), ["0", "0.2", "0.4", "0.6", "0.8"]);
        assert_eq!(labels(Scale::FromZero, &[100.0 + 1e-12]).last().unwrap(), "100");
        assert_eq!(labels(Scale::Log(10.0), &[0.0, 3.0, 700.0]), ["1", "10", "100", "1000"]);
        assert_eq!(labels(Scale::Every(60.0), &[50.0, 200.0]), ["60", "120", "180"]);
    }
}
