//! Builds the interposer, which the crate carries as bytes.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=interposer/src");
    let library = Path::new(&env::var("OUT_DIR")?).join("interposer.so");

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["interposer/src/lib.rs", "--crate-name=berth_interposer", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--target", &env::var("TARGET")?, "-o"]).arg(&library);
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    // Without libc on the command line no symbol is tied to this machine's version of it, so the
    // library loads in older containers. libdl brings libc in, and had `dlopen` before glibc 2.34.
    rustc.arg("-Clink-args=-nostdlib -Wl,--no-as-needed,-l:libdl.so.2,-Bsymbolic,-z,nodelete");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        return Err("the CUDA interposer did not build; it needs a glibc target".into());
    }

    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&library)?);
    println!("cargo::rustc-env=INTERPOSER_HASH={:016x}", hasher.finish());
    Ok(())
}
