//! The file in which a job's processes keep count, as seen from outside the job.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::iter;
use std::mem::offset_of;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::layout::{Account, Header, MAGIC, MAX_DEVICES, NAME_BYTES, file_size};

/// How much of one device's memory a job may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceLimit {
    pub uuid: String,
    /// The device's entry in the job's `CUDA_VISIBLE_DEVICES`.
    pub visible_as: String,
    pub bytes: u64,
}

impl DeviceLimit {
    /// One for each of a job's devices.
    pub fn each(
        uuids: &[String],
        visible_as: &[String],
        bytes: impl Iterator<Item = u64>,
    ) -> Vec<Self> {
        let names = uuids.iter().cloned().zip(visible_as.iter().cloned());
        names
            .zip(bytes)
            .map(|((uuid, visible_as), bytes)| Self { uuid, visible_as, bytes })
            .collect()
    }
}

/// What a job says about itself. It can write its own ledger, so show this but do not rely on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The most that the job held at once, in the order of its limits.
    pub peak_bytes: Vec<u64>,
    /// How many allocations its limits have turned down.
    pub refusals: u64,
}

pub struct Ledger;

impl Ledger {
    /// Creates a ledger that only its owner can open. Nothing may be at `path` yet.
    ///
    /// Give the limits in the order of the job's `CUDA_VISIBLE_DEVICES`.
    pub fn create(path: &Path, limits: &[DeviceLimit]) -> io::Result<File> {
        let longest = |limit: &DeviceLimit| limit.uuid.len().max(limit.visible_as.len());
        if limits.len() > MAX_DEVICES || limits.iter().map(longest).max() >= Some(NAME_BYTES) {
            let problem =
                format!("a job can have {MAX_DEVICES} limits, with names under {NAME_BYTES} bytes");
            return Err(io::Error::new(ErrorKind::InvalidInput, problem));
        }

        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        // Written in full: a hole would be a SIGBUS in the job once the disk has filled up.
        file.write_all(&image(limits))?;
        Ok(file)
    }

    /// Fails with `InvalidData` if the job has damaged the file. Never blocks or follows a link.
    pub fn read(path: &Path) -> io::Result<Usage> {
        parse(&contents(path)?).ok_or_else(|| {
            io::Error::new(ErrorKind::InvalidData, format!("{} is damaged", path.display()))
        })
    }

    /// A file that cannot be read is not the job's doing.
    pub fn is_altered(path: &Path, limits: &[DeviceLimit]) -> bool {
        Self::is_intact(path, limits).is_ok_and(|is_intact| !is_intact)
    }

    /// Whether the file still has its size, and states these limits and no others.
    pub fn is_intact(path: &Path, limits: &[DeviceLimit]) -> io::Result<bool> {
        let (found, made) = (contents(path)?, image(limits));
        let accounts = (0..limits.len()).map(file_size).flat_map(|at| {
            [
                at + offset_of!(Account, limit)..at + offset_of!(Account, peak),
                at + offset_of!(Account, uuid)..at + offset_of!(Account, held),
            ]
        });
        let mut fixed = accounts.chain(iter::once(0..offset_of!(Header, refusals)));
        Ok(found.len() == made.len() && fixed.all(|part| found[part.clone()] == made[part]))
    }
}

/// Up to one byte more than any ledger has.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let mut image = Vec::new();
    if file.metadata()?.is_file() {
        file.take(file_size(MAX_DEVICES) as u64 + 1).read_to_end(&mut image)?;
    }
    Ok(image)
}

fn image(limits: &[DeviceLimit]) -> Vec<u8> {
    let mut image = vec![0; file_size(limits.len())];
    let mut put = |at: usize, bytes: &[u8]| image[at..][..bytes.len()].copy_from_slice(bytes);
    put(offset_of!(Header, magic), &MAGIC.to_ne_bytes());
    put(offset_of!(Header, devices), &limits.len().to_ne_bytes());
    for (index, limit) in limits.iter().enumerate() {
        let account = file_size(index);
        put(account + offset_of!(Account, limit), &limit.bytes.to_ne_bytes());
        put(account + offset_of!(Account, uuid), limit.uuid.as_bytes());
        put(account + offset_of!(Account, visible_as), limit.visible_as.as_bytes());
    }
    image
}

fn parse(image: &[u8]) -> Option<Usage> {
    let word = |at: usize| Some(u64::from_ne_bytes(*image.get(at..)?.first_chunk()?));
    if word(offset_of!(Header, magic))? != MAGIC {
        return None;
    }
    let peak = |index| word(file_size(index as usize) + offset_of!(Account, peak));
    Some(Usage {
        peak_bytes: (0..word(offset_of!(Header, devices))?).map(peak).collect::<Option<_>>()?,
        refusals: word(offset_of!(Header, refusals))?,
    })
}
