//! The launcher, the flags, installation and the tools.

mod cases;
mod explain;
mod home;
mod images;
mod options;
mod splash;
mod tools;
mod vectors;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::{command, compile_java};

const VISUALVM: &str = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";

/// The folder with the classes of `Probe.java`, a program that does what its arguments say, and of those beside it.
static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let options = ["-XDstringConcat=inline", "-proc:none", "-cp", VISUALVM];
    let sources =
        ["Probe.java", "Analyser.java", "Beans.java", "Console.java", "Deadlock.java", "Splash.java", "Subject.java"];
    compile_java("launcher", &[&options[..], &sources].concat())
});

fn merapi_tool() -> assert_cmd::Command {
    command(Path::new(env!("CARGO_BIN_EXE_merapi")))
}
