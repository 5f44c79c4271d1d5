//! Why a node could not do as it was told.

use std::path::PathBuf;

use berth_core::ids::JobId;
use berth_core::inventory::ForeignProcess;
use berth_core::ledger::Conflict;
use berth_core::units::Mib;
use berth_core::words::all_of;
use berth_gpu::DriverError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PrepareError {
    #[error(transparent)]
    Conflict(#[from] Conflict),
    #[error("GPU {gpu} is out of service: {why}")]
    OutOfService { gpu: usize, why: String },
    #[error("GPU {gpu} is in use outside Berth, by {}", users(processes, *memory))]
    Foreign { gpu: usize, memory: Mib, processes: Vec<ForeignProcess> },
    #[error("the MIG instance at {start} on GPU {gpu} is still in use")]
    InstanceInUse { gpu: usize, start: u8 },
    #[error("GPU {gpu} cannot turn MIG {}: {why}", on_or_off(*on))]
    MigMode { gpu: usize, on: bool, why: String },
    #[error("GPU {gpu} cannot change MIG mode while it is held by {}", jobs_named(jobs))]
    Held { gpu: usize, jobs: Vec<JobId> },
    #[error("could not {action} on GPU {gpu}: {cause}")]
    Driver { gpu: usize, action: &'static str, cause: DriverError },
    #[error("could not write {}: {why}", path.display())]
    NotSaved { path: PathBuf, why: String },
}

fn users(processes: &[ForeignProcess], memory: Mib) -> String {
    match processes {
        [] => format!("hidden processes that hold {memory}"),
        _ => all_of(processes),
    }
}

fn on_or_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn jobs_named(jobs: &[JobId]) -> String {
    format!("{} {}", if jobs.len() == 1 { "job" } else { "jobs" }, all_of(jobs))
}
