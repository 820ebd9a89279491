//! Gives the library the name and the symbol version that programs linked against HotSpot's ask for.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let map = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("jvm.map");
    fs::write(&map, "SUNWprivate_1.1 { };\n").expect("OUT_DIR is writable");
    // The VM's threads outlive a `dlclose`.
    for argument in ["-soname,libjvm.so", "-z,nodelete", &format!("--version-script={}", map.display())] {
        println!("cargo:rustc-link-arg-cdylib=-Wl,{argument}");
    }
    println!("cargo:rerun-if-changed=build.rs");
}
