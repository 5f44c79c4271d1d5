//! The count that a job's processes share.
//!
//! Each process adds only to its own slot, and the job's use is the sum of the slots. No update
//! has two steps, so a process can die anywhere. It owns its slot through a record lock, which
//! the kernel drops at death or `exec`, does not pass to a child, and keeps without process ids.
//! Whoever can take that lock may therefore clear the slot. Nobody ever waits for one.

use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::layout::{
    Account, CONTAINER_LEDGER, Header, LEDGER_VARIABLE, MAGIC, MAX_DEVICES, MAX_PROCESSES,
    file_size,
};
use crate::sys::{self, Lock, Mutex};

/// Processes that race for the last bytes can all back off, so one failure is not final.
const ATTEMPTS: usize = 8;
/// The peak includes less than this much memory of the dead.
const PEAK_STEP: u64 = 64 << 20;

pub struct Ledger {
    file: c_int,
    slot: usize,
    /// Record locks do not keep apart the threads of one process.
    sweeping: Mutex<()>,
    pub header: &'static Header,
    pub accounts: &'static [Account],
}

impl Ledger {
    pub fn of_this_job() -> Option<Self> {
        // SAFETY: the path ends with a NUL.
        let is_mounted = unsafe { sys::access(CONTAINER_LEDGER.as_ptr(), sys::F_OK) } == 0;
        let path = if is_mounted { CONTAINER_LEDGER } else { sys::variable(LEDGER_VARIABLE)? };
        let ledger = Self::open(path);
        if ledger.is_none() {
            let path = path.to_str().unwrap_or(LEDGER_VARIABLE);
            sys::say(format_args!("cannot use {path}, so this process's GPU memory is not capped"));
        }
        ledger
    }

    fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the mapping is never removed, and its size is checked before each view of it.
        // Any bytes are a valid header or account.
        let (file, header, accounts) = unsafe {
            let file = sys::open(path.as_ptr(), sys::O_RDWR_CLOEXEC);
            let size = usize::try_from(sys::lseek(file, 0, sys::SEEK_END)).ok()?;
            let start = sys::mmap(0, size, sys::PROT_READ_WRITE, sys::MAP_SHARED, file, 0);
            let start = (start != -1 && size >= file_size(0)).then_some(start as *const Header)?;
            let Header { magic, devices, .. } = *start;
            if magic != MAGIC || devices > MAX_DEVICES || size < file_size(devices) {
                return None;
            }
            (file, &*start, core::slice::from_raw_parts(start.add(1).cast(), devices))
        };
        let slot = (0..MAX_PROCESSES).find(|&slot| sys::lock_byte(file, slot, Lock::Take))?;
        let ledger = Self { file, slot, sweeping: Mutex::default(), header, accounts };
        ledger.clear(slot);
        header.slots_used.fetch_max(slot + 1, SeqCst);
        Some(ledger)
    }

    /// This process's part of an account.
    pub fn own<'a>(&self, account: &'a Account) -> &'a AtomicU64 {
        &account.held[self.slot]
    }

    pub fn total(&self, account: &Account) -> u64 {
        let slots = account.held.iter().take(self.header.slots_used.load(SeqCst));
        slots.fold(0, |sum, held| sum.saturating_add(held.load(SeqCst)))
    }

    /// Takes `bytes` if they fit. Makes no system call unless they do not, or the peak grows.
    pub fn reserve(&self, account: &Account, bytes: u64) -> bool {
        for _ in 0..ATTEMPTS {
            // Looking first keeps a hopeless request from getting in anybody's way.
            if self.total(account).saturating_add(bytes) <= account.limit {
                self.own(account).fetch_add(bytes, SeqCst);
                // Of two processes that add at once, at least one sees the other here.
                let total = self.total(account);
                if total <= account.limit {
                    self.note_peak(account, total);
                    return true;
                }
                self.own(account).fetch_sub(bytes, SeqCst);
            }
            self.sweep();
            sys::sched_yield();
        }
        false
    }

    fn note_peak(&self, account: &Account, mut total: u64) {
        let peak = account.peak.load(Relaxed);
        if total / PEAK_STEP > peak / PEAK_STEP {
            self.sweep();
            total = total.min(self.total(account));
        }
        if total > peak {
            account.peak.fetch_max(total, Relaxed);
        }
    }

    /// Refunds what dead processes held.
    #[cold]
    pub fn sweep(&self) {
        let used = self.header.slots_used.load(SeqCst).min(MAX_PROCESSES);
        self.sweeping.with(|()| {
            for slot in (0..used).filter(|&slot| slot != self.slot) {
                let holds = self.accounts.iter().any(|account| account.held[slot].load(SeqCst) > 0);
                if holds && sys::lock_byte(self.file, slot, Lock::Take) {
                    self.clear(slot);
                    sys::lock_byte(self.file, slot, Lock::Release);
                }
            }
        });
    }

    fn clear(&self, slot: usize) {
        self.accounts.iter().for_each(|account| account.held[slot].store(0, SeqCst));
    }
}
