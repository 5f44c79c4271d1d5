//! A card's events, and the counters that show what the events missed.

use nvml_wrapper_sys::bindings as sys;

use super::raw::{Device, Failure};
use super::usage::NO_INSTANCE;
use crate::{DriverError, Event, Health, Recovery};

pub fn event(data: sys::nvmlEventData_t) -> Option<Event> {
    let named = |id| Some(id).filter(|&id| id != NO_INSTANCE);
    match u32::try_from(data.eventType).ok()? {
        sys::nvmlEventTypeXidCriticalError => Some(Event::Xid {
            xid: data.eventData.try_into().ok()?,
            gi_id: named(data.gpuInstanceId),
            ci_id: named(data.computeInstanceId),
        }),
        sys::nvmlEventTypeDoubleBitEccError => Some(Event::DoubleBitEcc),
        _ => None,
    }
}

pub fn read(device: Device<'_>) -> Result<Health, DriverError> {
    Ok(Health {
        uncorrected_errors: if_offered(device.uncorrected_errors())?,
        recovery: if_offered(device.recovery_action())?.and_then(recovery),
    })
}

/// A driver that is older than a field calls it an invalid argument.
fn if_offered<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure) if failure.is_unsupported() || failure.is_invalid_argument() => Ok(None),
        other => other.map(Some),
    }
}

/// The numbers are those of `nvmlDeviceGpuRecoveryAction_t`, half of which the bindings lack.
fn recovery(action: u32) -> Option<Recovery> {
    match action {
        // The second concerns memory shared between machines, and not the card.
        0 | 5 => None,
        1 | 6 => Some(Recovery::Reset),
        2 | 7 => Some(Recovery::Reboot),
        _ => Some(Recovery::Drain),
    }
}
