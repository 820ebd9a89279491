//! What happens when a body's countdown runs out, or a poll beside it fails.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use merapi_layout::call::RuntimeCall;
use merapi_layout::thread::Resume;
use merapi_runtime::code_cache::CodeBlob;
use merapi_runtime::frames::Frame;
use merapi_runtime::{BodyRef, JavaThread, MethodRef, Thread, calls};

use crate::compiler::CompiledCode;
use crate::frame::TemplateFrame;
use crate::target::{ENTRY_SP_OFFSET, STACK_ARGUMENTS_OFFSET};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Level {
    Interpreted = 0,
    /// Baseline code that only counts calls and loop turns.
    Counted = 2,
    /// Baseline code that also fills the body's [`Profile`](crate::profile::Profile).
    Profiled = 3,
}

#[derive(Clone, Copy)]
pub enum Decision {
    Continue,
    /// Moves the frame to baseline code that [`compile`](crate::compile) made of the same body.
    Switch(&'static CodeBlob),
    /// Pops a frame that is at a loop header with an empty stack, and goes to this address as if the frame's caller had
    /// called it. The one argument points to a word for each local and then the object whose lock the method holds, or
    /// zero. They must be read before any safepoint. The value of a `long` or `double` is in the second of its words.
    Replace(usize),
}

/// The tiering policy. It is told the level of the frame that asks, may stop for safepoints, and resets the countdown.
pub trait Tiering: Sync {
    fn on_invocation(&self, thread: &mut Thread, body: BodyRef, level: Level) -> Decision;

    /// A C function that can take all calls of a native method, in place of the library's and with no wrapper.
    fn substitute(&self, method: MethodRef) -> Option<usize>;

    /// Told when a native method gets its wrapper.
    fn on_wrapper(&self, method: MethodRef);

    fn on_back_edge(
        &self,
        thread: &mut Thread,
        body: BodyRef,
        level: Level,
        header: u32,
        stack_is_empty: bool,
    ) -> Decision;
}

pub(crate) static TIERING: OnceLock<&'static dyn Tiering> = OnceLock::new();

/// Without a policy everything stays in the interpreter.
pub fn set_tiering(tiering: &'static dyn Tiering) {
    assert!(TIERING.set(tiering).is_ok(), "there is one tiering policy");
}

thread_local! {
    /// What a thread's `resume` points to.
    pub static RESUME_WORDS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

fn replace(frame: &TemplateFrame, entry: usize) -> Resume {
    // SAFETY: the slots are the frame's own.
    let locals = (0..frame.body.head.max_locals.into()).map(|local| unsafe { *frame.slot(local) } as u64);
    let value = RESUME_WORDS.with_borrow_mut(|words| {
        words.clear();
        words.extend(locals);
        words.push(frame.lock() as u64);
        words.as_ptr() as u64
    });
    // SAFETY: the frame is live, and generated code called it.
    let caller = unsafe { Frame::above(frame.fp) };
    Resume { pc: entry, sp: frame.fp + ENTRY_SP_OFFSET, fp: caller.fp, value, ..Resume::default() }
}

fn decide(thread: &mut Thread) {
    let frame = TemplateFrame::current(thread);
    let Some(tiering) = TIERING.get() else {
        frame.body.head.invocation_countdown.store(i32::MAX, Relaxed);
        return frame.body.head.back_edge_countdown.store(i32::MAX, Relaxed);
    };
    let level = frame.code.map_or(Level::Interpreted, CompiledCode::level);
    let decision = match frame.bci {
        None => tiering.on_invocation(thread, frame.body, level),
        Some(header) => tiering.on_back_edge(thread, frame.body, level, header, frame.depth == 0),
    };
    thread.head.resume.set(match decision {
        Decision::Continue => return,
        Decision::Switch(blob) => {
            let code = CompiledCode::of(blob).expect("the policy names baseline code");
            frame.resume_at(code.entry_at(frame.bci))
        }
        Decision::Replace(entry) => replace(&frame, entry),
    });
}

/// # Safety
/// Only its runtime stub calls this.
pub unsafe extern "C" fn poll_or_countdown(_: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    let caller_sp = thread.head.last_frame.get() + STACK_ARGUMENTS_OFFSET as usize;
    if caller_sp < thread.head.poll.load(Relaxed) {
        // A countdown that has run out as well is still negative the next time.
        // SAFETY: the caller's contract.
        return unsafe { calls::function(RuntimeCall::Poll)(0, 0, 0, thread) };
    }
    let work = |thread: &mut Thread| {
        decide(thread);
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, work) }
}
