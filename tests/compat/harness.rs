//! Builds the programs in `tests/programs`, and runs them on Merapi and on HotSpot.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Duration;

use assert_cmd::Command;
use regex::Regex;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub const JAVA: &str = env!("CARGO_BIN_EXE_java");
pub const MANIFEST: &str = "META-INF/MANIFEST.MF";
const LIBRARIES: &str = "/usr/share/java/jna.jar:/usr/share/java/asm.jar";
const ASMTOOLS: &str = "/usr/share/java/asmtools.jar";
const EXPORTS: [&str; 2] =
    ["--add-exports=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED"];
/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(300);

/// The JDK that Merapi runs on, and whose HotSpot says what is right.
pub static JDK: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("MERAPI_JDK").or(std::env::var_os("JAVA_HOME")).map(PathBuf::from).unwrap_or_else(|| {
        let path = std::env::var_os("PATH").unwrap();
        let javac = std::env::split_paths(&path).find_map(|folder| folder.join("javac").canonicalize().ok());
        javac.expect("a JDK is installed").ancestors().nth(2).unwrap().to_owned()
    })
});

/// The JDK's feature release, such as 17.
pub static RELEASE: LazyLock<u32> = LazyLock::new(|| {
    let description = std::fs::read_to_string(JDK.join("release")).unwrap();
    Regex::new(r#"JAVA_VERSION="(\d+)"#).unwrap().captures(&description).unwrap()[1].parse().unwrap()
});

/// The class path of the programs, which are compiled on first use.
pub static CLASS_PATH: LazyLock<String> = LazyLock::new(|| {
    let sources = source("../programs");
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs-{}", *RELEASE));
    if classes.exists() {
        std::fs::remove_dir_all(&classes).unwrap();
    }
    let mut javac = command(&JDK.join("bin/javac"));
    javac.args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "-cp", LIBRARIES]).args(EXPORTS);
    if *RELEASE > 17 {
        javac.args(["--enable-preview", "-source", &RELEASE.to_string(), "-Xlint:-preview"]);
    }
    let is_too_new =
        |file: &PathBuf| (*RELEASE + 1..=25).any(|it| file.starts_with(sources.join(format!("since{it}"))));
    javac
        .arg("-d")
        .arg(&classes)
        .args(files(&sources, "java").into_iter().filter(|file| !is_too_new(file)))
        .assert()
        .success();
    let mut jasm = hotspot();
    jasm.args(["-cp", ASMTOOLS, "org.openjdk.asmtools.Main", "jasm"]);
    jasm.arg("-d").arg(&classes).args(files(&sources, "jasm")).assert().success();
    format!("{}:{LIBRARIES}", classes.display())
});

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

/// A file or folder, by its path from `tests/compat`.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/compat").join(path)
}

/// Runs `javac` in a folder of `tests/compat`, and returns the folder of the classes.
pub fn compile_java(folder: &str, arguments: &[&str]) -> PathBuf {
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{folder}-classes"));
    let mut javac = command(&JDK.join("bin/javac"));
    // The lints that are off are about the manifests of Debian's jars, and about old releases as targets.
    javac.args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all,-path,-options", "-Werror", "-d"]).arg(&classes);
    javac.current_dir(source(folder)).args(arguments).assert().success();
    classes
}

/// Builds a C file of `tests/compat` as the `kind` that `cc` knows, such as `-shared`.
pub fn compile_c(file: &str, kind: &str, output: &Path) {
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "-fPIC", kind]).arg(source(file));
    cc.args(["include", "include/linux"].map(|folder| format!("-I{}", JDK.join(folder).display())));
    cc.arg("-o").arg(output).assert().success();
}

pub fn write_jar(path: &Path, method: CompressionMethod, entries: &[(&str, &[u8])]) {
    let mut jar = ZipWriter::new(File::create(path).unwrap());
    for (name, bytes) in entries {
        jar.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        jar.write_all(bytes).unwrap();
    }
    jar.finish().unwrap();
}

pub fn command(executable: &Path) -> Command {
    let mut command = Command::new(executable);
    for variable in ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        command.env_remove(variable);
    }
    command.env("MERAPI_JDK", &*JDK).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).timeout(TIMEOUT);
    command
}

pub fn merapi() -> Command {
    command(Path::new(JAVA))
}

pub fn hotspot() -> Command {
    command(&JDK.join("bin/java"))
}

/// What a run showed, without the identity hashes and serial numbers that differ from run to run.
#[derive(Clone, PartialEq)]
struct Observed {
    status: std::process::ExitStatus,
    stdout: String,
    stderr: String,
}

fn observe(mut java: Command, flags: &[&str], program: &[&str]) -> Observed {
    static INCIDENTAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(@|@0x|[/.]0x)[0-9a-f]{4,}|\$\$Lambda\$\d+").unwrap());
    let output = java.args(EXPORTS).args(["-cp", &CLASS_PATH]).args(flags).args(program).output().unwrap();
    let clean = |bytes| INCIDENTAL.replace_all(&String::from_utf8_lossy(bytes), "$1#").into_owned();
    Observed { status: output.status, stdout: clean(&output.stdout), stderr: clean(&output.stderr) }
}

fn expected(program: &'static [&'static str]) -> Observed {
    type Runs = HashMap<&'static [&'static str], Arc<OnceLock<Observed>>>;
    static RUNS: LazyLock<Mutex<Runs>> = LazyLock::new(Mutex::default);
    let run = RUNS.lock().unwrap().entry(program).or_default().clone();
    // HotSpot's top tier drops the messages of exceptions that are thrown often.
    run.get_or_init(|| observe(hotspot(), &["-XX:TieredStopAtLevel=1"], program)).clone()
}

/// Asserts that `program`, a main class with its options and arguments, does on Merapi under `mode` what it does on
/// HotSpot, where it must exit with `code`.
pub fn assert_same_as_hotspot(mode: &[&str], program: &'static [&'static str], code: i32) {
    assert_same_on(merapi(), mode, program, code);
}

/// The same with the cache off, then empty, then as it fills, and last with all that it holds checked.
pub fn assert_same_through_cache(program: &'static [&'static str], code: i32) {
    let cache = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let java = || {
        let mut java = merapi();
        java.env("MERAPI_CACHE", cache.path());
        java
    };
    assert_same_on(java(), &["-Xshare:off"], program, code);
    assert_same_on(java(), &[], program, code);
    // Only a run without `EXPORTS` saves the boot layer.
    java().arg("-version").assert().success();
    for mode in [&[][..], &[], &["-XX:+VerifyAOTCache"]] {
        assert_same_on(java(), mode, program, code);
    }
}

fn assert_same_on(java: Command, mode: &[&str], program: &'static [&'static str], code: i32) {
    let expected = expected(program);
    assert_eq!(expected.status.code(), Some(code), "on HotSpot: {}", expected.stderr);
    let actual = observe(java, mode, program);
    let text = |run: &Observed| format!("{}{}\n{}\n", run.stdout, run.stderr, run.status);
    let (expected_text, actual_text) = (text(&expected), text(&actual));
    let difference = similar::TextDiff::from_lines(&expected_text, &actual_text);
    assert!(actual == expected, "{}", difference.unified_diff().context_radius(0).header("HotSpot", "Merapi"));
}
