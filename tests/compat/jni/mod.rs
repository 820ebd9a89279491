//! Native code beside the VM: JNI, faults, the JDK's imports, and embedding.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use assert_cmd::Command;
use goblin::elf::Elf;
use predicates::str::contains;
use tempfile::TempDir;

use crate::harness::{JDK, assert_same_as_hotspot, command, compile_c, compile_java, hotspot, merapi, source};
use crate::modes::{DIAGNOSTIC, EAGER};

const JAVA: &str = env!("CARGO_BIN_EXE_java");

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
    assert_functions_work(&[DIAGNOSTIC, "-XX:+ScavengeALot"]);
}

fn faults(folder: &TempDir, flags: &[&str], kind: &str) -> assert_cmd::assert::Assert {
    merapi().current_dir(folder).args(paths()).args(flags).args(["Faults", kind]).assert()
}

#[test]
fn a_fault_leaves_a_report_that_names_both_frames() {
    let folder = TempDir::new().unwrap();
    let flags = [EAGER[0], EAGER[1], "-XX:ErrorFile=report.log", "-XX:OnError=cp report.log copy.log"];
    let run = faults(&folder, &flags, "fault").stdout(contains("SIGSEGV")).stdout(contains("report.log"));
    assert_eq!(run.get_output().status.signal(), Some(libc::SIGABRT));
    let report = fs::read_to_string(folder.path().join("copy.log")).unwrap();
    for expected in ["]  Java_Faults_fault+", "j  Faults.faultAtLast(", "j  Faults.main(", "-Xbatch", "\nEND."] {
        assert!(report.contains(expected), "no {expected} in {report}");
    }
}

#[test]
fn a_report_can_go_to_standard_error_without_a_core_dump() {
    let folder = TempDir::new().unwrap();
    for destination in ["-XX:+ErrorFileToStderr", "-XX:ErrorFile=/dev/stderr"] {
        faults(&folder, &[destination, "-XX:-CreateCoredumpOnCrash"], "fault").code(1).stderr(contains("END."));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_fatal_error_names_its_caller() {
    let expected = "FATAL ERROR in native method: giving up\n\tat Faults.giveUp(Native Method)\n";
    faults(&TempDir::new().unwrap(), &[], "fatal").failure().stdout(contains(expected));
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

#[test]
fn a_truncated_mapped_file_throws() {
    for mode in ["-Xint", "-Xcomp", "-Xbatch"] {
        faults(&TempDir::new().unwrap(), &[mode], "truncate").success().stdout("true\ntrue\ntrue\n");
    }
}

fn libjvm() -> PathBuf {
    Path::new(JAVA).with_file_name("deps/libjvm.so")
}

fn vm_symbols(file: &Path, are_imports: bool) -> BTreeSet<String> {
    let bytes = fs::read(file).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let symbols = elf.dynsyms.iter().filter(|symbol| (symbol.st_shndx == 0) == are_imports);
    let names = symbols.map(|symbol| &elf.dynstrtab[symbol.st_name]);
    names.filter(|name| name.starts_with("JVM_") || name.starts_with("jio_")).map(str::to_owned).collect()
}

#[test]
fn every_import_of_the_jdk_is_exported() {
    let files = fs::read_dir(JDK.join("lib")).unwrap().map(|entry| entry.unwrap().path());
    let libraries = files.filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "so"));
    let imports: BTreeSet<_> = libraries.flat_map(|library| vm_symbols(&library, true)).collect();
    assert!(imports.contains("JVM_IHashCode"));
    for vm in [Path::new(JAVA), &libjvm()] {
        assert_eq!(&imports - &vm_symbols(vm, false), BTreeSet::new(), "missing from {}", vm.display());
    }
}

#[test]
fn a_program_embeds_the_vm_as_it_does_hotspot() {
    for (option, code) in
        [("-Dexit=false", Some(0)), ("-Dexit=true", Some(5)), ("-Xmx1k", Some(1)), ("-Dresult=-1", None)]
    {
        let run = |library: &Path| {
            let class_path = format!("-Djava.class.path={}", BUILT.display());
            let folder = TempDir::new().unwrap();
            let run =
                command(&BUILT.join("embedder")).current_dir(&folder).arg(library).args([&class_path, option]).assert();
            assert_eq!(run.get_output().status.code(), code, "{option}");
            String::from_utf8_lossy(&[&run.get_output().stdout[..], &run.get_output().stderr].concat()).into_owned()
        };
        assert_eq!(run(&libjvm()), run(&JDK.join("lib/server/libjvm.so")));
    }
}

#[test]
fn jpype_embeds_the_vm() {
    let script = source("jni/embedder.py");
    let mut python = command("/usr/bin/python3".as_ref());
    let run = python.env("CLASSPATH", "/usr/share/java/org.jpype.jar").arg(script).arg(libjvm()).assert().success();
    run.stdout("Merapi\n['ccc', 'bb', 'a']\n499500\nfrom Java's thread\nFor input string: \"x\"\n");
}
