//! The collective operations, and what people call them.

use std::fmt;
use std::str::FromStr;

use crate::words::{one_of, squeezed};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("choose {}", one_of(Operation::ALL))]
pub struct UnknownOperation;

impl Operation {
    pub const ALL: [Self; 4] =
        [Self::AllReduce, Self::AllGather, Self::ReduceScatter, Self::AllToAll];

    /// Bus bandwidth over bytes a second, as nccl-tests has it.
    pub fn bus_factor(self, ranks: u32) -> f64 {
        self.laps() * (1.0 - 1.0 / f64::from(ranks))
    }

    /// How often the data goes round a ring.
    pub fn laps(self) -> f64 {
        if self == Self::AllReduce { 2.0 } else { 1.0 }
    }

    /// The one that a name such as `./build/all_reduce_perf` holds.
    pub fn within(text: &str) -> Option<Self> {
        let text = squeezed(text).replace("all2all", "alltoall");
        Self::ALL.into_iter().find(|it| text.contains(&squeezed(&it.to_string())))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AllReduce => "all-reduce",
            Self::AllGather => "all-gather",
            Self::ReduceScatter => "reduce-scatter",
            Self::AllToAll => "all-to-all",
        })
    }
}

impl FromStr for Operation {
    type Err = UnknownOperation;

    fn from_str(text: &str) -> Result<Self, UnknownOperation> {
        Self::within(text).ok_or(UnknownOperation)
    }
}
