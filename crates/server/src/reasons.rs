//! Why a job was stopped over its GPUs, in the same words on every engine.

use berth_api::Reason;
use berth_core::units::Mib;

pub(crate) const GPU_FAULT: &str = "gpu_fault";
pub(crate) const GPU_OUT_OF_MEMORY: &str = "gpu_out_of_memory";

pub fn gpu_fault(gpu: usize, message: &str) -> Reason {
    Reason::new(GPU_FAULT, format!("GPU {gpu}: {message}"))
}

pub fn over_limit(used: Mib, limit: Mib) -> Reason {
    let message = format!(
        "stopped by the watchdog for using {used} of GPU memory, over its limit of {limit}"
    );
    Reason::new(GPU_OUT_OF_MEMORY, message)
}

pub fn limit_altered() -> Reason {
    Reason::new("limit_altered", "it altered the file that holds its GPU memory limit")
}
