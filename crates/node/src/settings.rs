//! What an administrator may choose about a node.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::XidAction;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    pub switch_mig_mode: MigSwitching,
    /// Overrides of the default table, in which an unlisted Xid is only logged.
    pub xids: BTreeMap<u32, XidAction>,
    /// Where faults are kept across restarts. Virtual nodes have none, and leave it alone.
    pub fault_file: Option<PathBuf>,
    /// Whether a job can open only its own cards, so that CUDA numbers those from 0.
    pub confines_devices: bool,
}

/// On which GPUs Berth may change MIG mode when a job needs it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum MigSwitching {
    /// On virtual GPUs only, since the change resets some real ones.
    #[default]
    Default,
    Never,
    All,
    Only(Vec<usize>),
}

impl MigSwitching {
    pub(crate) fn allows(&self, gpu: usize, is_virtual: bool) -> bool {
        match self {
            Self::Default => is_virtual,
            Self::Never => false,
            Self::All => true,
            Self::Only(gpus) => gpus.contains(&gpu),
        }
    }
}
