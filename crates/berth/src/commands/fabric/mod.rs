//! `fabric show`, `check`, `design` and `export`.

mod check;
mod design;
mod export;
mod picture;
mod show;

use std::path::PathBuf;

use berth_fabric::{NameMap, ReadError, Source};

use crate::failure::{Exit, Failure};
use crate::output::{Format, note};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Fabric {
    /// Summarise a fabric: its tiers, rails, oversubscription and bisection bandwidth
    Show(show::Show),
    /// Find miswired, missing, slow and failing cables: from a plan, an earlier dump or symmetry
    Check(check::Check),
    /// Work out the switches, cables, racks and power for a number of nodes, and a cabling plan
    Design(design::Design),
    /// Write a fabric for Slurm, Kubernetes, Graphviz or ibsim
    Export(export::Export),
}

impl Fabric {
    pub fn execute(self) -> Exit {
        match self {
            Self::Show(show) => show.execute(),
            Self::Check(check) => check.execute(),
            Self::Design(design) => design.execute(),
            Self::Export(export) => export.execute(),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Input {
    /// Output of ibnetdiscover, lldpctl, nvidia-smi or `kubectl get nodes`, a Slurm topology, or a
    /// cabling plan. HOST=FILE says which host a file is from, and - is standard input
    #[arg(value_name = "FILE", required_unless_present = "live")]
    files: Vec<PathBuf>,
    /// Names for devices, by GUID, as in InfiniBand's node-name-map
    #[arg(long, value_name = "MAP")]
    names: Option<PathBuf>,
    /// Run ibnetdiscover on this host
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    format: Format,
}

impl Input {
    fn names(&self) -> Result<NameMap, ReadError> {
        self.names.as_ref().map_or(Ok(NameMap::default()), |map| NameMap::read(&Source::open(map)?))
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.names)
    }

    fn sources(&self) -> Result<Vec<Source>, Failure> {
        let files = self.files.iter().map(|file| Source::open(file));
        let mut sources = files.collect::<Result<Vec<_>, _>>()?;
        if self.live {
            sources.push(Source::live().map_err(|error| Failure::Other(error.to_string()))?);
        }
        Ok(sources)
    }

    fn read(&self) -> Result<berth_fabric::Fabric, Failure> {
        self.merge(&self.sources()?)
    }

    /// Also prints the fabric's warnings.
    fn merge(&self, sources: &[Source]) -> Result<berth_fabric::Fabric, Failure> {
        let fabric = berth_fabric::Fabric::read(sources, &self.names()?)?;
        fabric.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(fabric)
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::BadInput(error.to_string())
    }
}
