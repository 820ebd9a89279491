//! A Merapi home: a JDK-shaped folder of links to a JDK, with Merapi's executables. It is `java.home`, so that
//! programs which fork `java.home/bin/java` stay on Merapi.

mod jdk;
mod layout;

use std::ffi::{CStr, OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use jdk::Jdk;
pub use layout::{Executables, OWN_FILES, populate};

use crate::Result;

/// Marks a folder as a Merapi home, and holds the path of its JDK.
const MARKER: &str = "lib/merapi-jdk";

/// More than the kernel follows. Only links that have changed since could go on for longer.
const MAX_LINKS: usize = 64;

pub const DEFAULT_JVM_CFG: &str = include_str!("../../../jvm.cfg");

pub struct Home {
    pub path: PathBuf,
    pub jdk: Jdk,
}

impl Home {
    /// The home that this executable lies in, or else one in the user's cache, made on first use.
    pub fn locate() -> Result<Home> {
        let executable = own_executable()?;
        // A cached home's executables are links, so the paths that were run count as well as the file behind them.
        let own = std::iter::once(executable.clone()).chain(invoked_paths()).find_map(|path| home_around(&path));
        let jdk = Jdk::find(own.as_ref().map(|(jdk, _)| jdk.as_path()))?;
        let path = match own {
            Some((own_jdk, home)) if own_jdk == jdk.path => home,
            _ => cached_home(&jdk, &executable).unwrap_or_else(|| jdk.path.clone()),
        };
        Ok(Home { path, jdk })
    }

    /// Whether nothing was writable, so that the JDK's own folder serves.
    pub fn is_plain_jdk(&self) -> bool {
        self.path == self.jdk.path
    }
}

pub fn own_executable() -> Result<PathBuf> {
    env::current_exe().map_err(|error| format!("Error: Cannot find this executable: {error}"))
}

/// The path that was passed to `execve`, and then the target of each link on the way to this executable.
pub fn invoked_paths() -> impl Iterator<Item = PathBuf> {
    // SAFETY: the kernel always supplies `AT_EXECFN`, as a C string that lives as long as the process.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(OsStr::from_bytes(path.to_bytes()).into()), target).take(MAX_LINKS)
}

/// The JDK and the canonical path of the home in whose `bin` an executable lies. What lies above any other folder, as
/// `/tmp` may, is not the user's to trust.
pub fn home_around(executable: &Path) -> Option<(PathBuf, PathBuf)> {
    let executable = std::path::absolute(executable).ok()?;
    let home = executable.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    Some((jdk_of_home(home)?, fs::canonicalize(home).ok()?))
}

pub fn jdk_of_home(home: &Path) -> Option<PathBuf> {
    Some(OsString::from_vec(fs::read(home.join(MARKER)).ok()?.trim_ascii_end().to_vec()).into())
}

fn cached_home(jdk: &Jdk, executable: &Path) -> Option<PathBuf> {
    let cache = merapi_store::user_folder()?;
    let folder = executable.parent()?;

    // The home holds links, so a rebuilt executable keeps its home; a JDK that gains or loses files does not.
    let mut hasher = DefaultHasher::new();
    let modified = |folder| fs::metadata(jdk.path.join(folder)).and_then(|metadata| metadata.modified()).ok();
    (&jdk.path, modified("lib"), modified("bin"), folder, env!("CARGO_PKG_VERSION"), DEFAULT_JVM_CFG).hash(&mut hasher);
    OWN_FILES.map(|name| folder.join(name).exists()).hash(&mut hasher);
    let home = cache.join(format!("homes/jdk-{}-{:016x}", jdk.release.feature, hasher.finish()));

    // Of several processes that race to make it, one wins and the others find its work.
    let exists = || home.join(MARKER).exists();
    let is_made = exists() || publish(&home, jdk, folder).is_ok() || exists();
    // Native libraries are loaded through its links, and `HOME` may be a folder that users share.
    (is_made && merapi_store::is_trusted(&cache, &home)).then_some(home)
}

fn publish(home: &Path, jdk: &Jdk, executables: &Path) -> io::Result<()> {
    let homes = home.parent().unwrap_or(home);
    fs::create_dir_all(homes)?;
    let staging = tempfile::tempdir_in(homes)?;
    populate(staging.path(), jdk, executables, Executables::Linked)?;
    fs::rename(staging.path(), home)
}
