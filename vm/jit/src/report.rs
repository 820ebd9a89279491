//! Logs and totals: `PrintCompilation`, `PrintInlining`, `PrintEscapeAnalysis`, `PrintAssembly`, `CITime` and
//! `PrintCodeCache`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::time::{Duration, Instant};

use merapi_backend::tables::{Stop, StopKind};
use merapi_flags::{flag, log};
use merapi_optimizer::Compiled;
use merapi_optimizer::ir::Reason;
use merapi_optimizer::vm::Site;
use merapi_runtime::{BodyRef, Class, Method, code_cache};
use parking_lot::Mutex;

use crate::code::{Code, Label};
use crate::frames::body_of;
use crate::settings::{SETTINGS, is_on};
use crate::x64::listing;

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Optimizer,
    Backend,
    Install,
}

#[derive(Clone, Copy)]
struct LevelTotals {
    methods: usize,
    loops: usize,
    bytecode: usize,
    code: usize,
    tables: usize,
    time: Duration,
}

struct Totals {
    levels: [LevelTotals; 5],
    phases: [Duration; 3],
    failures: [u32; Reason::ALL.len()],
    invalidations: u32,
    skipped: BTreeMap<String, u32>,
    times_full: u32,
    last_compiled: Latest,
    last_skipped: Latest,
}

/// A compilation as `jstat` names it. The text outlives the class.
struct Latest {
    name: Vec<u8>,
    bytecode_size: usize,
    kind: u8,
}

impl Latest {
    const NONE: Latest = Latest { name: Vec::new(), bytecode_size: 0, kind: 0 };

    fn set(&mut self, label: &Label) {
        let method = label.body.method();
        self.name.clear();
        [method.class().name(), b" ", method.name()].iter().for_each(|part| self.name.extend_from_slice(part));
        (self.bytecode_size, self.kind) = (label.body.bytecode().len(), 1 + u8::from(label.osr_bci.is_some()));
    }
}

static TOTALS: Mutex<Totals> = Mutex::new(Totals {
    levels: [LevelTotals { methods: 0, loops: 0, bytecode: 0, code: 0, tables: 0, time: Duration::ZERO }; 5],
    phases: [Duration::ZERO; 3],
    failures: [0; Reason::ALL.len()],
    invalidations: 0,
    skipped: BTreeMap::new(),
    times_full: 0,
    last_compiled: Latest::NONE,
    last_skipped: Latest::NONE,
});

pub(crate) fn print(text: &str) {
    merapi_runtime::options().report_stream().write(text);
}

pub(crate) fn name_and_size(method: &Method, osr_bci: Option<u32>) -> String {
    let start = osr_bci.map_or(String::new(), |bci| format!(" @ {bci}"));
    match method.declared_code() {
        Some(code) => format!("{method}{start} ({} bytes)", code.bytecode().len()),
        None => format!("{method} (0 bytes)"),
    }
}

/// The marks are `%`, `s`, `!`, `b` and `n`.
fn columns(id: u32, marks: [bool; 5], level: u8, name: &str, suffix: &str) -> String {
    let marks: String = "%s!bn".chars().zip(marks).map(|(mark, applies)| if applies { mark } else { ' ' }).collect();
    let level = if SETTINGS.is_tiered { format!("{level} ") } else { String::new() };
    format!("{:7} {id:4} {marks} {level}      {name}{suffix}\n", log::uptime().as_millis())
}

fn line(label: &Label, suffix: &str) -> String {
    let (method, catches) = (label.body.method(), label.body.code().handlers().len() != 0);
    let is_awaited = SETTINGS.is_blocking && suffix.is_empty();
    let marks = [label.osr_bci.is_some(), method.access().is_synchronized(), catches, is_awaited, false];
    columns(label.id, marks, label.level, &name_and_size(&method, label.osr_bci), suffix)
}

pub(crate) fn wrapper(method: &Method) {
    if is_on(flag::PrintCompilation) {
        let marks = [false, method.access().is_synchronized(), false, false, true];
        let suffix = if method.is_static() { "   (static)" } else { "   " };
        print(&columns(Label::next_id(), marks, 0, &format!("{method} (native)"), suffix));
    }
}

/// Without tiers, baseline code is the interpreter's way to profile, and not a compilation.
pub(crate) fn event(label: &Label, suffix: &str) {
    if is_on(flag::PrintCompilation) && (SETTINGS.is_tiered || matches!(label.level, 1 | 4)) {
        print(&line(label, suffix));
    }
}

pub(crate) fn skipped(label: &Label, reason: &str) {
    event(label, &format!("   COMPILE SKIPPED: {reason}"));
    let mut totals = TOTALS.lock();
    totals.last_skipped.set(label);
    *totals.skipped.entry(reason.to_owned()).or_default() += 1;
}

pub(crate) fn compiled(code: &Code, bytecode_size: usize, time: Duration) {
    let mut all = TOTALS.lock();
    all.last_compiled.set(code);
    let totals = &mut all.levels[usize::from(code.level)];
    *(if code.osr_bci.is_some() { &mut totals.loops } else { &mut totals.methods }) += 1;
    totals.bytecode += bytecode_size;
    totals.code += code.blob.size();
    totals.tables += code.optimized.as_ref().map_or(0, |optimized| optimized.tables.size());
    totals.time += time;
}

pub(crate) fn timed<T>(phase: Phase, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    TOTALS.lock().phases[phase as usize] += start.elapsed();
    result
}

