//! When entries are written: at exit and, since a server may be killed instead, at growing intervals before.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use merapi_flags::log;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Thread, shutdown};
use merapi_store::{Builder, Key, SIZE_LIMIT};
use parking_lot::Mutex;

use crate::{CACHE, Destination, classes, identity};

const FIRST_INTERVAL: Duration = Duration::from_secs(20);
const INTERVAL_GROWTH: u32 = 3;
const PRIVATE: u32 = 0o600;
/// An ahead-of-time file is meant to be read by other users.
const READABLE: u32 = 0o644;

/// Owns some sections of the program's entry.
pub trait Participant: Sync {
    /// Whether enough has been learnt since the entry was read or last saved to be worth writing it again.
    fn has_news(&self) -> bool;

    /// Writes all of its sections, with what it still wants of the [old entry](crate::entry). No safepoint happens
    /// during one save, so every participant sees the same classes alive.
    fn save(&self, thread: &Thread, builder: &mut Builder);
}

/// Also held while saving.
static PARTICIPANTS: Mutex<Vec<&'static dyn Participant>> = Mutex::new(Vec::new());

pub fn add_participant(participant: &'static dyn Participant) {
    PARTICIPANTS.lock().push(participant);
}

/// Arranges for saving, once the VM has booted.
pub fn start_saving() {
    if !crate::is_recording() {
        return;
    }
    shutdown::at_exit(|thread| save(thread));
    // Without the thread, the program still saves at exit.
    let _ = lifecycle::spawn_internal("Cache Writer", 512 << 10, |thread| {
        for interval in std::iter::successors(Some(FIRST_INTERVAL), |interval| interval.checked_mul(INTERVAL_GROWTH)) {
            thread.blocked(|| std::thread::sleep(interval));
            thread.scope(|thread| save(thread));
        }
    });
}

fn write(path: &Path, key: Key, mode: u32, fill: &dyn Fn(&mut Builder)) -> io::Result<()> {
    let mut builder = Builder::new(path, key, identity::main_name())?;
    fill(&mut builder);
    builder.publish(mode).map(|size| log::info!([Aot], "Saved {}K in {}", size >> 10, path.display()))
}

fn save(thread: &Thread) {
    let Some(cache) = CACHE.get().filter(|_| crate::is_active()) else { return };
    let participants = PARTICIPANTS.lock();
    let fill = |builder: &mut Builder| participants.iter().for_each(|participant| participant.save(thread, builder));
    match &cache.destination {
        Destination::Nowhere => {}
        Destination::File(path) => write(path, cache.key, READABLE, &fill)
            .unwrap_or_else(|error| log::warning!([Aot], "Could not write {}: {error}", path.display())),
        Destination::Folder(folder) => {
            let path = folder.path_of(cache.key);
            let written = if classes::are_mostly_stale() {
                log::info!([Aot], "Dropping the entry, since most of its classes are no longer used");
                fs::remove_file(&path)
            } else if participants.iter().any(|participant| participant.has_news()) {
                // Within the folder, whatever has an entry's name is ours to replace, however damaged.
                let attempt = || write(&path, cache.key, PRIVATE, &fill);
                let retry = |error: io::Error| match error.kind() {
                    io::ErrorKind::AlreadyExists => fs::remove_file(&path).and_then(|()| attempt()),
                    _ => Err(error),
                };
                attempt().or_else(retry).and_then(|()| folder.trim(SIZE_LIMIT))
            } else {
                Ok(())
            };
            written.unwrap_or_else(|error| log::info!([Aot], "Could not write {}: {error}", path.display()));
        }
    }
}
