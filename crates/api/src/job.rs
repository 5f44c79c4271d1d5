//! A job, as `show --json` prints it.

use berth_core::dependency::Progress;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Array, DialectTerms, Io, Mail, Measured, Request};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub user: String,
    pub state: JobState,
    /// The command's status, or 128 plus the signal that ended it.
    pub exit_code: Option<i32>,
    /// Why it waits, or why it ended other than by itself.
    pub reason: Option<Reason>,
    pub request: Request,
    pub queue: String,
    pub priority: i32,
    pub reservation: Option<String>,
    /// What must become of other jobs before it starts. An array has it for all its elements.
    pub after: Option<String>,
    /// Present if this is an array, which stands for its elements and does not run itself.
    pub array: Option<Array>,
    /// The array of which this is an element.
    pub array_id: Option<u64>,
    pub array_index: Option<u32>,
    /// The most elements of its array that run at once.
    pub array_throttle: Option<usize>,
    pub devices: Vec<Device>,
    pub hosts: Vec<Host>,
    pub command: Vec<String>,
    pub directory: String,
    /// The file given with `--output`.
    pub output: Option<String>,
    /// Where its errors go, if not with its output.
    pub error_output: Option<String>,
    /// Present if it was written for Slurm or LSF.
    pub dialect: Option<DialectTerms>,
    pub mail: Option<Mail>,
    /// It does not start before this.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub begin_at: Option<Timestamp>,
    pub io: Io,
    pub image: Option<String>,
    /// Those that it named, without the site's.
    pub volumes: Vec<crate::Volume>,
    pub restartable: bool,
    /// How often it may be run again after it fails by itself.
    pub retry: u32,
    /// How often it has gone back to the queue after it had begun.
    pub restarts: u32,
    /// Why it last did.
    pub restart_reason: Option<Reason>,
    /// The joules that its GPUs have used, over all its runs. Null if none were measured.
    pub energy_j: Option<u64>,
    /// Null if its GPUs were never sampled.
    pub measured: Option<Measured>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub submitted_at: Option<Timestamp>,
    /// When it was first free to start, with no hold or dependency in its way.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub eligible_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Pending,
    Held,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    TimedOut,
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// For programs. New codes may appear.
    pub code: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Device {
    pub node: String,
    /// The card's index on its node, in PCI bus order.
    pub gpu: usize,
    /// The MIG device's, or else the card's.
    pub uuid: String,
    pub kind: DeviceKind,
    pub memory_mib: u64,
    pub gi: Option<GpuInstance>,
    pub ci: Option<ComputeInstance>,
    pub model: String,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    /// The strongest layer that holds the job to `memory_mib`.
    pub limit: Option<Limit>,
}

impl Device {
    /// The `model` of one that no driver tells of.
    pub const UNKNOWN_MODEL: &str = "gpu";
}

/// The watchdog stands behind every layer that leaves a card or a GI shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// The job has the whole card.
    Whole,
    /// The job has a whole GPU instance.
    Gi,
    /// The driver limits the job's cgroup.
    Driver,
    /// A library in each process refuses allocations.
    Interposer,
    /// The job is stopped if it is seen to stay over its limit.
    Watchdog,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Whole,
    Mig,
    Share,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GpuInstance {
    pub profile: String,
    pub start: u8,
    pub slices: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ComputeInstance {
    /// Counted from the start of its GI, as in NVML.
    pub start: u8,
    pub slices: u8,
}

/// A job's place on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub node: String,
    /// The CPUs booked, which are none for a GPU job that asked for none.
    pub cpus: f64,
    /// The cores that it runs on, in the kernel's list form, such as `0-3,8`.
    pub cores: String,
    pub memory_mib: u64,
}

/// A point in a job's life to wait for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    Started,
    #[default]
    Ended,
}

impl Job {
    /// `run` and `wait` exit with this when Berth itself has failed.
    pub const BERTH_FAILED: i32 = 125;
    pub const TIMED_OUT: i32 = 124;

    /// What `run` and `wait` exit with. Only a job that succeeded gives 0.
    pub fn exit_status(&self) -> i32 {
        const TERMINATED: i32 = 128 + 15;
        let failure = self.exit_code.filter(|&code| code != 0);
        match self.state {
            JobState::Succeeded => 0,
            JobState::TimedOut => Self::TIMED_OUT,
            JobState::Cancelled => failure.unwrap_or(TERMINATED),
            _ => failure.unwrap_or(Self::BERTH_FAILED),
        }
    }

    /// As a dependency sees it. A job that was requeued has started, though it waits again.
    pub fn progress(&self) -> Progress {
        let has_started = self.started_at.is_some() || self.restarts > 0;
        Progress {
            exit_code: self.exit_code,
            elements: self.array.as_ref().map(Array::tally).unwrap_or_default(),
            has_started: self.array.as_ref().map_or(has_started, |it| it.started == it.size),
            succeeded: self.state.is_final().then_some(self.state == JobState::Succeeded),
        }
    }

    pub fn has_reached(&self, milestone: Milestone) -> bool {
        self.state.is_final()
            || (milestone == Milestone::Started && self.state == JobState::Running)
    }
}

impl JobState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Held | Self::Running)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Held => "held",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
        }
    }
}

impl Reason {
    /// The code of a pending job that has its devices and is about to run.
    pub const STARTING: &str = "starting";

    pub fn not_before(begin: Timestamp) -> Self {
        Self::new("begin_time", format!("it may not start before {begin:.0}"))
    }

    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

impl From<berth_core::reason::Reason> for Reason {
    fn from(reason: berth_core::reason::Reason) -> Self {
        Self::new(reason.code(), reason.to_string())
    }
}
