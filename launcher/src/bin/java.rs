//! `java`, and under other names the JDK's tools.

// Rust's own start-up would read /proc/self/maps, ignore SIGPIPE for our children too, and take SIGSEGV.
#![no_main]

use std::ffi::c_int;

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    // The launcher finds the VM among the executable's exports. Only this file names it, so no other tool links it.
    merapi_vm::prepare_while_single_threaded();
    merapi::java::main()
}
