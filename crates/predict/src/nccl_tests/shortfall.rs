//! A run beside its prediction.

use berth_plot::{Chart, Series, Stroke};
use serde::Serialize;

use super::Run;
use crate::InputError;
use crate::collective::{Operation, Setting, Size, bandwidth_chart};
use crate::fit::median;

/// The model's own error is seldom above this, in percent, at the largest sizes.
const MODEL_ERROR: f64 = 15.0;
/// Bandwidth sets the time from about here up, and latency from the other down.
const LARGE: Size = Size(64 << 20);
const SMALL: Size = Size(64 << 10);

#[derive(Debug, Serialize)]
pub struct Shortfall {
    pub file: String,
    #[serde(serialize_with = "crate::collective::by_name")]
    pub collective: Operation,
    #[serde(flatten)]
    pub setting: Setting,
    /// How far the bandwidth is below what is expected: the median of the three largest sizes.
    /// Negative if it is above.
    pub shortfall_percent: f64,
    /// Measured over expected time up to 64 KiB.
    pub latency_ratio: Option<f64>,
    pub verdict: String,
    pub has_wrong_values: bool,
    /// The line that says why the run broke off, if it did.
    pub failure: Option<String>,
    pub sizes: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub bytes: Size,
    pub measured_us: f64,
    pub expected_us: f64,
    pub measured_busbw_gbs: f64,
    pub expected_busbw_gbs: f64,
    pub shortfall_percent: f64,
}

impl Shortfall {
    pub fn new(
        file: String,
        run: &Run,
        operation: Operation,
        setting: Setting,
    ) -> Result<Self, InputError> {
        let expected = operation.bus_factor(setting.gpus);
        if let Some(found) = run.bus_factor().filter(|found| (found / expected - 1.0).abs() > 0.025)
        {
            return Err(InputError(format!(
                "busbw is {found:.3} times algbw, but for {operation} on {} GPUs it would be \
                 {expected:.3}; put that right with --op, --gpus or --nodes",
                setting.gpus
            )));
        }
        let points = run.timings.iter().map(|timing| {
            let (bytes, measured) = (timing.size, timing.seconds);
            let expected = setting.seconds(operation, bytes);
            Point {
                bytes,
                measured_us: measured * 1e6,
                expected_us: expected * 1e6,
                measured_busbw_gbs: setting.bus_gbs(operation, bytes, measured),
                expected_busbw_gbs: setting.bus_gbs(operation, bytes, expected),
                shortfall_percent: (1.0 - expected / measured) * 100.0,
            }
        });
        let mut sizes: Vec<_> = points.collect();
        sizes.sort_by_key(|point| point.bytes);
        let small = sizes.iter().filter(|point| point.bytes <= SMALL);
        let largest = sizes.last().map_or(0, |point| point.bytes.0);
        let large = sizes.iter().rev().take(3).filter(|point| point.bytes.0 >= largest / 16);
        let mut shortfall = Self {
            file,
            collective: operation,
            setting,
            shortfall_percent: median(large.map(|it| it.shortfall_percent)).unwrap_or(0.0),
            latency_ratio: median(small.map(|point| point.measured_us / point.expected_us)),
            verdict: String::new(),
            has_wrong_values: run.has_wrong_values,
            failure: run.failure.clone(),
            sizes,
        };
        shortfall.verdict = shortfall.judge(Size(largest));
        Ok(shortfall)
    }

    fn judge(&self, largest: Size) -> String {
        let percent = self.shortfall_percent;
        let side = if percent > 0.0 { "short of" } else { "above" };
        let meaning = match (
            percent.abs() > MODEL_ERROR,
            percent > 0.0,
            self.setting.uses_network(),
        ) {
            _ if largest < LARGE => {
                "but these are too small to show a link's rate; run up to -e 8G"
            }
            (false, ..) => "which is within the model's error",
            (true, true, true) => {
                "so look for a slow or missing link (`berth fabric check`), unused adapters, or \
                 GPUDirect RDMA being off"
            }
            (true, true, false) => {
                "so look for an NVLink that is down, or peer access or NVLS being off"
            }
            (true, false, _) => "so the hardware is not as described, or SHARP is on (--sharp)",
        };
        format!(
            "At the largest sizes bandwidth is {:.0}% {side} what is expected, {meaning}.",
            percent.abs()
        )
    }

    pub fn chart(runs: &[Self]) -> Chart {
        let series = runs.iter().enumerate().flat_map(|(place, run)| {
            let series = |name, stroke, gbs: fn(&Point) -> f64| {
                let number =
                    if runs.len() > 1 { format!("run {}: ", place + 1) } else { String::new() };
                let points = run.sizes.iter().map(|point| (point.bytes.0 as f64, gbs(point)));
                Series::new(format!("{number}{name}"), stroke, points)
            };
            [
                series("expected", Stroke::Solid, |point| point.expected_busbw_gbs),
                series("measured", Stroke::Dots, |point| point.measured_busbw_gbs),
            ]
        });
        let title = match runs {
            [Self { collective, setting, .. }] => {
                format!("Measured {collective}: {} GPUs of {}", setting.gpus, setting.name)
            }
            _ => "Measured and expected bandwidth".to_owned(),
        };
        bandwidth_chart(title, series.collect())
    }
}
