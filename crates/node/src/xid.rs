//! What each of the driver's error numbers calls for.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum XidAction {
    /// Only logged.
    Ignore,
    /// Stops the job that caused it, if that can be told. The card stays in service.
    RestartJob,
    /// Stops the jobs that it touches, and keeps others off until a reboot or `resume`.
    Reset,
    /// The same, but a reboot does not end it.
    Drain,
}

pub(crate) const DOUBLE_BIT_ECC: u32 = 48;

/// The Xids by which the driver reports an uncorrected memory error.
pub(crate) const OF_MEMORY: [u32; 3] = [DOUBLE_BIT_ECC, 94, 95];

/// Faults of the whole card (its firmware, bus, links or memory), whichever instance met them.
pub(crate) const UNCONTAINED: [u32; 11] = [62, 64, 74, 79, 95, 119, 120, 140, 143, 145, 149];

pub(crate) fn action(xid: u32, overrides: &BTreeMap<u32, XidAction>) -> XidAction {
    overrides.get(&xid).copied().unwrap_or(match xid {
        13 | 31 | 32 | 68 | 69 | 94 => XidAction::RestartJob,
        62 | 64 | 79 | 95 | 109 | 119 | 120 | 140 | 143 => XidAction::Reset,
        48 | 74 | 145 | 149 => XidAction::Drain,
        // If an unlisted one is serious, the driver's recovery action says so.
        _ => XidAction::Ignore,
    })
}
