//! Acting as another Unix user.
//!
//! These are the raw system calls, which change the calling thread alone. The C library's would
//! change every thread of the process.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use nix::unistd::{User, getgrouplist};
use rustix::fs::{CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstatfs, openat2};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

#[derive(Debug, Clone)]
pub struct Account {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Account {
    /// Asks NSS, so LDAP accounts work. Gives nothing for the user that this process already is.
    pub fn unless_own(uid: u32) -> io::Result<Option<Self>> {
        if uid == geteuid().as_raw() {
            return Ok(None);
        }
        let failed = |error| io::Error::other(format!("cannot look up uid {uid}: {error}"));
        let user = User::from_uid(uid.into()).map_err(failed)?.ok_or_else(|| {
            io::Error::other(format!("uid {uid} has no account here; check `getent passwd {uid}`"))
        })?;
        let groups = getgrouplist(&CString::new(user.name)?, user.gid).map_err(failed)?;
        Ok(Some(Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(user.gid.as_raw()),
            groups: groups.iter().map(|group| Gid::from_raw(group.as_raw())).collect(),
        }))
    }

    pub fn uid(&self) -> u32 {
        self.uid.as_raw()
    }

    /// Makes `file` this user's. Its group stays.
    pub fn give(&self, file: &File) -> io::Result<()> {
        Ok(rustix::fs::fchown(file, Some(self.uid), None)?)
    }

    /// Turns a single-threaded process into this user for good, with no capabilities.
    pub fn assume(&self, extra_group: Option<u32>) -> io::Result<()> {
        let groups = self.groups.iter().copied().chain(extra_group.map(Gid::from_raw));
        thread::set_thread_groups(&groups.collect::<Vec<_>>())?;
        thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        thread::set_thread_res_uid(self.uid, self.uid, self.uid)?;
        drop_capabilities()
    }

    /// Runs `work` on a short-lived thread that has this user's access to files.
    pub fn act<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let as_user = || {
            thread::set_thread_groups(&self.groups)?;
            // The real and saved ids stay, or the user could signal this thread and so kill us.
            thread::set_thread_res_gid(None, self.gid, None)?;
            thread::set_thread_res_uid(None, self.uid, None)?;
            drop_capabilities()?;
            Ok(work())
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, as_user)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// A change of user does this only for a process that was root and has no secure bits set.
fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(thread::set_capabilities(None, sets)?)
}

/// Runs `work` with the access to files that `uid` and its groups have. Other threads keep theirs.
///
/// `/proc/self` is still this process, so read a path that the user chose with [`open_as_user`].
pub fn as_user<T: Send>(uid: u32, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    match Account::unless_own(uid)? {
        Some(account) => account.act(work),
        None => Ok(work()),
    }
}

/// Opens a regular file for reading as `uid`. It never waits for a FIFO, and never leads into
/// `/proc`, where the kernel would show this process's secrets to any of its threads.
pub fn open_as_user(uid: u32, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let open = || match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS) {
        // Before Linux 5.6. Refusing every last link refuses those in `/proc/self/fd`.
        Err(Errno::NOSYS) => rustix::fs::open(path, flags | OFlags::NOFOLLOW, Mode::empty()),
        result => result,
    };
    let file = File::from(as_user(uid, open)??);
    if !file.metadata()?.is_file() || fstatfs(&file)?.f_type == PROC_SUPER_MAGIC {
        return Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file"));
    }
    Ok(file)
}
