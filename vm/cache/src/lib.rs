//! Saves what a run has learnt, and restores it in the next.
//!
//! There are two entries: one that all programs on a JDK share, and one for each program. An ahead-of-time file holds
//! both. An entry's name is only a hint: whatever is taken from it is checked against what this run really has.

mod class_path;
mod classes;
mod identity;
mod saving;
pub mod shared;
mod shortcuts;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use merapi_flags::{Sharing, flag, log};
use merapi_runtime::{hooks, options};
pub use merapi_store::{Builder, Entry, Key, Piece, Table, encode, key_of, key_of_bytes};
use merapi_store::{Folder, Miss};
pub use saving::{Participant, add_participant, start_saving};

enum Destination {
    /// The automatic cache.
    Folder(Folder),
    /// An ahead-of-time file.
    File(PathBuf),
    Nowhere,
}

struct Cache {
    destination: Destination,
    jdk_key: Key,
    program_key: Key,
    /// Absent when the program's entry holds it too.
    jdk: Option<Entry>,
    program: Option<Entry>,
}

static CACHE: OnceLock<Cache> = OnceLock::new();

fn report(what: &str, path: &Path, opened: Result<Entry, Miss>) -> Option<Entry> {
    match &opened {
        Ok(_) => log::info!([Aot], "Using {what} {}", path.display()),
        Err(miss) => log::info!([Aot], "Not using {what} {}: {miss}", path.display()),
    }
    opened.ok()
}

impl Cache {
    fn open() -> Result<Self, String> {
        let flags = &options().flags;
        if options().sharing == Sharing::Off {
            return Err("-Xshare:off".to_owned());
        }
        let named = |either: [merapi_flags::Flag<String>; 2]| {
            either.map(|it| flags.get(it)).into_iter().find(|it| !it.is_empty())
        };
        let (input, output) = (
            named([flag::AOTCache, flag::SharedArchiveFile]),
            named([flag::AOTCacheOutput, flag::ArchiveClassesAtExit]),
        );
        if input.is_none() && output.is_none() {
            let folder = Folder::locate().map_err(|error| error.to_string())?;
            let jdk_key = identity::of_installed_jdk()?;
            let program_key = key_of((jdk_key, identity::of_options(), identity::of_program()));
            let jdk = report("the JDK's entry", &folder.path_of(jdk_key), folder.open(jdk_key));
            let program = report("the program's entry", &folder.path_of(program_key), folder.open(program_key));
            return Ok(Self { destination: Destination::Folder(folder), jdk_key, program_key, jdk, program });
        }
        let key = key_of((identity::of_jdk()?, identity::of_options()));
        let program = input.map(PathBuf::from).and_then(|path| report("the file", &path, Entry::open(&path, key)));
        let destination = output.map_or(Destination::Nowhere, |path| Destination::File(path.into()));
        Ok(Self { destination, jdk_key: key, program_key: key, jdk: None, program })
    }
}

/// Opens the cache. No class is loaded yet.
pub fn start() {
    match Cache::open() {
        Ok(cache) => drop(CACHE.set(cache)),
        Err(reason) => return log::info!([Aot], "The cache is off: {reason}"),
    }
    if options().agents.is_empty() {
        classes::start();
    }
}

/// Whether the program's classes and code may be restored and saved. An agent can change any class, so it ends both.
#[inline]
pub fn is_active() -> bool {
    classes::have_started() && !hooks::has_agents()
}

/// Whether what this run learns will be saved.
pub fn is_recording() -> bool {
    is_active() && CACHE.get().is_some_and(|cache| !matches!(cache.destination, Destination::Nowhere))
}

/// The program's entry from an earlier run. Each class that it knows has the same address in this run as in that one.
#[inline]
pub fn entry() -> Option<&'static Entry> {
    classes::restored_entry()
}
