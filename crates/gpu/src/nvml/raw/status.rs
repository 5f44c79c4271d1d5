//! NVML's return codes, and what they mean to Berth.

use nvml_wrapper_sys::bindings as sys;

use crate::DriverError;

/// A call that did not succeed.
#[derive(Debug)]
pub struct Failure {
    pub(super) call: &'static str,
    pub(super) code: sys::nvmlReturn_t,
    pub(super) message: String,
}

impl Failure {
    /// The card cannot do it, or the driver is too old to have the call.
    pub fn is_unsupported(&self) -> bool {
        matches!(
            self.code,
            sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED
                | sys::nvmlReturn_enum_NVML_ERROR_FUNCTION_NOT_FOUND
        )
    }

    /// Also the answer to an index or an enum value beyond the last that the driver knows.
    pub fn is_invalid_argument(&self) -> bool {
        self.code == sys::nvmlReturn_enum_NVML_ERROR_INVALID_ARGUMENT
    }

    pub fn is_not_found(&self) -> bool {
        self.code == sys::nvmlReturn_enum_NVML_ERROR_NOT_FOUND
    }
}

impl From<Failure> for DriverError {
    fn from(failure: Failure) -> Self {
        match failure.code {
            _ if failure.is_unsupported() => Self::NotSupported,
            sys::nvmlReturn_enum_NVML_ERROR_DRIVER_NOT_LOADED => {
                Self::Absent("the kernel driver is not loaded".to_owned())
            }
            sys::nvmlReturn_enum_NVML_ERROR_NO_PERMISSION => Self::NoPermission,
            sys::nvmlReturn_enum_NVML_ERROR_GPU_IS_LOST => Self::GpuLost,
            sys::nvmlReturn_enum_NVML_ERROR_RESET_REQUIRED => Self::ResetRequired,
            sys::nvmlReturn_enum_NVML_ERROR_IN_USE => Self::InUse,
            sys::nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_RESOURCES => Self::NoRoom,
            _ => Self::Other { call: failure.call, message: failure.message },
        }
    }
}

pub trait Optional<T> {
    /// Turns "unsupported" into `None`, and keeps every other failure.
    fn optional(self) -> Result<Option<T>, Failure>;
}

impl<T> Optional<T> for Result<T, Failure> {
    fn optional(self) -> Result<Option<T>, Failure> {
        match self {
            Err(failure) if failure.is_unsupported() => Ok(None),
            other => other.map(Some),
        }
    }
}
