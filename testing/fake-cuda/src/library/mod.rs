//! The exported functions. Arrays are taken to hold bytes, and graphs are never launched.

#![allow(unsafe_code, non_snake_case)]

mod cards;
mod driver;

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, Once};

use driver::{Driver, Handle, INVALID_VALUE, Outcome, Owner, Pool};

const NOT_INITIALIZED: i32 = 3;
const NOT_FOUND: i32 = 500;
const NOT_SUPPORTED: i32 = 801;
const PER_THREAD_STREAM: u64 = 2;

/// An output, which the caller may leave out.
type Out<'a, T> = Option<&'a mut T>;

/// How `CUmemAllocationProp` and `CUmemPoolProps` begin: two kinds, then a location.
type Properties = [i32; 4];
/// `CUDA_MEM_ALLOC_NODE_PARAMS`: the location is in words 2 and 3, and the size in 26 and 27.
type NodeParameters = [u32; 30];

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);

fn with_driver(call: impl FnOnce(&mut Driver) -> Outcome) -> i32 {
    static AT_FORK: Once = Once::new();
    extern "C" fn forget() {
        DRIVER.try_lock().map(|mut driver| driver.take()).ok();
    }
    // SAFETY: the handler is a plain function.
    AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
    let mut driver = DRIVER.lock().expect("a panic would have aborted");
    if driver.is_none() {
        *driver = Driver::start();
    }
    driver.as_mut().ok_or(NOT_INITIALIZED).and_then(call).err().unwrap_or(0)
}

fn put<T>(out: Out<T>, value: T) -> Outcome {
    out.map(|out| *out = value).ok_or(INVALID_VALUE)
}

fn located(driver: &Driver, &[_, _, kind, id]: &Properties) -> Outcome<Option<usize>> {
    (kind == 1).then(|| driver.card(id)).transpose()
}

