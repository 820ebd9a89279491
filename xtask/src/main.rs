//! `cargo xtask`: set-up, tests, benchmarks and packaging.

mod bench;
mod debian;
mod dist;
mod lint;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, bail};
use lexopt::prelude::*;
use xshell::{Shell, cmd};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  java [ARGUMENTS]   Build Merapi and run its java
  test [ARGUMENTS]   Run the tests; the arguments go to cargo test
  lint               Check formatting and lints of Rust, Java, C, shell and man pages
  bench [OPTIONS]    Compare with HotSpot; see bench --help
  dist               Pack a release under target/dist

Each installs the Debian packages that it needs and lacks.";

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    let mut parser = lexopt::Parser::from_env();
    let command = match parser.next()? {
        Some(Value(command)) => command.string()?,
        Some(Short('h') | Long("help")) | None => "help".to_owned(),
        Some(other) => bail!("{}\n\n{USAGE}", other.unexpected()),
    };
    match command.as_str() {
        "java" => {
            debian::require(&shell, &[debian::JDK])?;
            Err(Command::new(build(&shell)?.join("java")).args(parser.raw_args()?).exec().into())
        }
        "test" => test(&shell, parser.raw_args()?.collect()),
        "lint" => lint::run(&shell),
        "bench" => bench::run(&shell, parser),
        "dist" => dist::run(&shell),
        "help" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown command {command}\n\n{USAGE}"),
    }
}

fn test(shell: &Shell, arguments: Vec<OsString>) -> Result<()> {
    debian::require(shell, debian::FOR_TESTS)?;
    let is_whole_suite = arguments.is_empty();
    cmd!(shell, "cargo test --workspace {arguments...}").run()?;
    [21, 25].into_iter().filter(|_| is_whole_suite).try_for_each(|release| test_release(shell, release))
}

/// Runs the test programs on a later JDK, in the two modes that between them use every tier.
fn test_release(shell: &Shell, release: u32) -> Result<()> {
    let variable = format!("MERAPI_TEST_JDK_{release}");
    let is_of_release = |home: &PathBuf| {
        let description = shell.read_file(home.join("release")).unwrap_or_default();
        description.contains(&format!("JAVA_VERSION=\"{release}")) && home.join("bin/javac").exists()
    };
    let installed = || shell.read_dir("/usr/lib/jvm").ok()?.into_iter().find(is_of_release);
    let Some(jdk) = shell.var_os(&variable).map(PathBuf::from).or_else(installed) else {
        eprintln!("JDK {release} was left out: /usr/lib/jvm has none, and {variable} is not set");
        return Ok(());
    };
    Ok(cmd!(shell, "cargo test --workspace --test compat -- ::default ::eager").env("MERAPI_JDK", jdk).run()?)
}

/// Builds the executables, and returns their folder.
fn build(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --release --package merapi --package merapi-libjvm").quiet().run()?;
    Ok(target().join("release"))
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// All files below the folder, sorted.
fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { files.extend(files_under(&path)?) } else { files.push(path) }
    }
    files.sort();
    Ok(files)
}
