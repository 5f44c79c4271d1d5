//! The driver's types, as far as they are read. A test checks them against NVIDIA's `cuda.h`.

/// A `CUresult` or an `nvmlReturn_t`.
pub type Status = i32;
pub type Ordinal = i32;
/// A device pointer, or any of the driver's opaque handles.
pub type Handle = usize;

pub const SUCCESS: Status = 0;
pub const OUT_OF_MEMORY: Status = 2;

pub const PER_THREAD_DEFAULT_STREAM: u64 = 2;
pub const STREAM_PER_THREAD: Handle = 2;
pub const LOCATION_DEVICE: u32 = 1;
pub const LOCATION_PART_OF_DEVICE: u32 = 6;
pub const ARRAY_LAYERED: u32 = 0x01;
pub const ARRAY_CUBEMAP: u32 = 0x04;
pub const ARRAY_SPARSE: u32 = 0x40;
pub const ARRAY_DEFERRED_MAPPING: u32 = 0x80;
pub const POOL_RESERVED: u32 = 5;
pub const POOL_LOCATION_ID: u32 = 11;
pub const POOL_LOCATION_TYPE: u32 = 12;
pub const GRAPH_RESERVED: u32 = 2;
pub const NODE_CHILD_GRAPH: u32 = 4;
pub const NODE_ALLOCATION: u32 = 10;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    /// `None` for the host's memory.
    pub fn device(self) -> Option<Ordinal> {
        match self.kind {
            LOCATION_DEVICE => Some(self.id),
            LOCATION_PART_OF_DEVICE => Some(self.id & 0xff),
            _ => None,
        }
    }
}

/// How both `CUmemAllocationProp` and `CUmemPoolProps` begin.
#[repr(C)]
#[derive(Default)]
pub struct Properties {
    pub kinds: [u32; 2],
    pub location: Location,
}

#[repr(C)]
#[derive(Default)]
pub struct AllocationNode {
    pub pool: Properties,
    pub unread: [u64; 11],
    pub bytes: u64,
    pub address: Handle,
}

#[repr(C)]
pub struct Array2d {
    pub width: u64,
    pub height: u64,
    pub format: u32,
    pub channels: u32,
}

#[repr(C)]
pub struct Array3d {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}
