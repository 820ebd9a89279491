//! The later JDKs that Merapi is tested on. JDK 17 comes from Debian.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian, target};

pub const LATER: [u32; 2] = [21, 25];

/// The feature release of the JDK at `home`.
pub fn release_of(shell: &Shell, home: &Path) -> Option<u32> {
    let description = shell.read_file(home.join("release")).ok()?;
    let version = description.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(['.', '"', '-']).next()?.parse().ok()
}

/// A JDK of that release: the one that the user names, or an installed one, or else conda-forge's.
pub fn find(shell: &Shell, release: u32) -> Result<PathBuf> {
    let variable = format!("MERAPI_TEST_JDK_{release}");
    let fits = |home: &PathBuf| release_of(shell, home) == Some(release) && home.join("bin/javac").exists();
    if let Some(named) = shell.var_os(&variable).map(PathBuf::from) {
        ensure!(fits(&named), "{variable} names {}, which is no JDK {release}", named.display());
        return Ok(named);
    }
    let prefix = target().join(format!("jdks/{release}"));
    let fetched = prefix.join("lib/jvm");
    let installed = shell.read_dir("/usr/lib/jvm").unwrap_or_default();
    if let Some(home) = installed.into_iter().chain([fetched.clone()]).find(fits) {
        return Ok(home);
    }
    let advice = format!("/usr/lib/jvm has none, {variable} is not set");
    let version = cmd!(shell, "micromamba --version").quiet().read();
    ensure!(version.is_ok(), "{advice}, and micromamba, which would fetch one, is not installed");
    eprintln!("Fetching conda-forge's JDK {release} into {}", prefix.display());
    let package = format!("openjdk={release}");
    shell.remove_path(&prefix)?;
    let create =
        cmd!(shell, "micromamba create --quiet --yes --override-channels -c conda-forge -p {prefix} {package}");
    create.read().with_context(|| format!("{advice}, and micromamba could not fetch {package}"))?;
    Ok(fetched)
}

/// Makes a JDK of that release the one that Merapi runs on and that is the reference, from now on.
pub fn select(shell: &Shell, release: u32) -> Result<()> {
    if release_of(shell, &debian::jdk()) != Some(release) {
        let home = find(shell, release).with_context(|| format!("this needs JDK {release}"))?;
        // SAFETY: xtask has one thread.
        unsafe { env::set_var("MERAPI_JDK", home) };
    }
    Ok(())
}
