//! The driver's limit on a cgroup's GPU memory, which is newer than the bindings.

use std::ffi::{CStr, c_char};

use nvml_wrapper_sys::bindings as sys;

use super::{Device, Result};

/// `nvmlSetMemoryLimits_v1_t`.
#[repr(C)]
struct MemoryLimits {
    cgroup: *const c_char,
    soft: u64,
    hard: u64,
}

type SetLimits = unsafe extern "C" fn(sys::nvmlDevice_t, *mut MemoryLimits) -> sys::nvmlReturn_t;

impl Device<'_> {
    /// Guarantees the cgroup this many bytes and allows it no more. `None` lifts both limits.
    pub fn limit_memory(self, cgroup: &CStr, bytes: Option<u64>) -> Result<()> {
        const NAME: &str = "nvmlDeviceSetMemoryLimits_v1";
        let (soft, hard) = bytes.map_or((0, u64::MAX), |bytes| (bytes, bytes));
        let mut limits = MemoryLimits { cgroup: cgroup.as_ptr(), soft, hard };
        // SAFETY: this is the type that the header gives the function, and the path outlives it.
        let code = unsafe {
            let function = self.session.0.__library.get::<SetLimits>(NAME.as_bytes());
            function.ok().map(|function| function(self.handle, &raw mut limits))
        };
        self.session.check(NAME, code)
    }
}
