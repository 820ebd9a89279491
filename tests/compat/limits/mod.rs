//! Running out of what the system or the address map provides. Each limit binds only the child process.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use assert_cmd::assert::Assert;
use predicates::str::{contains, is_match};

use crate::harness::{JAVA, command, compile_java};

const ASM: &str = "/usr/share/java/asm.jar";
const ADDRESSES: &str = "--as=4000000000";

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| compile_java("limits", &["-cp", ASM, "Starved.java"]));

/// `limit` is an option of `prlimit`.
fn starve(limit: &str, flags: &[&str], resource: &str) -> Assert {
    let mut java = command(Path::new("prlimit"));
    java.args([limit, JAVA]).args(flags);
    java.args(["-cp", &format!("{}:{ASM}", CLASSES.display()), "Starved", resource]).assert()
}

fn assert_recovers(run: Assert, errors: &str) {
    run.success().stdout(format!("{errors}\n300000\nrecovered\n"));
}

#[test]
fn threads_run_out() {
    let error = "java.lang.OutOfMemoryError: unable to create native thread: possibly out of memory or \
                 process/resource limits reached";
    assert_recovers(starve(ADDRESSES, &[], "threads"), error);
}

#[test]
fn descriptors_run_out() {
    let error = "java.io.FileNotFoundException: /dev/null (Too many open files)";
    assert_recovers(starve("--nofile=40", &[], "descriptors"), error);
}

#[test]
fn native_memory_runs_out() {
    let error = "java.lang.OutOfMemoryError: Unable to allocate 8589934592 bytes";
    assert_recovers(starve(ADDRESSES, &[], "native"), error);
}

#[test]
fn a_metaspace_that_small_classes_have_filled_takes_large_ones() {
    assert_recovers(
        starve("--core=0", &[], "metaspace"),
        &["java.lang.OutOfMemoryError: Metaspace true"; 3].join("\n"),
    );
}

#[test]
fn the_default_heap_fits_the_address_space() {
    starve(ADDRESSES, &[], "nothing").success().stdout("300000\n");
}

#[test]
fn too_few_addresses_are_refused_at_the_start() {
    starve(ADDRESSES, &["-Xmx8g"], "nothing").code(1).stdout(contains("Could not reserve enough space for 8388608KB"));
    starve("--as=500000000", &[], "nothing").code(1).stdout(is_match(r"Could not reserve \d+K for the").unwrap());
}

#[test]
fn a_program_runs_in_the_smallest_code_cache() {
    let flags = ["-Xcomp", "-XX:InitialCodeCacheSize=64k", "-XX:ReservedCodeCacheSize=64k"];
    starve("--core=0", &flags, "nothing").success().stdout(contains("300000\n"));
}
