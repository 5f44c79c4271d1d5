//! One task's cgroups: getting a process into them, and every process out.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::hierarchy::{members, subtree};
use crate::{at, read, set};

const CLONE_INTO_CGROUP: u64 = 1 << 33;
/// How long killed processes get to die. One that is stuck in a driver may never.
const PATIENCE: Duration = Duration::from_secs(2);

/// The default one confines nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub(crate) unified: Option<PathBuf>,
    pub(crate) legacy: Vec<PathBuf>,
    /// The file that counts the kills of the kernel's OOM killer.
    pub(crate) memory_events: Option<PathBuf>,
    pub(crate) devices: Vec<PathBuf>,
    pub(crate) device_gid: Option<u32>,
}

impl Group {
    /// Its cgroup v2 directory.
    pub fn unified_path(&self) -> Option<&Path> {
        self.unified.as_deref()
    }

    /// The NVIDIA nodes that the task needs. None, if it has no GPU.
    pub fn device_paths(&self) -> &[PathBuf] {
        &self.devices
    }

    /// The Unix group that the task needs to open them, where [logins](crate::logins) may not.
    pub fn device_gid(&self) -> Option<u32> {
        self.device_gid
    }

    /// Whether the kernel has killed one of its processes for want of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let events = self.memory_events.as_ref().map(read).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }

    /// Sends KILL to all its processes. On v1 one that is forking can slip by, so repeat it.
    pub fn kill(&self) {
        self.unified.iter().chain(&self.legacy).take(1).for_each(|cgroup| kill(cgroup));
    }

    pub fn open(&self) -> io::Result<Entrance> {
        let for_writing =
            |path: PathBuf| File::options().write(true).open(&path).map_err(at(&path));
        let unified = |path: &PathBuf| {
            io::Result::Ok((
                File::open(path).map_err(at(path))?,
                for_writing(path.join("cgroup.procs"))?,
            ))
        };
        let tasks = self.legacy.iter().map(|cgroup| for_writing(cgroup.join("tasks")));
        let (directory, procs) = self.unified.as_ref().map(unified).transpose()?.unzip();
        Ok(Entrance { directory, procs, tasks: tasks.collect::<io::Result<_>>()? })
    }
}

/// The way into a [`Group`].
///
/// Moving a whole process takes a machine-wide lock, which waits milliseconds for an RCU grace
/// period. Being born in a cgroup does not, and nor does a thread that moves itself on v1.
#[derive(Debug)]
pub struct Entrance {
    directory: Option<File>,
    /// Unless the process was born in `directory`.
    procs: Option<File>,
    tasks: Vec<File>,
}

impl Entrance {
    /// Gives the child's pid in the parent. The child gets nothing, and must [`enter`](Self::enter).
    ///
    /// # Safety
    ///
    /// The caller must have one thread. The C library may not know of the fork, so the child must
    /// not use its thread functions, and must end in `exec` or `_exit`.
    pub unsafe fn fork(&mut self) -> io::Result<Option<Pid>> {
        if let Some(directory) = &self.directory {
            // The kernel's `clone_args`: flags, the signal at exit, and last the cgroup.
            let mut arguments = [0_u64; 11];
            (arguments[0], arguments[4]) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64);
            arguments[10] = directory.as_raw_fd() as u64;
            // SAFETY: with no stack and no sharing, this is a fork, which the caller vouches for.
            let pid =
                unsafe { libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments)) };
            // It fails before Linux 5.7, and under some containers' seccomp filters.
            if pid >= 0 {
                self.procs.take_if(|_| pid == 0);
                return Ok(Pid::from_raw(pid as i32));
            }
        }
        // SAFETY: the caller vouches for it.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            pid => Ok(Pid::from_raw(pid)),
        }
    }

    /// Moves the caller, which must have one thread. Async-signal-safe.
    pub fn enter(&self) -> io::Result<()> {
        self.procs.iter().chain(&self.tasks).try_for_each(|mut file| file.write_all(b"0"))
    }
}

fn kill(cgroup: &Path) {
    // The file came with Linux 5.14.
    if set(cgroup, "cgroup.kill", 1).is_err() {
        let pids = subtree(cgroup).into_iter().flat_map(|cgroup| members(&cgroup));
        for pid in pids.filter_map(Pid::from_raw) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// Removes a cgroup, if it is there, with the processes and cgroups in it.
pub(crate) fn destroy(cgroup: &Path) -> io::Result<()> {
    let start = Instant::now();
    loop {
        match fs::remove_dir(cgroup) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) if error.kind() == ErrorKind::ResourceBusy && start.elapsed() < PATIENCE => {
                kill(cgroup);
                std::thread::sleep(Duration::from_millis(2));
                subtree(cgroup)[1..].iter().rev().for_each(|inner| drop(fs::remove_dir(inner)));
            }
            result => return result.map_err(at(cgroup)),
        }
    }
}
