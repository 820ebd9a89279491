//! Puts interpreter frames in the place of an optimised one.

use merapi_classfile::{Instruction, Kind, MethodDescriptor};
use merapi_layout::thread::Resume;
use merapi_runtime::threading::lifecycle::SHADOW_ZONE;
use merapi_runtime::{BodyRef, Thread};

use crate::assembler::Mem;
use crate::frame::{self, TemplateFrame};
use crate::interpreter::{interpreter, saved_state};
use crate::target::{FP, STACK_ARGUMENTS_OFFSET};
use crate::tiering::RESUME_WORDS;

/// One activation, with a word for each slot. A `long` or `double` is in the second of its two.
pub struct FrameImage<'a> {
    pub body: BodyRef,
    pub bci: u32,
    pub locals: &'a [u64],
    /// At a call that has begun, without the arguments.
    pub stack: &'a [u64],
    /// The object whose lock a synchronized method holds, or zero.
    pub lock: u64,
}

/// What the innermost frame does next. All others are at calls that have begun.
#[derive(Clone, Copy, Debug)]
pub enum Continuation {
    /// Runs the instruction at its bci.
    Reexecute,
    /// Goes on after the call at its bci, which returned these bits.
    AfterCall(u64),
    /// Throws the thread's exception at its bci.
    Rethrow,
}

/// The most stack that [`rebuild_frames`] may fill. Optimised code checks only its own frame against the stack's limit,
/// so the frames that replace it can reach this far into the shadow zone, and the runtime needs the rest.
const MAX_REBUILT_SIZE: usize = SHADOW_ZONE / 4;
const LINKAGE: usize = STACK_ARGUMENTS_OFFSET as usize;

fn rebuilt_size(bodies: impl Iterator<Item = BodyRef>) -> usize {
    bodies.map(|body| frame::size_of(body) as usize + LINKAGE).sum()
}

/// Whether one optimised frame may stand for activations of these bodies.
pub fn can_rebuild(bodies: impl Iterator<Item = BodyRef>) -> bool {
    rebuilt_size(bodies) <= MAX_REBUILT_SIZE
}

fn after_call(image: &FrameImage<'_>) -> usize {
    let Instruction::Invoke(_, index) = image.body.instruction_at(image.bci) else {
        panic!("{} has no call at {}", *image.body.method(), image.bci)
    };
    let result: Kind = MethodDescriptor::new(image.body.pool().descriptor(index)).return_kind();
    interpreter().after_call(image.body, image.bci, result) as usize
}

/// Makes the thread's `resume` replace the frame at `fp` with `frames`, the outermost first, of which
/// [`can_rebuild`] is true. Nothing may collect between this call and the return to generated code.
pub fn rebuild_frames(thread: &Thread, fp: usize, frames: &[FrameImage<'_>], continuation: Continuation) {
    let size = rebuilt_size(frames.iter().map(|image| image.body)) - LINKAGE;
    let sp = fp - size;
    let mut resume = Resume { sp, fp, image_words: size / 8, ..Resume::default() };
    RESUME_WORDS.with_borrow_mut(|words| {
        words.clear();
        words.resize(size / 8, 0);
        let mut put = |fp: usize, place: Mem, value: u64| {
            let at = TemplateFrame::word::<u8>(fp, place) as usize - sp;
            words[at / 8] |= value << (at % 8 * 8);
        };
        for (index, image) in frames.iter().enumerate() {
            if let Some(caller) = index.checked_sub(1).map(|index| &frames[index]) {
                let callee_fp = resume.fp - frame::size_of(caller.body) as usize - LINKAGE;
                put(callee_fp, FP.at(0), resume.fp as u64);
                put(callee_fp, FP.at(8), after_call(caller) as u64);
                resume.fp = callee_fp;
            }
            let (pc, operands) = saved_state(image.body, image.bci, image.stack.len() as u32);
            put(resume.fp, frame::BODY, image.body.address().into());
            put(resume.fp, frame::SAVED_PC, pc.into());
            put(resume.fp, frame::SAVED_OPERANDS, (operands as u32).into());
            put(resume.fp, frame::LOCK, image.lock);
            let slots = (0..).zip(image.locals).chain((image.body.head.max_locals.into()..).zip(image.stack));
            slots.for_each(|(slot, &value)| put(resume.fp, frame::local(slot), value));
        }
        resume.image = words.as_ptr() as usize;
    });
    (resume.pc, resume.value) = match continuation {
        Continuation::Reexecute => (interpreter().resume as usize, 0),
        Continuation::AfterCall(result) => (after_call(frames.last().expect("there is a frame")), result),
        Continuation::Rethrow => (interpreter().rethrow as usize, 0),
    };
    thread.head.resume.set(resume);
}
