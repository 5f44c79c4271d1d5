//! What GPUs can do by their data sheets.

use std::str::FromStr;

use berth_core::words::{one_of, squeezed};

use crate::InputError;
use crate::collective::Unbacked;
use crate::hardware::{Gpu, System, has_40_gb, is_card};

const AMPERE: usize = 0;
const HOPPER: usize = 1;
const BLACKWELL: usize = 2;

/// GPUs that no published run used. Each has the constants of its generation, or of the nearest.
const KIN: [(&str, DataSheet); 9] = [
    ("gb300", sheet("GB300", BLACKWELL, 2500.0, 8000.0, 284_208)),
    ("b300", sheet("B300", BLACKWELL, 2250.0, 7700.0, 275_040)),
    ("h800", sheet("H800", HOPPER, 989.0, 3350.0, 81_559)),
    ("a800", sheet("A800", AMPERE, 312.0, 2039.0, 81_920)),
    ("v100", sheet("V100", AMPERE, 125.0, 900.0, 32_768)),
    ("h200", sheet("H200 NVL", HOPPER, 835.0, 4800.0, 143_771)),
    ("h100nvl", sheet("H100 NVL", HOPPER, 835.0, 3900.0, 95_830)),
    ("h100", sheet("H100 PCIe", HOPPER, 756.0, 2000.0, 81_559)),
    ("a100", sheet("A100 PCIe", AMPERE, 312.0, 1935.0, 81_920)),
];

/// A system, and the GPU in it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Machine {
    pub system: System,
    pub sheet: DataSheet,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DataSheet {
    pub name: &'static str,
    /// Dense, in 16 bits. FP8 doubles it.
    pub flops: f64,
    pub memory_bytes_per_s: f64,
    /// As the driver reports it.
    pub memory_bytes: f64,
    /// A place in the lists of [`super::Constants`].
    pub(super) generation: usize,
}

const fn sheet(
    name: &'static str,
    generation: usize,
    tflops: f64,
    gb_per_s: f64,
    mib: u64,
) -> DataSheet {
    let (flops, memory_bytes_per_s) = (tflops * 1e12, gb_per_s * 1e9);
    DataSheet { name, flops, memory_bytes_per_s, memory_bytes: (mib << 20) as f64, generation }
}

impl DataSheet {
    fn of(gpu: Gpu) -> Self {
        let name = gpu.name();
        match gpu {
            Gpu::A100_40 => sheet(name, AMPERE, 312.0, 1555.0, 40_960),
            Gpu::A100 => sheet(name, AMPERE, 312.0, 2039.0, 81_920),
            Gpu::H100 => sheet(name, HOPPER, 989.0, 3350.0, 81_559),
            Gpu::H200 => sheet(name, HOPPER, 989.0, 4800.0, 143_771),
            Gpu::B200 => sheet(name, BLACKWELL, 2250.0, 7700.0, 183_359),
            Gpu::Gb200 => sheet(name, BLACKWELL, 2500.0, 8000.0, 189_471),
        }
    }

    fn of_kin(name: &str) -> Option<Self> {
        let name = squeezed(name);
        let (chip, sheet) = KIN.into_iter().find(|(chip, _)| name.contains(chip))?;
        Some(match chip {
            "a100" if has_40_gb(&name) => Self { name: "A100-40GB PCIe", ..Self::of(Gpu::A100_40) },
            "h800" if is_card(&name) => Self { name: "H800 PCIe", ..Self::of_kin("H100 PCIe")? },
            _ => sheet,
        })
    }

    pub fn has_fp8(&self) -> bool {
        self.generation >= HOPPER
    }

    /// Whether a published run used it.
    pub(super) fn is_measured(&self) -> bool {
        Gpu::ALL.into_iter().any(|gpu| gpu != Gpu::H200 && gpu.name() == self.name)
    }
}

impl FromStr for Machine {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let (system, borrowed) = Unbacked::system(text)?;
        let sheet = match borrowed {
            None => Some(DataSheet::of(system.gpu)),
            Some(_) => DataSheet::of_kin(text),
        };
        sheet.map(|sheet| Self { system, sheet }).ok_or_else(|| {
            let choices = one_of(System::NAMES);
            InputError(format!("training on {text:?} is not modelled; choose {choices}"))
        })
    }
}