/// Exports each function under each of its names, with the CUDA version that brought the name.
macro_rules! exports {
    ($driver:ident; $($($name:ident @ $since:literal)|+ : $arguments:tt => $body:expr;)*) => {
        $($(
            #[unsafe(no_mangle)]
            extern "C" fn $name $arguments -> i32 {
                with_driver(|#[allow(unused)] $driver| $body)
            }
        )+)*
        const EXPORTS: &[(&str, i32, *const ())] =
            &[$($((stringify!($name), $since, $name as *const ()),)+)*];
    };
}

exports! {
    driver;
    cuInit@2000: (_flags: u32) => Ok(());
    cuDriverGetVersion@2020: (out: Out<i32>) => put(out, 13050);
    cuGetExportTable@3000: () => Err(NOT_SUPPORTED);
    cuGetProcAddress@11030: (name: *const c_char, out: Out<usize>, version: i32, flags: u64) =>
        put(out, find(name, version, flags).ok_or(NOT_FOUND)?);
    cuGetProcAddress_v2@12000:
        (name: *const c_char, out: Out<usize>, version: i32, flags: u64, missing: Out<u32>) => {
        let found = find(name, version, flags);
        put(missing, found.is_none().into()).ok();
        put(out, found.unwrap_or(0))
    };

    cuDeviceGetCount@2000: (out: Out<i32>) => put(out, driver.visible.len() as i32);
    cuDeviceGet@2000: (out: Out<i32>, device: i32) => driver.card(device).and(put(out, device));
    cuDeviceGetUuid@9020 | cuDeviceGetUuid_v2@11040: (out: Out<[u8; 16]>, device: i32) => {
        let hex = driver.cards.all[driver.card(device)?].uuid[4..].replace('-', "");
        put(out, u128::from_str_radix(&hex, 16).unwrap_or_default().to_be_bytes())
    };
    cuDeviceTotalMem_v2@3020: (out: Out<u64>, device: i32) =>
        put(out, driver.memory(driver.card(device)?)[1]);
    cuMemGetInfo_v2@3020: (free: Out<u64>, total: Out<u64>) => {
        let memory = driver.memory(driver.card(driver.device()?)?);
        put(free, memory[0]).or(put(total, memory[1]))
    };

    cuCtxCreate_v2@3020: (out: Out<Handle>, _flags: u32, device: i32) =>
        put(out, driver.push_context(device)?);
    cuCtxCreate_v3@11040:
        (out: Out<Handle>, _affinity: usize, _count: i32, _flags: u32, device: i32) =>
        put(out, driver.push_context(device)?);
    cuCtxCreate_v4@12050: (out: Out<Handle>, _parameters: usize, _flags: u32, device: i32) =>
        put(out, driver.push_context(device)?);
    cuCtxDestroy_v2@4000: (context: Handle) => driver.destroy_context(context);
    cuCtxPushCurrent_v2@4000: (context: Handle) => {
        driver.stack.push(context);
        Ok(())
    };
    cuCtxPopCurrent_v2@4000: (out: Out<Handle>) =>
        put(out, driver.stack.pop().ok_or(INVALID_VALUE)?);
    cuCtxGetCurrent@4000: (out: Out<Handle>) => put(out, driver.context().unwrap_or(0));
    cuCtxGetDevice@2000: (out: Out<i32>) => put(out, driver.device()?);
    cuDevicePrimaryCtxRetain@7000: (out: Out<Handle>, device: i32) =>
        put(out, driver.retain_primary(device)?);
    cuDevicePrimaryCtxRelease@7000 | cuDevicePrimaryCtxRelease_v2@11000: (device: i32) =>
        driver.release_primary(device);
    cuDevicePrimaryCtxReset@7000 | cuDevicePrimaryCtxReset_v2@11000: (device: i32) =>
        driver.reset_primary(device);
    cuDevicePrimaryCtxGetState@7000: (device: i32, _flags: usize, active: Out<i32>) =>
        put(active, driver.primaries.contains_key(&device).into());

    cuMemAlloc_v2@3020 | cuMemAllocManaged@6000: (out: Out<Handle>, bytes: u64) =>
        put(out, driver.allocate(bytes)?);
    cuMemAllocPitch_v2@3020: (out: Out<Handle>, pitch: Out<u64>, width: u64, rows: u64) => {
        let padded = width.next_multiple_of(512);
        put(out, driver.allocate(padded * rows)?).and(put(pitch, padded))
    };
    cuArrayCreate_v2@3020: (out: Out<Handle>, shape: &[u64; 2]) =>
        put(out, driver.allocate(shape[0] * shape[1].max(1))?);
    cuArray3DCreate_v2@3020: (out: Out<Handle>, shape: &[u64; 3]) =>
        put(out, driver.allocate(volume(shape, 0))?);
    cuMipmappedArrayCreate@5000: (out: Out<Handle>, shape: &[u64; 3], levels: u32) =>
        put(out, driver.allocate((0..levels).map(|level| volume(shape, level)).sum())?);
    cuMemFree_v2@3020 | cuArrayDestroy@2000 | cuMipmappedArrayDestroy@5000 | cuMemRelease@10020
        | cuMemFreeAsync@11020 | cuMemFreeAsync_ptsz@11020: (handle: Handle) => driver.free(handle);

    cuMemAllocAsync@11020 | cuMemAllocAsync_ptsz@11020: (out: Out<Handle>, bytes: u64) =>
        put(out, driver.allocate_async(bytes, None)?);
    cuMemAllocFromPoolAsync@11020 | cuMemAllocFromPoolAsync_ptsz@11020:
        (out: Out<Handle>, bytes: u64, pool: Handle) =>
        put(out, driver.allocate_async(bytes, Some(pool))?);
    cuDeviceGetMemPool@11020: (out: Out<Handle>, device: i32) => put(out, device as Handle + 1);
    cuMemPoolCreate@11020: (out: Out<Handle>, properties: &Properties) => {
        let (card, handle) = (located(driver, properties)?, driver.new_handle());
        driver.pools.insert(handle, Pool { card, ..Pool::default() });
        put(out, handle)
    };
    cuMemPoolDestroy@11020: (pool: Handle) => driver.trim(pool, 0);
    cuMemPoolTrimTo@11020: (pool: Handle, keep: u64) => driver.trim(pool, keep);
    cuMemPoolGetAttribute@11020: (pool: Handle, attribute: u32, out: Out<u64>) =>
        put(out, driver.pools.get(&pool).filter(|_| attribute == 5).ok_or(INVALID_VALUE)?.reserved);

    cuStreamSynchronize@2000: () => Ok(());
    cuStreamIsCapturing@10000: (_stream: Handle, out: Out<u32>) =>
        put(out, driver.capture.is_some().into());
    cuStreamBeginCapture_v2@10010: () => {
        driver.capture = Some(driver.new_handle());
        Ok(())
    };
    cuStreamEndCapture@10000: (_stream: Handle, out: Out<Handle>) =>
        put(out, driver.capture.take().ok_or(INVALID_VALUE)?);
    cuGraphCreate@10000: (out: Out<Handle>) => put(out, driver.new_handle());
    cuGraphAddMemAllocNode@11040:
        (out: Out<Handle>, graph: Handle, _after: usize, _count: usize, node: &NodeParameters) => {
        let bytes = u64::from(node[26]) | u64::from(node[27]) << 32;
        driver.graphs.insert(graph, (node[3] as i32, bytes));
        put(out, graph)
    };
    cuGraphGetNodes@10000: (graph: Handle, nodes: Out<Handle>, count: Out<usize>) => {
        put(nodes, graph).ok();
        put(count, driver.graphs.contains_key(&graph).into())
    };
    cuGraphNodeGetType@10000: (_node: Handle, out: Out<u32>) => put(out, 10);
    cuGraphMemAllocNodeGetParams@11040: (node: Handle, out: Out<NodeParameters>) => {
        let &(device, bytes) = driver.graphs.get(&node).ok_or(INVALID_VALUE)?;
        let mut node = [0; _];
        [node[2], node[3], node[26], node[27]] = [1, device as _, bytes as _, (bytes >> 32) as _];
        put(out, node)
    };
    cuGraphInstantiate@10000 | cuGraphInstantiate_v2@11000 | cuGraphInstantiateWithFlags@11040
        | cuGraphInstantiateWithParams@12000 | cuGraphInstantiateWithParams_ptsz@12000:
        (out: Out<Handle>) => put(out, driver.block(None, 0, Owner::Process)?);
    cuGraphExecDestroy@10000: (executable: Handle) => driver.free(executable);

    cuMemCreate@10020: (out: Out<Handle>, bytes: u64, properties: &Properties) =>
        put(out, driver.block(located(driver, properties)?, bytes, Owner::Process)?);
    cuMemMap@10020: (start: Handle, _bytes: u64, _offset: u64, handle: Handle) =>
        driver.share(handle).map(|handle| _ = driver.mappings.insert(start, handle));
    cuMemRetainAllocationHandle@11000: (out: Out<Handle>, start: Handle) =>
        put(out, driver.share(*driver.mappings.get(&start).ok_or(INVALID_VALUE)?)?);
    cuMemUnmap@10020: (start: Handle) => {
        let handle = driver.mappings.remove(&start).ok_or(INVALID_VALUE)?;
        driver.free(handle)
    };

    // For c/nvml.c: a card's UUID, then its free, total and this process's bytes.
    fakeCudaDescribe@0: (card: usize, uuid: &mut [u8; 96], out: Out<[u64; 3]>) => {
        let name = &driver.cards.all.get(card).ok_or(INVALID_VALUE)?.uuid;
        uuid.fill(0);
        uuid[..name.len()].copy_from_slice(name.as_bytes());
        let [free, total] = driver.memory(card);
        put(out, [free, total, driver.cards.own(card)])
    };
}

fn volume(shape: &[u64; 3], level: u32) -> u64 {
    shape.iter().map(|side| (side >> level).max(1)).product()
}

fn find(name: *const c_char, version: i32, flags: u64) -> Option<usize> {
    // SAFETY: the caller gives a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_str().ok();
    let variants = EXPORTS.iter().filter(|(export, since, _)| {
        let allowed = flags == PER_THREAD_STREAM || !export.ends_with("_ptsz");
        export.split('_').next() == name && *since <= version && allowed
    });
    let newest = variants.max_by_key(|(export, since, _)| (since, export.len()));
    newest.map(|&(_, _, address)| address as usize)
}
