//! `java`, and under other names the JDK's tools.

// Rust's own start-up would read /proc/self/maps, ignore SIGPIPE for our children too, and take SIGSEGV.
#![no_main]

use std::ffi::c_int;

// The launcher finds the VM among the executable's exports.
use merapi_vm as _;

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    merapi::java::main()
}
