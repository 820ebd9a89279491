//! All compiled code: what each method has now, and what is waiting to be freed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use merapi_baseline::profile::Profile;
use merapi_optimizer::ir::Reason;
use merapi_runtime::code_cache::CodeBlob;
use merapi_runtime::{BodyRef, Thread, code_cache, debugging};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::code::{Code, Label};
use crate::counters::{Counts, History, increment};
use crate::invariants::Reliances;
use crate::settings::SETTINGS;
use crate::{report, saved};

pub(crate) struct Registry {
    /// The code that calls and loops can enter. Every body that has a profile is a key.
    current: FxHashMap<BodyRef, SmallVec<Arc<Code>, 1>>,
    /// Code that can no longer be entered, though frames may still run it.
    retired: Vec<Arc<Code>>,
    pub retired_bytes: usize,
    pub reliances: Reliances,
}

/// Only a running thread takes this lock, and never across a safepoint.
pub(crate) static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    current: FxHashMap::with_hasher(FxBuildHasher),
    retired: Vec::new(),
    retired_bytes: 0,
    reliances: Reliances::new(),
});

/// Gives the body baseline code if it has none. Fails if the code cache is full.
pub(crate) fn ensure_baseline(thread: &Thread, body: BodyRef) -> bool {
    provide_baseline(body, || saved::baseline::restore(thread, body).or_else(|| saved::baseline::compile(thread, body)))
}

/// The same, but fails rather than compile.
pub(crate) fn restore_baseline(thread: &Thread, body: BodyRef) -> bool {
    provide_baseline(body, || saved::baseline::restore(thread, body))
}

fn provide_baseline(body: BodyRef, make: impl FnOnce() -> Option<&'static CodeBlob>) -> bool {
    if REGISTRY.lock().baseline(body).is_some() {
        return true;
    }
    let (start, level) = (Instant::now(), SETTINGS.baseline_level);
    let blob = make();
    let mut registry = REGISTRY.lock();
    registry.note_profiled(body);
    let Some(blob) = blob else { return false };
    let code = Code { label: Label::next(body, level as u8, None), blob, entry: blob.start(), optimized: None };
    report::event(&code, "");
    report::compiled(&code, body.bytecode().len(), start.elapsed());
    if registry.baseline(body).is_some() {
        // SAFETY: another thread was first, so nothing knows of this code.
        unsafe { code.free() };
    } else {
        registry.add(Arc::new(code));
    }
    true
}

/// For a perf map that was asked for late.
pub fn name_all_for_profilers(_running: &Thread) {
    for code in REGISTRY.lock().current.values().flatten() {
        code_cache::name_for_profilers(code.blob.start(), code.blob.size(), || report::profiler_name(code));
    }
}

impl Registry {
    fn versions(&self, body: BodyRef) -> impl Iterator<Item = &Arc<Code>> {
        self.current.get(&body).into_iter().flatten()
    }

    pub fn baseline(&self, body: BodyRef) -> Option<&Arc<Code>> {
        self.versions(body).find(|code| code.optimized.is_none())
    }

    pub fn optimized(&self, body: BodyRef) -> impl Iterator<Item = &Arc<Code>> {
        self.versions(body).filter(|code| code.optimized.is_some())
    }

    /// Every body that has a profile or a failed speculation.
    pub fn profiled(&self) -> impl Iterator<Item = BodyRef> {
        self.current.keys().copied()
    }

    pub fn note_profiled(&mut self, body: BodyRef) {
        self.current.entry(body).or_default();
    }

    pub fn all_current(&self) -> impl Iterator<Item = &Arc<Code>> {
        self.current.values().flatten()
    }

    pub fn add(&mut self, code: Arc<Code>) {
        if code.optimized.is_some() && debugging::is_engaged() {
            return self.retired.push(code);
        }
        let (body, replaces_baseline) = (code.body, code.optimized.is_some() && code.osr_bci.is_none());
        self.current.entry(body).or_default().push(code);
        self.choose_entry(body);
        // Baseline code is quicker to make again than it is worth keeping.
        if let Some(baseline) = self.baseline(body).filter(|_| replaces_baseline) {
            self.retire(baseline.label);
        }
    }