pub(crate) fn failed(label: &Label, reason: Reason, culprit: BodyRef, bci: u16) {
    TOTALS.lock().failures[reason as usize] += 1;
    if is_on(flag::PrintDeoptimization) {
        print(&line(label, &format!("   deoptimized: {} in {} @ {bci}", reason.name(), *culprit.method())));
    }
}

pub(crate) fn invalidated() {
    TOTALS.lock().invalidations += 1;
}

pub(crate) fn code_cache_full() {
    TOTALS.lock().times_full += 1;
}

/// What the optimiser inlined, and which allocations it removed.
pub(crate) fn decisions(compiled: &Compiled) {
    let mut text = String::new();
    for decision in compiled.inlining.iter().filter(|_| is_on(flag::PrintInlining)) {
        // SAFETY: the compilation keeps what it has seen loaded.
        let callee = name_and_size(unsafe { Method::at(decision.callee.0) }.get(), None);
        let (indent, verdict) =
            (30 + 2 * decision.depth as usize, if decision.inlined { "" } else { "failed to inline: " });
        let _ = writeln!(text, "{:indent$}@ {}   {callee}   {verdict}{}", "", decision.bci, decision.reason);
    }
    let place = |site: Site| format!("{} @ {}", *body_of(site.method).method(), site.bci);
    for decision in compiled.escapes.iter().filter(|_| is_on(flag::PrintEscapeAnalysis)) {
        // SAFETY: the compilation keeps what it has seen loaded.
        let class = unsafe { Class::at(decision.class.0) };
        let escapes: Vec<_> = decision.escapes.iter().map(|&(site, how)| format!("{how} in {}", place(site))).collect();
        let fate = if escapes.is_empty() { "removed".to_owned() } else { format!("escapes: {}", escapes.join("; ")) };
        let _ = writeln!(text, "{:30}new {} in {}   {fate}", "", *class, place(decision.allocation));
    }
    print(&text);
}

pub(crate) fn profiler_name(label: &Label) -> String {
    let start = label.osr_bci.map_or(String::new(), |bci| format!(" @ {bci}"));
    format!("{}{start} [level {}]", *label.body.method(), label.level)
}

pub(crate) fn assembly(code: &Code) {
    let start = code.blob.start();
    // SAFETY: the blob holds these bytes, which no longer change.
    let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, code.blob.size()) };
    let note = |end: usize| {
        let tables = &code.optimized.as_ref()?.tables;
        let stop: &Stop = tables.stop_at((end - start) as u32)?;
        let (scope, _) = tables.scopes(stop).next()?;
        Some(match stop.kind {
            StopKind::Exit { reason, method, bci } => {
                format!("{} in {} @ {bci}", reason.name(), *body_of(method).method())
            }
            _ => format!("{} @ {}", *body_of(scope.method).method(), scope.bci),
        })
    };
    print(&format!("Machine code of {}:\n{}", profiler_name(code), listing::disassemble(bytes, start, note)));
}

/// How many methods and loops have been compiled, at any level, and how long that took.
pub fn totals() -> (u64, Duration) {
    let levels = TOTALS.lock().levels;
    (levels.iter().map(|it| (it.methods + it.loops) as u64).sum(), levels.iter().map(|it| it.time).sum())
}

/// How many compilations were given up, and how many were invalidated.
pub fn setbacks() -> (u64, u64) {
    let totals = TOTALS.lock();
    (totals.skipped.values().sum::<u32>().into(), totals.invalidations.into())
}

/// The name, the bytecode's size and the kind of the last compilation, and of the last one given up.
pub fn latest() -> [(String, usize, u8); 2] {
    let totals = TOTALS.lock();
    [&totals.last_compiled, &totals.last_skipped]
        .map(|it| (String::from_utf8_lossy(&it.name).into_owned(), it.bytecode_size, it.kind))
}

fn times(totals: &Totals) -> String {
    let mut text =
        "\nCompiler times\n  level  methods   loops  bytecode KB   code KB  tables KB   seconds     KB/s\n".to_owned();
    for (level, it) in totals.levels.iter().enumerate().skip(1) {
        let [bytecode, code, tables] = [it.bytecode, it.code, it.tables].map(|bytes| bytes as f64 / 1024.0);
        let (methods, loops, seconds) = (it.methods, it.loops, it.time.as_secs_f64());
        let speed = if seconds > 0.0 { bytecode / seconds } else { 0.0 };
        let _ = writeln!(
            text,
            "  {level:5} {methods:8} {loops:7} {bytecode:12.1} {code:9.1} {tables:10.1} {seconds:9.3} {speed:8.0}"
        );
    }
    let [optimizer, backend, install] = totals.phases.map(|time| time.as_secs_f64());
    let _ = writeln!(
        text,
        "  levels 1 and 4: optimiser {optimizer:.3} s, back end {backend:.3} s, installing {install:.3} s"
    );
    for (reason, count) in Reason::ALL.iter().zip(totals.failures).filter(|&(_, count)| count != 0) {
        let _ = writeln!(text, "  deoptimized for {}: {count}", reason.name());
    }
    let _ = writeln!(text, "  invalidated by a new class or call site target: {}", totals.invalidations);
    for (reason, count) in &totals.skipped {
        let _ = writeln!(text, "  skipped ({reason}): {count}");
    }
    text
}

pub(crate) fn print_summaries() {
    let totals = TOTALS.lock();
    if is_on(flag::CITime) {
        print(&times(&totals));
    }
    if is_on(flag::PrintCodeCache) {
        let usage = code_cache::usage();
        print(&format!("{usage}\n total_blobs={}\n full_count={}\n", usage.blobs, totals.times_full));
    }
}
