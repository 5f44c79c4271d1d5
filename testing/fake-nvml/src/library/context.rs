//! The machine as one call sees it: handles, permission and the log.

use crate::abi::Handle;
use crate::{Call, Change, Ci, Code, Gi, Gpu, Machine, Mig};

pub struct Context<'a> {
    pub machine: &'a mut Machine,
    /// The failure that the test has ordered for this call.
    pub injected: Result<(), Code>,
    pub epoch: u16,
}

/// What a handle stands for.
#[derive(Clone, Copy)]
pub enum Kind {
    Gpu = 1,
    Gi,
    Ci,
    MigDevice,
    EventSet,
}

impl Context<'_> {
    /// From the top, a handle holds 8 bits of kind, 16 of epoch, 8 of GPU and 32 of serial number.
    pub fn handle(&self, kind: Kind, gpu: usize, serial: u32) -> Handle {
        let (kind, epoch) = (kind as u64, u64::from(self.epoch));
        Handle(kind << 56 | epoch << 40 | (gpu as u64) << 32 | u64::from(serial))
    }

    /// The GPU's index and the serial number, if the handle is a current one of this kind.
    fn decode(&self, kind: Kind, handle: Handle) -> Result<(usize, u32), Code> {
        let (gpu, serial) = (usize::from((handle.0 >> 32) as u8), handle.serial());
        if handle.0 != self.handle(kind, gpu, serial).0 {
            return Err(Code::InvalidArgument);
        }
        self.gpu_at(gpu).map(|_| (gpu, serial))
    }

    pub fn gpu_at(&self, index: usize) -> Result<&Gpu, Code> {
        let gpu = self.machine.gpus.get(index).ok_or(Code::InvalidArgument)?;
        if gpu.lost { Err(Code::GpuIsLost) } else { Ok(gpu) }
    }

    pub fn index(&self, device: Handle) -> Result<usize, Code> {
        Ok(self.decode(Kind::Gpu, device)?.0)
    }

    pub fn gpu(&self, device: Handle) -> Result<&Gpu, Code> {
        self.gpu_at(self.index(device)?)
    }

    /// For a query that spans all of a card's instances, which only root may make.
    pub fn whole_gpu(&self, device: Handle) -> Result<&Gpu, Code> {
        let gpu = self.gpu(device)?;
        if gpu.is_mig_on() {
            self.require_root()?;
        }
        Ok(gpu)
    }

    pub fn mig(&self, device: Handle) -> Result<&Mig, Code> {
        self.gpu(device)?.mig.as_ref().ok_or(Code::NotSupported)
    }

    pub fn gi(&self, handle: Handle) -> Result<(usize, &Gi), Code> {
        let (gpu, serial) = self.decode(Kind::Gi, handle)?;
        let gi = self.gpu_at(gpu)?.instances().iter().find(|gi| gi.serial == serial);
        Ok((gpu, gi.ok_or(Code::InvalidArgument)?))
    }

    /// `kind` is [`Kind::Ci`] or [`Kind::MigDevice`].
    pub fn ci(&self, kind: Kind, handle: Handle) -> Result<(usize, &Gi, &Ci), Code> {
        let (gpu, serial) = self.decode(kind, handle)?;
        let found = self.gpu_at(gpu)?.instances().iter().find_map(|gi| {
            gi.compute.iter().find(|ci| ci.serial == serial).map(|ci| (gpu, gi, ci))
        });
        found.ok_or(Code::InvalidArgument)
    }

    pub fn require_root(&self) -> Result<(), Code> {
        if self.machine.privileged { Ok(()) } else { Err(Code::NoPermission) }
    }

    /// Tries a change to a card's MIG state, if the caller may, and logs the attempt.
    pub fn attempt<T>(
        &mut self,
        gpu: usize,
        change: Change,
        apply: impl FnOnce(&mut Mig) -> Result<T, Code>,
    ) -> Result<T, Code> {
        let allowed = self.injected.and(self.require_root());
        let mig = self.machine.gpus[gpu].mig.as_mut().ok_or(Code::NotSupported);
        let outcome = allowed.and(mig).and_then(apply);
        let result = outcome.as_ref().map(drop).map_err(|&code| code);
        self.machine.calls.push(Call { gpu, change, result });
        outcome
    }
}
