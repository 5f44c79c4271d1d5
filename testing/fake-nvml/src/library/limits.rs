//! The limit on a cgroup's GPU memory. It is recorded, and not enforced.

use std::path::PathBuf;

use super::pointer::Pointer;
use crate::abi::{self, Handle, SetMemoryLimits};
use crate::{Code, MemoryLimit};

export! {
    fn nvmlDeviceSetMemoryLimits_v1(context, device: Handle, limits: Pointer<SetMemoryLimits>) {
        let (gpu, card) = (context.index(device)?, context.gpu(device)?);
        if !context.machine.offers_memory_limits || card.is_mig_on() {
            return Err(Code::NotSupported);
        }
        context.require_root()?;
        let SetMemoryLimits { nameSpace, softLimit: soft, hardLimit: hard } = limits.read()?;
        let total = card.total_mib << 20;
        if soft > hard.min(total) || (hard > total && hard != abi::MEMORY_LIMIT_MAX) {
            return Err(Code::InvalidArgument);
        }
        let cgroup = PathBuf::from(nameSpace.read_text()?);
        if !cgroup.is_absolute() || !cgroup.is_dir() {
            return Err(Code::OperatingSystem);
        }
        let known = &mut context.machine.memory_limits;
        known.retain(|limit| (limit.gpu, &limit.cgroup) != (gpu, &cgroup));
        if (soft, hard) != (0, abi::MEMORY_LIMIT_MAX) {
            known.push(MemoryLimit { gpu, cgroup, soft, hard });
        }
        Ok(())
    }
}
