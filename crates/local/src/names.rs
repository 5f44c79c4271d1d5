//! How runs and their tasks are named in directories and cgroups.

use berth_core::ids::JobId;
use berth_server::engine::RunId;

pub(crate) fn run_name(run: RunId) -> String {
    format!("{}-{}", run.job, run.launch)
}

pub(crate) fn task_name(run: RunId, rank: usize) -> String {
    format!("{}-{rank}", run_name(run))
}

/// Reads either kind of name.
pub(crate) fn run_named(name: &str) -> Option<RunId> {
    let mut numbers = name.split('-');
    Some(RunId { job: JobId(numbers.next()?.parse().ok()?), launch: numbers.next()?.parse().ok()? })
}
