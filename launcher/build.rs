//! Makes `java` stand in for `libjvm.so`, which the JDK's native libraries name as a dependency.

use std::path::PathBuf;
use std::{env, fs};

const EXPORTS: &str = "SUNWprivate_1.1 { global: JVM_*; JNI_*; jio_*; local: *; };\n";

fn main() {
    let map = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("jvm.map");
    fs::write(&map, EXPORTS).expect("OUT_DIR is writable");
    for argument in ["-soname,libjvm.so", "--export-dynamic", &format!("--version-script={}", map.display())] {
        println!("cargo:rustc-link-arg-bin=java=-Wl,{argument}");
    }
    println!("cargo:rerun-if-changed=build.rs");
}
