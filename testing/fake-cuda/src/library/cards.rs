//! The cards' memory, which processes share through a mapped file beside the library.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::Card;

pub const MIB: u64 = 1 << 20;
const MAX_PROCESSES: usize = 256;

/// A row has a cell for each process, which owns it by locking that byte of the file.
type Row = [AtomicU64; MAX_PROCESSES];

pub struct Cards {
    pub all: Vec<Card>,
    file: File,
    slot: usize,
    /// The first cell is one more than the highest slot ever taken.
    header: &'static Row,
    used: &'static [Row],
}

impl Cards {
    pub fn open() -> Option<Self> {
        let library = own_path();
        let parse = |line: &str| {
            let mut words = line.split(' ');
            let uuid = words.next()?.into();
            let mut number = || words.next()?.parse().ok();
            Some(Card { uuid, memory_mib: number()?, context_mib: number()? })
        };
        let cards = fs::read_to_string(library.with_file_name("cards")).ok()?;
        let all: Vec<_> = cards.lines().map(parse).collect::<Option<_>>()?;

        let file = File::options().read(true).write(true).open(library.with_file_name("usage"));
        let (file, size) = (file.ok()?, (1 + all.len()) * size_of::<Row>());
        file.set_len(size as u64).ok()?;
        // SAFETY: the file is that long, the mapping is never removed, and it holds only atomics.
        let rows: &[Row] = unsafe {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let start = libc::mmap(0 as _, size, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
            assert_ne!(start, libc::MAP_FAILED);
            std::slice::from_raw_parts(start.cast(), 1 + all.len())
        };
        let mut cards = Self { all, file, slot: 0, header: &rows[0], used: &rows[1..] };
        cards.slot = (0..MAX_PROCESSES).find(|&slot| cards.seize(slot))?;
        cards.header[0].fetch_max(cards.slot as u64 + 1, SeqCst);
        Some(cards)
    }

    pub fn take(&self, card: usize, bytes: u64) -> bool {
        let memory = self.all[card].memory_mib * MIB;
        if bytes > memory {
            return false;
        }
        self.used[card][self.slot].fetch_add(bytes, SeqCst);
        let fits = self.sum(card) <= memory || self.in_use(card) <= memory;
        if !fits {
            self.give(card, bytes);
        }
        fits
    }

    pub fn give(&self, card: usize, bytes: u64) {
        self.used[card][self.slot].fetch_sub(bytes, SeqCst);
    }

    pub fn own(&self, card: usize) -> u64 {
        self.used[card][self.slot].load(SeqCst)
    }

    /// What living processes use.
    pub fn in_use(&self, card: usize) -> u64 {
        for slot in (0..self.slots()).filter(|&slot| slot != self.slot && self.seize(slot)) {
            self.lock(slot, libc::F_UNLCK);
        }
        self.sum(card)
    }

    fn slots(&self) -> usize {
        self.header[0].load(SeqCst) as usize
    }

    fn sum(&self, card: usize) -> u64 {
        self.used[card][..self.slots()].iter().map(|cell| cell.load(SeqCst)).sum()
    }

    /// Locks and empties a slot that no living process has.
    fn seize(&self, slot: usize) -> bool {
        let vacant = self.lock(slot, libc::F_WRLCK);
        self.used.iter().filter(|_| vacant).for_each(|row| row[slot].store(0, SeqCst));
        vacant
    }

    fn lock(&self, slot: usize, kind: i32) -> bool {
        let lock =
            libc::flock { l_type: kind as _, l_whence: 0, l_start: slot as _, l_len: 1, l_pid: 0 };
        // SAFETY: F_SETLK takes a `flock`.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_SETLK, &lock) == 0 }
    }
}

fn own_path() -> PathBuf {
    // SAFETY: the address is inside a loaded object, so dladdr fills in its name.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_path as *const _, &mut info);
        Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes())).into()
    }
}
