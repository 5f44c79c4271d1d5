//! What a job sends in each step, and the model that says how long a step then takes in a place.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::collective::Operation;
use crate::ids::NodeId;
use crate::ledger::Ledger;
use crate::request::Shape;
use crate::topology::Topology;
use crate::units::{Mib, UnitError, split_number};
use crate::words::one_of;

const MOST_EXCHANGES: usize = 6;
const LARGEST_COUNT: usize = 1_000_000;
const LONGEST_STEP: Duration = Duration::from_secs(86_400);

/// Written as `all-reduce:4GiB,compute=800ms`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Traffic {
    pub exchanges: Vec<Exchange>,
    /// How long a step would take without them.
    pub compute: Duration,
}

/// Written as `OPERATION:SIZE[xTIMES][@GPUS[/STRIDE]][,overlap=TIME]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Exchange {
    pub operation: Operation,
    /// Of the whole buffer, as `nccl-tests` counts it.
    pub size: Mib,
    pub times: usize,
    /// All of the job's GPUs, if absent.
    pub groups: Option<Groups>,
    /// The computation that all its rounds together can hide behind.
    pub overlap: Duration,
}

/// Each group has so many `gpus`, whose ranks are `stride` apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Groups {
    pub gpus: usize,
    pub stride: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TrafficError {
    #[error(
        "write what a step sends and how long it computes, as in all-reduce:4GiB,compute=800ms"
    )]
    Syntax,
    #[error("an operation is {}", one_of(Operation::ALL))]
    Operation,
    #[error(transparent)]
    Size(#[from] UnitError),
    #[error("after a size, write counts from 1 to {LARGEST_COUNT} as [xTIMES][@GPUS[/STRIDE]]")]
    Count,
    #[error("write a time of up to a day with its unit, such as 800ms or 2.5s")]
    Time,
    #[error("overlap comes once after its operation, and cannot be longer than compute")]
    Overlap,
    #[error("give at most {MOST_EXCHANGES} operations")]
    TooMany,
}

/// A job's nodes, in rank order.
#[derive(Debug, Clone, Copy)]
pub struct Gang<'a> {
    pub nodes: &'a [NodeId],
    pub shape: &'a Shape,
    pub ledger: &'a Ledger,
    pub topology: &'a Topology,
}

/// Knows the hardware, which the planner does not. Its `Debug` text tells it from other models.
pub trait StepModel: fmt::Debug + Sync {
    /// How long one round of `exchange` takes, in the slowest of its groups.
    fn seconds(&self, exchange: &Exchange, gang: Gang<'_>) -> f64;
}

impl PartialEq for dyn StepModel {
    fn eq(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
    }
}

/// Shows the time of a step, such as `812 ms` or `1.02 s`.
#[derive(Debug, Clone, Copy)]
pub struct StepTime(pub Duration);

impl Traffic {
    pub fn step_time(&self, model: &dyn StepModel, gang: Gang<'_>) -> Duration {
        let exposed = self.exchanges.iter().map(|it| it.exposed(model.seconds(it, gang)));
        exposed.fold(self.compute, Duration::saturating_add)
    }
}

impl Exchange {
    /// What it adds to a step, if a round takes so many `seconds`.
    pub fn exposed(&self, seconds: f64) -> Duration {
        let all = Duration::try_from_secs_f64(self.times as f64 * seconds);
        all.unwrap_or(Duration::MAX).saturating_sub(self.overlap)
    }
}

impl FromStr for Traffic {
    type Err = TrafficError;

    fn from_str(text: &str) -> Result<Self, TrafficError> {
        let (mut exchanges, mut compute) = (Vec::<Exchange>::new(), None);
        for term in text.to_ascii_lowercase().split(',') {
            match term.split_once('=').map(|(name, time)| (name.trim(), time)) {
                Some(("compute", time)) if compute.is_none() => compute = Some(parse_time(time)?),
                Some(("overlap", time)) => {
                    let last = exchanges.last_mut().filter(|last| last.overlap.is_zero());
                    last.ok_or(TrafficError::Overlap)?.overlap = parse_time(time)?;
                }
                Some(_) => return Err(TrafficError::Syntax),
                None => exchanges.push(parse_exchange(term)?),
            }
        }
        let compute = compute.filter(|_| !exchanges.is_empty()).ok_or(TrafficError::Syntax)?;
        if exchanges.iter().any(|exchange| exchange.overlap > compute) {
            return Err(TrafficError::Overlap);
        }
        let is_short = exchanges.len() <= MOST_EXCHANGES;
        is_short.then_some(Self { exchanges, compute }).ok_or(TrafficError::TooMany)
    }
}

fn parse_exchange(text: &str) -> Result<Exchange, TrafficError> {
    let (name, rest) = text.split_once(':').ok_or(TrafficError::Syntax)?;
    let bare = |name: &str| name.trim().replace(['-', '_'], "");
    let operation = Operation::ALL.into_iter().find(|it| bare(&it.to_string()) == bare(name));
    let operation = operation.ok_or(TrafficError::Operation)?;
    let count = |text: &str| {
        let count = text.trim().parse().ok();
        count.filter(|count| (1..=LARGEST_COUNT).contains(count)).ok_or(TrafficError::Count)
    };
    let (rest, groups) = match rest.split_once('@') {
        Some((rest, groups)) => {
            let (gpus, stride) = groups.split_once('/').unwrap_or((groups, "1"));
            (rest, Some(Groups { gpus: count(gpus)?, stride: count(stride)? }))
        }
        None => (rest, None),
    };
    let (size, times) = rest.split_once('x').unwrap_or((rest, "1"));
    let (size, times) = (size.parse()?, count(times)?);
    Ok(Exchange { operation, size, times, groups, overlap: Duration::ZERO })
}

/// To the microsecond.
fn parse_time(text: &str) -> Result<Duration, TrafficError> {
    let (number, unit) = split_number(text.trim()).ok_or(TrafficError::Time)?;
    let micros = match unit.trim_start() {
        "us" => number,
        "ms" => number * 1e3,
        "s" => number * 1e6,
        _ => return Err(TrafficError::Time),
    };
    let time = Duration::from_micros(micros.round() as u64);
    (time <= LONGEST_STEP).then_some(time).ok_or(TrafficError::Time)
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exchanges.iter().try_for_each(|exchange| write!(f, "{exchange},"))?;
        write!(f, "compute={}ms", millis(self.compute))
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.operation, self.size.to_string().replace(' ', ""))?;
        if self.times > 1 {
            write!(f, "x{}", self.times)?;
        }
        match self.groups {
            None => {}
            Some(Groups { gpus, stride: 1 }) => write!(f, "@{gpus}")?,
            Some(Groups { gpus, stride }) => write!(f, "@{gpus}/{stride}")?,
        }
        if !self.overlap.is_zero() {
            write!(f, ",overlap={}ms", millis(self.overlap))?;
        }
        Ok(())
    }
}

impl fmt::Display for StepTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs_f64() {
            seconds @ 1.0.. => write!(f, "{seconds:.2} s"),
            seconds @ 0.1.. => write!(f, "{:.0} ms", seconds * 1e3),
            seconds => write!(f, "{:.1} ms", seconds * 1e3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dashes_and_underscores_may_differ_in_an_operations_name() {
        let read = |name| parse_exchange(&format!("{name}:1g")).map(|it| it.operation);
        assert_eq!(read("all_reduce"), Ok(Operation::AllReduce));
        for name in ["all.reduce", "all reduce", "all_reduce_perf"] {
            assert_eq!(read(name), Err(TrafficError::Operation));
        }
    }
}
