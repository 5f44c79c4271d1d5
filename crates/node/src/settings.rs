//! What an administrator may choose about a node.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    pub switch_mig_mode: MigSwitching,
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
