//! What a Merapi home holds.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::{DEFAULT_JVM_CFG, Jdk, MARKER};
use crate::java::tools::Tool;

const LIBRARY: &str = "libjvm.so";
/// What a build of Merapi consists of. All but `java` may be missing.
pub const OWN_FILES: [&str; 9] = ["java", "jcmd", "jinfo", "jmap", "jps", "jstack", "jstat", "merapi", LIBRARY];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Executables {
    /// The home follows the executables as they are rebuilt.
    Linked,
    /// The home stands on its own.
    Copied,
}

/// Fills the empty folder `home` from the JDK and from the folder that holds Merapi's executables.
pub fn populate(home: &Path, jdk: &Jdk, source: &Path, executables: Executables) -> io::Result<()> {
    link_entries(&jdk.path, home, |entry| ["bin", "lib", "man"].iter().any(|name| entry.ends_with(name)))?;
    // The JDK's VMs stay out, so that nothing reaches them through this home.
    link_entries(&jdk.path.join("lib"), &home.join("lib"), |entry| {
        entry.join(LIBRARY).exists() || entry.file_name().is_some_and(|name| name.as_bytes().starts_with(b"jvm.cfg"))
    })?;
    fs::write(home.join("lib/jvm.cfg"), DEFAULT_JVM_CFG)?;

    let (bin, server) = (home.join("bin"), home.join("lib/server"));
    fs::create_dir(&bin)?;
    fs::create_dir(&server)?;
    for name in OWN_FILES {
        // An installed home keeps the library apart from the executables.
        let places = [source.join(name), source.join("../lib/server").join(name)];
        let Some(from) = places.into_iter().find(|path| path.exists()) else { continue };
        let to = if name == LIBRARY { server.join(name) } else { bin.join(name) };
        match executables {
            Executables::Linked => symlink(from, to)?,
            Executables::Copied => drop(fs::copy(from, to)?),
        }
    }
    for name in Tool::names().filter(|name| jdk.path.join("bin").join(name).exists() && !bin.join(name).exists()) {
        match executables {
            Executables::Linked => symlink("java", bin.join(name))?,
            // Scripts resolve links before they run a tool, which must not cost it its name.
            Executables::Copied => fs::hard_link(bin.join("java"), bin.join(name))?,
        }
    }
    fs::write(home.join(MARKER), [jdk.path.as_os_str().as_bytes(), b"\n"].concat())
}

fn link_entries(from: &Path, to: &Path, is_left_out: impl Fn(&Path) -> bool) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if !is_left_out(&entry.path()) {
            symlink(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
