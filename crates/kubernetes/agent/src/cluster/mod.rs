//! What the agent writes to the API.

mod slice;
mod stops;

pub use slice::publish;
pub use stops::Announcer;

const MANAGER: &str = "berth-agent";
