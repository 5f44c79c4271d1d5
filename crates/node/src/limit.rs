//! What holds a job to its GPU memory.

use std::path::{Path, PathBuf};

use berth_core::allocation::{Device, Grant};
use berth_gpu::{Driver, DriverError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Enforcement {
    /// The job has a whole card or a whole GI, so there is nothing to enforce.
    Device,
    /// The driver limits the job's cgroup.
    Driver,
    /// The caller must load the interposer into the job.
    Interposer,
}

/// Whether others draw on the same memory.
pub(crate) fn needs_limit(device: &Device) -> bool {
    match device.grant {
        Grant::Whole => false,
        Grant::Share => true,
        Grant::Mig(place) => !place.fills_gi(),
    }
}

/// The limits that the driver holds for one job, by card and cgroup.
#[derive(Debug, Default)]
pub(crate) struct DriverLimits(Vec<(usize, PathBuf)>);

impl DriverLimits {
    /// Only a call tells whether the driver, the kernel and this user's rights allow a limit.
    pub fn enforce(
        &mut self,
        driver: &mut dyn Driver,
        device: &Device,
        cgroup: Option<&Path>,
    ) -> Enforcement {
        if !needs_limit(device) {
            return Enforcement::Device;
        }
        let Some(cgroup) = cgroup.filter(|_| device.grant == Grant::Share) else {
            return Enforcement::Interposer;
        };
        match driver.limit_memory(device.gpu, cgroup, Some(device.memory)) {
            Ok(()) => {
                let limit = (device.gpu, cgroup.to_owned());
                if !self.0.contains(&limit) {
                    self.0.push(limit);
                }
                Enforcement::Driver
            }
            Err(DriverError::NotSupported | DriverError::NoPermission) => Enforcement::Interposer,
            Err(error) => {
                tracing::warn!(gpu = device.gpu, %error, "the driver refused a memory limit");
                Enforcement::Interposer
            }
        }
    }

    /// A cgroup that is removed with its limit set leaves the reservation to its ancestors.
    pub fn lift(self, driver: &mut dyn Driver) {
        for (gpu, cgroup) in self.0 {
            if let Err(error) = driver.limit_memory(gpu, &cgroup, None) {
                tracing::warn!(gpu, %error, "could not lift the limit on {}", cgroup.display());
            }
        }
    }
}
