//! `slurm prolog`, `slurm task-prolog` and `slurm epilog`.

use std::io::{self, Write};

use berth_slurm_agent::hooks::{self, HookError};
use berth_text::printable;

use crate::failure::{Exit, Failure};
use crate::output::{note, print};

#[derive(Debug, Clone, Copy, clap::Subcommand)]
#[command(defer = true)]
pub enum Hook {
    /// Slurm's Prolog: have a job's GPUs prepared, or else have Slurm take the job back
    Prolog,
    /// Slurm's TaskProlog: have a task kept to its GPUs, and give it their variables
    TaskProlog,
    /// Slurm's Epilog: free a job's GPUs
    Epilog,
}

impl Hook {
    pub fn execute(self) -> Exit {
        let outcome = match self {
            Self::Prolog => hooks::prolog(),
            Self::TaskProlog => {
                hooks::task_prolog().and_then(|it| Ok(io::stdout().write_all(&it)?))
            }
            Self::Epilog => hooks::epilog(),
        };
        match (outcome, self) {
            (Ok(()), _) => Ok(0),
            (Err(error @ HookError::NoJob), _) => Err(Failure::BadInput(error.to_string())),
            (Err(error), Self::TaskProlog) => {
                // Slurm passes on such a line to the task's output.
                print(format!("print berth: {}", printable(&error.to_string())))?;
                Ok(berth_api::Job::BERTH_FAILED)
            }
            // Any other status would drain the node.
            (Err(error), Self::Prolog | Self::Epilog) => {
                note(error.to_string());
                Ok(0)
            }
        }
    }
}
