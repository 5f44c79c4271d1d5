//! The machine as a file, shared by a test and every process that loads the library.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::Machine;

const STATE: &str = "machine.json";

pub struct Store {
    dir: PathBuf,
    /// The file as last read. Parsing it for each of a discovery's many calls would be slow.
    last: Mutex<Option<(Vec<u8>, Machine)>>,
}

impl Store {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), last: Mutex::new(None) }
    }

    /// Runs `change` under a lock that the kernel releases if this process is killed.
    pub fn update<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> io::Result<T> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let lock = File::open(&self.dir)?;
        lock.lock()?;
        let text = fs::read(self.dir.join(STATE))?;
        let before = match last.take() {
            Some((known, machine)) if known == text => machine,
            _ => serde_json::from_slice(&text)?,
        };
        let mut machine = before.clone();
        let result = change(&mut machine);
        if machine != before {
            self.write(&machine)?;
        }
        *last = Some((text, before));
        // Closing would not release it while a child that another thread forked has a copy.
        lock.unlock()?;
        Ok(result)
    }

    /// Replaces the file in one step, so that a kill leaves either the old state or the new.
    pub fn write(&self, machine: &Machine) -> io::Result<()> {
        let draft = self.dir.join("machine.draft");
        fs::write(&draft, serde_json::to_vec(machine)?)?;
        fs::rename(draft, self.dir.join(STATE))
    }
}
