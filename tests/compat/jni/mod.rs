//! Native code beside the VM: JNI's functions, and `-Xcheck:jni`.

mod embedding;
mod faults;

use std::path::PathBuf;
use std::sync::LazyLock;

use assert_cmd::Command;
use tempfile::TempDir;

use crate::harness::{assert_same_as_hotspot, compile_c, compile_java, hotspot, merapi};
use crate::modes::EAGER;

/// The folder of the classes, the library and the embedder.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let built =
        compile_java("jni", &["Functions.java", "Faults.java", "Guest.java", "../../programs/support/Check.java"]);
    compile_c("jni/functions.c", "-shared", &built.join("libfunctions.so"));
    // An executable that is not position-independent, as Python's is, has its heap among the VM's fixed addresses.
    compile_c("jni/embedder.c", "-no-pie", &built.join("embedder"));
    built
});

fn paths() -> [String; 3] {
    let built = BUILT.display();
    [format!("-Djava.library.path={built}"), "-cp".to_owned(), built.to_string()]
}

fn assert_functions_work(mode: &[&str]) {
    static PROGRAM: LazyLock<Vec<&str>> =
        LazyLock::new(|| paths().map(|word| &*word.leak()).into_iter().chain(["Functions"]).collect());
    assert_same_as_hotspot(mode, &PROGRAM, 0);
}

#[test]
fn functions_in_the_interpreter() {
    assert_functions_work(&["-Xint"]);
}

#[test]
fn functions_in_optimised_code() {
    assert_functions_work(&EAGER);
}

#[test]
fn functions_while_objects_move() {
    assert_functions_work(&["-XX:+ScavengeALot"]);
}

#[test]
fn checks_name_each_mistake_as_hotspot_does() {
    for mistake in 0..10 {
        let outcome = |mut java: Command| {
            let folder = TempDir::new().unwrap();
            java.current_dir(&folder).args(paths()).args(["-Xcheck:jni", &format!("-Dmistake={mistake}")]);
            let output = java.args(["Faults", "err"]).output().unwrap();
            (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let expected = outcome(hotspot());
        assert!(expected.1.contains("in native method"));
        assert_eq!(outcome(merapi()), expected);
    }
}

#[test]
fn checks_pass_the_library_and_a_third_party() {
    assert_same_as_hotspot(&["-Xcheck:jni"], &["Platform"], 0);
    assert_same_as_hotspot(&["-Xcheck:jni"], &["NativeAccess"], 0);
}
