//! Progress, tables and files.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use berth_sim::report::{Report, Sheet};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::failure::Failure;
use crate::output::{Format, note};
use crate::render::columns;

/// No sheet has more than a name, a count, and every order both changed and unchanged.
const MOST_COLUMNS: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Show {
    /// Also write a page with plots, which needs no other file
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Show {
    /// As JSON, one outcome is an object and several are a list.
    pub fn results(&self, report: &Report, outcomes: &[impl Serialize]) -> Result<(), Failure> {
        if let Some(path) = &self.report {
            write_whole(path, report.html().as_bytes())?;
        }
        let text = || {
            let sheets: String = report.sheets.iter().map(sheet).collect();
            report.title.clone() + &sheets
        };
        match outcomes {
            [only] => self.format.print(only, |_| text())?,
            several => self.format.print(&several, |_| text())?,
        }
        report.notes.iter().for_each(note);
        Ok(())
    }
}

fn sheet(sheet: &Sheet) -> String {
    let rows = [&sheet.header].into_iter().chain(&sheet.rows);
    let padded = |row: &Vec<String>| -> [String; MOST_COLUMNS] {
        std::array::from_fn(|column| row.get(column).cloned().unwrap_or_default())
    };
    format!("\n\n{}\n{}", sheet.title, columns(rows.map(padded)))
}

/// Shows a bar, on a terminal only, while `work` takes its steps.
pub fn with_progress<T>(name: &str, steps: usize, work: impl FnOnce(&dyn Fn()) -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}");
    let bar = ProgressBar::new(steps as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(name.to_owned());
    let result = work(&|| bar.inc(1));
    bar.finish_and_clear();
    result
}

/// Leaves the file as it was, or with all of `contents`.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<(), Failure> {
    let write = || -> io::Result<()> {
        // A pipe or a device cannot be replaced, and a link should stay one.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return fs::write(path, contents);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))
            .map_err(|error| io::Error::from(error.kind()))?;
        draft.write_all(contents)?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|error| {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
        let cannot = |cause| format!("cannot write {}: {cause}", path.display());
        match error.kind() {
            NotFound | NotADirectory => Failure::BadInput(cannot("no such directory".to_owned())),
            IsADirectory => Failure::BadInput(cannot("it is a directory".to_owned())),
            _ => Failure::Other(cannot(error.to_string())),
        }
    })
}
