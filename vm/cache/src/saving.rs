//! When entries are written: at exit and, since a server may be killed instead, at growing intervals before.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{fs, io};

use merapi_flags::log;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Thread, options, shutdown};
use merapi_store::{Builder, Folder, Key, SIZE_LIMIT, key_of};
use parking_lot::Mutex;

use crate::{Destination, boot_image, boot_layer, classes, identity};

const WRITER_STACK_SIZE: usize = 512 << 10;
const PRIVATE: u32 = 0o600;
/// An ahead-of-time file is meant to be read by other users.
const READABLE: u32 = 0o644;
/// Tells the process that completes an ahead-of-time file that this is its job.
pub(crate) const COMPLETION_PROPERTY: &str = "merapi.cache.completing";

/// Owns some sections of the program's entry.
pub trait Participant: Sync {
    /// Whether enough has been learnt since the entry was read or last saved to be worth writing it again.
    fn has_news(&self) -> bool;

    /// Writes all of its sections, with what it still wants of the [old entry](crate::entry). No safepoint happens
    /// during one save, so no class is unloaded, but new ones may be loaded.
    fn save(&self, thread: &Thread, builder: &mut Builder);
}

/// Also held while saving.
static PARTICIPANTS: Mutex<Vec<&'static dyn Participant>> = Mutex::new(Vec::new());
static COMPLETION: Mutex<Option<io::Result<Builder>>> = Mutex::new(None);
static HAS_BOOTED: AtomicBool = AtomicBool::new(false);
static HAS_SAVED: AtomicBool = AtomicBool::new(false);

pub fn add_participant(participant: &'static dyn Participant) {
    PARTICIPANTS.lock().push(participant);
}

/// Arranges for saving, once the VM has booted.
pub fn start_saving() {
    if crate::is_recording() {
        shutdown::at_exit(save_at_exit);
        HAS_BOOTED.store(true, Release);
    }
}

pub(crate) fn save_in_background() {
    if HAS_BOOTED.load(Acquire) {
        // Without the thread, the program still saves at exit.
        let _ = lifecycle::spawn_internal("Cache Writer", WRITER_STACK_SIZE, |thread| save(thread));
    }
}

pub(crate) fn has_saved() -> bool {
    HAS_SAVED.load(Relaxed)
}

type Filler<'a> = &'a dyn Fn(&mut Builder);

fn write(path: &Path, key: Key, description: String, mode: u32, fill: Filler) -> io::Result<()> {
    let mut builder = Builder::new(path, key, description)?;
    fill(&mut builder);
    builder.publish(mode).map(|size| log::info!([Aot], "Saved {}K in {}", size >> 10, path.display()))
}

fn write_file(path: &Path, fill: Filler) {
    write(path, crate::cache().key, identity::main_name(), READABLE, fill)
        .unwrap_or_else(|error| log::warning!([Aot], "Could not write {}: {error}", path.display()));
}

fn write_in_folder(folder: &Folder, key: Key, description: String, fill: Filler) {
    let path = folder.path_of(key);
    let attempt = || write(&path, key, description.clone(), PRIVATE, fill);
    // Within the folder, whatever has an entry's name is ours to replace, however damaged.
    let retry = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => fs::remove_file(&path).and_then(|()| attempt()),
        _ => Err(error),
    };
    let written = attempt().or_else(retry).and_then(|()| folder.trim(SIZE_LIMIT));
    written.unwrap_or_else(|error| log::info!([Aot], "Could not write {}: {error}", path.display()));
}

/// Writes what [`crate::with_shared`] reads.
pub(crate) fn write_shared(key: Key, description: String, fill: Filler) {
    let cache = crate::cache();
    match (&cache.destination, crate::entry()) {
        (Destination::Folder(folder), _) => write_in_folder(folder, key_of((cache.jdk_key, key)), description, fill),
        (Destination::Completion(path), Some(entry)) => {
            let start = || Builder::new(path, cache.key, description).map(|builder| builder.continuing(entry));
            COMPLETION.lock().get_or_insert_with(start).iter_mut().for_each(fill);
        }
        _ => {}
    }
}

/// Ends a process that was started to complete a file.
pub(crate) fn finish_completion() {
    if let Destination::Completion(_) = crate::cache().destination {
        let published = COMPLETION.lock().take().map(|builder| builder?.publish(READABLE));
        let failure = published.and_then(Result::err).inspect(|error| eprint!("{error}"));
        std::process::exit(failure.is_some().into());
    }
}

/// The seed holds what this run had loaded when it came to the program's first class.
fn write_seed(folder: &Folder) {
    let Some(classes) = classes::count_at_boot().and_then(boot_image::eligible_classes) else { return };
    write_in_folder(folder, crate::cache().jdk_key, "(the JDK's boot)".to_owned(), &|builder| {
        classes::add_placements_of(builder, &classes);
        boot_image::add_plan(builder, &classes);
    });
}

/// Only a process that has loaded nothing yet can make a boot image, so another one adds it to the file.
fn complete_file(path: &Path) -> io::Result<()> {
    let (options, mut java) = (options(), Command::new("/proc/self/exe"));
    for variable in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        java.env_remove(variable);
    }
    let names_file = |flag: &str| [OsStr::new(flag), path.as_os_str()].join(OsStr::new("="));
    java.arg0("java").env("MERAPI_JDK", &options.java_home).args(identity::options_to_repeat());
    java.args(["-XX:AOTCache", "-XX:AOTCacheOutput"].map(names_file)).arg(format!("-D{COMPLETION_PROPERTY}"));
    java.args(boot_layer::options_to_repeat()).args(["-XX:-UsePerfData", "-version"]);
    let output = java.stdin(Stdio::null()).output()?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr))) }
}

fn save(thread: &Thread) {
    let (cache, participants) = (crate::cache(), PARTICIPANTS.lock());
    // Other threads go on loading classes. The placements were added first and so come last, to cover every class that
    // another section names.
    let fill = |builder: &mut Builder| participants.iter().rev().for_each(|it| it.save(thread, builder));
    match &cache.destination {
        Destination::Nowhere | Destination::Completion(_) => return,
        Destination::File(path) => write_file(path, &fill),
        Destination::Folder(folder) if classes::are_mostly_stale() => {
            log::info!([Aot], "Dropping the entry, since most of its classes are no longer used");
            // Another process may have dropped it already.
            let _ = fs::remove_file(folder.path_of(cache.key));
        }
        Destination::Folder(folder) if participants.iter().any(|participant| participant.has_news()) => {
            std::thread::scope(|scope| {
                if crate::entry().is_none() && !has_saved() {
                    // Without the thread there is no seed, and the next new program makes one.
                    let writer = std::thread::Builder::new().stack_size(WRITER_STACK_SIZE);
                    let _ = writer.spawn_scoped(scope, || write_seed(folder));
                }
                write_in_folder(folder, cache.key, identity::main_name(), &fill);
            });
        }
        Destination::Folder(_) => return,
    }
    HAS_SAVED.store(true, Relaxed);
}

fn save_at_exit(thread: &mut Thread) {
    save(thread);
    if let Destination::File(path) = &crate::cache().destination
        && identity::is_in_executable()
        && let Err(error) = thread.blocked(|| complete_file(path))
    {
        log::info!([Aot], "Could not add a boot image to {}: {error}", path.display());
    }
}
