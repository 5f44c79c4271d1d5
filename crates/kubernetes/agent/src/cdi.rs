//! The Container Device Interface: what the container runtime adds to a container.

use std::path::PathBuf;

use berth_kube_objects::names;
use serde::Serialize;

/// The first in which a device node may have another path on the host.
const VERSION: &str = "0.5.0";

/// One claim's, with a device for each of its requests.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    cdi_version: &'static str,
    kind: String,
    devices: Vec<Device>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    name: String,
    container_edits: Edits,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edits {
    pub env: Vec<String>,
    pub device_nodes: Vec<DeviceNode>,
    pub mounts: Vec<Mount>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceNode {
    pub path: PathBuf,
    pub host_path: PathBuf,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    host_path: PathBuf,
    container_path: PathBuf,
    options: [&'static str; 4],
}

impl Spec {
    pub fn new() -> Self {
        Self { cdi_version: VERSION, kind: kind(), devices: Vec::new() }
    }

    pub fn add(&mut self, claim_uid: &str, request: &str, container_edits: Edits) {
        self.devices.push(Device { name: name(claim_uid, request), container_edits });
    }
}

/// What the kubelet passes on to the runtime.
pub fn device_id(claim_uid: &str, request: &str) -> String {
    format!("{}={}", kind(), name(claim_uid, request))
}

fn kind() -> String {
    format!("{}/claim", names::DRIVER)
}

fn name(claim_uid: &str, request: &str) -> String {
    format!("{claim_uid}-{request}")
}

impl Mount {
    pub fn read_only(host: impl Into<PathBuf>, container: impl Into<PathBuf>) -> Self {
        let options = ["bind", "ro", "nosuid", "nodev"];
        Self { host_path: host.into(), container_path: container.into(), options }
    }

    pub fn writable(host: impl Into<PathBuf>, container: impl Into<PathBuf>) -> Self {
        Self { options: ["bind", "rw", "nosuid", "noexec"], ..Self::read_only(host, container) }
    }
}
