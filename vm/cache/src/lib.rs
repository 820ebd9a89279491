//! Saves what a run has learnt, and restores it in the next.
//!
//! Each program has an entry. Its name is only a hint: whatever is taken from it is checked against what this run
//! really has. A program that has none yet starts from the *seed*, an entry with only the classes of the JDK's boot.

mod boot_image;
pub mod boot_layer;
mod class_path;
mod classes;
pub mod generated;
mod housekeeping;
mod identity;
mod object_graph;
mod saving;
mod shortcuts;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use merapi_flags::{Sharing, flag, log};
use merapi_runtime::{JavaResult, Thread, options};
pub use merapi_store::{Builder, Entry, Key, Piece, Table, append_encoded, decode_next, encode, key_of, key_of_bytes};
use merapi_store::{Folder, Miss};
pub use saving::{Participant, add_participant, start_saving};

enum Destination {
    /// The automatic cache.
    Folder(Folder),
    /// An ahead-of-time file.
    File(PathBuf),
    /// An ahead-of-time file that lacks only its boot image and layer. This process was started to add them.
    Completion(PathBuf),
    Nowhere,
}

struct Cache {
    destination: Destination,
    /// What all programs on this JDK and with these options share. It is the key of the seed.
    jdk_key: Key,
    key: Key,
    entry: Option<Entry>,
    /// Whether the automatic cache had no entry of the program's own. It may never run again, so it is spared the
    /// dearer kinds of saving.
    is_first_run: bool,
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
            return Err("-Xshare:off or a debugger".to_owned());
        }
        let named = |either: [merapi_flags::Flag<String>; 2]| {
            either.map(|it| flags.get(it)).into_iter().find(|it| !it.is_empty())
        };
        let (input, output) = (
            named([flag::AOTCache, flag::SharedArchiveFile]),
            named([flag::AOTCacheOutput, flag::ArchiveClassesAtExit]),
        );
        if input.is_none() && output.is_none() {
            return Self::open_automatic();
        }
        let key = key_of((identity::of_jdk()?, identity::of_options()));
        let entry = input.map(PathBuf::from).and_then(|path| report(&path, Entry::open(&path, key)));
        // Many start scripts name HotSpot's archive.
        if entry.is_none() && output.is_none() {
            return Self::open_automatic();
        }
        let destination = match output {
            Some(path) if options().property(saving::COMPLETION_PROPERTY).is_some() => {
                Destination::Completion(path.into())
            }
            Some(path) => Destination::File(std::path::absolute(path).map_err(|error| error.to_string())?),
            None => Destination::Nowhere,
        };
        Ok(Self { destination, jdk_key: key, key, entry, is_first_run: false })
    }

    fn open_automatic() -> Result<Self, String> {
        let folder = Folder::locate().map_err(|error| error.to_string())?;
        let jdk_key = key_of((identity::of_installed_jdk()?, identity::of_options()));
        let key = key_of((jdk_key, identity::of_program()));
        let open = |key| report(&folder.path_of(key), folder.open(key));
        let own = open(key);
        let (is_first_run, entry) = (own.is_none(), own.or_else(|| open(jdk_key)));
        Ok(Self { destination: Destination::Folder(folder), jdk_key, key, entry, is_first_run })
    }
}

fn cache() -> &'static Cache {
    CACHE.get().expect("the cache is on")
}

/// Opens the cache. Nothing is in the metaspace yet.
pub fn start() {
    match Cache::open() {
        Ok(cache) => drop(CACHE.set(cache)),
        Err(reason) => return log::info!([Aot], "The cache is off: {reason}"),
    }
    classes::start();
    add_participant(&boot_image::Planner);
    add_participant(&generated::Keeper);
    housekeeping::start();
}

/// The library has set up its boot layer, and has run nothing else yet.
pub fn modules_defined(thread: &mut Thread) -> JavaResult<()> {
    if is_active() {
        thread.scope(boot_layer::save)?;
        saving::finish_completion();
    }
    Ok(())
}

/// Runs `read` on the file that holds something which programs share: one of its own, or the ahead-of-time file.
fn with_shared<R>(key: Key, read: impl FnOnce(&Entry) -> Option<R>) -> Option<R> {
    match &cache().destination {
        Destination::Folder(folder) => read(&folder.open(key_of((cache().jdk_key, key))).ok()?),
        _ => read(entry()?),
    }
}

/// Whether the program's classes may be restored and saved.
#[inline]
pub fn is_active() -> bool {
    classes::have_started()
}

/// Whether whatever is taken from the cache is to be checked by also deriving it afresh.
pub fn is_verifying() -> bool {
    options().flags.get(flag::VerifyAOTCache)
}

/// Whether what this run learns will be saved.
pub fn is_recording() -> bool {
    CACHE.get().is_some_and(|cache| matches!(cache.destination, Destination::Folder(_) | Destination::File(_)))
}

/// Whether that includes what is too dear for a program that may never run again.
pub fn is_recording_all() -> bool {
    is_recording() && !cache().is_first_run
}

/// The program's entry from an earlier run. Each class that it knows has the same address in this run as in that one.
#[inline]
pub fn entry() -> Option<&'static Entry> {
    classes::restored_entry()
}
