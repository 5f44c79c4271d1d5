//! The ledger file: a [`Header`], then an [`Account`] for each device. The host shares this module.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, AtomicUsize};

pub const LEDGER_VARIABLE: &str = "BERTH_LIMIT_LEDGER";
/// A ledger mounted here counts before the variable, which a container's processes can change.
pub const CONTAINER_LEDGER: &CStr = c"/.berth/ledger";
pub const MAGIC: u64 = u64::from_le_bytes(*b"berthLg1");
pub const MAX_DEVICES: usize = 64;
pub const MAX_PROCESSES: usize = 1024;
pub const NAME_BYTES: usize = 96;

#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub devices: usize,
    pub refusals: AtomicU64,
    /// No process has ever had a slot at or past this one.
    pub slots_used: AtomicUsize,
}

#[repr(C)]
pub struct Account {
    pub limit: u64,
    pub peak: AtomicU64,
    pub uuid: [u8; NAME_BYTES],
    pub visible_as: [u8; NAME_BYTES],
    /// Bytes held, by the slot of the process that holds them.
    pub held: [AtomicU64; MAX_PROCESSES],
}

pub const fn file_size(devices: usize) -> usize {
    size_of::<Header>() + devices * size_of::<Account>()
}
