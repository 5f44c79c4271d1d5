//! The real driver: NVIDIA's management library (NVML), loaded at run time.

mod discovery;
mod links;
mod mig;
mod raw;
mod usage;

use std::path::Path;

use berth_core::inventory::MigMode;
use berth_core::mig::{MigGeometry, Slot};
use berth_core::units::Mib;

use self::discovery::Seat;
use self::mig::Catalogue;
use self::raw::{Device, Library};
use crate::{ComputeInstance, Discovery, Driver, DriverError, GpuInstance, GpuProcess};

/// This machine's NVIDIA GPUs.
///
/// No handle is kept between calls, since a reset or another program can invalidate any of them.
pub struct Nvml {
    library: Library,
    seats: Vec<Seat>,
}

impl Nvml {
    /// Loads `libnvidia-ml.so.1` from the dynamic linker's search path.
    pub fn load() -> Result<Self, DriverError> {
        Self::load_from(Path::new("libnvidia-ml.so.1"))
    }

    pub fn load_from(path: &Path) -> Result<Self, DriverError> {
        let mut library = Library::load(path)?;
        library.open()?;
        Ok(Self { library, seats: Vec::new() })
    }

    fn card(&mut self, gpu: usize) -> Result<(Device<'_>, &mut Catalogue), DriverError> {
        let session = self.library.open()?;
        if self.seats.is_empty() {
            discovery::seat_new_cards(session, &mut self.seats)?;
        }
        let seat = self.seats.get_mut(gpu).ok_or_else(|| DriverError::Other {
            call: "finding a GPU",
            message: format!("this machine has no GPU {gpu}"),
        })?;
        Ok((seat.device(session)?, &mut seat.catalogue))
    }

    fn device(&mut self, gpu: usize) -> Result<Device<'_>, DriverError> {
        Ok(self.card(gpu)?.0)
    }
}

impl Driver for Nvml {
    fn discover(&mut self) -> Result<Discovery, DriverError> {
        discovery::discover(self.library.open()?, &mut self.seats)
    }

    fn mig_mode(&mut self, gpu: usize) -> Result<MigMode, DriverError> {
        mig::mode(self.device(gpu)?)
    }

    fn set_mig_mode(&mut self, gpu: usize, on: bool) -> Result<(), DriverError> {
        let (device, catalogue) = self.card(gpu)?;
        if !on {
            // The last chance to read it. A card that will not say can still be switched off.
            catalogue.geometry(device).ok();
        }
        mig::request_mode(device, on)?;
        // The switch may have reset the card, so find it again.
        if self.mig_mode(gpu)?.is_on() == on { Ok(()) } else { Err(DriverError::ResetRequired) }
    }

    fn mig_geometry(&mut self, gpu: usize) -> Result<Option<MigGeometry>, DriverError> {
        let (device, catalogue) = self.card(gpu)?;
        catalogue.geometry(device)
    }

    fn instances(&mut self, gpu: usize) -> Result<Vec<GpuInstance>, DriverError> {
        let (device, catalogue) = self.card(gpu)?;
        mig::instances(device, catalogue)
    }

    fn create_gpu_instance(
        &mut self,
        gpu: usize,
        profile_id: u32,
        slot: Slot,
    ) -> Result<GpuInstance, DriverError> {
        mig::create_gpu_instance(self.device(gpu)?, profile_id, slot)
    }

    fn create_compute_instance(
        &mut self,
        gpu: usize,
        gi_id: u32,
        slices: u8,
        start: u8,
    ) -> Result<ComputeInstance, DriverError> {
        let (device, catalogue) = self.card(gpu)?;
        mig::create_compute_instance(device, catalogue, gi_id, slices, start)
    }

    fn destroy_compute_instance(
        &mut self,
        gpu: usize,
        gi_id: u32,
        ci_id: u32,
    ) -> Result<(), DriverError> {
        Ok(self.device(gpu)?.gi(gi_id)?.ci(ci_id)?.destroy()?)
    }

    fn destroy_gpu_instance(&mut self, gpu: usize, gi_id: u32) -> Result<(), DriverError> {
        Ok(self.device(gpu)?.gi(gi_id)?.destroy()?)
    }

    fn processes(&mut self, gpu: usize) -> Result<Vec<GpuProcess>, DriverError> {
        usage::processes(self.device(gpu)?)
    }

    fn used_memory(&mut self, gpu: usize) -> Result<Mib, DriverError> {
        Ok(usage::memory(self.device(gpu)?)?.used)
    }

    fn let_go(&mut self) {
        self.library.close();
    }
}
