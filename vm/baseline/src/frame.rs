//! The one frame layout of the interpreter and of baseline code.
//!
//! ```text
//! fp + 8    return address
//! fp        the caller's frame pointer
//! fp - 4    body                                       only in the interpreter;
//! fp - 8    place in the execution copy                baseline code finds these three
//! fp - 12   top operand, as an offset from fp          from the return address
//! fp - 24   a synchronized method's lock object, or zero while the lock is not held
//! fp - 32   local 0, then the other locals, the operand stack, and a word for a call's appendix
//! ```
//!
//! The stack pointer stays at the frame's end. A `long` or `double` is in the second of its two slots.

use std::ops::ControlFlow;

use merapi_classfile::Kind;
use merapi_layout::thread::Resume;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::{BodyRef, ClassRef, JavaThread, Thread, calls, exceptions, linking, monitor};

use crate::assembler::Mem;
use crate::body_data::BodyData;
use crate::compiler::CompiledCode;
use crate::convention::arguments_as_slots;
use crate::interpreter;
use crate::target::FP;

pub const BODY: Mem = FP.at(-4);
pub const SAVED_PC: Mem = FP.at(-8);
pub const SAVED_OPERANDS: Mem = FP.at(-12);
pub const LOCK: Mem = FP.at(-24);
const FIRST_LOCAL: i32 = -32;

/// The operand stack's slots are numbered on from the locals.
pub const fn local(index: u32) -> Mem {
    FP.at(FIRST_LOCAL - 8 * index as i32)
}

/// The word that holds the value of a local of this kind.
pub fn value_of_local(index: u16, kind: Kind) -> Mem {
    local(u32::from(index) + u32::from(kind.slots()) - 1)
}

pub const fn local_index(offset: i32) -> u32 {
    ((FIRST_LOCAL - offset) / 8) as u32
}

/// The size of a frame with this many slots.
pub const fn size_for(slots: u32) -> u32 {
    (-LOCK.offset as u32 + 8 * slots).next_multiple_of(16)
}

pub fn size_of(body: BodyRef) -> u32 {
    size_for(u32::from(body.head.max_locals) + u32::from(body.head.max_stack) + 1)
}

/// An interpreter or baseline frame that is at a call.
#[derive(Clone, Copy)]
pub struct TemplateFrame {
    pub fp: usize,
    pub body: BodyRef,
    /// None while the method is being entered. Then only its arguments are live, and it handles no exception.
    pub bci: Option<u32>,
    /// How many slots of the operand stack are live.
    pub depth: u32,
    /// None in the interpreter.
    pub code: Option<CompiledCode>,
}

impl TemplateFrame {
    #[inline]
    fn of(frame: &Frame) -> Self {
        match CompiledCode::of(frame.blob) {
            Some(code) => code.frame(frame),
            None => interpreter::frame(frame.fp),
        }
    }

    /// The frame that has just called a stub.
    pub fn current(thread: &Thread) -> Self {
        Self::of(&thread.frames().next().expect("generated code called"))
    }

    pub fn word<T>(fp: usize, place: Mem) -> *mut T {
        fp.wrapping_add_signed(place.offset as isize) as *mut T
    }

    pub fn slot(&self, index: u32) -> *mut usize {
        Self::word(self.fp, local(index))
    }

    /// The object whose lock the method holds by being synchronized, or zero.
    pub fn lock(&self) -> usize {
        // SAFETY: a synchronized method sets the word before it makes any call.
        if self.is_synchronized() { unsafe { *Self::word(self.fp, LOCK) } } else { 0 }
    }

    /// How many more times the method has locked than unlocked, if it may leave any.
    fn monitors_counted(&self) -> i32 {
        let counter = self.body.monitor_counter().filter(|_| self.bci.is_some());
        // SAFETY: the slot is the frame's own, and its first instructions, which cannot throw, have set it.
        counter.map_or(0, |local| unsafe { *self.slot(local.into()).cast() })
    }

