//! Virtual memory management. Such memory lives until its last handle and mapping have gone.
//!
//! The lock is held across the calls that end a handle or a mapping, so that another thread
//! cannot record its reuse first.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::abi::{Handle, Properties};
use crate::cards::Card;
use crate::charge::{Charge, charged, on_success};
use crate::process::process;

#[derive(Default)]
pub struct Vmm {
    /// One entry for each release that the handle still needs. Imported handles have none.
    handles: BTreeMap<Handle, Vec<Arc<Charge>>>,
    /// The end of each mapping and its memory, by its start.
    mappings: BTreeMap<Handle, (Handle, Arc<Charge>)>,
}

hooks! {
    #[since(10020)]
    fn cuMemCreate(new: *mut Handle, bytes: u64, properties: Option<&Properties>, flags: u64) =
        |real| {
            let card = properties.and_then(|properties| Card::at(properties.location.device()?));
            charged(card, bytes, real, |charge| with(|vmm| vmm.hold(*new, charge.into())))
        };
    #[since(11000)]
    fn cuMemRetainAllocationHandle(new: *mut Handle, address: Handle) =
        |real| on_success(real(), || with(|vmm| vmm.retain(*new, address)));
    #[since(10020)]
    fn cuMemRelease(handle: Handle) = |real| with(|vmm| on_success(real(), || vmm.release(handle)));
    #[since(10020)]
    fn cuMemMap(start: Handle, bytes: usize, offset: usize, handle: Handle, flags: u64) =
        |real| on_success(real(), || with(|vmm| vmm.map(start, bytes, handle)));
    #[since(10020)]
    fn cuMemUnmap(start: Handle, bytes: usize) =
        |real| with(|vmm| on_success(real(), || vmm.unmap(start, bytes)));
}

fn with<R>(work: impl FnOnce(&mut Vmm) -> R) -> R {
    process().vmm.with(work)
}

impl Vmm {
    fn hold(&mut self, handle: Handle, charge: Arc<Charge>) {
        self.handles.entry(handle).or_default().push(charge);
    }

    fn retain(&mut self, handle: Handle, address: Handle) {
        if let Some((_, (end, charge))) = self.mappings.range(..=address).next_back()
            && address < *end
        {
            self.hold(handle, charge.clone());
        }
    }

    fn release(&mut self, handle: Handle) {
        let Some(holds) = self.handles.get_mut(&handle) else { return };
        holds.pop();
        if holds.is_empty() {
            self.handles.remove(&handle);
        }
    }

    fn map(&mut self, start: Handle, bytes: usize, handle: Handle) {
        if let Some(charge) = self.handles.get(&handle).and_then(|holds| holds.last()) {
            self.mappings.insert(start, (start.saturating_add(bytes), charge.clone()));
        }
    }

    /// One call may span several mappings.
    fn unmap(&mut self, start: Handle, bytes: usize) {
        self.mappings.extract_if(start..start.saturating_add(bytes), |_, _| true).for_each(drop);
    }
}
