//! The tiering policy: what happens when a body's countdown runs out.
//!
//! Baseline code takes microseconds to make, so the thread that asks makes it at once. Optimised code is queued.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use merapi_baseline::{Decision, Level, Tiering};
use merapi_flags::{CompileCommands, log};
use merapi_optimizer::Pass;
use merapi_optimizer::ir::{Effect, Helper, Routine};
use merapi_runtime::loading::redefinition;
use merapi_runtime::{BodyRef, MethodRef, Thread};

use crate::counters::{Counts, History};
use crate::registry::{self, REGISTRY};
use crate::saved::{self, code::Attempt};
use crate::settings::{SETTINGS, command};
use crate::{queue, report, routines, sweeper};

/// How often a loop asks while its replacement may be ready. A prime, so that every header of a nest gets its turn.
const REPLACEMENT_INTERVAL: u32 = 251;
/// How often a method asks while it waits for a compiler or for room in the code cache.
const WAITING_INTERVAL: u32 = 4093;
/// Saved code is tried at least every 1024 calls.
const MAX_PATIENCE: u8 = 40;
const HALF_LIFE_SECONDS: u64 = 30;
const NEVER: Counts = Counts { invocations: u32::MAX, back_edges: u32::MAX };

pub(crate) struct Policy;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Invocation,
    /// With the loop's header, if optimised code could start there.
    BackEdge(Option<u32>),
}

impl Tiering for Policy {
    fn on_invocation(&self, thread: &mut Thread, body: BodyRef, level: Level) -> Decision {
        decide(thread, body, level, Event::Invocation)
    }

    /// One call can do so much work that no caller ever gets hot. The library checks a native method's arguments first,
    /// so its routine never refuses them.
    fn substitute(&self, method: MethodRef) -> Option<usize> {
        let is_wanted =
            |routine: &Routine| routine.effect == Effect::Reads && SETTINGS.optimizer.runs(Pass::Intrinsics);
        routines::of(&method).filter(is_wanted).map(|routine| routines::address(Helper::Routine(routine)))
    }

    fn on_wrapper(&self, method: MethodRef) {
        report::wrapper(&method);
    }

    fn on_back_edge(
        &self,
        thread: &mut Thread,
        body: BodyRef,
        level: Level,
        header: u32,
        stack_is_empty: bool,
    ) -> Decision {
        let start = (stack_is_empty && SETTINGS.replaces_on_stack).then_some(header);
        decide(thread, body, level, Event::BackEdge(start))
    }
}

fn decayed(history: &History, mut counts: Counts, uptime: Duration) -> Counts {
    let now = (uptime.as_secs() / HALF_LIFE_SECONDS) as u8;
    let half_lives = now.wrapping_sub(history.last_decay.swap(now, Relaxed));
    if half_lives != 0 {
        counts.invocations = counts.invocations.unbounded_shr(half_lives.into()).max(1);
    }
    counts
}

fn decide(thread: &mut Thread, body: BodyRef, level: Level, event: Event) -> Decision {
    let history = History::of(body);
    if !history.was_looked_up.swap(true, Relaxed) {
        history.awaits_saved_code.store(saved::code::exists(body), Relaxed);
        history.has_saved_baseline.store(saved::baseline::exists(body), Relaxed);
        history.patience.store(0, Relaxed);
    }
    if !history.awaits_saved_code.load(Relaxed) {
        return follow_thresholds(thread, body, level, event);
    }
    let osr_bci = if let Event::BackEdge(start) = event { start } else { None };
    let has_code = |osr_bci| REGISTRY.lock().optimized(body).any(|code| code.osr_bci == osr_bci);
    let mut restore =
        |osr_bci| if has_code(osr_bci) { Attempt::Exhausted } else { saved::code::restore(thread, body, osr_bci) };
    let whole = restore(None);
    let attempt = if osr_bci.is_some() { whole.max(restore(osr_bci)) } else { whole };
    if attempt == Attempt::Installed {
        history.is_warm.store(true, Relaxed);
    }
    let step = match attempt {
        Attempt::Mismatched => 4,
        Attempt::Installed => 0,
        _ => 1,
    };
    let patience = history.patience.load(Relaxed).saturating_add(step).min(MAX_PATIENCE);
    history.patience.store(patience, Relaxed);
    let calls = 1 << (patience / 4);
    // The call that is under way needs no baseline code unless it loops.
    let decision = if whole == Attempt::Installed && event == Event::Invocation {
        history.set_counts(body, history.counts(body), NEVER);
        Decision::Continue
    } else {
        follow_thresholds(thread, body, level, event)
    };
    let invocations = if whole == Attempt::Exhausted { u32::MAX } else { calls };
    history.ask_within(body, Counts { invocations, back_edges: calls * REPLACEMENT_INTERVAL });
    decision
}

