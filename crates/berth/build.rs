fn main() {
    // Relocating a binary of this size would cost more than all else that `berth submit` does.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    println!("cargo::rerun-if-changed=build.rs");
}
