//! A compiler thread: from a queued method to installed code.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use cranelift_codegen::isa::OwnedTargetIsa;
use merapi_backend::{Backend, Entry, MachineCode};
use merapi_flags::{CompileCommands, flag};
use merapi_optimizer::ir::FrameState;
use merapi_optimizer::vm::{MethodId, Vm};
use merapi_optimizer::{Level, Pass, Request};
use merapi_runtime::loading::redefinition;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Thread, code_cache};

use crate::code::{Code, Label, Optimized};
use crate::counters::{Counts, History};
use crate::frames::{FORMAT, body_of};
use crate::query::Query;
use crate::queue::{self, Task};
use crate::registry::REGISTRY;
use crate::report::{self, Phase};
use crate::saved::{self, code::Version, transcript::Recorder};
use crate::settings::{SETTINGS, command, is_on};
use crate::{deoptimization, install, pages, sweeper};

/// After this many failed speculations a method is compiled without those that are only a matter of speed.
const DISCARDS_WITH_SPECULATION: u8 = 30;
/// After this many it stays in baseline code.
const MAX_DISCARDS: u8 = 100;
/// An idle compiler thread gives its buffers back after this long.
const IDLE_TIME: Duration = Duration::from_millis(500);

/// Why there is no new code.
pub(crate) enum Setback {
    /// Trying again would not help.
    Bailout(String),
    CodeCacheFull,
    /// Something that the code relies on changed while it was being compiled.
    Outdated,
}

static ISA: LazyLock<OwnedTargetIsa> = LazyLock::new(|| {
    let isa = merapi_backend::native_isa(SETTINGS.optimizer.verify);
    isa.unwrap_or_else(|error| merapi_runtime::fatal(&format!("cannot compile for this machine: {error}")))
});

pub(crate) fn run(thread: &mut Thread) {
    static STRESS: Once = Once::new();
    if is_on(flag::DeoptimizeALot) {
        STRESS.call_once(|| {
            let spawned = lifecycle::spawn_internal("DeoptimizeALot", 1 << 20, deoptimization::deoptimize_a_lot);
            spawned.unwrap_or_else(|error| merapi_runtime::fatal(&format!("cannot start a thread: {error}")));
        });
    }
    let mut backend = None;
    loop {
        match queue::take(thread, backend.is_some().then_some(IDLE_TIME)) {
            Some(task) => {
                thread.scope(|thread| serve(thread, backend.get_or_insert_with(|| Backend::new(ISA.clone())), task))
            }
            None => {
                backend = None;
                // SAFETY: this only returns free memory to the system.
                thread.blocked(|| unsafe { libc::malloc_trim(0) });
            }
        }
        sweeper::sweep_if_due(thread);
        thread.blocked(pages::merge_used);
    }
}

fn serve(thread: &mut Thread, backend: &mut Backend, task: Task) {
    let (body, history) = (task.body, History::of(task.body));
    // It keeps the class loaded, which nothing else does while this thread waits for a redefinition.
    let query = Query::new(thread, body);
    let _versions = redefinition::postpone(thread);
    if !body.version().is_current() {
        return history.is_not_optimizable.store(true, Relaxed);
    }
    let level = SETTINGS.top_level.unwrap_or(Level::Full);
    let label = Label::next(body, if level == Level::Quick { 1 } else { 4 }, task.osr_bci);
    report::event(&label, "");
    let start = Instant::now();
    let compiled = thread.blocked(|| {
        let recorder = saved::code::is_recording().then(|| Recorder::new(&query));
        let (code, bytecode_size) = compile(&query, recorder.as_ref(), backend, label, level)?;
        let version = recorder.and_then(|recorder| Version::new(label, &query, recorder, &code));
        Ok((code, bytecode_size, version))
    });
    let installed = compiled.and_then(|(code, bytecode_size, version)| {
        let code = report::timed(Phase::Install, || install(thread, query, label, code))?;
        version.into_iter().for_each(|version| version.keep(label));
        report::compiled(&code, bytecode_size, start.elapsed());
        Ok(())
    });
    match installed {
        Ok(()) if task.osr_bci.is_some() => {
            history.back_edges_at_replacement.store(history.counts(body).back_edges, Relaxed)
        }
        Ok(()) => {}
        Err(Setback::Outdated) => report::skipped(&label, "the class hierarchy or a call site changed"),
        Err(Setback::Bailout(reason)) => {
            report::skipped(&label, &reason);
            history.is_not_optimizable.store(true, Relaxed);
        }
        Err(Setback::CodeCacheFull) => {
            report::skipped(&label, "code cache is full");
            history.restart(body, Counts::default());
            sweeper::make_room(thread);
        }
    }
}

