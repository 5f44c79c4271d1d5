//! The constants of each generation of NVLink, of each kind of network, and of NCCL.
//!
//! Rates are the makers'. The rest is fitted to published runs: `tests/collective/refit.rs`
//! repeats the fit, and fails if it comes out otherwise than here.

use std::fmt;
use std::str::FromStr;

use berth_core::words::squeezed;
use serde::{Deserialize, Serialize};

use super::Gpu;
use crate::InputError;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Nvlink {
    /// One GPU's links together, one way.
    pub bytes_per_s: f64,
    /// The share of that which a ring reaches.
    pub efficiency: f64,
    /// The share that sums in the NVSwitch reach, if it can add.
    pub nvls_efficiency: Option<f64>,
    /// To start a collective's kernel and see it end.
    pub launch_s: f64,
    /// From one GPU to the next, with the quickest protocol.
    pub hop_s: f64,
}

impl Nvlink {
    pub fn of(gpu: Gpu) -> Self {
        let (bytes_per_s, efficiency, nvls_efficiency, launch_s, hop_s) = match gpu {
            Gpu::A100_40 | Gpu::A100 => (300e9, 0.777, None, 10e-6, 0.922e-6),
            Gpu::H100 | Gpu::H200 => (450e9, 0.871, Some(0.68), 5.27e-6, 0.788e-6),
            Gpu::B200 | Gpu::Gb200 => (900e9, 0.831, Some(0.591), 8.15e-6, 1.3e-6),
        };
        Self { bytes_per_s, efficiency, nvls_efficiency, launch_s, hop_s }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    InfiniBand,
    Roce,
    Efa,
    Slingshot,
    Tcpx,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Network {
    pub transport: Transport,
    /// The share of the line rate that a ring reaches.
    pub efficiency: f64,
    /// From a GPU to one in another node, with the quickest protocol.
    pub hop_s: f64,
}

impl Network {
    pub fn of(transport: Transport) -> Self {
        let (efficiency, hop_s) = match transport {
            Transport::InfiniBand => (0.96, 4.79e-6),
            Transport::Roce => (0.929, 9.31e-6),
            Transport::Efa => (0.947, 28.8e-6),
            Transport::Slingshot => (0.784, 21.4e-6),
            Transport::Tcpx => (0.943, 15.2e-6),
        };
        Self { transport, efficiency, hop_s }
    }
}

/// What is the same on all hardware.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Nccl {
    /// LL, LL128 and Simple, each slower to start and quicker to stream than the one before.
    pub protocols: [Protocol; 3],
    /// A ring's copy of a rank's own piece, as a share of sending it.
    pub own_copy: f64,
    /// A ring that leaves its domain keeps pace with the network: no step is quicker than this
    /// share of a network hop.
    pub lockstep: f64,
    /// How many of a domain's adapters the channels of one collective can fill.
    pub most_adapters: f64,
    /// A tree's rate, as a share of a ring's.
    pub tree_efficiency: f64,
    /// The most that a rank passes on in one step of a pipeline.
    pub chunk_bytes: f64,
    /// Setting up a sum in the switch, in NVLink hops: once, and for each rank.
    pub nvls_hops: f64,
    pub nvls_hops_per_rank: f64,
    /// The share of its rate that it keeps where it sums for more than a board's eight GPUs.
    pub nvls_in_racks: f64,
    /// An all-to-all's rate on NVLink as a share of a ring's, its handshake in NVLink hops, and
    /// the chunks that pass before it is at full rate.
    pub exchange_efficiency: f64,
    pub exchange_hops: f64,
    pub exchange_chunks: f64,
}

/// Latencies are multiples of LL's, and the rate a share of Simple's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Protocol {
    pub launch: f64,
    pub nvlink_hop: f64,
    pub network_hop: f64,
    pub rate: f64,
}

impl Nccl {
    pub const FITTED: Self = Self {
        protocols: [
            Protocol { launch: 1.0, nvlink_hop: 1.0, network_hop: 1.0, rate: 0.429 },
            Protocol { launch: 2.87, nvlink_hop: 2.06, network_hop: 1.76, rate: 120.0 / 128.0 },
            Protocol { launch: 2.17, nvlink_hop: 8.84, network_hop: 4.4, rate: 1.0 },
        ],
        own_copy: 0.637,
        lockstep: 0.333,
        most_adapters: 8.39,
        tree_efficiency: 0.815,
        chunk_bytes: 677e3,
        nvls_hops: 21.3,
        nvls_hops_per_rank: 4.69,
        nvls_in_racks: 0.856,
        exchange_efficiency: 0.846,
        exchange_hops: 2.85,
        exchange_chunks: 26.2,
    };
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Roce => "RoCE",
            Self::Efa => "EFA",
            Self::Slingshot => "Slingshot",
            Self::Tcpx => "TCPX",
        })
    }
}

impl FromStr for Transport {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let kinds: [(Self, &[&str]); 5] = [
            (Self::Efa, &["efa"]),
            (Self::Slingshot, &["slingshot", "cxi"]),
            (Self::Tcpx, &["tcpx", "fastrak"]),
            (Self::Roce, &["roce", "spectrum", "ethernet"]),
            (Self::InfiniBand, &["infiniband", "quantum", "rdma", "edr", "hdr", "ndr", "xdr"]),
        ];
        let name = squeezed(text);
        let found = kinds.iter().find(|(_, words)| words.iter().any(|word| name.contains(word)));
        let found = found.map(|kind| kind.0).or(name.starts_with("ib").then_some(Self::InfiniBand));
        found
            .ok_or_else(|| InputError("choose infiniband, roce, efa, slingshot or tcpx".to_owned()))
    }
}
