//! Denying GPUs to everything but jobs.
//!
//! The driver is told to make its nodes for root and one group only. The group has no members, and
//! each job with a GPU is given it. Unlike a device policy on `user.slice`, this covers cron too,
//! and leaves FUSE, RDMA and every other device alone.

use crate::Confiner;

pub const GROUP: &str = "berth-gpu";

/// For root to run. It takes effect when the driver is next loaded: until then, NVIDIA's libraries
/// would undo a `chmod` of the nodes.
pub fn script() -> String {
    format!(
        r#"#!/bin/sh
# Keeps NVIDIA GPUs for root and for Berth's jobs, from the next boot on.
# To undo it, remove the file that it writes.
set -eu
getent group {GROUP} >/dev/null || groupadd --system {GROUP}
gid=$(getent group {GROUP} | cut -d: -f3)
echo "options nvidia NVreg_DeviceFileUID=0 NVreg_DeviceFileGID=$gid NVreg_DeviceFileMode=0660" \
    >"${{MODPROBE_DIR:-/etc/modprobe.d}}/zz-berth.conf"
echo "Add monitors and nvidia-persistenced to the group {GROUP}, rebuild the initramfs, and reboot."
"#
    )
}

pub(crate) fn gid() -> Option<u32> {
    Some(nix::unistd::Group::from_name(GROUP).ok()??.gid.as_raw())
}

impl Confiner {
    /// Whether the driver's nodes are closed to all but root and [`GROUP`].
    pub fn denies_logins(&self) -> bool {
        self.driver
            .as_ref()
            .zip(self.device_gid)
            .is_some_and(|(driver, gid)| driver.is_kept_for(gid))
    }
}
