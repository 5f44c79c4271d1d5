//! `deploy`: from bare servers to a proven cluster.

mod init;
mod nodes;
mod progress;
mod report;
mod rollout;
mod site;
mod trials;
mod verify;

use std::path::PathBuf;

use berth_deploy::ansible::Mode;
use berth_deploy::{Error, project};

use self::rollout::{Applying, Rollout};
use self::site::Site;
use crate::failure::{Exit, Failure};
use crate::output::{Format, note};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Deploy {
    /// Write cluster.toml, from a look at the hosts or from a DeepOps inventory
    Init(init::Init),
    /// Check the hosts, and show what `apply` would change
    #[command(alias = "check")]
    Plan {
        /// Show how each file would change
        #[arg(long)]
        diff: bool,
        #[command(flatten)]
        site: Site,
        #[command(flatten)]
        format: Format,
    },
    /// Make the hosts match cluster.toml, with this version of Berth; running jobs go on
    Apply(Applying),
    /// Test the cluster: every GPU, a share, a slice, a multi-node job, the fabric and the storage
    Verify(verify::Verify),
    /// The part of `verify` that runs on a controller
    #[command(hide = true)]
    Trials(trials::Trials),
    /// Add nodes to cluster.toml, and apply it
    Add(nodes::Add),
    /// Drain nodes, and hand them to the other engine
    Move(nodes::Move),
    /// Drain nodes, and take them out of the cluster
    Remove(nodes::Remove),
    /// Write the cluster as a plain Ansible project, for you to keep and change
    Export {
        /// A new or empty directory
        #[arg(value_name = "DIR", default_value = "ansible")]
        directory: PathBuf,
        #[command(flatten)]
        site: Site,
    },
}

impl Deploy {
    pub fn execute(self) -> Exit {
        match self {
            Self::Plan { diff, site, format } => {
                let rollout = Rollout::begin(site, Mode::Rehearse { diff }, format)?;
                rollout.finish(rollout.run(&rollout.cluster)?)
            }
            Self::Apply(applying) => {
                let rollout = applying.begin()?;
                rollout.finish(rollout.run(&rollout.cluster)?)
            }
            Self::Init(init) => init.execute(),
            Self::Verify(verify) => verify.execute(),
            Self::Trials(trials) => super::block_on(trials.execute()),
            Self::Add(add) => add.execute(),
            Self::Move(moving) => moving.execute(),
            Self::Remove(remove) => remove.execute(),
            Self::Export { directory, site } => {
                let cluster = site.file.load()?;
                project::export(&cluster, &site.payload(&cluster)?, &directory)?;
                note(format!(
                    "wrote {}; run `ansible-playbook site.yml` there",
                    directory.display()
                ));
                Ok(0)
            }
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            // A failure is one line, so the mistakes before the last are told here.
            Error::Invalid(mut mistakes) => {
                let last = mistakes.pop().unwrap_or_default();
                mistakes.iter().for_each(note);
                Self::BadInput(last)
            }
            Error::Failed(message) => Self::Other(message),
        }
    }
}
