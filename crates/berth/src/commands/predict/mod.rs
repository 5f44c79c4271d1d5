//! `predict collective` and `training`.

mod batch;
mod collective;
mod links;
mod training;

use std::path::{Path, PathBuf};

use berth_predict::InputError;
use berth_predict::calibration::Calibration;
use berth_text::Input;

use crate::failure::{Exit, Failure};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Predict {
    /// Compare NCCL's algorithms size by size, or say how far a run of nccl-tests falls short
    Collective(Box<collective::Collective>),
    /// Estimate a transformer's step time and memory, or rank the layouts that fit
    Training(Box<training::Training>),
}

impl Predict {
    pub fn execute(self) -> Exit {
        match self {
            Self::Collective(collective) => collective.execute(),
            Self::Training(training) => training.execute(),
        }
    }
}

#[derive(Debug, clap::Args)]
struct Calibrated {
    /// Use a site's figures, as `berth predict collective --calibrate` wrote them
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
}

impl Calibrated {
    fn read(&self) -> Result<Option<Calibration>, Failure> {
        self.calibration.as_ref().map(|path| read_file(path, Calibration::read)).transpose()
    }
}

/// Gives a file's bytes, or standard input's for `-`, to `parse`, and names the file in any error.
fn read_file<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, InputError>,
) -> Result<T, Failure> {
    let name = path.display();
    let unread = |error| Failure::BadInput(format!("cannot read {name}: {error}"));
    let bytes = Input::Data.read_operand(path).map_err(unread)?;
    parse(&bytes).map_err(|error| Failure::BadInput(format!("{name}: {error}")))
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::BadInput(error.0)
    }
}
