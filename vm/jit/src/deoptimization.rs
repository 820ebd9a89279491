//! Turns a frame of optimised code into the interpreter frames that it stands for.

use std::time::Duration;

use merapi_backend::tables::{Scope, Source, Stop, StopKind, Tables};
use merapi_baseline::{Continuation, FrameImage, rebuild_frames};
use merapi_classfile::Instruction;
use merapi_classfile::analysis::open_blocks;
use merapi_flags::flag;
use merapi_layout::thread::Resume;
use merapi_optimizer::ir::{self, Reason, Type};
use merapi_optimizer::vm::MethodId;
use merapi_runtime::safepoint::stop_the_world;
use merapi_runtime::{JavaResult, JavaThread, Thread, calls, monitor, options};

use crate::frames::{self, OptimizedFrame, body_of};
use crate::materialization::{Materialized, Word, read};
use crate::registry::REGISTRY;
use crate::report;

/// How the frame's last call ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// It left nothing that the interpreter needs.
    Interrupted,
    Returned(Word),
    /// With the thread's exception.
    Threw,
}

/// Says where the thread goes on. If the heap has no room for the frame's objects, nothing is changed.
pub(crate) fn deoptimize(thread: &mut Thread, frame: &OptimizedFrame, outcome: Outcome) -> JavaResult<Resume> {
    let (tables, stop) = (&frame.optimized.tables, frame.stop.expect("only a frame at a stop deoptimises"));
    let mut scopes: Vec<_> = tables.scopes(stop).collect();
    scopes.reverse();
    // For each scope its slots, and then its lock.
    let mut words = Vec::new();
    for &(scope, slots) in &scopes {
        let mut carried = None;
        for &source in slots.iter().chain([&scope.lock]) {
            let word = read(thread, frame, source);
            // The interpreter wants a `long` or `double` in the second of its slots.
            words.push(carried.take().unwrap_or(word));
            if matches!(source.unpack(), Source::Wide(_) | Source::WideConstant(_)) {
                carried = Some(word);
            }
        }
    }
    let exception = thread.take_exception();
    let objects = Materialized::allocate(thread, frame, tables.objects(stop)).inspect_err(|_| {
        // The frame is about to be popped by the error.
        if matches!(outcome, Outcome::Threw) || stop.kind == StopKind::Allocation {
            release_locks(thread, tables, stop);
        }
    })?;

    let bits: Vec<_> = words.iter().map(|&word| objects.bits(word)).collect();
    let mut rest = &bits[..];
    let images = scopes.iter().map(|&(scope, slots)| {
        let own;
        (own, rest) = rest.split_at(slots.len() + 1);
        let (locals, stack) = own[..slots.len()].split_at(scope.local_count.into());
        FrameImage { body: body_of(scope.method), bci: scope.bci.into(), locals, stack, lock: own[slots.len()] }
    });
    let mut images: Vec<_> = images.collect();
    let is_under_way = scopes.last().is_some_and(|(scope, _)| scope.resume == ir::Resume::After);
    let continuation = match (outcome, images.last_mut()) {
        (Outcome::Threw, _) => Continuation::Rethrow,
        (Outcome::Returned(result), Some(top)) if is_under_way => match top.body.instruction_at(top.bci) {
            Instruction::Invoke(..) => Continuation::AfterCall(objects.bits(result)),
            other => {
                assert!(
                    matches!(other, Instruction::MonitorEnter | Instruction::MonitorExit),
                    "{other:?} is under way"
                );
                top.bci += 1;
                Continuation::Reexecute
            }
        },
        _ => Continuation::Reexecute,
    };
    thread.head.exception.set(exception.map_or(0, |exception| exception.raw().address()));
    rebuild_frames(thread, frame.fp, &images, continuation);
    Ok(thread.head.resume.take())
}

/// Unlocks all that the frame has really locked.
fn release_locks(thread: &Thread, tables: &Tables, stop: &Stop) {
    let of_scope = |(scope, _): (&Scope, _)| {
        let body = body_of(scope.method);
        let (instruction, next) = Instruction::decode(body.bytecode(), scope.bci.into());
        let is_past = scope.resume == ir::Resume::After && instruction.falls_through();
        let blocks = open_blocks(body.class().pool(), body.code(), if is_past { next } else { scope.bci.into() });
        blocks.len() + usize::from(scope.lock.unpack() != Source::Dead)
    };
    let elided: usize = tables.objects(stop).iter().map(|object| object.locks as usize).sum();
    for _ in elided..tables.scopes(stop).map(of_scope).sum() {
        thread.lock_entries().last().map(|object| monitor::try_exit(thread, object));
    }
}

/// Records a failed speculation, so that the next compilation does not repeat it.
pub(crate) fn blame(frame: &OptimizedFrame, reason: Reason, method: MethodId, bci: u16) {
    report::failed(frame.code, reason, body_of(method), bci);
    REGISTRY.lock().record_failure(frame.code.label, body_of(method), bci, reason);
}

/// What optimised code calls when a guard fails, or with both result registers when it finds itself invalid.
///
/// # Safety
/// Only its runtime stub calls this.
pub(crate) unsafe extern "C" fn leave_optimized_code(
    integer: u64,
    float: u64,
    _: u64,
    thread: &'static JavaThread,
) -> u64 {
    let work = |thread: &mut Thread| {
        // SAFETY: only optimised code calls the stub.
        let frame = unsafe { OptimizedFrame::of(&thread.frames().next().expect("generated code called")) };
        let outcome = match frame.stop.map(|stop| stop.kind) {
            Some(StopKind::Exit { reason, method, bci }) => {
                blame(&frame, reason, method, bci);
                Outcome::Interrupted
            }
            Some(StopKind::Call { result, .. }) => Outcome::Returned(match result {
                // SAFETY: the call has only just returned it.
                Type::Reference => unsafe { Word::reference(thread, integer) },
                _ => Word::Bits(if result.is_floating() { float } else { integer }),
            }),
            Some(StopKind::Allocation) | None => Outcome::Interrupted,
        };
        let resume = deoptimize(thread, &frame, outcome)?;
        thread.head.resume.set(resume);
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, work) }
}

/// `-XX:+DeoptimizeALot`: keeps sending every optimised frame back to the interpreter, and keeps the code.
pub(crate) fn deoptimize_a_lot(thread: &mut Thread) {
    let interval = Duration::from_micros(options().flags.get(flag::DeoptimizeALotInterval));
    loop {
        thread.blocked(|| std::thread::sleep(interval));
        stop_the_world(thread, |stopped| frames::deoptimize_on_return(stopped, |_| true));
    }
}
