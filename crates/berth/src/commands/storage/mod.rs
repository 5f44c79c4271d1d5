//! `storage` and its commands.

mod checkpoint;
mod gang;
mod generate;
mod io;
mod size;
mod training;
mod watching;

use std::time::Duration;

use berth_core::units::{LONGEST_DURATION, UnitError, parse_duration};
use berth_storage::Error;
use berth_storage::run::DISCLAIMER;

use crate::failure::{Exit, Failure};

const WORKLOADS: &str = "unet3d, resnet50, cosmoflow, retinanet, or a file of your own";

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Storage {
    /// Work out the data set and the bandwidth that a number of GPUs needs
    Size(size::Size),
    /// Write a data set in DLIO's layout, or finish one that was begun
    Generate(generate::Generate),
    /// Emulate accelerators that train on a data set, and measure how busy the storage keeps them
    Run(Box<training::Run>),
    /// Find the most accelerators that the storage can feed
    Search(Box<training::Search>),
    /// Time saving and loading a llama3 model's checkpoints
    Checkpoint(checkpoint::Checkpoint),
    /// Measure bandwidth, IOPS, latency, and how fast files are made, found and deleted
    Io(io::Io),
}

impl Storage {
    pub fn execute(self) -> Exit {
        match self {
            Self::Size(size) => size.execute(),
            Self::Generate(generate) => generate.execute(),
            Self::Run(run) => run.execute(),
            Self::Search(search) => search.execute(),
            Self::Checkpoint(checkpoint) => checkpoint.execute(),
            Self::Io(io) => io.execute(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::BadInput(message) => Self::BadInput(message),
            error => Self::Other(error.to_string()),
        }
    }
}

/// Also takes zero, and a part of a second.
fn seconds(text: &str) -> Result<Duration, UnitError> {
    let number = match text.strip_suffix("ms") {
        Some(milliseconds) => milliseconds.parse().ok().map(|it: f64| it / 1e3),
        None => text.trim_end_matches('s').parse().ok(),
    };
    let span = number.and_then(|number| Duration::try_from_secs_f64(number).ok());
    span.filter(|span| *span <= LONGEST_DURATION).map_or_else(|| parse_duration(text), Ok)
}

fn threads() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=512).into()
}
