//! The profiles and failed speculations of earlier runs.
//!
//! A method that ran only as saved code, or inlined in it, has no profile in this run. Without the saved one, whatever
//! is compiled afresh would be compiled blind. It is added when a compiler first asks, by which time the classes that
//! it names have mostly been loaded.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use merapi_baseline::profile::{Profile, Snapshot};
use merapi_cache::{Builder, Key, Piece, Table};
use merapi_optimizer::ir::Reason;
use merapi_runtime::{BodyRef, Class, Thread};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::counters::History;
use crate::registry::REGISTRY;

const SECTION: &str = "profiles";

#[derive(Serialize, Deserialize)]
struct SavedHistory {
    profile: Option<Snapshot>,
    failures: Vec<(u16, Reason)>,
}

static SAVED: LazyLock<Table<'static, Piece>> =
    LazyLock::new(|| merapi_cache::entry().and_then(|entry| Table::read(entry, SECTION)).unwrap_or_default());

fn key(body: BodyRef) -> Key {
    body.method().address().into()
}

/// Whether [`apply`] has something to do.
#[inline]
pub(crate) fn is_pending(body: BodyRef) -> bool {
    super::is_in_use()
        && !body.class().is_redefined()
        && !History::existing(body).is_some_and(|history| history.is_restored.load(Relaxed))
}

/// Adds what earlier runs learnt of the body to what this run has.
pub(crate) fn apply(_running: &Thread, body: BodyRef) {
    let history = History::of(body);
    if history.is_restored.swap(true, Relaxed) {
        return;
    }
    let Some(saved) = SAVED.get(key(body)).and_then(|piece| merapi_cache::entry()?.value::<SavedHistory>(piece)) else {
        return;
    };
    let mut registry = REGISTRY.lock();
    registry.note_profiled(body);
    saved.failures.into_iter().for_each(|(bci, reason)| history.record_failure(body, bci, reason));
    if let Some(snapshot) = saved.profile {
        // SAFETY: the entry has set aside a block for each class that it names.
        Profile::absorb(body, &snapshot, |address| unsafe { Class::if_admitted(address) });
    }
}

pub(super) fn save(builder: &mut Builder) {
    let bodies: Vec<_> =
        REGISTRY.lock().profiled().filter(|body| super::is_in_use() && !body.class().is_redefined()).collect();
    let mut rows = Vec::new();
    for body in bodies {
        let history = History::of(body);
        // An older record stays until this run's includes it. A first run saves only what a compiler has used, since
        // the other methods will profile again.
        if history.is_restored.load(Relaxed) || merapi_cache::is_recording_all() && SAVED.get(key(body)).is_none() {
            let profile = Profile::of(body).map(|profile| profile.snapshot());
            rows.push((
                key(body),
                builder.add_value(&SavedHistory { profile, failures: history.all_failures().collect() }),
            ));
        }
    }
    let replaced: FxHashSet<Key> = rows.iter().map(|&(key, _)| key).collect();
    rows.extend(SAVED.carry_over(merapi_cache::entry(), builder, |key| !replaced.contains(&key)));
    Table::write(builder, SECTION, rows);
}
