//! The little of glibc that is needed. All of it is in 2.28, and the same on x86-64 and aarch64.

use alloc::format;
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_void};

pub const RTLD_NEXT: usize = usize::MAX;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;
pub const O_RDWR_CLOEXEC: c_int = 0o2_000_002;
pub const F_OK: c_int = 0;
pub const SEEK_END: c_int = 2;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_SHARED: c_int = 1;

type ForkHandler = Option<unsafe extern "C" fn()>;

unsafe extern "C" {
    pub fn dlopen(name: *const c_char, flags: c_int) -> usize;
    pub fn dlvsym(library: usize, name: *const c_char, version: *const c_char) -> usize;
    pub fn access(path: *const c_char, mode: c_int) -> c_int;
    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub safe fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
    pub fn mmap(at: usize, len: usize, prot: c_int, flags: c_int, file: c_int, from: i64) -> isize;
    pub safe fn getpid() -> u32;
    pub safe fn sched_yield() -> c_int;
    pub fn __register_atfork(
        prepare: ForkHandler,
        parent: ForkHandler,
        child: ForkHandler,
        library: usize,
    ) -> c_int;
    fn fcntl(file: c_int, command: c_int, ...) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn write(file: c_int, bytes: *const u8, len: usize) -> isize;
    fn pthread_mutex_lock(mutex: *mut c_void) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut c_void) -> c_int;
}

pub fn variable(name: &str) -> Option<&'static CStr> {
    // SAFETY: the name is terminated, and glibc never frees a value.
    unsafe {
        let value = getenv(format!("{name}\0").as_ptr().cast());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }
}

pub fn say(message: core::fmt::Arguments) {
    let line = format!("berth: {message}\n");
    // SAFETY: the pointer and the length are those of one string.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

#[repr(i16)]
pub enum Lock {
    Take = 1,
    Release = 2,
}

/// Changes this process's record lock on one byte of a file, without waiting.
pub fn lock_byte(file: c_int, byte: usize, change: Lock) -> bool {
    #[repr(C)]
    struct Flock {
        change: Lock,
        whence: i16,
        start: usize,
        len: usize,
        pid: c_int,
    }
    const F_SETLK: c_int = 6;
    let lock = Flock { change, whence: 0, start: byte, len: 1, pid: 0 };
    // SAFETY: F_SETLK takes a `struct flock`.
    unsafe { fcntl(file, F_SETLK, &raw const lock) == 0 }
}

/// A mutex between the threads of one process.
#[derive(Default)]
pub struct Mutex<T> {
    /// Zeroes are an unlocked `pthread_mutex_t`, which takes at most 48 bytes.
    raw: UnsafeCell<[u64; 6]>,
    value: UnsafeCell<T>,
}

impl<T> Mutex<T> {
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the value is borrowed only under the lock, and nothing unwinds.
        unsafe {
            pthread_mutex_lock(self.raw.get().cast());
            let result = work(&mut *self.value.get());
            pthread_mutex_unlock(self.raw.get().cast());
            result
        }
    }
}
