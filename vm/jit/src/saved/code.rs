//! The versions of optimised code that earlier runs saved, and those that this run adds.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, mpsc};

use bytemuck::{Pod, Zeroable};
use merapi_backend::{MachineCode, Referent};
use merapi_cache::{Builder, Key, Piece, Table};
use merapi_flags::log;
use merapi_runtime::loading::redefinition;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{BodyRef, ClassRef, Thread};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::transcript::{Need, Recorder, Transcript};
use crate::code::Label;
use crate::compiler;
use crate::invariants::Invariant;
use crate::query::Query;

const SECTION: &str = "code";
/// A method's later code often relies on classes that its earlier code had to do without.
const VERSIONS_KEPT: usize = 3;
/// After this many replays of a version's transcript, it is given up for this run.
const MAX_REPLAYS: u8 = 10;
const INSTALLED: u8 = u8::MAX - 1;
/// A speculation of the version has failed, so it is not saved again.
const CONDEMNED: u8 = u8::MAX;
const VERIFIER_STACK_SIZE: usize = 16 << 20;
const NO_LOOP: u32 = u32::MAX;
/// What a run may hold in memory for saving. The next run can add as much again.
const MAX_UNSAVED_BYTES: usize = 24 << 20;

/// A row for each version, by its method's address, the best first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row {
    osr_bci: u32,
    /// The needs, the transcript, the code and the advice.
    pieces: [Piece; 4],
}

/// The code, and the root slot that each of its referents had when it was compiled.
type SavedCode = (MachineCode, Vec<u32>);

#[derive(Default)]
struct Saved {
    rows: Table<'static, Row>,
    /// For each row, how often it has been replayed in vain, or its fate.
    fates: Vec<AtomicU8>,
}

/// A version that this run compiled.
pub(crate) struct Version {
    method: u32,
    osr_bci: u32,
    needs: Vec<Need>,
    transcript: Box<[u8]>,
    code: Box<[u8]>,
    advice: Box<[u8]>,
}

#[derive(Default)]
struct Learnt {
    /// By the id of the compilation.
    versions: FxHashMap<u32, Version>,
    bytes: usize,
    /// The row of each installed version, by the id that it was given.
    installed: FxHashMap<u32, usize>,
}

static SAVED: LazyLock<Saved> = LazyLock::new(|| {
    let rows =
        merapi_cache::entry().and_then(|entry| Table::read(entry, &super::section_name(SECTION))).unwrap_or_default();
    Saved { fates: rows.values().iter().map(|_| AtomicU8::new(0)).collect(), rows }
});
static LEARNT: LazyLock<Mutex<Learnt>> = LazyLock::new(Mutex::default);
static CHANGES: AtomicUsize = AtomicUsize::new(0);

/// What became of an attempt to install saved code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attempt {
    /// There is nothing more to try.
    Exhausted,
    /// Classes that the code needs are not ready.
    TooEarly,
    /// They are, but something else is not as it was. Finding that out took a while.
    Mismatched,
    Installed,
}

/// Whether an earlier run saved any code for the body.
#[inline]
pub(crate) fn exists(body: BodyRef) -> bool {
    super::is_in_use() && !body.class().is_redefined() && !SAVED.rows.find(body.method().address().into()).is_empty()
}

/// Installs a saved version of the method, or of its loop at `osr_bci`, if one is right for this run now.
pub(crate) fn restore(thread: &mut Thread, body: BodyRef, osr_bci: Option<u32>) -> Attempt {
    let mut best = Attempt::Exhausted;
    for index in SAVED.rows.find(body.method().address().into()).filter(|_| super::is_in_use()) {
        let (row, fate) = (SAVED.rows.values()[index], &SAVED.fates[index]);
        let replays = fate.load(Relaxed);
        if replays >= MAX_REPLAYS {
            continue;
        }
        if row.osr_bci != osr_bci.unwrap_or(NO_LOOP) {
            best = best.max(if row.osr_bci != NO_LOOP && osr_bci.is_some() { Attempt::TooEarly } else { best });
            continue;
        }
        // While one thread tries a version, it counts as installed.
        if fate.compare_exchange(replays, INSTALLED, Relaxed, Relaxed).is_err() {
            continue;
        }
        let attempt = move |thread: &mut Thread| thread.scope(|thread| try_version(thread, body, osr_bci, index));
        let attempt = if merapi_cache::is_verifying() { on_large_stack(thread, attempt) } else { attempt(thread) };
        let attempt = attempt.unwrap_or(Attempt::Exhausted);
        match attempt {
            Attempt::Installed => return attempt,
            Attempt::TooEarly => fate.store(replays, Relaxed),
            Attempt::Mismatched => fate.store(replays + 1, Relaxed),
            Attempt::Exhausted => fate.store(MAX_REPLAYS, Relaxed),
        }
        best = best.max(attempt);
    }
    best
}

