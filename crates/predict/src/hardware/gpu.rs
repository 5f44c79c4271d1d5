//! The GPUs that there are constants for, however people spell them.

use std::fmt;
use std::str::FromStr;

use berth_core::words::{one_of, squeezed};

use super::kin::is_card;
use crate::InputError;

/// All are the SXM kind, which NVSwitches join.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gpu {
    A100_40,
    A100,
    H100,
    H200,
    B200,
    Gb200,
}

impl Gpu {
    pub const ALL: [Self; 6] =
        [Self::A100_40, Self::A100, Self::H100, Self::H200, Self::B200, Self::Gb200];

    pub fn name(self) -> &'static str {
        match self {
            Self::A100_40 => "A100-40GB",
            Self::A100 => "A100-80GB",
            Self::H100 => "H100",
            Self::H200 => "H200",
            Self::B200 => "B200",
            Self::Gb200 => "GB200",
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Takes `h100`, `NVIDIA A100-SXM4-40GB`, `DGX B200` and the like. A plain A100 has 80 GB.
impl FromStr for Gpu {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let name = squeezed(text);
        let gpu = [
            ("gb200", Self::Gb200),
            ("b200", Self::B200),
            ("h200", Self::H200),
            ("h100", Self::H100),
            ("a100", if has_40_gb(&name) { Self::A100_40 } else { Self::A100 }),
        ]
        .into_iter()
        .find_map(|(chip, gpu)| (name.contains(chip) && !is_card(&name)).then_some(gpu));
        gpu.ok_or_else(|| {
            InputError(format!(
                "the GPU {text:?} is not known; choose the SXM kind of {}",
                one_of(Self::ALL)
            ))
        })
    }
}

/// Of a squeezed name, in which 40 may also begin watts or a network's rate.
pub(crate) fn has_40_gb(name: &str) -> bool {
    name.contains("40g") || name.ends_with("40")
}
