//! The prepared claims on disk: for each, a directory with its record and ledgers, and a CDI spec.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;

use berth_node::replace_file;
use serde::{Deserialize, Serialize};

use crate::order::is_name;
use crate::paths::at;
use crate::{Order, Paths};

const RECORD: &str = "claim.json";

/// Fields are only added, with defaults.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    boot_id: Option<String>,
    order: Order,
}

pub(super) struct Checkpoint {
    paths: Paths,
    boot_id: Option<String>,
}

impl Checkpoint {
    pub fn open(paths: &Paths, boot_id: Option<String>) -> io::Result<Self> {
        fs::create_dir_all(&paths.cdi).map_err(at(&paths.cdi))?;
        // Anybody who reaches a ledger can write it.
        let claims = paths.claims();
        DirBuilder::new().recursive(true).mode(0o700).create(&claims).map_err(at(&claims))?;
        Ok(Self { paths: paths.clone(), boot_id })
    }

    /// The orders whose pods may be running. What a crash or a reboot has left is removed: the
    /// kubelet asks for those claims again.
    pub fn recover(&self) -> io::Result<Vec<Order>> {
        let mut orders = Vec::new();
        for entry in fs::read_dir(self.paths.claims())? {
            let Ok(uid) = entry?.file_name().into_string() else { continue };
            match self.read(&uid) {
                Ok(record) if record.boot_id == self.boot_id => orders.push(record.order),
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    tracing::error!(
                        "the claim {uid} is not booked, as its record is damaged: {error}"
                    )
                }
                _ => self.remove(&uid)?,
            }
        }
        Ok(orders)
    }

    pub fn save(&self, order: &Order) -> io::Result<()> {
        let directory = self.paths.claim(&order.uid);
        let record = Record { boot_id: self.boot_id.clone(), order: order.clone() };
        fs::create_dir_all(&directory)
            .and_then(|()| replace_file(&directory.join(RECORD), &serde_json::to_vec(&record)?))
            .map_err(at(&directory))
    }

    pub fn remove(&self, uid: &str) -> io::Result<()> {
        if !is_name(uid) {
            return Ok(());
        }
        let (spec, directory) = (self.paths.cdi_spec(uid), self.paths.claim(uid));
        unless_absent(fs::remove_file(&spec)).map_err(at(&spec))?;
        unless_absent(fs::remove_dir_all(&directory)).map_err(at(&directory))
    }

    fn read(&self, uid: &str) -> io::Result<Record> {
        Ok(serde_json::from_slice(&fs::read(self.paths.claim(uid).join(RECORD))?)?)
    }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