/// The program's own threads have no room for the optimiser.
fn on_large_stack<R: Send + 'static>(thread: &mut Thread, work: impl FnOnce(&mut Thread) -> R + Send + 'static) -> R {
    let (sender, receiver) = mpsc::channel();
    lifecycle::spawn_internal("Cache Verifier", VERIFIER_STACK_SIZE, move |thread| _ = sender.send(work(thread)))
        .unwrap_or_else(|error| merapi_runtime::fatal(&format!("cannot start a thread: {error}")));
    thread.blocked(|| receiver.recv()).expect("the thread answers")
}

/// `None` if the version is damaged, or cannot be installed.
fn try_version(thread: &mut Thread, body: BodyRef, osr_bci: Option<u32>, index: usize) -> Option<Attempt> {
    let (entry, [needs, transcript, code, advice]) = (merapi_cache::entry()?, SAVED.rows.values()[index].pieces);
    let needs: &[Need] = bytemuck::try_cast_slice(entry.bytes(needs)?).ok()?;
    let _versions = redefinition::postpone(thread);
    // SAFETY: the needs are the entry's.
    let Some(classes) = needs.iter().map(|need| unsafe { need.met_by() }).collect::<Option<Vec<_>>>() else {
        return Some(Attempt::TooEarly);
    };
    let query = Query::new(thread, body);
    for (need, class) in needs.iter().zip(classes) {
        query.keep(thread, class);
        if need.is_for_bytecode() && redefinition::is_expected() {
            query.rely_on(class, Invariant::NotRedefined);
        }
    }
    let transcript: Transcript = entry.value(transcript)?;
    if !super::is_in_use() || !body.version().is_current() || !transcript.holds(&query) {
        return Some(Attempt::Mismatched);
    }
    let (mut machine, old_slots): SavedCode = entry.value(code)?;
    let moves: FxHashMap<u32, u32> = old_slots.into_iter().zip(root_slots(&query, &machine.referents)).collect();
    machine.move_root_slots(|old| moves[&old]);
    let label = Label::next(body, 4, osr_bci);
    if merapi_cache::is_verifying() {
        let recorder = Recorder::repeating(&query, &transcript, entry.bytes(advice)?);
        let afresh = thread.blocked(|| compiler::compile_again(&query, &recorder, label));
        if afresh.is_none_or(|afresh| merapi_cache::encode(&afresh) != merapi_cache::encode(&machine)) {
            // Other threads have run meanwhile, and may have loaded a class or set a stable field.
            if !transcript.holds(&query) {
                return Some(Attempt::Mismatched);
            }
            merapi_runtime::fatal(&format!(
                "the cache's code for {} differs from what compiling gives",
                *body.method()
            ));
        }
    }
    LEARNT.lock().installed.insert(label.id, index);
    compiler::install(thread, query, label, machine).ok().map(|_| Attempt::Installed)
}

fn root_slots(query: &Query, referents: &[Referent]) -> Vec<u32> {
    let objects =
        referents.iter().filter_map(|&it| if let Referent::Object(object) = it { Some(object) } else { None });
    objects.map(|object| merapi_backend::Environment::root_slot(query, object)).collect()
}

/// Whether a compilation that starts now should take notes.
pub(crate) fn is_recording() -> bool {
    super::is_in_use() && merapi_cache::is_recording() && LEARNT.lock().bytes < MAX_UNSAVED_BYTES
}

