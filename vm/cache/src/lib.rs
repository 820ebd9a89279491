//! Saves what a run has learnt, and restores it in the next.
//!
//! Each program has an entry. Its name is only a hint: whatever is taken from it is checked against what this run
//! really has.

mod class_path;
mod classes;
mod identity;
mod saving;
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
    key: Key,
    entry: Option<Entry>,
}

static CACHE: OnceLock<Cache> = OnceLock::new();

fn report(path: &Path, opened: Result<Entry, Miss>) -> Option<Entry> {
    match &opened {
        Ok(_) => log::info!([Aot], "Using {}", path.display()),
        Err(miss) => log::info!([Aot], "Not using {}: {miss}", path.display()),
    }
    opened.ok()
}

impl Cache {
    fn open() -> Result<Self, String> {
        let flags = &options().flags;
        if options().sharing == Sharing::Off {
            return Err("-Xshare:off".to_owned());
        }
        if !options().agents.is_empty() {
            return Err("an agent may change any class".to_owned());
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
            let key = key_of((identity::of_installed_jdk()?, identity::of_options(), identity::of_program()));
            let entry = report(&folder.path_of(key), folder.open(key));
            return Ok(Self { destination: Destination::Folder(folder), key, entry });
        }
        let key = key_of((identity::of_jdk()?, identity::of_options()));
        let entry = input.map(PathBuf::from).and_then(|path| report(&path, Entry::open(&path, key)));
        let destination = output.map_or(Destination::Nowhere, |path| Destination::File(path.into()));
        Ok(Self { destination, key, entry })
    }
}

/// Opens the cache. No class is loaded yet.
pub fn start() {
    match Cache::open() {
        Ok(cache) => drop(CACHE.set(cache)),
        Err(reason) => return log::info!([Aot], "The cache is off: {reason}"),
    }
    classes::start();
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
