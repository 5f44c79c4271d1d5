//! The production NVML driver against the fake library, and the fake against NVIDIA's own files.

mod conformance;
mod discovery;
mod events;
mod faults;
mod instances;
mod mode;
mod usage;

use berth_core::mig::Slot;
use berth_gpu::nvml::Nvml;
use fake_nvml::{FakeNvml, Gpu, Machine};

/// Profile ids of the seven-slice cards.
const ONE_G: u32 = 19;
const ONE_G_MEDIA: u32 = 20;
const ONE_G_DOUBLE: u32 = 15;
const TWO_G: u32 = 14;
const THREE_G: u32 = 9;
const FOUR_G: u32 = 5;

fn start(machine: Machine) -> (FakeNvml, Nvml) {
    let fake = FakeNvml::install(machine);
    let nvml = Nvml::load_from(&fake.library()).expect("the fake should load");
    (fake, nvml)
}

fn start_one(gpu: Gpu) -> (FakeNvml, Nvml) {
    start(Machine::new(vec![gpu]))
}

fn slot(start: u8, size: u8) -> Slot {
    Slot { start, size }
}
