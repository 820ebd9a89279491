//! `merapi install`

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use crate::Result;
use crate::home::{self, Executables, Jdk};
use crate::java::tools::Tool;

/// Where `cargo xtask dist` puts the manual, seen from the executables; and where a home has it.
const MANUALS: [&str; 2] = ["../share/man/man1", "../man/man1"];

pub fn install(folder: &Path) -> Result<String> {
    let executable = home::own_executable()?;
    let source = executable.parent().unwrap_or(&executable);
    if !source.join("java").is_file() {
        return Err(format!("Error: Merapi's java is missing from {}.", source.display()));
    }
    let jdk = Jdk::find(home::home_around(&executable).map(|(jdk, _)| jdk).as_deref())?;
    let failed = |error: io::Error| format!("Error: Cannot install into {}: {error}", folder.display());
    let home = fs::canonicalize(folder).or_else(|_| path::absolute(folder)).map_err(failed)?;
    let is_vacant = !home.exists() || fs::read_dir(&home).map_err(failed)?.next().is_none();
    if !is_vacant && home::jdk_of_home(&home).is_none() {
        return Err(format!(
            "Error: {} holds something other than a Merapi home. Name a new or empty folder.",
            folder.display()
        ));
    }
    build(&home, &jdk, source).map_err(failed)?;
    Ok(format!(
        "Installed Merapi in {}, for JDK {} in {}.\nTo use it, set JAVA_HOME to that folder and put its bin on PATH.\n",
        home.display(),
        jdk.release.version,
        jdk.path.display()
    ))
}

/// Builds the home apart and then moves its files in one by one. Running programs keep the files that they have
/// open, and what the user has added or edited stays.
fn build(home: &Path, jdk: &Jdk, source: &Path) -> io::Result<()> {
    fs::create_dir_all(home)?;
    let staging = tempfile::tempdir_in(home)?;
    home::populate(staging.path(), jdk, source, Executables::Copied)?;
    if let Some(pages) = MANUALS.iter().find_map(|manual| fs::read_dir(source.join(manual)).ok()) {
        let manual = staging.path().join("man/man1");
        fs::create_dir_all(&manual)?;
        // The folder may be shared with other programs' pages, as /usr/local/share/man is.
        let is_ours =
            |page: &PathBuf| page.file_stem().is_some_and(|name| home::OWN_FILES.iter().any(|own| name == *own));
        for page in pages.flatten().map(|page| page.path()).filter(is_ours) {
            fs::copy(&page, manual.join(page.file_name().unwrap_or_default()))?;
        }
    }
    if home.join("lib/jvm.cfg").exists() {
        fs::remove_file(staging.path().join("lib/jvm.cfg"))?;
    }
    if let Some(earlier_jdk) = home::jdk_of_home(home) {
        remove_stale(home, &earlier_jdk, staging.path())?;
    }
    merge(staging.path(), home)
}

/// Removes the links and tools that an earlier installation made and that `fresh` has no successor for.
fn remove_stale(home: &Path, earlier_jdk: &Path, fresh: &Path) -> io::Result<()> {
    let mut made = Vec::new();
    for folder in ["", "lib"].map(Path::new) {
        for entry in fs::read_dir(home.join(folder))? {
            let name = folder.join(entry?.file_name());
            if fs::read_link(home.join(&name)).is_ok_and(|target| target == earlier_jdk.join(&name)) {
                made.push(name);
            }
        }
    }
    let identity = |name: &Path| fs::metadata(home.join(name)).ok().map(|file| (file.dev(), file.ino()));
    if let Some(java) = identity(Path::new("bin/java")) {
        made.extend(Tool::names().map(|tool| Path::new("bin").join(tool)).filter(|tool| identity(tool) == Some(java)));
    }
    made.retain(|name| fs::symlink_metadata(fresh.join(name)).is_err());
    made.iter().try_for_each(|name| fs::remove_file(home.join(name)))
}

fn merge(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        let kind = entry.file_type()?;
        match fs::symlink_metadata(&target) {
            Ok(existing) if existing.is_dir() && kind.is_dir() => merge(&entry.path(), &target)?,
            // The user has replaced a link into the JDK, such as `conf`, by a copy.
            Ok(existing) if !existing.is_symlink() && kind.is_symlink() => {}
            _ => fs::rename(entry.path(), target)?,
        }
    }
    Ok(())
}
