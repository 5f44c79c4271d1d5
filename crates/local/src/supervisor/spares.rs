//! Record files kept for later runs.
//!
//! ext4 without a journal will not reuse an inode for some seconds after it is deleted, and looks
//! through all such inodes whenever it makes a file. A rename costs neither.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::files::{BLANK, RunFiles};

const EXTENSION: &str = "spare";
const MOST: usize = 64;

/// Deletes them when dropped.
pub struct Spares(Vec<PathBuf>);

impl Spares {
    /// Deletes those of an earlier server, which was killed.
    pub fn new(directory: &Path) -> io::Result<Self> {
        let files = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
        drop(Self(files.filter(|file| file.extension() == Some(EXTENSION.as_ref())).collect()));
        Ok(Self(Vec::new()))
    }

    /// Takes the record of a run that has ended, as no supervisor will write to that again.
    /// Returns whether it did.
    pub fn keep(&mut self, files: &RunFiles) -> bool {
        let record = files.read_record().ok().flatten().unwrap_or_default();
        let spare = files.record.with_extension(EXTENSION);
        let is_wanted = self.0.len() < MOST && record.ending.is_some() && record.name.is_some();
        let is_kept = is_wanted && rename(&files.record, &spare).is_ok();
        self.0.extend(is_kept.then_some(spare));
        is_kept
    }

    /// Makes a blank record at `path`, unless there is no spare or the path is taken.
    pub fn reuse(&mut self, path: &Path) -> Option<File> {
        let spare = self.0.pop()?;
        let file = File::options().write(true).open(&spare);
        let reused = file.and_then(|file| {
            file.write_all_at(&BLANK, 0).and_then(|()| rename(&spare, path)).map(|()| file)
        });
        reused.inspect_err(|_| drop(fs::remove_file(&spare))).ok()
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.0.iter().for_each(|spare| drop(fs::remove_file(spare)));
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}