/// Repeats the compilation of saved code.
pub(crate) fn compile_again(query: &Query, recorder: &Recorder, label: Label) -> Option<MachineCode> {
    compile(query, Some(recorder), &mut Backend::new(ISA.clone()), label, Level::Full).ok().map(|(code, _)| code)
}

/// Returns the code, and how many bytes of bytecode went into it.
fn compile(
    query: &Query,
    recorder: Option<&Recorder>,
    backend: &mut Backend,
    label: Label,
    level: Level,
) -> Result<(MachineCode, usize), Setback> {
    let mut options = SETTINGS.optimizer.clone();
    let discards = || History::of(label.body).discards.load(Relaxed);
    match recorder.map_or_else(discards, |recorder| recorder.advised(discards)) {
        MAX_DISCARDS.. => return Err(Setback::Bailout("deoptimised too often".to_owned())),
        DISCARDS_WITH_SPECULATION.. => options.disabled.push(Pass::Speculate),
        _ => {}
    }
    let request = Request { method: MethodId(label.body.method().address()), osr_bci: label.osr_bci, level };
    let vm: &dyn Vm = recorder.map_or(query, |recorder| recorder);
    let compiled = report::timed(Phase::Optimizer, || merapi_optimizer::compile(vm, request, &options));
    let compiled = compiled.map_err(|bailout| Setback::Bailout(bailout.name().to_owned()))?;
    report::decisions(&compiled);
    let can_deoptimize = |state: &FrameState| {
        let frames =
            std::iter::once(state).chain(state.outer.into_iter().flat_map(|outer| compiled.graph.frames(outer)));
        merapi_baseline::can_rebuild(frames.map(|state| body_of(state.site.method)))
    };
    if !compiled.graph.states.iter().all(can_deoptimize) {
        return Err(Setback::Bailout("its interpreter frames are too large".to_owned()));
    }
    if is_on(flag::PrintOptimizerIR) {
        report::print(&format!("{}\n", compiled.graph.display(query)));
    }
    let entry = if label.osr_bci.is_some() { Entry::OnStackReplacement } else { Entry::Call };
    let code = report::timed(Phase::Backend, || backend.compile(&compiled.graph, entry, query));
    if let (Err(merapi_backend::Error::Cranelift(message)), true) = (&code, options.verify) {
        panic!("{message}\n{}\n{}", compiled.graph.display(query), backend.last_function());
    }
    let code = code.map_err(|error| Setback::Bailout(error.to_string()))?;
    Ok((code, compiled.bytecode_size as usize))
}

pub(crate) fn install(thread: &Thread, query: Query, label: Label, machine: MachineCode) -> Result<Arc<Code>, Setback> {
    let method = label.body.method();
    let (classes, constants, assumptions) = query.finish(thread, &machine.referents);
    let blob = code_cache::allocate(machine.bytes.len(), &FORMAT.0).ok_or(Setback::CodeCacheFull)?;
    let name = report::profiler_name(&label);
    let linked = install::link(&ISA, &machine, method, &name, blob);
    let optimized = Some(Box::new(Optimized { tables: machine.tables, classes, _constants: constants }));
    let code = Arc::new(Code { label, blob, entry: blob.start() + machine.entry_offset as usize, optimized });
    blob.data.store(Arc::as_ptr(&code) as usize, Release);

    // Whoever breaks an invariant takes this lock afterwards, and so finds the code if this check missed the change.
    let mut registry = REGISTRY.lock();
    let accepted = linked
        .map_err(|error| Setback::Bailout(error.to_string()))
        .and_then(|()| assumptions.register(thread, &mut registry.reliances, &code).ok_or(Setback::Outdated));
    if let Err(setback) = accepted {
        // SAFETY: nothing knows of the code.
        unsafe { code.free() };
        return Err(setback);
    }
    code_cache::name_for_profilers(blob.start(), blob.size(), || name);
    if is_on(flag::PrintAssembly) || command(&method, CompileCommands::prints) {
        report::assembly(&code);
    }
    registry.add(code.clone());
    Ok(code)
}
