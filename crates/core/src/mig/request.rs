//! How people ask for a MIG device.

use std::fmt;
use std::str::FromStr;

use super::{CiProfile, GiProfile, MigGeometry};
use crate::words::one_of;

/// Every size that NVML can name, leaving out the 6 and 8 that no card offers.
const KNOWN_SLICES: [u8; 5] = [1, 2, 3, 4, 7];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MigRequest {
    pub gi: GiChoice,
    /// The whole GI if absent.
    pub ci_slices: Option<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GiChoice {
    Slices(u8),
    Profile(String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MigSyntaxError {
    #[error(
        "write slices ({}), GI/CI such as 3/2, or a profile such as 3g.20gb",
        one_of(KNOWN_SLICES)
    )]
    Form,
    #[error("a GPU instance has {} slices", one_of(KNOWN_SLICES))]
    GiSlices,
    #[error(
        "a compute instance lies inside its GPU instance: choose {}",
        one_of(CiProfile::aligned(*gi_slices).iter().map(|ci| format!("{gi_slices}/{}", ci.slices)))
    )]
    CiSlices { gi_slices: u8 },
}

impl MigRequest {
    /// The compute slices asked for.
    pub fn slices(&self) -> u8 {
        self.ci_slices.unwrap_or_else(|| match &self.gi {
            GiChoice::Slices(slices) => *slices,
            GiChoice::Profile(name) => {
                name.split('g').next().and_then(|slices| slices.parse().ok()).unwrap_or(1)
            }
        })
    }

    /// What this request means on a card, if the card offers it.
    pub fn resolve<'a>(&self, geometry: &'a MigGeometry) -> Option<(&'a GiProfile, &'a CiProfile)> {
        let gi = self.gi.resolve(geometry)?;
        Some((gi, gi.compute_profile(self.ci_slices.unwrap_or(gi.slices))?))
    }
}

impl GiChoice {
    pub fn resolve<'a>(&self, geometry: &'a MigGeometry) -> Option<&'a GiProfile> {
        match self {
            Self::Slices(slices) => geometry.by_slices(*slices),
            Self::Profile(name) => geometry.by_name(name),
        }
    }
}

impl FromStr for MigRequest {
    type Err = MigSyntaxError;

    /// Reads `3`, `3g`, `3/2`, `3g.20gb`, `3g.20gb/2` and `nvidia-smi`'s `2c.3g.20gb`.
    fn from_str(text: &str) -> Result<Self, MigSyntaxError> {
        let text = text.trim().to_ascii_lowercase();
        let (gi, ci) = match (text.split_once('/'), text.split_once("c.")) {
            (Some((gi, ci)), _) => (gi, Some(ci.trim_end_matches('c'))),
            (None, Some((ci, gi))) => (gi, Some(ci)),
            (None, None) => (text.as_str(), None),
        };
        let (slices, size) = gi.split_once('g').unwrap_or((gi, ""));
        let gi_slices = number(slices)?;
        if !KNOWN_SLICES.contains(&gi_slices) {
            return Err(MigSyntaxError::GiSlices);
        }
        let ci_slices = ci.map(number).transpose()?;
        if ci_slices.is_some_and(|ci| ci > gi_slices || !KNOWN_SLICES.contains(&ci)) {
            return Err(MigSyntaxError::CiSlices { gi_slices });
        }
        let is_name = |c: char| c.is_ascii_alphanumeric() || ".+-".contains(c);
        let gi = match size {
            "" => GiChoice::Slices(gi_slices),
            _ if size.starts_with('.') && size.len() < 32 && size.chars().all(is_name) => {
                GiChoice::Profile(gi.to_owned())
            }
            _ => return Err(MigSyntaxError::Form),
        };
        Ok(Self { gi, ci_slices })
    }
}

fn number(text: &str) -> Result<u8, MigSyntaxError> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u8::MAX)).ok_or(MigSyntaxError::Form)
}

impl fmt::Display for MigRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gi {
            GiChoice::Slices(slices) => write!(f, "{slices}")?,
            GiChoice::Profile(name) => f.write_str(name)?,
        }
        self.ci_slices.map_or(Ok(()), |slices| write!(f, "/{slices}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_has_one_form() {
        for (text, form) in [
            ("2", "2"),
            ("2G", "2"),
            ("4/4", "4/4"),
            ("3g/2c", "3/2"),
            ("3G.20GB", "3g.20gb"),
            ("1g.5gb+me", "1g.5gb+me"),
            ("2c.3g.20gb", "3g.20gb/2"),
        ] {
            let request: MigRequest = text.parse().unwrap();
            assert_eq!(request.to_string(), form);
            assert_eq!(form.parse(), Ok(request));
        }
    }

    #[test]
    fn impossible_sizes_get_the_choices() {
        let message = |text: &str| text.parse::<MigRequest>().unwrap_err().to_string();
        assert_eq!(message("5"), "a GPU instance has 1, 2, 3, 4 or 7 slices");
        assert_eq!(message("999"), message("0"));
        assert!(message("2/3").ends_with("choose 2/1 or 2/2"));
        assert!(message("4/0").ends_with("choose 4/1, 4/2 or 4/4"));
        for text in ["", "-1", "big", "3/", "3gb", "3/2/1", "1g.\u{1b}[2J"] {
            assert_eq!(text.parse::<MigRequest>(), Err(MigSyntaxError::Form), "{text}");
        }
    }
}
