//! `cargo xtask`: set-up, tests, benchmarks and packaging.

mod bench;
mod debian;
mod dist;
mod jdks;
mod lint;
mod soak;
mod test;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, bail};
use lexopt::prelude::*;
use xshell::{Shell, cmd};

const USAGE: &str = "\
Usage: cargo xtask [--jdk 21|25] COMMAND

  java [ARGUMENTS]   Build Merapi and run its java
  test               Run the tests on JDK 17, and those of the programs and the launcher on 21 and 25
  test --full        Run every test and workload on all three
  test ARGUMENTS     Run cargo test with these arguments
  lint               Check formatting and lints of Rust, Java, C, Python, shell and man pages
  bench [OPTIONS]    Compare with HotSpot; see bench --help
  soak [OPTIONS]     Run real servers and tools beside HotSpot; see soak --help
  dist               Pack a release under target/dist

Each installs the Debian packages that it needs and lacks. The JDK is 17 unless --jdk is given. JDK 21
and 25 are those that MERAPI_TEST_JDK_21 and _25 name, or come from /usr/lib/jvm, or else through micromamba.";

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    let mut parser = lexopt::Parser::from_env();
    let command = loop {
        match parser.next()? {
            Some(Value(command)) => break command.string()?,
            Some(Long("jdk")) => jdks::select(&shell, parser.value()?.parse()?)?,
            Some(Short('h') | Long("help")) | None => break "help".to_owned(),
            Some(other) => bail!("{}\n\n{USAGE}", other.unexpected()),
        }
    };
    match command.as_str() {
        "java" => {
            debian::require(&shell, &[debian::JDK])?;
            Err(Command::new(build(&shell)?.join("java")).args(parser.raw_args()?).exec().into())
        }
        "test" => test::run(&shell, parser.raw_args()?.collect()),
        "lint" => lint::run(&shell),
        "bench" => bench::run(&shell, parser),
        "soak" => soak::run(&shell, parser),
        "dist" => dist::run(&shell),
        "help" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown command {command}\n\n{USAGE}"),
    }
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

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}
