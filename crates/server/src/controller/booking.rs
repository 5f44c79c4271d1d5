//! An allocation in its three forms: the planner's, the store's and the API's.

use berth_api as api;
use berth_core::allocation::{Allocation, Device, Grant, MigPlace, Part};
use berth_core::ledger::Ledger;
use berth_core::mig::Slot;
use berth_core::units::{Mib, MilliCpus};
use berth_core::words::number_ranges;
use berth_store::{BookedDevice, BookedPart, BookedPlace};

pub(super) fn to_stored(ledger: &Ledger, part: &Part) -> BookedPart {
    let spec = ledger.node(part.node).spec();
    let device = |device: &Device| BookedDevice {
        gpu_uuid: spec.gpus[device.gpu].uuid.clone(),
        kind: kind(device),
        memory_mib: device.memory.0,
        mig: device.mig_place().map(|place| BookedPlace {
            profile_id: place.profile_id,
            gi: (place.gi.start, place.gi.size),
            gi_slices: place.gi_slices,
            ci: (place.ci.start, place.ci.size),
            ci_slices: place.ci_slices,
        }),
    };
    BookedPart {
        node: spec.name.clone(),
        milli_cpus: part.cpus.0,
        cores: part.cores.iter().map(|&(core, share)| (core, share.0)).collect(),
        memory_mib: part.memory.0,
        devices: part.devices.iter().map(device).collect(),
    }
}

/// Leaves out the nodes and cards that are no longer there.
pub(super) fn from_stored(ledger: &Ledger, parts: &[BookedPart]) -> Allocation {
    let part = |part: &BookedPart| {
        // A lone machine is the same machine under a new host name.
        let lone = if let [node] = ledger.nodes() { Some(node) } else { None };
        let node = ledger.node_named(&part.node).or(lone.filter(|_| parts.len() == 1))?;
        let device = |device: &BookedDevice| {
            let gpu = node.spec().gpus.iter().position(|gpu| gpu.uuid == device.gpu_uuid)?;
            let grant = match (device.mig, device.kind) {
                (Some(place), _) => Grant::Mig(MigPlace {
                    profile_id: place.profile_id,
                    gi: Slot { start: place.gi.0, size: place.gi.1 },
                    gi_slices: place.gi_slices,
                    ci: Slot { start: place.ci.0, size: place.ci.1 },
                    ci_slices: place.ci_slices,
                }),
                (None, api::DeviceKind::Share) => Grant::Share,
                (None, _) => Grant::Whole,
            };
            Some(Device { gpu, memory: Mib(device.memory_mib), grant })
        };
        Some(Part {
            node: node.id(),
            cpus: MilliCpus(part.milli_cpus).min(node.unbooked().0),
            cores: part.cores.iter().map(|&(core, share)| (core, MilliCpus(share))).collect(),
            memory: Mib(part.memory_mib).min(node.unbooked().1),
            devices: part.devices.iter().filter_map(device).collect(),
        })
    };
    parts.iter().filter_map(part).collect()
}

/// A MIG device has its card's UUID until the engine reports its own.
pub fn devices(ledger: &Ledger, part: &Part) -> Vec<api::Device> {
    let node = ledger.node(part.node);
    let device = |device: &Device| {
        let card = &node.spec().gpus[device.gpu];
        let geometry = node.gpus()[device.gpu].status().geometry.as_deref();
        let gi = |place: &MigPlace| api::GpuInstance {
            profile: crate::views::profile_name(geometry, place.profile_id),
            start: place.gi.start,
            slices: place.gi_slices,
        };
        api::Device {
            node: node.spec().name.clone(),
            gpu: device.gpu,
            uuid: card.uuid.clone(),
            kind: kind(device),
            memory_mib: device.memory.0,
            gi: device.mig_place().map(gi),
            ci: device.mig_place().map(compute_instance),
            model: card.model.id().to_owned(),
            is_virtual: node.spec().is_virtual,
            limit: None,
        }
    };
    part.devices.iter().map(device).collect()
}

pub(super) fn host(ledger: &Ledger, part: &Part) -> api::Host {
    let spec = ledger.node(part.node).spec();
    api::Host {
        node: spec.name.clone(),
        cpus: part.cpus.as_cpus(),
        cores: number_ranges(part.cores_to_run_on(spec)),
        memory_mib: part.memory.0,
    }
}

pub(crate) fn compute_instance(place: &MigPlace) -> api::ComputeInstance {
    api::ComputeInstance { start: place.ci.start, slices: place.ci_slices }
}

fn kind(device: &Device) -> api::DeviceKind {
    match device.grant {
        Grant::Whole => api::DeviceKind::Whole,
        Grant::Share => api::DeviceKind::Share,
        Grant::Mig(_) => api::DeviceKind::Mig,
    }
}
