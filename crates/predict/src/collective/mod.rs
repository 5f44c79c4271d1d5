//! How long a collective takes.

mod case;
mod comparison;
mod group;
mod model;
mod names;
mod nodes;
mod setting;
mod size;

pub use berth_core::collective::Operation;
pub use case::{COLUMNS, Case};
pub(crate) use comparison::bandwidth_chart;
pub use comparison::{Comparison, Contest};
pub use group::{Group, Spread};
pub use model::{seconds, seconds_with, send_seconds};
pub use names::{Algorithm, Unbacked};
pub use nodes::Nodes;
pub use setting::Setting;
pub use size::Size;

pub(crate) fn by_name<S: serde::Serializer>(it: &Operation, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(it)
}