impl Version {
    pub fn new(label: Label, query: &Query, recorder: Recorder<'_>, machine: &MachineCode) -> Option<Self> {
        let (needs, transcript, advice) = recorder.finish(&machine.referents)?;
        Some(Self {
            method: label.body.method().address(),
            osr_bci: label.osr_bci.unwrap_or(NO_LOOP),
            needs,
            advice,
            transcript: merapi_cache::encode(&transcript).into(),
            code: merapi_cache::encode(&(machine, root_slots(query, &machine.referents))).into(),
        })
    }

    /// The compilation still keeps the version's classes loaded.
    pub fn keep(self, label: Label) {
        let mut learnt = LEARNT.lock();
        learnt.bytes += self.size();
        learnt.versions.insert(label.id, self);
        CHANGES.fetch_add(1, Relaxed);
    }

    fn size(&self) -> usize {
        self.transcript.len() + self.code.len() + self.advice.len()
    }
}

/// The code with this label was wrong about the program, and must not be saved.
pub(crate) fn condemn(label: Label) {
    let mut learnt = LEARNT.lock();
    if let Some(version) = learnt.versions.remove(&label.id) {
        learnt.bytes -= version.size();
    } else if let Some(&index) = learnt.installed.get(&label.id) {
        SAVED.fates[index].store(CONDEMNED, Relaxed);
        CHANGES.fetch_add(1, Relaxed);
    }
}

/// The addresses of these classes may pass to others.
pub(super) fn forget_unloading(classes: &[ClassRef]) {
    let dead: FxHashSet<u32> = classes.iter().map(|class| class.address()).collect();
    let learnt = &mut *LEARNT.lock();
    let doomed =
        learnt.versions.extract_if(|_, version| version.needs.iter().any(|need| dead.contains(&need.address())));
    learnt.bytes -= doomed.map(|(_, version)| version.size()).sum::<usize>();
}

/// A few methods more or less are not worth rewriting the entry for.
pub(super) fn has_news() -> bool {
    CHANGES.load(Relaxed) > SAVED.fates.len() / 16
}

pub(super) fn save(builder: &mut Builder) {
    CHANGES.store(0, Relaxed);
    let learnt = LEARNT.lock();
    let mut counts = FxHashMap::<(Key, u32), usize>::default();
    let mut has_room = |method: Key, osr_bci| {
        *counts.entry((method, osr_bci)).and_modify(|count| *count += 1).or_default() < VERSIONS_KEPT
    };
    let mut rows = Vec::new();

    let mut new: Vec<_> = learnt.versions.iter().collect();
    new.sort_unstable_by_key(|&(&id, _)| std::cmp::Reverse(id));
    for (_, version) in new.into_iter().filter(|(_, version)| has_room(version.method.into(), version.osr_bci)) {
        let pieces = [bytemuck::cast_slice(&version.needs), &*version.transcript, &*version.code, &*version.advice]
            .map(|it| builder.add(it));
        rows.push((version.method.into(), Row { osr_bci: version.osr_bci, pieces }));
    }

    let mut old: Vec<_> = SAVED.rows.rows().zip(SAVED.fates.iter().map(|fate| fate.load(Relaxed))).collect();
    old.sort_by_key(|&(_, fate)| fate != INSTALLED);
    for ((method, row), _) in
        old.into_iter().filter(|&((method, row), fate)| fate != CONDEMNED && has_room(method, row.osr_bci))
    {
        let carried = row.pieces.map(|piece| builder.carry_over(merapi_cache::entry()?, piece));
        if let [Some(needs), Some(transcript), Some(code), Some(advice)] = carried {
            rows.push((method, Row { pieces: [needs, transcript, code, advice], ..row }));
        }
    }
    Table::write(builder, &super::section_name(SECTION), rows);
}

pub(super) fn log() {
    let count = |is_counted: fn(u8) -> bool| SAVED.fates.iter().filter(|fate| is_counted(fate.load(Relaxed))).count();
    log::info!(
        [Aot],
        "Code: {} of {} saved versions {}installed, {} of those then deoptimised, {} with a precondition that did not hold, {} new",
        count(|fate| fate >= INSTALLED),
        SAVED.fates.len(),
        if merapi_cache::is_verifying() { "verified and " } else { "" },
        count(|fate| fate == CONDEMNED),
        count(|fate| (1..=MAX_REPLAYS).contains(&fate)),
        LEARNT.lock().versions.len(),
    );
}
