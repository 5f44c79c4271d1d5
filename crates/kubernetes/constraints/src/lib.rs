//! On which nodes Kubernetes' own rules let a pod run, as kube-scheduler 1.34 reads them.
//!
//! A pod is boiled down to its [`Rules`]. The [`Cluster`] knows the nodes, the volumes and who runs
//! where, and says which nodes are [`Eligible`]. Whether CPUs, memory and GPUs fit is left to the
//! planner.

mod census;
mod cluster;
mod eligible;
mod labels;
mod neighbours;
mod node;
mod peers;
mod requests;
mod rules;
pub mod storage;
mod trial;
mod volumes;

pub use cluster::Cluster;
pub use eligible::Eligible;
pub use rules::Rules;

/// The text of an optional field, where absent and empty mean the same.
fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
