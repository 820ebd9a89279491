//! Finds the JDK whose class library Merapi runs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use merapi_flags::JdkRelease;

use super::jdk_of_home;
use crate::Result;
use crate::java::protocol::Protocol;

const SYSTEM_JDKS: &str = "/usr/lib/jvm";
const ADVICE: &str =
    "Install OpenJDK 17, 21 or 25 (on Debian: apt-get install openjdk-17-jdk-headless), or set MERAPI_JDK to one.";

#[derive(Clone, Debug)]
pub struct Jdk {
    /// Canonical.
    pub path: PathBuf,
    pub release: JdkRelease,
    pub protocol: &'static Protocol,
}

impl Jdk {
    /// `own_jdk` is the one that the running executable's home was made for.
    pub fn find(own_jdk: Option<&Path>) -> Result<Jdk> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(|path| (PathBuf::from(path), name));
        let named = variable("MERAPI_JDK")
            .or_else(|| own_jdk.map(|path| (path.to_owned(), "this Merapi home")))
            .or_else(|| variable("JAVA_HOME"));
        match named {
            Some((path, by)) => Jdk::open(&path)
                .map_err(|cause| format!("Error: {}, the JDK named by {by}, {cause}.\n{ADVICE}", path.display())),
            None => Jdk::on_path()
                .or_else(Jdk::newest_installed)
                .ok_or_else(|| format!("Error: No supported JDK is on PATH or under {SYSTEM_JDKS}.\n{ADVICE}")),
        }
    }

    /// A Merapi home stands for its JDK.
    fn open(path: &Path) -> Result<Jdk> {
        let path = jdk_of_home(path).unwrap_or_else(|| path.to_owned());
        let path = fs::canonicalize(path).map_err(|error| format!("cannot be opened: {error}"))?;
        let release = JdkRelease::read(&path).map_err(|error| format!("has no usable release file: {error}"))?;
        let protocol = Protocol::of(release.feature)
            .ok_or(format!("is release {}, which Merapi does not support", release.feature))?;
        match ["lib/modules", "lib/libjava.so"].into_iter().find(|file| !path.join(file).is_file()) {
            Some(missing) => Err(format!("lacks {missing}")),
            None => Ok(Jdk { path, release, protocol }),
        }
    }

    fn on_path() -> Option<Jdk> {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join("java"))
            .filter(|java| java.exists())
            .find_map(|java| Jdk::open(fs::canonicalize(java).ok()?.parent()?.parent()?).ok())
    }

    fn newest_installed() -> Option<Jdk> {
        let jdks = fs::read_dir(SYSTEM_JDKS).ok()?.filter_map(|entry| Jdk::open(&entry.ok()?.path()).ok());
        let numbers =
            |jdk: &Jdk| jdk.release.version.split('.').map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>();
        jdks.max_by_key(|jdk| (numbers(jdk), jdk.path.clone()))
    }
}
