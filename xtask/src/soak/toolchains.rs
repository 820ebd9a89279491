//! Gradle with its daemon, the Kotlin compiler and jshell.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};

use super::processes::audit;
use super::{Outcome, Side};
use crate::files_under;

/// Runs `build` twice, which must give the same result.
fn cold_and_warm(expected: &str, mut build: impl FnMut() -> Result<(String, f64)>) -> Result<Outcome> {
    let ((result, cold), (again, warm)) = (build()?, build()?);
    ensure!(result == again && result.contains(expected), "the results are wrong:\n{result}\nand then:\n{again}");
    Ok(Outcome { result, figures: vec![("Cold run, s", cold), ("Warm run, s", warm)] })
}

fn digest(folder: &Path) -> Result<String> {
    let mut digest = DefaultHasher::new();
    files_under(folder)?.iter().try_for_each(|file| fs::read(file).map(|bytes| digest.write(&bytes)))?;
    Ok(format!("{:016x}", digest.finish()))
}

pub fn gradle(side: &Side) -> Result<Outcome> {
    let mut daemons = Vec::new();
    let outcome = cold_and_warm("2 passed", || {
        let mut gradle = side.command("gradle")?;
        // Only such a variable keeps this release of Gradle from listening on every interface.
        gradle.env("OPENSHIFT_SOAK_IP", "127.0.0.1").env("GRADLE_USER_HOME", side.folder.join("home"));
        let (output, seconds) =
            side.finish(gradle.args(["--daemon", "--offline", "--quiet", "clean", "test", "run"]))?;
        daemons.push(audit(&side.java_home)?);
        Ok((output + &digest(&side.folder.join("build/classes"))?, seconds))
    })?;
    ensure!(daemons[0].len() == 1 && daemons[0] == daemons[1], "one daemon should serve both builds: {daemons:?}");
    Ok(outcome)
}

pub fn kotlin(side: &Side) -> Result<Outcome> {
    cold_and_warm("= 42", || {
        let (_, seconds) = side.finish(side.command("kotlinc")?.args(["Calculator.kt", "-d", "classes"]))?;
        let (output, _) = side.finish(side.command("kotlin")?.args(["-cp", "classes", "CalculatorKt"]))?;
        Ok((output + &digest(&side.folder.join("classes"))?, seconds))
    })
}

pub fn jshell(side: &Side) -> Result<Outcome> {
    let preferences = format!("-J-Djava.util.prefs.userRoot={}", side.folder.display());
    cold_and_warm("area 42", || side.finish(side.command("jshell")?.args([&preferences, "session.jsh"])))
}
