//! Reading and writing through the caller's pointers.

use std::ffi::CStr;
use std::ptr::NonNull;

use crate::{Code, abi};

/// A pointer argument. Only a C caller can make one, and NVML's contract binds that caller: unless
/// it is null, it points to as many `T`s as the function's other arguments or its manual say.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pointer<T>(Option<NonNull<T>>);

impl<T> Pointer<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    pub fn read(&self) -> Result<T, Code>
    where
        T: Copy,
    {
        // SAFETY: by the contract above.
        Ok(unsafe { self.address()?.read() })
    }

    pub fn read_all(&self, count: usize) -> Result<Vec<T>, Code>
    where
        T: Copy,
    {
        // SAFETY: by the contract above.
        Ok(unsafe { std::slice::from_raw_parts(self.address()?.as_ptr(), count) }.to_vec())
    }

    pub fn write(&self, value: T) -> Result<(), Code> {
        self.write_all([value]).map(drop)
    }

    /// Returns how many were written.
    pub fn write_all(&self, values: impl IntoIterator<Item = T>) -> Result<u32, Code> {
        let first = self.address()?;
        let mut count = 0;
        for value in values {
            // SAFETY: by the contract above; where a length is passed, it has been checked.
            unsafe { first.add(count).write(value) };
            count += 1;
        }
        Ok(count as u32)
    }

    /// For a struct that starts with a `version` field, which must say version 2.
    pub fn require_v2(&self, otherwise: Code) -> Result<u32, Code> {
        let version = Pointer::<u32>(self.0.map(NonNull::cast)).read()?;
        if version == abi::struct_version::<T>(2) { Ok(version) } else { Err(otherwise) }
    }

    /// Fails if it is null.
    pub fn address(&self) -> Result<NonNull<T>, Code> {
        self.0.ok_or(Code::InvalidArgument)
    }
}

impl Pointer<u8> {
    pub fn read_text(&self) -> Result<String, Code> {
        // SAFETY: by the contract above, text arguments end in a zero.
        let text = unsafe { CStr::from_ptr(self.address()?.as_ptr().cast()) };
        Ok(text.to_string_lossy().into_owned())
    }

    pub fn write_text(&self, text: &str, room: u32) -> Result<(), Code> {
        if text.len() >= room as usize {
            return Err(Code::InsufficientSize);
        }
        self.write_all(text.bytes().chain([0])).map(drop)
    }
}
