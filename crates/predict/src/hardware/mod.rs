//! Machines: their GPUs, and the links between those.

mod gpu;
mod kin;
mod links;

use std::str::FromStr;

use berth_core::words::one_of;

pub use gpu::Gpu;
pub(crate) use gpu::has_40_gb;
pub(crate) use kin::is_card;
pub use links::{Nccl, Network, Nvlink, Protocol, Transport};

use crate::InputError;

/// A cluster of like nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct System {
    pub gpu: Gpu,
    pub gpus_per_node: u32,
    /// How many GPUs NVLink joins: a node's, or a rack's.
    pub domain_gpus: u32,
    /// The GPUs whose nodes share leaf switches.
    pub leaf_gpus: u32,
    pub nics_per_node: u32,
    pub nic_gbps: f64,
    /// Whether NVSwitches may add up (NVLS).
    pub nvls: bool,
    /// Whether InfiniBand switches may add up (SHARP).
    pub sharp: bool,
    pub nvlink: Nvlink,
    pub network: Network,
    pub nccl: Nccl,
}

impl System {
    pub const NAMES: [&str; 7] = [
        "dgx-a100",
        "dgx-a100-40gb",
        "dgx-h100",
        "dgx-h200",
        "dgx-b200",
        "gb200-nvl36",
        "gb200-nvl72",
    ];

    /// NVIDIA's reference design for this GPU: an InfiniBand adapter for each, and SHARP off.
    pub fn of(gpu: Gpu) -> Self {
        let (gpus_per_node, domain_gpus, leaf_gpus, nic_gbps) = match gpu {
            Gpu::A100_40 | Gpu::A100 => (8, 8, 160, 200.0),
            Gpu::H100 | Gpu::H200 | Gpu::B200 => (8, 8, 256, 400.0),
            Gpu::Gb200 => (4, 72, 72, 400.0),
        };
        Self {
            gpu,
            gpus_per_node,
            domain_gpus,
            leaf_gpus,
            nics_per_node: gpus_per_node,
            nic_gbps,
            nvls: true,
            sharp: false,
            nvlink: Nvlink::of(gpu),
            network: Network::of(Transport::InfiniBand),
            nccl: Nccl::FITTED,
        }
    }

    /// As a job sees it that has `gpus` of each node. They reach only the adapters beside them.
    pub fn using(self, gpus: u32) -> Self {
        let gpus = gpus.max(1);
        let scaled = |all: u32| (all / self.gpus_per_node).max(1).saturating_mul(gpus);
        let within_reach = self.nics_per_node.div_ceil(self.gpus_per_node).saturating_mul(gpus);
        Self {
            gpus_per_node: gpus,
            domain_gpus: scaled(self.domain_gpus),
            leaf_gpus: scaled(self.leaf_gpus),
            nics_per_node: self.nics_per_node.min(within_reach),
            ..self
        }
    }

    /// One GPU's share of its node's adapters, at line rate.
    pub fn nic_bytes_per_s(&self) -> f64 {
        self.nic_gbps * 1e9 / 8.0 * f64::from(self.nics_per_node) / f64::from(self.gpus_per_node)
    }
}

/// One of [`System::NAMES`], or a GPU's name for its reference design.
impl FromStr for System {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let gpu =
            text.parse().map_err(|_| InputError(format!("choose {}", one_of(Self::NAMES))))?;
        let system = Self::of(gpu);
        let is_half_rack = gpu == Gpu::Gb200 && text.to_lowercase().trim_end().ends_with("nvl36");
        Ok(if is_half_rack { Self { domain_gpus: 36, ..system } } else { system })
    }
}
