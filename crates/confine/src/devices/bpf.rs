//! On cgroup v2, a BPF program decides which devices may be opened.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use super::{Number, Rules};

const PROG_LOAD: u32 = 5;
const PROG_ATTACH: u32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// The programs of the cgroups above still apply, and those below cannot override this one.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: u32 = 2;

// Registers. The context holds three words: the access and kind of device, the major, the minor.
const VERDICT: u8 = 0;
const CONTEXT: u8 = 1;
const KIND: u8 = 2;
const MAJOR: u8 = 3;
const MINOR: u8 = 4;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: u32,
}

impl Instruction {
    fn new(code: u8, target: u8, source: u8, offset: i16, immediate: u32) -> Self {
        let (low, high) =
            if cfg!(target_endian = "little") { (target, source) } else { (source, target) };
        Self { code, registers: high << 4 | low, offset, immediate }
    }
}

fn program(rules: &Rules, own: &[Number]) -> Vec<Instruction> {
    let load = |register, offset| Instruction::new(0x61, register, CONTEXT, offset, 0);
    let mask = |register, bits| Instruction::new(0x57, register, 0, 0, bits);
    let skip_if = |register, value, count| Instruction::new(0x15, register, 0, count, value);
    let skip_unless = |register, value, count| Instruction::new(0x55, register, 0, count, value);
    let answer = |allows: bool| {
        [Instruction::new(0xb7, VERDICT, 0, 0, allows.into()), Instruction::new(0x95, 0, 0, 0, 0)]
    };

    let mut program = vec![load(KIND, 0), mask(KIND, 0xffff), load(MAJOR, 4), load(MINOR, 8)];
    program.push(skip_if(KIND, CHARACTER_DEVICE, 2));
    program.extend(answer(true));
    for &(major, minor) in rules.common.iter().chain(own) {
        program.extend([skip_unless(MAJOR, major, 3), skip_unless(MINOR, minor, 2)]);
        program.extend(answer(true));
    }
    for &major in &rules.denied_majors {
        program.push(skip_unless(MAJOR, major, 2));
        program.extend(answer(false));
    }
    program.extend(answer(true));
    program
}

pub fn load(rules: &Rules, own: &[Number]) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        licence: u64,
    }
    let program = program(rules, own);
    let request = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        count: program.len() as u32,
        instructions: program.as_ptr() as u64,
        licence: c"Apache-2.0".as_ptr() as u64,
    };
    // SAFETY: the request points at live memory, and the call gives a descriptor that is new.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROG_LOAD, &request)?)) }
}

/// The cgroup keeps the program for as long as it exists.
pub fn attach(program: &OwnedFd, cgroup: &Path) -> io::Result<()> {
    let cgroup = File::open(cgroup)?;
    let request =
        [cgroup.as_raw_fd() as u32, program.as_raw_fd() as u32, ATTACH_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: this request holds no pointers.
    unsafe { bpf(PROG_ATTACH, &request) }.map(drop)
}

/// # Safety
///
/// `request` must be the start of the kernel's `bpf_attr` for `command`.
unsafe fn bpf<T>(command: u32, request: &T) -> io::Result<i32> {
    // SAFETY: the kernel reads only this many bytes, and takes the rest as zero.
    match unsafe {
        libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(request), size_of::<T>())
    } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
