//! The launcher, the flags, installation and the tools.

mod cases;
mod explain;
mod home;
mod releases;
mod splash;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::{JDK, command};

const VISUALVM: &str = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";

/// The folder with the classes of `Probe.java`, a program that does what its arguments say, and of those beside it.
static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = ["Probe.java", "Beans.java", "Subject.java", "Console.java", "Analyser.java", "Splash.java"]
        .map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/compat/launcher").join(name));
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("probe");
    fs::create_dir_all(&classes).unwrap();
    let mut javac = command(&JDK.join("bin/javac"));
    javac
        .args(["-Xlint:all", "-Werror", "-XDstringConcat=inline", "-proc:none", "-cp", VISUALVM, "-d"])
        .arg(&classes)
        .args(sources)
        .assert()
        .success();
    classes
});

fn merapi_tool() -> assert_cmd::Command {
    command(Path::new(env!("CARGO_BIN_EXE_merapi")))
}
