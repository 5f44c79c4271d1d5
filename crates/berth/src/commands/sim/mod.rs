//! `sim pack`, `sim mig` and `sim replay`.

mod changes;
mod fabric;
mod offers;
mod replay;
mod show;

use berth_core::words::one_of;
use berth_sim::InputError;

use crate::failure::{Exit, Failure};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Sim {
    /// Pack pods that never leave onto nodes, and report how much of the GPUs they get
    Pack(offers::Pack),
    /// Place MIG requests that come and go, and report how much of their work is served
    Mig(offers::Mig),
    /// Run a timed trace through the queue, and report how long jobs wait
    Replay(Box<replay::Replay>),
}

impl Sim {
    pub async fn execute(self) -> Exit {
        match self {
            Self::Pack(pack) => pack.execute()?,
            Self::Mig(mig) => mig.execute()?,
            Self::Replay(replay) => replay.execute().await?,
        }
        Ok(0)
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::BadInput(error.to_string())
    }
}

/// The policies named in `list`, each once and in the order given.
fn choose<T: Copy>(
    list: &str,
    known: &[(&'static str, T)],
) -> Result<Vec<(&'static str, T)>, Failure> {
    let mut chosen: Vec<(&str, T)> = Vec::new();
    for wanted in list.split(',').map(|name| name.trim().to_lowercase().replace('_', "-")) {
        let is_wanted = |name: &str| wanted == "all" || wanted == name;
        if !known.iter().any(|(name, _)| is_wanted(name)) {
            let names = one_of(known.iter().map(|(name, _)| *name).chain(["all"]));
            return Err(Failure::BadInput(format!("--policy {wanted:?}: choose {names}")));
        }
        for &policy in known.iter().filter(|(name, _)| is_wanted(name)) {
            if chosen.iter().all(|(name, _)| *name != policy.0) {
                chosen.push(policy);
            }
        }
    }
    Ok(chosen)
}
