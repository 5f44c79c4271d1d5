//! The node agent: a DRA driver around the node crate.
//!
//! The `kubelet` asks for a claim to be prepared. The `plugin` reads the claim into an [`Order`],
//! and the [`Steward`] carries that out: it has the node carve, and tells the container runtime
//! what each container gets. What the steward sees of the cards goes back to the `cluster`.

mod agent;
mod cdi;
mod cluster;
mod control;
mod host_files;
mod kubelet;
mod order;
mod paths;
mod plugin;
pub mod runtime;
mod shared;
mod steward;

pub use agent::{AgentError, Options, run};
pub use control::resume;
pub use host_files::HostFiles;
pub use order::{Order, PodRef, Refusal};
pub use paths::Paths;
pub use steward::{Cause, Steward, Stop};
