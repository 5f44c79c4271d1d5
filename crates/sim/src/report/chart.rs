//! The charts of a simulation, whose curves may have a point for each of a million jobs.

use berth_plot::{Axis, Chart, Scale, Series, Stroke};

const MOST_POINTS: usize = 500;

/// Keeps evenly spaced points, and the last.
pub(crate) fn curve(name: &str, points: impl ExactSizeIterator<Item = (f64, f64)>) -> Series {
    let total = points.len();
    let stride = total.div_ceil(MOST_POINTS);
    let kept = points.enumerate().filter(|(at, _)| at % stride == 0 || at + 1 == total);
    Series::new(name, Stroke::Solid, kept.map(|(_, point)| point))
}

pub(crate) fn chart(title: &str, x: &str, y: &str, curves: impl Iterator<Item = Series>) -> Chart {
    let (x, y) = (Axis::new(x, Scale::Linear), Axis::new(y, Scale::FromZero));
    Chart { title: title.to_owned(), x, y, series: curves.collect() }
}
