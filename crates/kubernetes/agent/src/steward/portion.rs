//! What one container gets of its pod's devices.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use berth_core::allocation::{Device, Part};
use berth_core::units::Mib;
use berth_kube_objects::grant::Served;
use berth_limit::{DeviceLimit, Ledger};
use berth_node::{Prepared, at, nccl_adapters, replace_file};

use super::Steward;
use crate::Order;
use crate::cdi::{Edits, Mount};

const INTERPOSER: &str = "/.berth/libberth-limit.so";

/// Unlike `LD_PRELOAD`, it holds whatever a process's environment is, leaves the image's own
/// preloads in place, and is not read by musl, which cannot load the interposer.
const PRELOAD_LIST: &str = "/etc/ld.so.preload";

/// A container's ledger, and what it should say.
pub(super) struct Limit {
    ledger: PathBuf,
    devices: Vec<DeviceLimit>,
}

impl Steward {
    pub(super) fn portion(
        &self,
        order: &Order,
        whole: &Part,
        served: &Served,
        is_limited: bool,
    ) -> io::Result<(Edits, Option<Limit>)> {
        let own = |device: &Device| Device {
            memory: served.memory_mib.map_or(device.memory, Mib),
            ..*device
        };
        let devices = served.devices.iter().filter_map(|&at| whole.devices.get(at));
        let part = Part::of_devices(devices.map(own).collect());
        let mut prepared = self.node.describe(&part, !order.privileged.contains(&served.name));
        if let Some(channel) = order.grant.imex_channel {
            prepared.offer_imex_channel(channel);
        }

        if order.on_host_adapters.contains(&served.name) {
            prepared.environment.extend(nccl_adapters(&prepared.environment, |_| None));
        }

        let mut edits = Edits::default();
        edits
            .env
            .extend(prepared.environment.iter().map(|(name, value)| format!("{name}={value}")));
        // CUDA images ask for all, which NVIDIA's runtime would grant.
        edits.env.push("NVIDIA_VISIBLE_DEVICES=void".to_owned());
        if let Some(version) = self.node.driver_version() {
            edits.device_nodes =
                self.host_files.device_nodes(&prepared.access, prepared.imex_channel)?;
            edits.mounts = self.host_files.driver_mounts(version);
        }
        let ledger = self.checkpoint.directory(&order.uid).join(format!("{}.ledger", served.name));
        let limit = is_limited.then(|| Limit::new(ledger, &part, prepared));
        if let Some(limit) = &limit {
            edits.mounts.extend(limit.install(&self.paths.state.join("lib"))?);
        }
        Ok((edits, limit))
    }
}

impl Limit {
    fn new(ledger: PathBuf, part: &Part, Prepared { uuids, visible_as, .. }: Prepared) -> Self {
        let bytes = part.devices.iter().map(|device| device.memory.bytes());
        Self { ledger, devices: DeviceLimit::each(&uuids, &visible_as, bytes) }
    }

    pub fn is_altered(&self) -> bool {
        Ledger::is_altered(&self.ledger, &self.devices)
    }

    fn install(&self, directory: &Path) -> io::Result<[Mount; 3]> {
        let library = berth_limit::install(directory).map_err(at(directory))?;
        let list = directory.join("ld.so.preload");
        if !list.exists() {
            replace_file(&list, format!("{INTERPOSER}\n").as_bytes())
                .and_then(|()| fs::set_permissions(&list, Permissions::from_mode(0o444)))
                .map_err(at(&list))?;
        }
        if !self.ledger.exists() {
            // The container's user is not known here.
            self.ledger
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| Ledger::create(&self.ledger, &self.devices))
                .and_then(|file| file.set_permissions(Permissions::from_mode(0o666)))
                .map_err(at(&self.ledger))?;
        }
        Ok([
            Mount::read_only(library, INTERPOSER),
            Mount::read_only(list, PRELOAD_LIST),
            Mount::writable(&self.ledger, berth_limit::container_ledger()),
        ])
    }
}
