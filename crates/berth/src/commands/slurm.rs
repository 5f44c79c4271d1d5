//! `slurm`: setting up a managed cluster, and the hooks that Slurm runs there.

use std::path::{PathBuf, absolute};
use std::{env, io};

use berth_core::words::all_of;
use berth_slurm_setup::{Description, Options, SetupError, Site};
use berth_text::{Input, operand_name};

use super::serve::parse_spec;
use super::slurm_hooks::Hook;
use crate::failure::{Exit, Failure};
use crate::output::{Format, note, print};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Slurm {
    /// Print this node's CPUs, memory and GPUs as JSON, for `berth slurm config`
    Describe(Describe),
    /// Write gres.conf, the hooks and the other files of a managed cluster
    Config(Config),
    #[command(flatten)]
    Hook(Hook),
}

#[derive(Debug, clap::Args)]
pub struct Describe {
    /// This node's name in Slurm [default: its host name, up to the first dot]
    #[arg(long, env = "SLURMD_NODENAME", value_name = "NAME")]
    node: Option<String>,
    /// Use virtual GPUs: a machine (dgx-h100), cards (a100-40gb:2) or a saved `nvidia-smi -q -x`
    #[arg(long = "virtual", value_name = "SPEC")]
    virtual_spec: Option<String>,
    /// It prints JSON anyway
    #[arg(long = "json", hide = true)]
    _json: bool,
}

#[derive(Debug, clap::Args)]
pub struct Config {
    /// What `berth slurm describe` printed on each node; - is standard input
    #[arg(required = true, value_name = "DESCRIPTION")]
    descriptions: Vec<PathBuf>,
    /// Where to write: the directory of slurm.conf, or one to be copied there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where `berth serve` will run, unless berth.toml says so
    #[arg(long, value_name = "HOST[:PORT]")]
    server: Option<String>,
    /// Berth's settings [default: berth.toml in --out]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Features of your own for some nodes, as in n[1-4]=ib,nvme; may be repeated
    #[arg(long = "feature", value_name = "HOSTS=FEATURES")]
    features: Vec<String>,
    /// Write topology.conf from the files of [fabric] too, and not only from [topology]
    #[arg(long)]
    fabric: bool,
    /// The directory of slurm.conf on the cluster's hosts [default: --out]
    #[arg(long, value_name = "DIR")]
    installed_at: Option<PathBuf>,
    /// Where the cluster's hosts have this program [default: where it is here]
    #[arg(long, value_name = "FILE")]
    berth: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Slurm {
    pub fn execute(self) -> Exit {
        match self {
            Self::Describe(describe) => describe.execute(),
            Self::Config(config) => config.execute(),
            Self::Hook(hook) => hook.execute(),
        }
    }
}

impl Describe {
    fn execute(self) -> Exit {
        let spec = parse_spec(self.virtual_spec.as_ref())?;
        let description = Description::of_this_node(self.node.as_deref(), spec.as_ref())?;
        if description.gpus.is_empty() {
            note(format!("{} has no GPU, or no NVIDIA driver", description.node));
        }
        // On one line, since srun mixes its tasks' lines.
        print(serde_json::to_string(&description).map_err(io::Error::from)?)?;
        Ok(0)
    }
}

impl Config {
    fn execute(self) -> Exit {
        let mut nodes = Vec::new();
        for path in &self.descriptions {
            let origin = operand_name(path);
            let unread = |error| Failure::BadInput(format!("{origin}: {error}"));
            let bytes = Input::Data.read_operand(path).map_err(unread)?;
            nodes.extend(Description::read_all(&bytes, &origin)?);
        }
        let options = Options {
            directory: absolute(&self.out)?,
            installed_at: absolute(self.installed_at.unwrap_or(self.out))?,
            berth: self.berth.map_or_else(env::current_exe, absolute)?,
            server: self.server,
            settings: self.config,
            features: self.features,
            follows_fabric: self.fabric,
        };
        let outcome = Site::new(nodes, options)?.write()?;
        note(match outcome.written.as_slice() {
            [] => "the files are up to date".to_owned(),
            written => format!("wrote {}", all_of(written)),
        });
        outcome.advice.iter().for_each(note);
        self.format.print(&outcome, |_| String::new())?;
        Ok(0)
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Invalid(message) => Self::BadInput(message),
            _ => Self::Other(error.to_string()),
        }
    }
}
