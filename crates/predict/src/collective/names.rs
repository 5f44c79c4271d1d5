//! Algorithms, and the parts of a prediction that nothing backs, as people are told of them.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Ring,
    Tree,
    /// Sums in the NVSwitch, and a tree between domains.
    Nvls,
    /// Sums in InfiniBand switches.
    Sharp,
    /// Each rank sends straight to each other: all-to-all's only way.
    Direct,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [Self::Ring, Self::Tree, Self::Nvls, Self::Sharp, Self::Direct];
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ring => "ring",
            Self::Tree => "tree",
            Self::Nvls => "NVLS",
            Self::Sharp => "SHARP",
            Self::Direct => "direct",
        })
    }
}

/// A part of a prediction that no measurement backs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unbacked {
    Sharp,
    Placement,
    /// With the name that was given.
    Gpu(String),
    Network(String),
}

impl fmt::Display for Unbacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no measurement backs ")?;
        match self {
            Self::Sharp => f.write_str("the times for InfiniBand SHARP"),
            Self::Placement => f.write_str(
                "the cost of good against bad placement: leaves, oversubscription and slow links",
            ),
            Self::Gpu(name) => {
                write!(f, "the times for {name}, which has a like GPU's constants at its own rate")
            }
            Self::Network(name) => write!(f, "the times for {name}, which has RoCE's constants"),
        }
    }
}

impl Serialize for Unbacked {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
