//! The interposer against NVIDIA's own runtime and headers.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::job::{Machine, stdout};

#[allow(dead_code)]
#[path = "../../interposer/src/abi.rs"]
mod abi;

fn package_file(name: &str) -> PathBuf {
    let script = "import sys, importlib.metadata as m
print(next(f.locate() for f in m.files('nvidia-cuda-runtime') if f.name == sys.argv[1]), end='')";
    let python = std::env::var_os("BERTH_TEST_PYTHON").expect("BERTH_TEST_PYTHON should be set");
    stdout(Command::new(python).args(["-c", script, name])).into()
}

fn exports(library: &Path) -> BTreeSet<String> {
    let symbols = stdout(Command::new("nm").args(["-D", "--defined-only"]).arg(library));
    symbols.lines().filter_map(|line| line.rsplit(' ').next()).map(String::from).collect()
}

/// The fake driver lacks the private tables that the runtime needs in order to allocate.
#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-cuda-runtime"]
fn the_real_runtime_resolves_every_allocation_call_to_the_interposer() {
    let machine = Machine::new();
    let job = machine.job(1024);
    let program = machine.fake.compile("runtime", include_str!("runtime.c"), &[]);
    let runtime = package_file("libcudart.so.13");
    let held = |command: &mut Command, library: &Path| -> BTreeSet<String> {
        let suffix = format!(" {}", library.display());
        let listing = stdout(command.arg(&runtime));
        listing.lines().filter_map(|line| line.strip_suffix(&suffix)).map(String::from).collect()
    };
    let driver = machine.fake.dir().join("libcuda.so.1");
    let bare = held(&mut Command::new(&program), &driver);
    let hooked = held(&mut job.command(&program), &job.library);
    let direct = held(&mut job.command(&program), &driver);

    // Each hook stands in for the very variant that the driver would have given.
    let hooks = exports(&job.library);
    assert_eq!(hooked, &bare & &hooks);
    assert_eq!(direct, &bare - &hooks);
    let allocating = "cuMemAlloc_v2 cuMemAllocPitch_v2 cuMemAllocManaged cuArray3DCreate_v2 \
        cuMipmappedArrayCreate cuMemAllocAsync cuMemAllocAsync_ptsz cuMemAllocFromPoolAsync \
        cuMemAllocFromPoolAsync_ptsz cuGraphInstantiateWithParams cuDevicePrimaryCtxRetain";
    for function in allocating.split(' ') {
        assert!(hooked.contains(function), "{function} is not among {hooked:?}");
    }
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-cuda-runtime"]
fn layouts_and_constants_are_those_of_the_real_header() {
    use abi::*;
    macro_rules! offsets {
        ($ours:ty = $theirs:literal: $($field:ident = $name:literal),*) => {
            [$((format!("offsetof({}, {})", $theirs, $name), offset_of!($ours, $field))),*]
        };
    }
    let mut facts = Vec::new();
    facts.extend(offsets!(Location = "CUmemLocation": kind = "type", id = "id"));
    facts.extend(offsets!(Properties = "CUmemAllocationProp": location = "location"));
    facts.extend(offsets!(Properties = "CUmemPoolProps": location = "location"));
    facts.extend(offsets!(AllocationNode = "CUDA_MEM_ALLOC_NODE_PARAMS":
        pool = "poolProps", bytes = "bytesize", address = "dptr"));
    facts.extend(offsets!(Array2d = "CUDA_ARRAY_DESCRIPTOR":
        width = "Width", height = "Height", format = "Format", channels = "NumChannels"));
    facts.extend(offsets!(Array3d = "CUDA_ARRAY3D_DESCRIPTOR": width = "Width", height = "Height",
        depth = "Depth", format = "Format", channels = "NumChannels", flags = "Flags"));
    let values = [
        ("sizeof(CUDA_MEM_ALLOC_NODE_PARAMS)", size_of::<AllocationNode>() as u32),
        ("CUDA_ERROR_OUT_OF_MEMORY", OUT_OF_MEMORY as u32),
        ("CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM", PER_THREAD_DEFAULT_STREAM as u32),
        ("CU_STREAM_PER_THREAD", STREAM_PER_THREAD as u32),
        ("CU_MEM_LOCATION_TYPE_DEVICE", LOCATION_DEVICE),
        ("CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN", LOCATION_PART_OF_DEVICE),
        ("CUDA_ARRAY3D_LAYERED", ARRAY_LAYERED),
        ("CUDA_ARRAY3D_CUBEMAP", ARRAY_CUBEMAP),
        ("CUDA_ARRAY3D_SPARSE", ARRAY_SPARSE),
        ("CUDA_ARRAY3D_DEFERRED_MAPPING", ARRAY_DEFERRED_MAPPING),
        ("CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT", POOL_RESERVED),
        ("CU_MEMPOOL_ATTR_LOCATION_ID", POOL_LOCATION_ID),
        ("CU_MEMPOOL_ATTR_LOCATION_TYPE", POOL_LOCATION_TYPE),
        ("CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT", GRAPH_RESERVED),
        ("CU_GRAPH_NODE_TYPE_GRAPH", NODE_CHILD_GRAPH),
        ("CU_GRAPH_NODE_TYPE_MEM_ALLOC", NODE_ALLOCATION),
    ];
    facts.extend(values.map(|(name, value)| (name.into(), value as usize)));

    let mut source = format!("#include <stddef.h>\n#include {:?}\n", package_file("cuda.h"));
    for (theirs, ours) in facts {
        writeln!(source, "_Static_assert((size_t){theirs} == {ours}, \"{theirs}\");").unwrap();
    }
    Machine::new().fake.compile("header", &source, &["-fsyntax-only"]);
}
