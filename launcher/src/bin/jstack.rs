//! `jstack`: prints a running JVM's threads.

use std::process::ExitCode;

use merapi::monitoring::{execute, on_each, run_tool};

const USAGE: &str = "\
Usage:
    jstack [-l] [-e] <pid>

    -l   Also list the synchronizers that each thread owns.
    -e   Print more about each thread, where the VM knows more.";

fn main() -> ExitCode {
    run_tool(USAGE, |words| match words {
        [switches @ .., vm] if !vm.starts_with('-') && switches.iter().all(|switch| ["-l", "-e"].contains(switch)) => {
            on_each(vm, |vm| execute(vm, "threaddump", &[&switches.join(" ")]))
        }
        _ => Err(USAGE.to_owned()),
    })
}
