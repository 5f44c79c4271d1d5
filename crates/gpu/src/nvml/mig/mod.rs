//! MIG mode, and making and listing instances.

mod catalogue;

use berth_core::inventory::MigMode;
use berth_core::mig::Slot;

pub use self::catalogue::Catalogue;
use super::raw::{Ci, Device, Failure, Identity, Optional};
use crate::{ComputeInstance, DriverError, GpuInstance};

pub fn mode(device: Device<'_>) -> Result<MigMode, DriverError> {
    Ok(match device.mig_mode().optional()? {
        None => MigMode::Unsupported,
        Some((false, false)) => MigMode::Off,
        Some((true, true)) => MigMode::On,
        Some((false, true)) => MigMode::PendingOn,
        Some((true, false)) => MigMode::PendingOff,
    })
}

pub fn request_mode(device: Device<'_>, on: bool) -> Result<(), DriverError> {
    let (_, was_pending) = device.mig_mode()?;
    let activation = device.set_mig_mode(on)?.map_err(DriverError::from);
    // A refused change stays pending, and would take everyone by surprise at the next reset.
    if activation == Err(DriverError::InUse) && was_pending != on {
        warn_unless_undone(device.set_mig_mode(was_pending).flatten());
    }
    activation
}

pub fn instances(
    device: Device<'_>,
    catalogue: &mut Catalogue,
) -> Result<Vec<GpuInstance>, DriverError> {
    if !mode(device)?.is_on() {
        return Ok(Vec::new());
    }
    let mut instances = Vec::new();
    for profile_id in catalogue.profile_ids(device)? {
        for gi in device.gis(profile_id)? {
            let mut compute = Vec::new();
            for kind in catalogue.ci_kinds(&gi, profile_id)? {
                for ci in gi.cis(kind.id)? {
                    compute.push(describe_ci(&ci, kind.slices)?);
                }
            }
            compute.sort_by_key(|ci| ci.slot);
            instances.push(describe_gi(gi.identity()?, compute));
        }
    }
    instances.sort_by_key(|gi| gi.slot);
    Ok(instances)
}

pub fn create_gpu_instance(
    device: Device<'_>,
    profile_id: u32,
    slot: Slot,
) -> Result<GpuInstance, DriverError> {
    let gi = device.create_gi(profile_id, slot)?;
    // A caller that never learns the id could never destroy it.
    let identity = gi.identity().inspect_err(|_| warn_unless_undone(gi.destroy()))?;
    Ok(describe_gi(identity, Vec::new()))
}

pub fn create_compute_instance(
    device: Device<'_>,
    catalogue: &mut Catalogue,
    gi_id: u32,
    slices: u8,
    start: u8,
) -> Result<ComputeInstance, DriverError> {
    let gi = device.gi(gi_id)?;
    let kinds = catalogue.ci_kinds(&gi, gi.identity()?.profile_id)?;
    let kind = catalogue::choose(kinds, slices).ok_or(DriverError::NotSupported)?;
    // The size is not always the number of slices: on Hopper a 3c takes four units.
    let size = kind.slots.first().ok_or(DriverError::NotSupported)?.size;
    let ci = gi.create_ci(kind.id, Slot { start, size })?;
    Ok(describe_ci(&ci, slices).inspect_err(|_| warn_unless_undone(ci.destroy()))?)
}

fn describe_gi(identity: Identity, compute: Vec<ComputeInstance>) -> GpuInstance {
    let Identity { id, profile_id, slot } = identity;
    GpuInstance { id, profile_id, slot, compute }
}

fn describe_ci(ci: &Ci<'_>, slices: u8) -> Result<ComputeInstance, Failure> {
    let (Identity { id, slot, .. }, mig_device) = ci.identity()?;
    Ok(ComputeInstance { id, slices, slot, uuid: mig_device.uuid()? })
}

fn warn_unless_undone(undoing: Result<(), Failure>) {
    if let Err(failure) = undoing {
        tracing::warn!("could not undo a half-made MIG change: {}", DriverError::from(failure));
    }
}
