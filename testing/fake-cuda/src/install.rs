//! A test's own copy of the library.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

#[derive(Clone, Debug)]
pub struct Card {
    /// As NVML writes it, with `GPU-` or `MIG-` in front.
    pub uuid: String,
    pub memory_mib: u64,
    pub context_mib: u64,
}

impl Card {
    /// A card with a random UUID, whose contexts cost 100 MiB.
    pub fn new(memory_mib: u64) -> Self {
        let random = || RandomState::new().hash_one(());
        let mut hex = format!("{:016x}{:016x}", random(), random());
        [20, 16, 12, 8].into_iter().for_each(|at| hex.insert(at, '-'));
        Self { uuid: format!("GPU-{hex}"), memory_mib, context_mib: 100 }
    }
}

/// How a client finds the driver's functions.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    Linked,
    Dlsym,
    /// Through `cuGetProcAddress_v2`, as the CUDA runtime does.
    ProcAddress,
    /// The same, asking for the per-thread default stream.
    PerThread,
    /// Through the first `cuGetProcAddress`, as CUDA 11 does.
    OldProcAddress,
}

impl Route {
    pub const ALL: [Self; 5] =
        [Self::Linked, Self::Dlsym, Self::ProcAddress, Self::PerThread, Self::OldProcAddress];
}

/// A directory with the library and its cards in it, removed when this is dropped.
pub struct FakeCuda {
    dir: TempDir,
    clients: [OnceLock<PathBuf>; Route::ALL.len()],
}

impl FakeCuda {
    /// Clients also get an NVML of their own, which knows what each process uses.
    pub fn install(cards: Vec<Card>) -> Self {
        let fake = Self::without_nvml(cards);
        fs::create_dir(fake.dir().join("nvml")).expect("the directory should be writable");
        let options = ["-shared", "-fPIC", "-l:libcuda.so.1"];
        fake.compile("nvml/libnvidia-ml.so.1", include_str!("../c/nvml.c"), &options);
        fake
    }

    pub fn without_nvml(cards: Vec<Card>) -> Self {
        let dir = tempfile::tempdir().expect("a temporary directory should be available");
        let line =
            |card: &Card| format!("{} {} {}\n", card.uuid, card.memory_mib, card.context_mib);
        let cards: String = cards.iter().map(line).collect();
        // Cargo builds the shared library into the directory that holds the test programs.
        let test = std::env::current_exe().expect("the test should know its own path");
        fs::copy(test.with_file_name("libfake_cuda.so"), dir.path().join("libcuda.so.1"))
            .and_then(|_| fs::write(dir.path().join("cards"), cards))
            .and_then(|()| fs::write(dir.path().join("usage"), ""))
            .expect("the library should be copied; run this through cargo");
        Self { dir, clients: Default::default() }
    }

    /// For `LD_LIBRARY_PATH`. A job run as another user needs to write `usage` in it.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The program that the crate's documentation describes.
    pub fn client(&self, route: Route) -> PathBuf {
        let build = || {
            let options: &[&str] = match route {
                Route::Linked => &["-DLINKED", "-l:libcuda.so.1"],
                Route::Dlsym => &["-DDLSYM"],
                Route::ProcAddress => &["-DVERSION=13000", "-DFLAGS=0"],
                Route::PerThread => &["-DVERSION=12000", "-DFLAGS=2"],
                Route::OldProcAddress => &["-DVERSION=11080", "-DFLAGS=0"],
            };
            self.compile(&format!("client-{route:?}"), include_str!("../c/client.c"), options)
        };
        self.clients[route as usize].get_or_init(build).clone()
    }

    /// Builds C source into the directory, such that it finds these libraries before any others.
    pub fn compile(&self, name: &str, source: &str, options: &[&str]) -> PathBuf {
        let built = self.dir().join(name);
        let source_file = built.with_added_extension("c");
        fs::write(&source_file, source).expect("the directory should be writable");
        let dir = self.dir().display();
        let mut cc = Command::new("cc");
        cc.args(["-std=gnu11", "-Wall", "-o"]).args([&built, &source_file]);
        cc.args([format!("-L{dir}"), format!("-Wl,--disable-new-dtags,-rpath,{dir}:{dir}/nvml")]);
        let output =
            cc.args(options).args(["-ldl", "-pthread"]).output().expect("cc should be installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        built
    }
}
