//! Runs the tests: all of them on JDK 17, and those that can differ on the later releases.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian, jdks};

/// The tests that a later release runs unless `--full` is given.
const GROUPS: [&str; 2] = ["programs::", "launcher::"];
/// The modes of the programs that JDK 17 runs too, which a later release leaves out unless `--full` is given. The two
/// that remain use every tier between them.
const SLOW_MODES: [&str; 7] =
    ["interpreter", "compile_first", "level_1", "level_3", "scavenging", "deoptimizing", "verifying_heap"];
/// The programs that JDK 17 cannot run.
const ONLY_LATER: [&str; 5] = ["continuations", "virtual_threads", "foreign", "segments", "language"];

pub fn run(shell: &Shell, arguments: Vec<OsString>) -> Result<()> {
    debian::require(shell, debian::FOR_TESTS)?;
    let is_full = arguments == ["--full"];
    if !is_full && !arguments.is_empty() {
        return Ok(cmd!(shell, "cargo test --workspace {arguments...}").run()?);
    }
    cmd!(shell, "cargo test --workspace").run()?;
    if is_full {
        check_workloads(shell, &debian::jdk())?;
    }
    let mut left_out = Vec::new();
    for release in jdks::LATER {
        match jdks::find(shell, release) {
            Ok(jdk) => test_release(shell, &jdk, is_full)?,
            Err(reason) => left_out.push(format!("JDK {release} was left out: {reason:#}")),
        }
    }
    ensure!(!is_full || left_out.is_empty(), "{}", left_out.join("\n"));
    left_out.iter().for_each(|line| eprintln!("{line}"));
    Ok(())
}

fn test_release(shell: &Shell, jdk: &Path, is_full: bool) -> Result<()> {
    let compat = |filters: Vec<String>| {
        cmd!(shell, "cargo test --workspace --test compat -- {filters...}").env("MERAPI_JDK", jdk).run()
    };
    if is_full {
        compat(Vec::new())?;
        return check_workloads(shell, jdk);
    }
    let skipped = SLOW_MODES.iter().map(|mode| format!("--skip=::{mode}"));
    let own = ONLY_LATER.map(|name| format!("programs::{name}::"));
    compat(
        GROUPS
            .map(str::to_owned)
            .into_iter()
            .chain(skipped)
            .chain(own.iter().map(|filter| format!("--skip={filter}")))
            .collect(),
    )?;
    Ok(compat(own.into())?)
}

fn check_workloads(shell: &Shell, jdk: &Path) -> Result<()> {
    let xtask = env::current_exe()?;
    for size in ["small", "large"] {
        cmd!(shell, "{xtask} bench --check --size {size}").env("MERAPI_JDK", jdk).run()?;
    }
    Ok(())
}
