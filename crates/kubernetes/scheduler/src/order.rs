//! What the books ask to have written, and what they are told of it.

use std::time::Duration;

use berth_core::ids::JobId;
use berth_kube_objects::grant::Grant;
use berth_kube_objects::watch::Key;

/// One life of an object, as it was last seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Reference {
    pub key: Key,
    pub uid: String,
    pub version: String,
}

#[derive(Debug)]
pub(crate) enum Order {
    /// All of them, or none.
    Bind(Vec<Binding>),
    /// Takes back a grant whose pod was never bound.
    Release(Reference),
    /// All of them, unless a disruption budget forbids one.
    Evict { victims: Vec<(JobId, Reference)>, why: String },
    /// Says on a pod why it waits, or that it no longer does.
    Tell(Reference, Option<Wait>),
    /// Lets the controller of a Volcano PodGroup make its pods.
    Welcome(Key),
}

#[derive(Debug)]
pub(crate) struct Binding {
    pub id: JobId,
    pub pod: Reference,
    pub node: String,
    /// True of a pod that named its node itself, and needs only its claim answered.
    pub is_bound: bool,
    pub claim: Option<Allocation>,
    /// A time limit that the pod does not have yet.
    pub deadline: Option<Duration>,
    /// Volume claims that are provisioned only once the node is known.
    pub volumes: Vec<Key>,
    /// The value of the annotation that shows its devices.
    pub devices: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Allocation {
    pub claim: Reference,
    pub finalizers: Vec<String>,
    pub grant: Grant,
    /// True if an earlier leader has written it.
    pub is_written: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Wait {
    /// One of the public codes of reasons.
    pub code: String,
    pub message: String,
    /// Autoscalers act on this, so it must be true only if more nodes would help.
    pub needs_nodes: bool,
}

#[derive(Debug)]
pub(crate) enum Report {
    /// Nothing follows but what the watches bring.
    Done,
    /// The pods hold nothing.
    NotBound(Vec<JobId>, String),
    /// `protected`, if any, is why `victims` were left running.
    NotEvicted {
        victims: Vec<JobId>,
        protected: JobId,
    },
    NotReleased(Key),
    Told {
        pod: Key,
        is_written: bool,
    },
}

impl Wait {
    pub fn new(code: &str, message: impl ToString) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), needs_nodes: false }
    }
}
