//! The limits that a queue sets.

use crate::units::MilliGpus;
use crate::words::count;

/// A limit that a job would pass.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Cap {
    #[error(
        "queue {queue} may hold {}; it holds {used}, and this job needs {wanted}",
        count(most, "GPU")
    )]
    QueueGpus { queue: String, used: MilliGpus, wanted: MilliGpus, most: MilliGpus },
    #[error(
        "a user may hold {} in queue {queue}; this one holds {used}, and the job needs {wanted}",
        count(most, "GPU")
    )]
    UserGpus { queue: String, used: MilliGpus, wanted: MilliGpus, most: MilliGpus },
    #[error("a user may run {} at once in queue {queue}", count(most, "job"))]
    UserJobs { queue: String, most: u64 },
}
