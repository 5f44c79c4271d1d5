//! Faults, and the file that carries them across restarts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use berth_core::mig::Slot;
use serde::{Deserialize, Serialize};

use crate::replace_file;

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub message: String,
    /// The start and size of the one GI that it takes out; else it takes out the card.
    pub gi: Option<(u8, u8)>,
    pub kind: FaultKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FaultKind {
    UntilReboot,
    UntilResumed,
    /// The record was lost, so there may be a fault. Running jobs are left alone.
    Suspected,
}

impl Fault {
    pub fn slot(&self) -> Option<Slot> {
        self.gi.map(|(start, size)| Slot { start, size })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    version: u32,
    boot_id: Option<String>,
    /// By UUID. Cards that have left the machine stay, since they may come back.
    gpus: BTreeMap<String, Vec<Fault>>,
}

#[derive(Debug)]
pub(crate) struct FaultFile {
    pub path: PathBuf,
    record: Record,
    /// The file could not be read, and is to be set aside before it is replaced.
    is_damaged: bool,
}

impl FaultFile {
    /// Writes nothing. If the file cannot be read, every card in `uuids` is suspected.
    pub fn open<'a>(
        path: &Path,
        boot_id: Option<String>,
        uuids: impl Iterator<Item = &'a str>,
    ) -> Self {
        let found = read(path, boot_id.as_deref());
        let is_damaged = found.is_err();
        let gpus = found.unwrap_or_else(|error| {
            let message = format!(
                "its faults are unknown, since {} cannot be read ({error}); check it and resume it",
                path.display()
            );
            let fault = Fault { message, gi: None, kind: FaultKind::Suspected };
            uuids.map(|uuid| (uuid.to_owned(), vec![fault.clone()])).collect()
        });
        Self {
            path: path.to_owned(),
            record: Record { version: VERSION, boot_id, gpus },
            is_damaged,
        }
    }

    pub fn faults_of(&self, uuid: &str) -> &[Fault] {
        self.record.gpus.get(uuid).map_or(&[], Vec::as_slice)
    }

    /// Writes only if something has changed since the last write that succeeded.
    pub fn save<'a>(
        &mut self,
        cards: impl Iterator<Item = (&'a str, &'a [Fault])>,
    ) -> io::Result<()> {
        let mut record = self.record.clone();
        record.gpus.extend(cards.map(|(uuid, faults)| (uuid.to_owned(), faults.to_vec())));
        record.gpus.retain(|_, faults| !faults.is_empty());
        if record.gpus == self.record.gpus {
            return Ok(());
        }
        if self.is_damaged
            && let Err(error) = fs::copy(&self.path, self.path.with_extension("damaged"))
        {
            tracing::warn!(%error, "could not keep a copy of {}", self.path.display());
        }
        replace_file(&self.path, &serde_json::to_vec_pretty(&record)?)?;
        (self.record, self.is_damaged) = (record, false);
        Ok(())
    }
}

fn read(path: &Path, boot_id: Option<&str>) -> io::Result<BTreeMap<String, Vec<Fault>>> {
    let mut record: Record = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        text => serde_json::from_slice(&text?)?,
    };
    if record.version != VERSION {
        return Err(io::Error::other(format!("it has version {}, not {VERSION}", record.version)));
    }
    if record.boot_id.as_deref().zip(boot_id).is_some_and(|(then, now)| then != now) {
        record.gpus.retain(|_, faults| {
            faults.retain(|fault| fault.kind != FaultKind::UntilReboot);
            !faults.is_empty()
        });
    }
    Ok(record.gpus)
}
