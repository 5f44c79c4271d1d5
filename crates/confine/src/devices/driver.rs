//! The NVIDIA driver's device nodes and their numbers.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, major, makedev, minor, mknodat};

use super::{Access, Number, Rules};
use crate::{Gpu, read};

const CONTROL: &str = "dev/nvidiactl";
const UNIFIED_MEMORY: [&str; 2] = ["dev/nvidia-uvm", "dev/nvidia-uvm-tools"];
const MODESET_MINOR: u32 = 254;

#[derive(Debug)]
pub struct Driver {
    root: PathBuf,
    /// GPUs share its major.
    control: Number,
    /// Of the nodes that stand for MIG instances, and for the rights to make and watch them.
    capability_major: Option<u32>,
}

impl Driver {
    pub fn find(root: &Path) -> Option<Self> {
        let capability_major = read(root.join("proc/devices"))
            .lines()
            .find_map(|line| line.strip_suffix(" nvidia-caps")?.trim().parse().ok());
        Some(Self {
            root: root.to_owned(),
            control: number_of(&root.join(CONTROL))?,
            capability_major,
        })
    }

    pub(super) fn rules(&self) -> Rules {
        Rules {
            denied_majors: self.capability_major.into_iter().chain([self.control.0]).collect(),
            common: vec![self.control, (self.control.0, MODESET_MINOR)],
        }
    }

    pub fn is_kept_for(&self, gid: u32) -> bool {
        let control = self.root.join(CONTROL).metadata();
        control.is_ok_and(|node| node.gid() == gid && node.mode() & 0o066 == 0o060)
    }

    /// Makes the capability nodes that are missing, which the driver never does.
    pub fn access(&self, gpus: &[Gpu]) -> io::Result<Access> {
        let mut access = Access::default();
        if !gpus.is_empty() {
            let common = [CONTROL].iter().chain(&UNIFIED_MEMORY).map(|node| self.root.join(node));
            access.paths.extend(common.filter(|node| node.exists()));
        }
        let mut add = |path, number| {
            if !access.numbers.contains(&number) {
                access.paths.push(path);
                access.numbers.push(number);
            }
        };
        for &Gpu { minor, instance } in gpus {
            add(self.root.join(format!("dev/nvidia{minor}")), (self.control.0, minor));
            let Some((gi, ci)) = instance else { continue };
            for instance in [format!("gi{gi}"), format!("gi{gi}/ci{ci}")] {
                let number = self.capability(minor, &instance)?;
                let path = self.root.join(format!("dev/nvidia-caps/nvidia-cap{}", number.1));
                if number_of(&path) != Some(number) {
                    // Without the right to, the job's own libcuda asks `nvidia-modprobe`.
                    let _ = make_node(&path, number);
                }
                add(path, number);
            }
        }
        Ok(access)
    }

    fn capability(&self, gpu: u32, instance: &str) -> io::Result<Number> {
        let value = |file: &str, key: &str| {
            let text = read(self.root.join("proc/driver").join(file));
            text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
        };
        let minor = value(
            &format!("nvidia/capabilities/gpu{gpu}/mig/{instance}/access"),
            "DeviceFileMinor:",
        )
        .or_else(|| value("nvidia-caps/mig-minors", &format!("gpu{gpu}/{instance}/access ")));
        self.capability_major.zip(minor).ok_or_else(|| {
            io::Error::other(format!(
                "the driver lists no device node for MIG instance {instance} of /dev/nvidia{gpu}"
            ))
        })
    }
}

fn number_of(node: &Path) -> Option<Number> {
    let device = node.metadata().ok().filter(|it| it.file_type().is_char_device())?.rdev();
    Some((major(device), minor(device)))
}

/// Replaces one left by an earlier load of the driver, whose major may have been another.
fn make_node(path: &Path, (major, minor): Number) -> io::Result<()> {
    if let Some(directory) = path.parent().filter(|directory| fs::create_dir(directory).is_ok()) {
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }
    let _ = fs::remove_file(path);
    mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), makedev(major, minor))?;
    fs::set_permissions(path, Permissions::from_mode(0o444))
}
