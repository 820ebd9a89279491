//! The Debian packages that development needs.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const JDK: &str = "openjdk-17-jdk-headless";
pub const JDK_17_HOME: &str = "/usr/lib/jvm/java-17-openjdk-amd64";
pub const FOR_TESTS: &[&str] = &[
    JDK,
    "gcc",
    "junit4",
    "libasm-java",
    "libasmtools-java",
    "libguava-testlib-java",
    "libjacoco-java",
    "libjna-java",
    "libmockito-java",
    "openjdk-17-jre",
    "python3-jpype",
    "qemu-user",
    "tmux",
    "visualvm",
    "xvfb",
];
pub const JARS: &str = "/usr/share/java";

/// The JDK whose HotSpot is the reference.
pub fn jdk() -> PathBuf {
    env::var_os("MERAPI_JDK").unwrap_or(JDK_17_HOME.into()).into()
}

/// Installs those of the packages that are missing, and says so.
pub fn require(shell: &Shell, packages: &[&str]) -> Result<()> {
    let format = "${db:Status-Status} ${Package}\n";
    let query = cmd!(shell, "dpkg-query --show --showformat {format} {packages...}").ignore_status().ignore_stderr();
    let Ok(statuses) = query.read() else {
        eprintln!("This is not Debian. Make sure that you have the equivalents of: {}", packages.join(" "));
        return Ok(());
    };
    let installed: Vec<_> = statuses.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    let missing: Vec<_> = packages.iter().copied().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("Installing missing Debian packages: {names}");
    // SAFETY: `geteuid` has no preconditions.
    let sudo = (unsafe { libc::geteuid() } != 0).then_some("sudo");
    // Standard output is kept for the command that follows.
    let apt = |arguments: &[&str]| {
        cmd!(shell, "env {sudo...} env DEBIAN_FRONTEND=noninteractive apt-get -qq {arguments...}").read()
    };
    apt(&["update"])
        .and_then(|_| apt(&[&["install", "--yes", "--no-install-recommends"], &missing[..]].concat()))
        .with_context(|| format!("could not install them; as root, run: apt-get install {names}"))?;
    Ok(())
}
