//! `berth.toml`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use berth_core::units::parse_duration;
use serde::{Deserialize, Deserializer, de};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub admin_group: Option<String>,
    /// What `--virtual` is when not given.
    #[serde(rename = "virtual")]
    pub virtual_spec: Option<String>,
    pub gpus: Gpus,
    pub jobs: Jobs,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [gpus] table")]
pub struct Gpus {
    /// Unset, only virtual GPUs are switched.
    pub switch_mig_mode: Option<GpuSelection>,
    pub max_sharers: Option<NonZeroUsize>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of GPU indices such as [0, 1]")]
pub enum GpuSelection {
    All(bool),
    Only(Vec<usize>),
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [jobs] table")]
pub struct Jobs {
    /// Between TERM and KILL.
    #[serde(deserialize_with = "duration")]
    pub grace: Duration,
}

impl Default for Jobs {
    fn default() -> Self {
        Self { grace: Duration::from_secs(10) }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.path.display(), self.message)
    }
}

impl Config {
    /// A file that is missing gives the defaults, unless it is `required`.
    pub fn load(path: &Path, required: bool) -> Result<Self, ConfigError> {
        let error = |line, message| ConfigError { path: path.to_owned(), line, message };
        match fs::read(path) {
            Ok(bytes) => Self::parse(&bytes).map_err(|(line, message)| error(line, message)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !required => {
                Ok(Self::default())
            }
            Err(cause) => Err(error(None, cause.to_string())),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, (Option<usize>, String)> {
        let text = berth_text::decode(bytes);
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| before.matches('\n').count() + 1);
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            let message = match berth_text::typographic_character(
                source.split('#').next().unwrap_or_default(),
            ) {
                Some(found) => found.to_string(),
                None => {
                    error.message().replace("unknown field", "unknown setting").replace('\n', "; ")
                }
            };
            (line, message)
        })
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)
        .map_err(|_| de::Error::custom("write a duration in quotes, such as \"90s\""))?;
    parse_duration(&text).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# caf\u{e9}\n[gpus]\nswitch_mig_mode = [1]\n[jobs]\ngrace = \"1m\"\n";

    #[test]
    fn files_saved_on_windows_read_like_the_clean_one() {
        let clean = Config::parse(CLEAN.as_bytes()).unwrap();
        assert_eq!(clean.gpus.switch_mig_mode, Some(GpuSelection::Only(vec![1])));
        assert_eq!(clean.jobs.grace, Duration::from_secs(60));
        let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
        for bytes in [marked.into_bytes(), utf16, latin1] {
            assert_eq!(Config::parse(&bytes).unwrap(), clean);
        }
    }

    #[test]
    fn mistakes_get_their_line_and_the_choices() {
        for (text, line, part) in [
            (
                "\n[gpus]\nmax_sharer = 3",
                3,
                "unknown setting `max_sharer`, expected `switch_mig_mode` or",
            ),
            ("[gpus]\nswitch_mig_mode = \"yes\"", 2, "true, false or a list"),
            ("[jobs]\ngrace = 10", 2, "such as \"90s\""),
            ("admin_group = \u{201c}ops\u{201d}", 1, "typographic"),
        ] {
            let (found_line, message) = Config::parse(text.as_bytes()).unwrap_err();
            assert_eq!(found_line, Some(line), "{text}");
            assert!(message.contains(part) && !message.contains('\n'), "{message}");
        }
    }
}
