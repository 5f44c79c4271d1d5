//! Timed traces: who asked for what, when, and how long it ran.

mod history;
mod sacct;
mod swf;
mod tenants;

pub use tenants::Pools;

use std::collections::BTreeSet;
use std::time::Duration;

use berth_core::planner::Throttle;
use berth_core::policy::DEFAULT_QUEUE;
use berth_core::request::Request;
use berth_core::units::Time;
use berth_core::words::count;

use crate::table::Table;
use crate::{Cluster, InputError, Source};

#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub(crate) jobs: Vec<TraceJob>,
    /// The machines that it ran on, if it says.
    pub(crate) cluster: Option<Cluster>,
    /// How those machines were guessed, if they were.
    pub(crate) guess: Option<&'static str>,
    pub(crate) pools: Option<Pools>,
    pub(crate) sizes: Sizes,
    /// How it was read, where that was a matter of judgement.
    pub(crate) notes: Vec<String>,
}

/// What a trace's requests count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Sizes {
    #[default]
    PerNode,
    /// All of a job's GPUs, to be spread over nodes of any size.
    TotalGpus,
    /// CPUs on the trace's own machine, and GPUs on any other.
    Processors,
}

#[derive(Debug, Clone)]
pub(crate) struct TraceJob {
    pub name: String,
    pub user: String,
    pub queue: String,
    pub priority: i32,
    pub restartable: bool,
    pub throttle: Option<Throttle>,
    pub request: Request,
    pub submitted: Time,
    /// When it really started, if the trace says. It serves only to size the cluster.
    pub started: Option<Time>,
    pub run: Duration,
}

impl Trace {
    /// Tells the format from the contents.
    pub fn read(source: &Source) -> Result<Self, InputError> {
        let has = |names: &[&str]| Table::find(source, names);
        if history::detect(source) {
            history::read(source)
        } else if has(&tenants::HELIOS).is_some() {
            tenants::read_helios(source)
        } else if has(&tenants::PHILLY).is_some() {
            tenants::read_philly(source)
        } else if let Some(table) = has(&sacct::MARKS) {
            sacct::read(source, table)
        } else if swf::detect(source) {
            swf::read(source)
        } else {
            Err(source.error(format!(
                "it is no trace; give an SWF file, a Philly or Helios extract, or the output of \
                 `berth jobs --all --json` or `{}`",
                sacct::COMMAND
            )))
        }
    }

    pub(crate) fn queues(&self) -> BTreeSet<&String> {
        self.jobs.iter().map(|job| &job.queue).collect()
    }

    /// Adds a note such as `3 jobs never ran`, unless there were none.
    fn note_count(&mut self, jobs: usize, what: &str) {
        if jobs > 0 {
            self.notes.push(format!("{} {what}", count(jobs, "job")));
        }
    }
}

impl TraceJob {
    fn new(name: &str, user: &str, request: Request, submitted: Time, run: Duration) -> Self {
        Self {
            name: name.to_owned(),
            user: user.to_owned(),
            queue: DEFAULT_QUEUE.to_owned(),
            priority: 0,
            restartable: false,
            throttle: None,
            request,
            submitted,
            started: None,
            run,
        }
    }
}
