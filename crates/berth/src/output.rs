//! Data goes to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use berth_text::printable;
use serde::Serialize;

pub const PREFIX: &str = "berth: ";

static SPEAKER: OnceLock<&str> = OnceLock::new();

/// From now on, notes begin with this name instead.
pub fn speak_as(name: &'static str) {
    SPEAKER.get_or_init(|| name);
}

/// One line for the user. It may quote names that others chose.
pub fn note(message: impl Display) {
    let prefix = SPEAKER.get().map_or_else(|| PREFIX.to_owned(), |name| format!("{name}: "));
    let line = format!("{prefix}{}\n", printable(&message.to_string()));
    io::stderr().write_all(line.as_bytes()).ok();
}

pub fn print(text: impl Display) -> io::Result<()> {
    io::stdout().write_all(format!("{text}\n").as_bytes())
}

/// A job's output, as it is and at once.
pub fn pass_on(data: &[u8]) -> io::Result<()> {
    io::stdout().write_all(data).and_then(|()| io::stdout().flush())
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else as `for_people` has it, which may be as nothing.
    pub fn print<T: Serialize>(
        self,
        value: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { for_people(value) };
        if text.is_empty() { Ok(()) } else { print(text) }
    }
}
