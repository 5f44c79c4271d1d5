//! Unix sockets at paths of any length.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// A socket address holds 108 bytes, which a deep home directory exceeds.
const LONGEST_ADDRESS: usize = 107;

/// Calls `open`, which binds or connects, with a name for `path` that fits a socket address.
pub fn with_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.as_os_str().len() > LONGEST_ADDRESS => {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let parent = File::from(rustix::fs::open(parent, flags, Mode::empty())?);
            open(&Path::new("/proc/self/fd").join(parent.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}