    fn is_synchronized(&self) -> bool {
        self.body.method().access().is_synchronized()
    }

    /// Continues in this frame at `pc`.
    pub fn resume_at(&self, pc: usize) -> Resume {
        Resume { pc, sp: self.fp - size_of(self.body) as usize, fp: self.fp, ..Resume::default() }
    }

    fn enter_handler(&self, thread: &mut Thread, handler: u32) -> Resume {
        // SAFETY: a method with a handler has room for its operand.
        unsafe { *self.slot(self.body.head.max_locals.into()) = thread.head.exception.replace(0) };
        self.resume_at(match self.code {
            Some(code) => code.handler_entry(handler),
            None => interpreter::move_to(self, handler),
        })
    }
}

pub struct TemplateFormat;

impl FrameFormat for TemplateFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        let frame = TemplateFrame::of(frame);
        if frame.is_synchronized() {
            visit(TemplateFrame::word(frame.fp, LOCK));
        }
        if let Some(bci) = frame.bci {
            let end = u32::from(frame.body.head.max_locals) + frame.depth;
            let references = BodyData::references_at(frame.body, bci).iter().take_while(|&&slot| slot < end);
            references.for_each(|&slot| visit(frame.slot(slot)));
        } else {
            let arguments = arguments_as_slots(frame.body.method().argument_kinds());
            arguments.filter(|(kind, ..)| kind.is_reference()).for_each(|(.., slot)| visit(frame.slot(slot)));
        }
    }

    fn visit_activations(
        &self,
        frame: &Frame,
        visit: &mut dyn FnMut(Activation) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let frame = TemplateFrame::of(frame);
        visit(Activation::in_body(frame.body, frame.bci.unwrap_or(0)))
    }

    fn is_movable(&self) -> bool {
        true
    }

    fn visit_classes(&self, frame: &Frame, visit: &mut dyn FnMut(ClassRef)) {
        visit(TemplateFrame::of(frame).body.class());
    }

    fn local_slot(&self, frame: &Frame, index: u16) -> Option<*mut usize> {
        Some(TemplateFrame::word(frame.fp, local(index.into())))
    }

    fn catch(&self, thread: &mut Thread, frame: &Frame) -> Option<Resume> {
        let frame = TemplateFrame::of(frame);
        if let Some(handler) = frame.bci.and_then(|bci| exceptions::find_handler(thread, frame.body, bci)) {
            return Some(frame.enter_handler(thread, handler));
        }
        let left_locked = frame.monitors_counted();
        if left_locked > 0 {
            let _replaces_exception = monitor::abandon(thread, left_locked as usize);
        }
        // SAFETY: the collector keeps the word current.
        if let Some(object) = unsafe { thread.handle_address(frame.lock() as u64) } {
            // SAFETY: as above. The frame stays on the stack while its callers are searched.
            unsafe { *TemplateFrame::word::<usize>(frame.fp, LOCK) = 0 };
            // If the lock is not held, the error that says so replaces the exception.
            let exception = thread.take_exception();
            if let (Ok(()), Some(exception)) = (monitor::exit_in_bytecode(thread, object), exception) {
                let _ = thread.throw(exception);
            }
        }
        None
    }
}

/// # Safety
/// Only its runtime stub calls this.
pub unsafe extern "C" fn resolve_current(_: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    let resolve = |thread: &mut Thread| {
        let frame = TemplateFrame::current(thread);
        linking::resolve(thread, frame.body, frame.bci.expect("only an instruction resolves")).map(|link| link.0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, resolve) }
}

/// # Safety
/// Only its runtime stub calls this.
pub unsafe extern "C" fn check_large_frame(_: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    let check = |thread: &mut Thread| {
        let frame = TemplateFrame::current(thread);
        let fits = frame.fp - size_of(frame.body) as usize >= thread.stack_limit();
        if fits { Ok(0) } else { Err(exceptions::stack_overflow(thread)) }
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, check) }
}