    fn choose_entry(&self, body: BodyRef) {
        if !body.version().is_current() {
            return;
        }
        let optimized = self.optimized(body).find(|code| code.osr_bci.is_none());
        let size = optimized.filter(|code| code.level == 4).map_or(0, |code| code.blob.size());
        History::of(body).optimized_size.store(size as u32, Relaxed);
        match optimized.or(self.baseline(body)) {
            Some(code) => merapi_baseline::set_entry(body.method(), code.entry),
            None => merapi_baseline::reset_entry(body.method()),
        }
    }

    /// Stops all entry into the code, and says whether any was possible until now.
    pub fn retire(&mut self, label: Label) -> bool {
        let Some(versions) = self.current.get_mut(&label.body) else { return false };
        let Some(index) = versions.iter().position(|code| code.id == label.id) else { return false };
        let code = versions.remove(index);
        self.choose_entry(label.body);
        report::event(&code, "   made not entrant");
        self.retired_bytes += code.blob.size();
        self.retired.push(code);
        true
    }

    /// Retires optimised code, and lets its method run for a while in baseline code, whose profile then learns what
    /// has changed.
    pub fn discard(&mut self, label: Label) -> bool {
        let was_current = self.retire(label);
        if was_current {
            let (history, thresholds) = (History::of(label.body), &SETTINGS.to_top_level);
            // At first it has a head start. Each discard halves that, so that a changing method settles first.
            let head_start =
                |threshold: u32| (threshold - threshold / 4).unbounded_shr(history.discards.load(Relaxed).into());
            let invocations = head_start(thresholds.invocations).min(thresholds.invocations.saturating_sub(1));
            history.was_looked_up.store(false, Relaxed);
            history.restart(label.body, Counts { invocations, back_edges: 0 });
        }
        was_current
    }

    /// Records that a speculation at `bci` of `culprit` was wrong, and discards the code that made it.
    pub fn record_failure(&mut self, label: Label, culprit: BodyRef, bci: u16, reason: Reason) {
        self.note_profiled(culprit);
        History::of(culprit).record_failure(culprit, bci, reason);
        saved::code::condemn(label);
        if self.discard(label) {
            increment(&History::of(label.body).discards);
        }
    }

    /// Makes continuations abandon the retired code that `is_invalid` accepts, when they next run.
    pub fn invalidate_frozen_frames(&self, is_invalid: impl Fn(&Code) -> bool) {
        let frozen = self.retired.iter().filter(|code| code.blob.may_have_frozen_frames());
        frozen.filter(|code| is_invalid(code)).for_each(|code| code.blob.invalidate());
    }

    pub fn has_retired_optimized_code(&self) -> bool {
        self.retired.iter().any(|code| code.optimized.is_some())
    }

    /// Frees the retired code that `is_free` accepts.
    ///
    /// # Safety
    /// All other threads are stopped, and none has a frame of such code.
    pub unsafe fn free_retired(&mut self, is_free: impl Fn(&Code) -> bool) {
        self.reliances.retain(|code| {
            !(is_free(code) && self.current.get(&code.body).into_iter().flatten().all(|it| it.id != code.id))
        });
        for code in self.retired.extract_if(.., |code| is_free(code)) {
            report::event(&code, "   made zombie");
            // SAFETY: the caller's contract, and retired code has no entry.
            unsafe { code.free() };
        }
        self.retired_bytes = 0;
    }

    /// Drops every mention of the classes that are being unloaded.
    ///
    /// # Safety
    /// All other threads are stopped.
    pub unsafe fn forget_unloading(&mut self) {
        let doomed: Vec<_> =
            self.all_current().filter(|code| code.names_unloading_class()).map(|code| code.label).collect();
        doomed.into_iter().for_each(|label| _ = self.discard(label));
        // SAFETY: a frame keeps the classes that its code names loaded.
        unsafe { self.free_retired(Code::names_unloading_class) };
        self.reliances.forget_unloading();
        self.current.retain(|body, _| !body.class().is_unloading());
        for profile in self.current.keys().filter_map(|&body| Profile::of(body)) {
            profile.forget_classes(|class| class.is_unloading());
        }
    }
}
