//! The GPUs that a container's resources ask for, in any project's words.

use std::fmt;

use berth_core::mig::{MigRequest, MigSyntaxError};
use berth_core::units::Mib;
use k8s_openapi::api::core::v1::Container;

use crate::{names, quantity};

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
/// The one resource whose unit is a setting.
pub const ALIYUN_GPU_MEM: &str = "aliyun.com/gpu-mem";

/// Whole GPUs or, beside a size, how many cards to have a share of.
pub const COUNTS: [&str; 4] =
    [names::GPU, NVIDIA_GPU, "volcano.sh/gpu-number", "volcano.sh/vgpu-number"];
pub const MEBIBYTES: [&str; 4] =
    [names::GPU_MEMORY_MIB, "nvidia.com/gpumem", "volcano.sh/gpu-memory", "volcano.sh/vgpu-memory"];
pub const PERCENTAGES: [&str; 2] = [names::GPU_PERCENT, "nvidia.com/gpumem-percentage"];
pub const MIG_PREFIXES: [&str; 2] = [names::MIG, "nvidia.com/mig-"];

/// A claim's allocation can list no more.
pub const MOST_DEVICES: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub devices: usize,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Whole,
    Mig(MigRequest),
    Share(Mib),
    /// A share of this many hundredths of whichever card it gets.
    Percent(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DemandError {
    #[error("{0} and {1} are different ways to ask for a GPU; keep one")]
    TwoWays(String, String),
    #[error("{resource} must be a whole number up to {most}")]
    Amount { resource: String, most: u64 },
    #[error("{resource}: {cause}")]
    Mig { resource: String, cause: MigSyntaxError },
    #[error("one container asks for {0} and another for {1}; put them in separate pods")]
    Mixed(Demand, Demand),
    #[error("a pod's containers may have {MOST_DEVICES} devices in all")]
    TooMany,
}

/// Whether Berth serves the resource, so that no node need advertise it.
pub fn is_gpu_resource(name: &str) -> bool {
    COUNTS.iter().chain(&MEBIBYTES).chain(&PERCENTAGES).any(|known| *known == name)
        || name == ALIYUN_GPU_MEM
        || mig_size(name).is_some()
}

fn mig_size(resource: &str) -> Option<&str> {
    MIG_PREFIXES.iter().find_map(|prefix| resource.strip_prefix(prefix))
}

/// The resource that asks for `mig`. A name has no room for `/` or `+`.
pub fn mig_resource(mig: &MigRequest) -> String {
    format!("{}{}", names::MIG, mig.to_string().replace('/', "-").replace('+', "."))
}

fn parse_mig(size: &str) -> Result<MigRequest, MigSyntaxError> {
    let (gi, ci) = match size.rsplit_once('-').filter(|(_, ci)| ci.parse::<u8>().is_ok()) {
        Some((gi, ci)) => (gi, format!("/{ci}")),
        None => (size, String::new()),
    };
    (gi.replacen("gb.", "gb+", 1) + &ci).parse()
}

impl Demand {
    /// `None` if it asks for no GPU. `unit` is that of `aliyun.com/gpu-mem`.
    pub fn of(container: &Container, unit: Mib) -> Result<Option<Self>, DemandError> {
        // The API server makes the request of an extended resource equal to its limit.
        let limits = container.resources.iter().flat_map(|it| it.limits.iter().flatten());
        let (mut count, mut kind) = (None, None);
        for (resource, amount) in limits.filter(|(name, _)| is_gpu_resource(name)) {
            let (name, amount) = (resource.as_str(), quantity::units(amount));
            let up_to = |most: u64| {
                let error = || DemandError::Amount { resource: resource.clone(), most };
                amount.filter(|&amount| amount <= most).ok_or_else(error)
            };
            let devices = || up_to(MOST_DEVICES as u64).map(|devices| devices as usize);
            if amount == Some(0) {
                continue;
            } else if let Some(size) = mig_size(name) {
                let invalid = |cause| DemandError::Mig { resource: resource.clone(), cause };
                set_once(&mut kind, name, Kind::Mig(parse_mig(size).map_err(invalid)?))?;
                set_once(&mut count, name, devices()?)?;
            } else if COUNTS.contains(&name) {
                set_once(&mut count, name, devices()?)?;
            } else if PERCENTAGES.contains(&name) {
                set_once(&mut kind, name, Kind::Percent(up_to(100)?))?;
            } else {
                let each = if name == ALIYUN_GPU_MEM { unit.0.max(1) } else { 1 };
                set_once(&mut kind, name, Kind::Share(Mib(each * up_to(Mib::MAX.0 / each)?)))?;
            }
        }
        Ok((count.is_some() || kind.is_some()).then(|| Self {
            devices: count.map_or(1, |(_, devices)| devices),
            kind: kind.map_or(Kind::Whole, |(_, kind)| kind),
        }))
    }
}

fn set_once<'a, T>(
    slot: &mut Option<(&'a str, T)>,
    resource: &'a str,
    value: T,
) -> Result<(), DemandError> {
    match slot.replace((resource, value)) {
        Some((other, _)) => Err(DemandError::TwoWays(other.to_owned(), resource.to_owned())),
        None => Ok(()),
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("whole GPU"),
            Self::Mig(mig) => write!(f, "MIG {mig}"),
            Self::Share(memory) => write!(f, "share of {} MiB", memory.0),
            Self::Percent(percent) => write!(f, "share of {percent}%"),
        }
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.devices, self.kind)
    }
}
