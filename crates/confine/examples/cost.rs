//! Times what confinement adds to a job: making its cgroups, forking into them and removing them.
//!
//! Run it as root. Give it a directory with `dev/nvidiactl` in it, or `/`, to include devices.
#![allow(unsafe_code)]

use std::io;
use std::time::Instant;

use berth_confine::{Confiner, Gpu, Group, Limits, Options};
use rustix::process::{WaitOptions, waitpid};

const JOBS: u32 = 1000;

fn main() -> io::Result<()> {
    let driver_root = std::env::args_os().nth(1).unwrap_or_else(|| "/".into()).into();
    let confiner =
        Confiner::detect(&Options { name: format!("cost-{}", std::process::id()), driver_root });
    println!("confines devices: {}", confiner.confines_devices());
    time("no cgroup", || fork_into(&Group::default()))?;
    let none = Limits::default;
    for (title, limits) in [
        ("no limit", none()),
        ("a GPU", Limits { devices: vec![Gpu { minor: 0, instance: None }], ..none() }),
        ("memory", Limits { memory_bytes: Some(1 << 30), ..none() }),
        ("a CPU quota", Limits { milli_cpus: Some(500), ..none() }),
        ("a core", Limits { cores: vec![0], ..none() }),
    ] {
        time(title, || {
            fork_into(&confiner.create("job", &limits)?)?;
            confiner.remove("job")
        })?;
    }
    Ok(())
}

fn time(title: &str, job: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let start = Instant::now();
    (0..JOBS).try_for_each(|_| job())?;
    println!("{title:12} {:5} µs a job", (start.elapsed() / JOBS).as_micros());
    Ok(())
}

fn fork_into(group: &Group) -> io::Result<()> {
    let mut entrance = group.open()?;
    // SAFETY: this program has one thread, and the child ends in `_exit`.
    let child = unsafe {
        entrance.fork()?.unwrap_or_else(|| libc::_exit(entrance.enter().is_err().into()))
    };
    match waitpid(Some(child), WaitOptions::empty())? {
        Some((_, status)) if status.exit_status() == Some(0) => Ok(()),
        _ => Err(io::Error::other("the child could not enter its cgroups")),
    }
}
