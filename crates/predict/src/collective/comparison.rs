//! The algorithms side by side, size by size.

use std::collections::BTreeMap;

use berth_plot::{Axis, Chart, Scale, Series, Stroke};
use serde::Serialize;

use super::{Algorithm, Operation, Setting, Size, seconds_with};

#[derive(Debug, Serialize)]
pub struct Comparison {
    #[serde(serialize_with = "super::by_name")]
    pub collective: Operation,
    #[serde(flatten)]
    pub setting: Setting,
    pub sizes: Vec<Contest>,
}

#[derive(Debug, Serialize)]
pub struct Contest {
    pub bytes: Size,
    pub winner: Algorithm,
    /// Which is what a site has that has not set SHARP up.
    pub winner_without_sharp: Algorithm,
    /// The winner's.
    pub time_us: f64,
    pub busbw_gbs: f64,
    /// Of each algorithm that can do the operation here.
    pub times_us: BTreeMap<Algorithm, f64>,
}

impl Comparison {
    pub fn new(setting: Setting, operation: Operation, sizes: &[Size]) -> Self {
        let sizes = sizes.iter().map(|&size| Contest::new(&setting, operation, size)).collect();
        Self { collective: operation, setting, sizes }
    }

    pub fn algorithms(&self) -> impl Iterator<Item = Algorithm> {
        self.sizes.iter().take(1).flat_map(|contest| contest.times_us.keys().copied())
    }

    pub fn chart(&self) -> Chart {
        let Self { collective, setting, sizes } = self;
        let series = self.algorithms().map(|algorithm| {
            let points = sizes.iter().map(|Contest { bytes, times_us, .. }| {
                (bytes.0 as f64, setting.bus_gbs(*collective, *bytes, times_us[&algorithm] / 1e6))
            });
            match algorithm {
                Algorithm::Sharp => Series::new("SHARP (unmeasured)", Stroke::Dashed, points),
                _ => Series::new(algorithm.to_string(), Stroke::Solid, points),
            }
        });
        let title = format!("Predicted {collective}: {} GPUs of {}", setting.gpus, setting.name);
        bandwidth_chart(title, series.collect())
    }
}

impl Contest {
    fn new(setting: &Setting, operation: Operation, bytes: Size) -> Self {
        let time = |algorithm| {
            seconds_with(algorithm, &setting.system, operation, bytes.0 as f64, setting.group)
                .map(|seconds| (algorithm, seconds * 1e6))
        };
        let mut ranked: Vec<_> = Algorithm::ALL.into_iter().filter_map(time).collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (winner, time_us) = ranked[0];
        Self {
            bytes,
            winner,
            winner_without_sharp: ranked[usize::from(winner == Algorithm::Sharp)].0,
            time_us,
            busbw_gbs: setting.bus_gbs(operation, bytes, time_us / 1e6),
            times_us: ranked.into_iter().collect(),
        }
    }
}

pub(crate) fn bandwidth_chart(title: String, series: Vec<Series>) -> Chart {
    let x =
        Axis::new("Size", Scale::Log(2.0)).labelled(|bytes| Size(bytes.round() as u64).to_string());
    Chart { title, x, y: Axis::new("Bus bandwidth, GB/s", Scale::FromZero), series }
}
