//! Bytes taken from the job's limit, for as long as a value lives.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::abi::{OUT_OF_MEMORY, SUCCESS, Status};
use crate::cards::Card;
use crate::process::process;
use crate::{pools, sys};

pub struct Charge {
    card: Card,
    bytes: u64,
}

impl Charge {
    pub fn empty(card: Card) -> Self {
        Self { card, bytes: 0 }
    }

    pub fn new(card: Card, bytes: u64) -> Option<Self> {
        let mut charge = Self::empty(card);
        charge.raise_to(bytes).then_some(charge)
    }

    /// Grows to `bytes`, emptying idle pools if need be, or else records a refusal.
    pub fn raise_to(&mut self, bytes: u64) -> bool {
        let wanted = bytes.max(self.bytes);
        let fits = self.resize(wanted) || {
            pools::trim_all();
            self.resize(wanted)
        };
        if !fits {
            refuse(self.card, bytes);
        }
        fits
    }

    /// Changes nothing if the new size does not fit.
    pub fn resize(&mut self, bytes: u64) -> bool {
        if bytes < self.bytes {
            self.card.own().fetch_sub(self.bytes - bytes, SeqCst);
        } else if bytes > self.bytes
            && !self.card.ledger.reserve(self.card.account, bytes - self.bytes)
        {
            return false;
        }
        self.bytes = bytes;
        true
    }

    /// Moves up to `bytes` here from another charge on the same card.
    pub fn take_from(&mut self, other: &mut Self, bytes: u64) {
        let moved = bytes.min(other.bytes);
        other.bytes -= moved;
        self.bytes += moved;
    }

    pub fn card(&self) -> Card {
        self.card
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Makes an allocating call if the job can afford it, and hands the charge to `keep` if it works.
pub fn charged(
    card: Option<Card>,
    bytes: u64,
    allocate: impl FnOnce() -> Status,
    keep: impl FnOnce(Charge),
) -> Status {
    let Some(card) = card else { return allocate() };
    let Some(charge) = Charge::new(card, bytes) else { return OUT_OF_MEMORY };
    on_success(allocate(), || keep(charge))
}

pub fn on_success(status: Status, then: impl FnOnce()) -> Status {
    if status == SUCCESS {
        then();
    }
    status
}

#[cold]
pub fn refuse(card: Card, bytes: u64) {
    const MIB: u64 = 1 << 20;
    card.ledger.header.refusals.fetch_add(1, Relaxed);
    if !process().has_explained.swap(true, Relaxed) {
        sys::say(format_args!(
            "refused {} MiB of GPU memory: this job's limit is {} MiB, and it holds {} MiB",
            bytes.div_ceil(MIB),
            card.account.limit / MIB,
            card.ledger.total(card.account) / MIB,
        ));
    }
}
