//! Calls about what has gone wrong with a GPU.

use nvml_wrapper_sys::bindings as sys;

use super::{Device, Result, Session};

/// The kinds of event that Berth listens for.
const KINDS: u64 = (sys::nvmlEventTypeXidCriticalError | sys::nvmlEventTypeDoubleBitEccError) as _;

/// A queue of one card's events. Only the [`super::Library`] holds one, and frees it as it closes.
pub(super) struct EventSet(sys::nvmlEventSet_t);

// SAFETY: NVML is thread-safe, and its handles belong to no thread.
unsafe impl Send for EventSet {}

impl EventSet {
    pub fn on(device: Device<'_>) -> Result<Self> {
        let Device { session, handle } = device;
        // Asking for a kind that the card lacks would register none.
        let supported = query!(session, nvmlDeviceGetSupportedEventTypes(handle))?;
        let set = Self(query!(session, nvmlEventSetCreate())?);
        // SAFETY: both handles are of this session.
        match unsafe { call!(session, nvmlDeviceRegisterEvents(handle, KINDS & supported, set.0)) }
        {
            Ok(()) => Ok(set),
            Err(failure) => {
                set.free(session);
                Err(failure)
            }
        }
    }

    /// Does not wait.
    pub fn next(&self, session: Session<'_>) -> Result<Option<sys::nvmlEventData_t>> {
        // SAFETY: the set is of this session, and all zeros is valid for the C struct.
        let outcome = unsafe {
            let mut event = std::mem::zeroed();
            call!(session, nvmlEventSetWait_v2(self.0, &raw mut event, 0)).map(|()| event)
        };
        match outcome {
            Err(failure) if failure.code == sys::nvmlReturn_enum_NVML_ERROR_TIMEOUT => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn free(self, session: Session<'_>) {
        // SAFETY: the set is of this session, and is not used again.
        if let Err(failure) = unsafe { call!(session, nvmlEventSetFree(self.0)) } {
            tracing::debug!(?failure, "could not free an event set");
        }
    }
}

impl Device<'_> {
    /// Since the driver was loaded.
    pub fn uncorrected_errors(self) -> Result<u64> {
        let kind = sys::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED;
        let counter = sys::nvmlEccCounterType_enum_NVML_VOLATILE_ECC;
        query!(self.session, nvmlDeviceGetTotalEccErrors(self.handle, kind, counter))
    }

    pub fn recovery_action(self) -> Result<u32> {
        // SAFETY: all zeros is valid for the C struct and its union, and NVML fills in one struct.
        let (code, action) = unsafe {
            let mut field: sys::nvmlFieldValue_t = std::mem::zeroed();
            field.fieldId = sys::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
            call!(self.session, nvmlDeviceGetFieldValues(self.handle, 1, &raw mut field))?;
            (field.nvmlReturn, field.value.uiVal)
        };
        self.session.check("reading the recovery action", Some(code)).map(|()| action)
    }
}
