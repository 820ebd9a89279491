//! The baseline code that earlier runs saved, and what this run adds.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use merapi_baseline::saved::{self, FactList};
use merapi_cache::{Builder, Key, Piece, Table};
use merapi_flags::log;
use merapi_runtime::code_cache::CodeBlob;
use merapi_runtime::{BodyRef, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::settings::SETTINGS;

/// What a run may hold in memory for saving. The next run can add as much again.
const MAX_UNSAVED_BYTES: usize = 16 << 20;
/// The entry's pages are given back after this many methods, since each is read only once.
const RELEASE_INTERVAL: usize = 500;

/// By method, its facts and its image.
static SAVED: LazyLock<Table<'static, [Piece; 2]>> =
    LazyLock::new(|| merapi_cache::entry().and_then(|entry| Table::read(entry, &section())).unwrap_or_default());
static RESTORED: AtomicUsize = AtomicUsize::new(0);
static LEARNT: Mutex<Learnt> = Mutex::new(Learnt { methods: Vec::new(), bytes: 0, news: 0 });

struct Learnt {
    /// In the order of compiling, in which the next run will read them.
    methods: Vec<(BodyRef, [Vec<u8>; 2])>,
    bytes: usize,
    /// How many of them had no saved code, since the last save.
    news: usize,
}

fn section() -> String {
    super::section_name(&format!("baseline code {:x}", merapi_cache::key_of(saved::surroundings())))
}

fn key(body: BodyRef) -> Key {
    body.method().address().into()
}

/// Whether an earlier run saved baseline code for the body.
pub(crate) fn exists(body: BodyRef) -> bool {
    super::is_in_use() && SAVED.get(key(body)).is_some()
}

/// Installs the saved code, if it is right for this run now.
pub(crate) fn restore(thread: &Thread, body: BodyRef) -> Option<&'static CodeBlob> {
    let (entry, [facts, image]) = (merapi_cache::entry().filter(|_| super::is_in_use())?, SAVED.get(key(body))?);
    let facts: FactList = entry.value(facts)?;
    // SAFETY: the row is this method's, in the section for these surroundings.
    let blob = unsafe { saved::restore(thread, body, &facts, || entry.value(image), merapi_cache::is_verifying()) }?;
    if (RESTORED.fetch_add(1, Relaxed) + 1).is_multiple_of(RELEASE_INTERVAL) {
        entry.release_pages();
    }
    Some(blob)
}

/// Compiles the body, and keeps the code for the next run if that is worth while.
pub(crate) fn compile(thread: &Thread, body: BodyRef) -> Option<&'static CodeBlob> {
    if !super::is_in_use() || !merapi_cache::is_recording_all() || LEARNT.lock().bytes >= MAX_UNSAVED_BYTES {
        return merapi_baseline::compile(thread, body, SETTINGS.baseline_level);
    }
    let (blob, saved) = saved::compile_to_save(thread, body);
    if let Some((facts, image)) = saved {
        let (pieces, is_new) = ([merapi_cache::encode(&facts), merapi_cache::encode(&image)], !exists(body));
        let mut learnt = LEARNT.lock();
        learnt.bytes += pieces[0].len() + pieces[1].len();
        learnt.news += usize::from(is_new);
        learnt.methods.push((body, pieces));
    }
    blob
}

/// The addresses of the classes that are being unloaded may pass to others. Code names only what its class keeps loaded.
pub(super) fn forget_unloading() {
    let learnt = &mut *LEARNT.lock();
    let doomed = learnt.methods.extract_if(.., |(body, _)| body.class().is_unloading());
    learnt.bytes -= doomed.map(|(_, pieces)| pieces[0].len() + pieces[1].len()).sum::<usize>();
}

pub(super) fn has_news() -> bool {
    LEARNT.lock().news > SAVED.values().len() / 8
}

pub(super) fn save(builder: &mut Builder) {
    let mut learnt = LEARNT.lock();
    learnt.news = 0;
    let (mut rows, mut written) = (Vec::new(), FxHashSet::default());
    for (body, pieces) in learnt.methods.iter().filter(|(body, _)| written.insert(key(*body))) {
        rows.push((key(*body), pieces.each_ref().map(|bytes| builder.add(bytes))));
    }
    let mut old: Vec<_> = SAVED.rows().filter(|(method, _)| !written.contains(method)).collect();
    old.sort_unstable_by_key(|&(_, pieces)| pieces);
    for (method, pieces) in old {
        if let [Some(facts), Some(image)] = pieces.map(|piece| builder.carry_over(merapi_cache::entry()?, piece)) {
            rows.push((method, [facts, image]));
        }
    }
    Table::write(builder, &section(), rows);
}

pub(super) fn log() {
    let (restored, saved, new) = (RESTORED.load(Relaxed), SAVED.values().len(), LEARNT.lock().methods.len());
    log::info!([Aot], "Baseline code: {restored} of {saved} saved methods installed, {new} new");
}