fn follow_thresholds(thread: &mut Thread, body: BodyRef, level: Level, event: Event) -> Decision {
    let (settings, history) = (&*SETTINGS, History::of(body));
    let mut counts = history.counts(body);
    if settings.counters_decay {
        counts = decayed(history, counts, log::uptime());
    }
    if !history.is_warm.load(Relaxed) {
        let thresholds = &settings.to_baseline;
        let has_saved = history.has_saved_baseline.load(Relaxed);
        // A first call does what later ones never do, so it stays out of the profile.
        let is_restored = || has_saved && counts.invocations > 1 && registry::restore_baseline(thread, body);
        if !thresholds.are_met_by_calls(counts) && counts.back_edges < thresholds.back_edges && !is_restored() {
            let mut until_next = thresholds.distance_from(counts);
            until_next.back_edges = until_next.back_edges.min(thresholds.back_edges - counts.back_edges);
            if has_saved {
                until_next.invocations = until_next.invocations.min(counts.invocations.saturating_pow(2));
            }
            history.set_counts(body, counts, until_next);
            return Decision::Continue;
        }
        if command(&body.method(), CompileCommands::is_excluded) {
            history.set_counts(body, counts, NEVER);
            return Decision::Continue;
        }
        history.is_warm.store(true, Relaxed);
        history
            .is_not_optimizable
            .fetch_or(settings.top_level.is_none() || body.method().needs_template_frame(), Relaxed);
        if settings.is_tiered {
            counts = Counts::default();
        }
    }

    // Older baseline code may have inlined a method that has been redefined since.
    let may_switch = level == Level::Interpreted || redefinition::is_expected();
    let has_baseline = !may_switch || registry::ensure_baseline(thread, body);
    if !has_baseline {
        sweeper::make_room(thread);
    }
    let until_next = match (history.is_not_optimizable.load(Relaxed), has_baseline) {
        (_, false) => Counts { invocations: WAITING_INTERVAL, back_edges: WAITING_INTERVAL },
        // Other frames of the method may still be in the interpreter.
        (true, true) => Counts { invocations: u32::MAX, back_edges: WAITING_INTERVAL * WAITING_INTERVAL },
        (false, true) => consider_optimizing(thread, body, history, counts, event),
    };
    history.set_counts(body, counts, until_next);

    // Code can be freed at any safepoint, so it is looked up last.
    let registry = REGISTRY.lock();
    if let Event::BackEdge(start @ Some(_)) = event
        && let Some(code) = registry.optimized(body).find(|code| code.osr_bci == start)
    {
        return Decision::Replace(code.entry);
    }
    let baseline = registry.baseline(body).filter(|_| may_switch);
    baseline.map_or(Decision::Continue, |code| Decision::Switch(code.blob))
}

/// Queues what has become hot, and says when to ask again.
fn consider_optimizing(thread: &mut Thread, body: BodyRef, history: &History, counts: Counts, event: Event) -> Counts {
    let thresholds = &SETTINGS.to_top_level;
    let (mut has_code, mut has_loop, mut has_this_loop) = (false, false, false);
    for code in REGISTRY.lock().optimized(body) {
        has_code |= code.osr_bci.is_none();
        has_loop |= code.osr_bci.is_some();
        has_this_loop |= code.osr_bci.is_some() && event == Event::BackEdge(code.osr_bci);
    }
    // A method whose loop was worth compiling is worth compiling whole once it is called again.
    let is_hot = thresholds.are_met_by_calls(counts) || has_loop && event == Event::Invocation;
    if is_hot && !has_code && !history.is_queued.swap(true, Relaxed) {
        queue::submit(thread, body, None);
    }
    let loop_due = history.back_edges_at_replacement.load(Relaxed).saturating_add(thresholds.back_edges);
    if let Event::BackEdge(start @ Some(_)) = event
        && counts.back_edges >= loop_due
        && !has_this_loop
        && !history.is_loop_queued.swap(true, Relaxed)
    {
        queue::submit(thread, body, start);
        has_loop = true;
    }

    let mut until_next = match is_hot || has_code {
        true => Counts { invocations: WAITING_INTERVAL, back_edges: u32::MAX },
        false if has_loop => Counts::default(),
        false => thresholds.distance_from(counts),
    };
    until_next.back_edges = match loop_due.checked_sub(counts.back_edges) {
        Some(distance) if !has_loop => until_next.back_edges.min(distance),
        _ => REPLACEMENT_INTERVAL,
    };
    until_next
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn call_counts_halve_every_half_life() {
        let (history, counts) = (History::default(), Counts { invocations: 800, back_edges: 50 });
        let at = |seconds| decayed(&history, counts, Duration::from_secs(seconds));
        assert_eq!([29, 30, 59, 120].map(|seconds| at(seconds).invocations), [800, 400, 800, 100]);
        assert_eq!(at(600).back_edges, 50);
    }
}
