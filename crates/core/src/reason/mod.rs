//! Why a job does not start, as types. Every client prints the same words.

mod refusal;
mod shortage;

pub use refusal::Refusal;
pub use shortage::Shortage;

use crate::ids::JobId;
use crate::ledger::{Ledger, NodeBook};

/// Why a job waits.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    /// The machines have changed since it was accepted.
    #[error(transparent)]
    Impossible(Refusal),
    #[error(transparent)]
    Short(Shortage),
    #[error("what is free is being kept for job {0}, which is ahead in the queue")]
    KeptFor(JobId),
}

impl Reason {
    /// Part of the public interface.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Impossible(_) => "never_fits",
            Self::Short(shortage) => shortage.code(),
            Self::KeptFor(_) => "priority",
        }
    }
}

/// A GPU as commands take it: `3`, or `box:3` where there are several nodes.
pub fn gpu_label(ledger: &Ledger, node: &NodeBook, index: usize) -> String {
    match ledger.nodes() {
        [_] => index.to_string(),
        _ => format!("{}:{index}", node.spec().name),
    }
}
