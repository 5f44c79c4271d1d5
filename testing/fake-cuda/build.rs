fn main() {
    // As in NVIDIA's driver, a preloaded library cannot replace the calls that it makes to itself.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic,-soname,libcuda.so.1");
}
