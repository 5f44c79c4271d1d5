//! GPUs that have no constants of their own, but talk much as one that has.

use berth_core::words::squeezed;

use super::{Gpu, System};
use crate::InputError;

const PCIE_4: f64 = 32e9;
const PCIE_5: f64 = 64e9;

/// Part of a name, the GPU whose constants it borrows, and its own rate to its neighbours.
const KIN: [(&str, Gpu, f64); 20] = [
    ("gb300", Gpu::Gb200, 900e9),
    ("b300", Gpu::B200, 900e9),
    ("b100", Gpu::B200, 900e9),
    ("gh200", Gpu::H200, 450e9),
    ("h200", Gpu::H200, 450e9),
    ("h100", Gpu::H100, 450e9),
    ("h800", Gpu::H100, 200e9),
    ("h20", Gpu::H100, 450e9),
    ("rtxpro", Gpu::H100, PCIE_5),
    ("rtx50", Gpu::H100, PCIE_5),
    ("rtx", Gpu::A100, PCIE_4),
    ("a100", Gpu::A100, 300e9),
    ("a800", Gpu::A100, 200e9),
    ("v100", Gpu::A100, 150e9),
    ("l4", Gpu::A100, PCIE_4),
    ("l20", Gpu::A100, PCIE_4),
    ("a10", Gpu::A100, PCIE_4),
    ("a30", Gpu::A100, PCIE_4),
    ("a40", Gpu::A100, PCIE_4),
    ("a6000", Gpu::A100, PCIE_4),
];

impl System {
    /// For a name that [`System::from_str`](std::str::FromStr) refuses. No measurement backs
    /// the result.
    pub(crate) fn of_kin(name: &str) -> Result<Self, InputError> {
        let squeezed = squeezed(name);
        let Some(&(_, gpu, rate)) = KIN.iter().find(|kin| squeezed.contains(kin.0)) else {
            return Err(InputError(format!(
                "{name:?} is no system or GPU that is known; choose {}",
                berth_core::words::one_of(Self::NAMES)
            )));
        };
        let mut system = Self::of(gpu);
        system.nvlink.bytes_per_s = rate;
        Ok(if rate <= PCIE_5 || is_card(&squeezed) { system.without_nvlink() } else { system })
    }

    /// With PCIe between a node's GPUs.
    pub(crate) fn without_nvlink(mut self) -> Self {
        let pcie = if self.gpu <= Gpu::A100 { PCIE_4 } else { PCIE_5 };
        self.nvlink.bytes_per_s = pcie;
        self.nvlink.nvls_efficiency = None;
        Self { domain_gpus: self.gpus_per_node, ..self }
    }
}

/// Whether a squeezed name is of a PCIe card. `H100 NVL` is one, and `GB200 NVL72` is not.
pub(crate) fn is_card(name: &str) -> bool {
    name.contains("pcie")
        || name.contains("rtx")
        || name.replace("nvlink", "").contains("nvl")
            && !name.contains("b200")
            && !name.contains("b300")
}
