//! Everything that this process knows, made on first use and forgotten across `fork`.

use alloc::boxed::Box;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::ledger::Ledger;
use crate::sys::{self, Mutex};
use crate::{cards, contexts, graphs, memory, pools, vmm};

#[derive(Default)]
pub struct Process {
    /// Null until it has been opened, and for good if that fails.
    ledger: AtomicPtr<Ledger>,
    tried_ledger: Mutex<bool>,
    pub has_explained: AtomicBool,
    pub ordinals: cards::Ordinals,
    pub allocations: Mutex<memory::Allocations>,
    pub contexts: Mutex<contexts::Contexts>,
    pub graphs: Mutex<graphs::Graphs>,
    pub pools: Mutex<pools::Pools>,
    pub vmm: Mutex<vmm::Vmm>,
}

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());

pub fn process() -> &'static Process {
    // SAFETY: a published process is never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }.unwrap_or_else(start)
}

#[cold]
fn start() -> &'static Process {
    // A child owns none of its parent's memory, and may have inherited locked mutexes.
    extern "C" fn forget() {
        CURRENT.store(null_mut(), Relaxed);
    }
    // SAFETY: this library is never unloaded. A thread that loses the race leaks its attempt.
    unsafe {
        sys::__register_atfork(None, None, Some(forget), 0);
        let new = Box::into_raw(Box::default());
        &*CURRENT.compare_exchange(null_mut(), new, AcqRel, Acquire).err().unwrap_or(new)
    }
}

impl Process {
    pub fn ledger(&self) -> Option<&'static Ledger> {
        // SAFETY: a published ledger is never freed.
        let published = || unsafe { self.ledger.load(Acquire).as_ref() };
        published().or_else(|| {
            self.tried_ledger.with(|tried| {
                if !core::mem::replace(tried, true)
                    && let Some(ledger) = Ledger::of_this_job()
                {
                    self.ledger.store(Box::into_raw(Box::new(ledger)), Release);
                }
            });
            published()
        })
    }
}
