//! The `devices` controller of cgroup v1.
//!
//! It keeps a list of what is allowed or of what is denied, and cannot say "this major, except
//! that minor". So the parent allows every major by name, and each task's cgroup, which starts
//! with a copy of that list, swaps NVIDIA's entries for its own nodes.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Number, Rules};
use crate::{read, set};

/// The kernel's `CHRDEV_MAJOR_MAX`.
const MAJORS: u32 = 512;

pub fn prepare(parent: &Path) -> io::Result<()> {
    if read(parent.join("devices.list")).lines().any(opens_any_major) {
        set(parent, "devices.deny", "a")?;
    }
    let characters = (1..MAJORS).map(|major| format!("c {major}:* rwm"));
    characters.chain(["b *:* rwm".into()]).try_for_each(|entry| allow(parent, entry))
}

pub fn restrict(cgroup: &Path, rules: &Rules, own: &[Number]) -> io::Result<()> {
    // In a container the list names single nodes, and a wildcard would not remove those.
    let list = read(cgroup.join("devices.list"));
    if list.is_empty() || list.lines().any(opens_any_major) {
        return Err(io::Error::other(format!("{}: cannot restrict devices", cgroup.display())));
    }
    for major in &rules.denied_majors {
        let prefix = format!("c {major}:");
        let mut entries = list.lines().filter(|entry| entry.starts_with(&prefix));
        entries.try_for_each(|entry| set(cgroup, "devices.deny", entry))?;
    }
    let mut allowed = rules.common.iter().chain(own);
    allowed.try_for_each(|(major, minor)| allow(cgroup, format!("c {major}:{minor} rw")))
}

fn opens_any_major(entry: &str) -> bool {
    (entry.starts_with("a ") || entry.starts_with("c *:")) && !entry.ends_with(" m")
}

/// What the server's own cgroup denies stays denied.
fn allow(cgroup: &Path, entry: String) -> io::Result<()> {
    match set(cgroup, "devices.allow", entry) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}
