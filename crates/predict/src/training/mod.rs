//! How long a step of training a transformer takes, and whether it fits.
//!
//! A [`Job`] under a [`Layout`] gives [`Work`]: arithmetic and traffic, whatever the network. The
//! [`Groups`] that carry the traffic turn that into a [`Breakdown`] of the step.

mod checkpoint;
mod comm;
mod config;
mod constants;
mod estimate;
mod job;
mod layer;
mod layout;
mod machine;
mod memory;
mod model;
mod nearest;
pub mod rows;
mod search;
mod work;

pub use checkpoint::{Checkpoints, Failures};
pub use constants::Constants;
pub use estimate::{Breakdown, Estimate, Groups};
pub use job::{Job, Kernels, Precision};
pub use layout::{Fault, Layout, Recompute, Sharding};
pub use machine::{DataSheet, Machine};
pub use memory::Memory;
pub use model::{Mlp, Model, Window};
pub use nearest::Impossible;
pub use search::{Choices, complete, search};
pub use work::{Axis, Exchange, Work};

use berth_core::words::{one_of, squeezed};

use crate::InputError;

/// The value that `text` spells, or else the only one that any of its words does, as in
/// `ZeRO stage 3`. Each value's spellings begin with the one to show.
fn spelled<T: Copy + PartialEq>(text: &str, spellings: &[(T, &[&str])]) -> Result<T, InputError> {
    let find = |text: &str| {
        let name = squeezed(text);
        let found = spellings.iter().find(|it| it.1.iter().any(|own| squeezed(own) == name));
        found.map(|(value, _)| *value)
    };
    let by_word = || {
        let mut values = text.split(|c: char| !c.is_alphanumeric()).filter_map(find);
        values.next().filter(|first| values.all(|other| other == *first))
    };
    find(text).or_else(by_word).ok_or_else(|| {
        let choices = one_of(spellings.iter().map(|(_, names)| names[0]));
        InputError(format!("{text:?} is not known; choose {choices}"))
    })
}

fn in_range(what: &str, value: u32, most: u32) -> Result<(), InputError> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(InputError(format!("{what} must be between 1 and {most}, and is {value}")))
}
