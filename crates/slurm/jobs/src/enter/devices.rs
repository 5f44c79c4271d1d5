//! Which devices Slurm has given this process.
//!
//! Under confinement Slurm numbers them from 0, so they are told by which can be opened.

use std::fs::{self, File};
use std::{env, io};

use berth_api::{ComputeInstance, Device, DeviceKind, GpuInstance, Limit};
use berth_gpu::nvml::Nvml;
use berth_gpu::{Card, Driver};

/// A card or a MIG device.
struct Found {
    device: Device,
    minor: Option<u32>,
    pci_address: Option<String>,
    /// The ids of its GI and CI.
    instance: Option<(u32, u32)>,
}

pub(super) fn visible() -> Vec<String> {
    list("CUDA_VISIBLE_DEVICES").into_iter().filter(|entry| entry != "NoDevFiles").collect()
}

fn list(variable: &str) -> Vec<String> {
    let list = env::var(variable).unwrap_or_default();
    list.split(',').filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}

/// With the RDMA adapters nearest them. Where the driver does not answer, only their numbers are known.
pub(super) fn own(node: &str, share: Option<u64>) -> (Vec<Device>, Vec<String>) {
    let visible = visible();
    if visible.is_empty() {
        return Default::default();
    }
    let mut all = on_this_node(node);
    all.sort_by_key(|found| found.minor);
    let open: Vec<_> = all.iter().filter(|found| found.can_be_opened()).collect();
    let (uuids, in_slurm) =
        (list("BERTH_GPU_UUIDS"), [list("SLURM_STEP_GPUS"), list("SLURM_JOB_GPUS")].concat());
    let device = |(position, entry): (usize, &String)| {
        let with_uuid = |uuid: &String| all.iter().find(|found| found.device.uuid == *uuid);
        let found = with_uuid(entry)
            .or_else(|| open.get(position).copied().filter(|_| open.len() == visible.len()))
            .or_else(|| with_uuid(uuids.get(position)?))
            .or_else(|| all.get(entry.parse::<usize>().ok()?));
        let mut device = found.map_or_else(|| unknown(node), |found| found.device.clone());
        let on_bus = device.gpu;
        // The driver leaves out the cards that a process cannot open, which shifts the rest.
        if all.len() <= visible.len() && device.gi.is_none() {
            let index = in_slurm.get(position).unwrap_or(entry).parse();
            device.gpu = index.unwrap_or(device.gpu);
        }
        if let Some(memory_mib) = share {
            let (kind, limit) = (DeviceKind::Share, Some(Limit::Interposer));
            device = Device { kind, memory_mib, limit, ..device };
        }
        (on_bus, device)
    };
    let mut devices: Vec<_> = visible.iter().enumerate().map(device).collect();
    // Slurm goes by the device files, but CUDA counts the cards that it can open along the bus.
    if open.len() == visible.len() && visible.iter().all(|entry| entry.parse::<usize>().is_ok()) {
        devices.sort_by_key(|&(on_bus, _)| on_bus);
    }
    let address = |(_, device): &(usize, Device)| {
        all.iter().find(|found| found.device.uuid == device.uuid)?.pci_address.clone()
    };
    let addresses = devices.iter().filter_map(address).map(Some).collect();
    (devices.into_iter().map(|(_, device)| device).collect(), berth_node::adapters_near(addresses))
}

fn unknown(node: &str) -> Device {
    Device {
        node: node.to_owned(),
        gpu: 0,
        uuid: String::new(),
        kind: DeviceKind::Whole,
        memory_mib: 0,
        gi: None,
        ci: None,
        model: Device::UNKNOWN_MODEL.to_owned(),
        is_virtual: false,
        limit: Some(Limit::Whole),
    }
}

fn on_this_node(node: &str) -> Vec<Found> {
    let Ok(mut driver) = Nvml::load() else { return Vec::new() };
    let cards = driver.discover().map(|discovery| discovery.cards).unwrap_or_default();
    cards.iter().enumerate().flat_map(|(gpu, card)| on_card(&mut driver, node, gpu, card)).collect()
}

fn on_card(driver: &mut Nvml, node: &str, gpu: usize, card: &Card) -> Vec<Found> {
    let Card { spec, minor, .. } = card;
    let (uuid, model) = (spec.uuid.clone(), spec.model.id().to_owned());
    let whole = Device { gpu, uuid, model, memory_mib: spec.capacity().0, ..unknown(node) };
    let pci_address = driver.pci_address(gpu);
    let instances = driver.instances(gpu).unwrap_or_default();
    if instances.is_empty() {
        return vec![Found { device: whole, minor: *minor, pci_address, instance: None }];
    }
    let geometry = driver.mig_geometry(gpu).ok().flatten();
    let mut found = Vec::new();
    for gi in &instances {
        let profile = geometry.as_ref().and_then(|geometry| geometry.by_id(gi.profile_id));
        for ci in &gi.compute {
            let slices = profile.map_or(ci.slices, |profile| profile.slices);
            let name = profile.map(|profile| profile.name.clone()).unwrap_or_default();
            let device = Device {
                uuid: ci.uuid.clone(),
                kind: DeviceKind::Mig,
                memory_mib: profile.map_or(0, |profile| profile.memory.0),
                gi: Some(GpuInstance { profile: name, start: gi.slot.start, slices }),
                ci: Some(ComputeInstance { start: ci.slot.start, slices: ci.slices }),
                limit: (ci.slices == slices).then_some(Limit::Gi),
                ..whole.clone()
            };
            let (pci_address, instance) = (pci_address.clone(), Some((gi.id, ci.id)));
            found.push(Found { device, minor: *minor, pci_address, instance });
        }
    }
    found
}

impl Found {
    fn can_be_opened(&self) -> bool {
        let is_denied = |error: io::Error| {
            matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound)
        };
        self.paths()
            .is_some_and(|paths| !paths.iter().any(|path| File::open(path).is_err_and(is_denied)))
    }

    fn paths(&self) -> Option<Vec<String>> {
        let minor = self.minor?;
        let Some((gi, ci)) = self.instance else {
            return Some(vec![format!("/dev/nvidia{minor}")]);
        };
        let capability = |instance: String| {
            let access =
                format!("/proc/driver/nvidia/capabilities/gpu{minor}/mig/{instance}/access");
            let access = fs::read_to_string(access).ok()?;
            let minor = access.lines().find_map(|line| line.strip_prefix("DeviceFileMinor:"))?;
            Some(format!("/dev/nvidia-caps/nvidia-cap{}", minor.trim()))
        };
        [format!("gi{gi}"), format!("gi{gi}/ci{ci}")].into_iter().map(capability).collect()
    }
}
