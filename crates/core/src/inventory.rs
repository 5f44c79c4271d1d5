//! What machines are made of, as their engines report it.

use crate::model::GpuModel;
use crate::units::Mib;

/// What never changes about a GPU. Its index is its place in the node's list, in PCI bus order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GpuSpec {
    pub uuid: String,
    pub model: GpuModel,
    pub total_memory: Mib,
    /// What the driver keeps for itself.
    pub reserved_memory: Mib,
    pub numa_node: Option<u32>,
    /// The host's cores that are closest to this GPU; empty if unknown.
    pub near_cores: Vec<u32>,
}

impl GpuSpec {
    /// The memory that jobs can have.
    pub fn capacity(&self) -> Mib {
        self.total_memory.saturating_sub(self.reserved_memory)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum MigMode {
    #[default]
    Unsupported,
    Off,
    On,
    /// Off, and on after the next reset or reboot.
    PendingOn,
    /// On, and off after the next reset or reboot.
    PendingOff,
}

impl MigMode {
    pub fn is_on(self) -> bool {
        matches!(self, Self::On | Self::PendingOff)
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingOn | Self::PendingOff)
    }
}

/// The path between two GPUs of one node, worst first. The names are `nvidia-smi topo -m`'s.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Link {
    /// Across NUMA nodes, or unknown.
    #[default]
    Sys,
    /// Between host bridges of one NUMA node.
    Node,
    /// Through one host bridge.
    Phb,
    /// Through several PCIe switches.
    Pxb,
    /// Through one PCIe switch.
    Pix,
    /// Over this many NVLinks, directly or through NVSwitches.
    NvLink(u8),
}

/// The link between each pair of a node's GPUs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Links {
    /// Row `a` holds the links to GPUs `0..a`.
    rows: Vec<Vec<Link>>,
}

impl Links {
    /// Asks `link` once for each pair, the lower index first.
    pub fn from_fn(gpus: usize, mut link: impl FnMut(usize, usize) -> Link) -> Self {
        Self {
            rows: (0..gpus).map(|high| (0..high).map(|low| link(low, high)).collect()).collect(),
        }
    }

    pub fn between(&self, a: usize, b: usize) -> Link {
        self.rows.get(a.max(b)).and_then(|row| row.get(a.min(b))).copied().unwrap_or_default()
    }
}
