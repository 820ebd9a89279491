//! Walking a thread's Java frames. The runtime follows the frame-pointer chain; whoever generated a frame's code
//! knows what is inside it.

use std::ops::ControlFlow;

use merapi_layout::thread::Resume;

use crate::code_cache::{self, CodeBlob};
use crate::{BodyRef, ClassRef, JavaThread, MethodRef, Thread};

/// A physical frame of a thread that is not running Java code.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Where the frame's code continues: a return address.
    pub pc: usize,
    pub fp: usize,
    /// The stack pointer at the frame's call. The return address lies just below it. Not meaningful for a native
    /// wrapper's own frame, where it equals `fp`.
    pub sp: usize,
    pub blob: &'static CodeBlob,
}

/// One activation of a method. A frame of optimised code holds several.
#[derive(Clone, Copy)]
pub struct Activation {
    pub method: MethodRef,
    /// None for a native method.
    pub body: Option<BodyRef>,
    pub bci: u32,
}

impl Activation {
    #[inline]
    pub fn in_body(body: BodyRef, bci: u32) -> Self {
        Self { method: body.method(), body: Some(body), bci }
    }

    #[inline]
    pub fn native(method: MethodRef) -> Self {
        Self { method, body: None, bci: 0 }
    }
}

/// How the frames of one kind of code are laid out.
pub trait FrameFormat: Sync {
    /// Visits each word of the frame that holds a full address or null. Collector threads call this.
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize));

    /// Visits the frame's activations, innermost first, until `visit` breaks.
    fn visit_activations(&self, frame: &Frame, visit: &mut dyn FnMut(Activation) -> ControlFlow<()>)
    -> ControlFlow<()>;

    /// Says where the frame handles the thread's exception. Otherwise releases the frame's lock, since it is about to
    /// be popped. This may collect and run Java code, while the frames that it called are still on the stack.
    fn catch(&self, thread: &mut Thread, frame: &Frame) -> Option<Resume>;

    /// The word that holds a local variable, in frames that keep their locals in place.
    fn local_slot(&self, _frame: &Frame, _index: u16) -> Option<*mut usize> {
        None
    }

    /// The class of the object that an activation, counted from the innermost, keeps in a local or else as its
    /// method's lock, if that object has not been allocated.
    fn removed_object(&self, _frame: &Frame, _activation: usize, _local: Option<u16>) -> Option<ClassRef> {
        None
    }

    /// Visits at least the classes that the code of a Java method's frame needs and that can be unloaded.
    fn visit_classes(&self, _frame: &Frame, _visit: &mut dyn FnMut(ClassRef)) {}

    /// Whether the frame still works when a continuation copies it to another thread's stack.
    fn is_movable(&self) -> bool {
        false
    }

    /// Whether every frame with this one's return address has its roots in the same places.
    fn has_fixed_roots(&self, frame: &Frame) -> bool {
        !frame.blob.is_stub()
    }

    /// Keeps a frame from going back to code that has become [invalid](CodeBlob::invalidate).
    fn abandon_code(&self, _frame: &Frame) {}

    /// The next frame. One through which Rust called Java answers with [`Frame::at_anchor`] of what it saved.
    fn caller(&self, frame: &Frame) -> Option<Frame> {
        // SAFETY: the frame is live, and generated code called it.
        Some(unsafe { Frame::above(frame.fp) })
    }
}

impl Frame {
    /// The frame that called the one at `fp`.
    ///
    /// # Safety
    /// `fp` is the frame pointer of a live frame that generated code called.
    #[inline]
    pub unsafe fn above(fp: usize) -> Self {
        // SAFETY: every frame starts with the caller's frame pointer and the return address.
        let [caller_fp, pc] = unsafe { (fp as *const [usize; 2]).read() };
        Self { pc, fp: caller_fp, sp: fp + 16, blob: code_cache::blob_at(pc) }
    }

    /// The top frame, given values of the thread's `last_frame` and `last_pc`.
    ///
    /// # Safety
    /// The frames that they describe are still live.
    #[inline]
    pub unsafe fn at_anchor(last_frame: usize, last_pc: usize) -> Option<Self> {
        match (last_frame, last_pc) {
            (0, _) => None,
            // SAFETY: the caller's contract.
            (fp, 0) => Some(unsafe { Self::above(fp) }),
            (fp, pc) => Some(Self { pc, fp, sp: fp, blob: code_cache::blob_at(pc) }),
        }
    }

    #[inline]
    pub fn format(&self) -> &'static dyn FrameFormat {
        self.blob.format()
    }

    pub fn for_each_activation(&self, mut visit: impl FnMut(Activation)) {
        let _ = self.format().visit_activations(self, &mut |activation| {
            visit(activation);
            ControlFlow::Continue(())
        });
    }
}

/// These are for the current thread, or for one that is stopped at a safepoint.
impl JavaThread {
    /// The physical frames, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Frame> + use<> {
        // SAFETY: a thread that is not in Java code has recorded where it left.
        let top = unsafe { Frame::at_anchor(self.head.last_frame.get(), self.head.last_pc.get()) };
        std::iter::successors(top, |frame| frame.format().caller(frame))
    }

    /// Visits every activation, innermost first, until `visit` breaks with the result. While a virtual thread is
    /// mounted, only its own are visited.
    #[inline]
    pub fn find_activation<T>(&self, mut visit: impl FnMut(Activation) -> Option<T>) -> Option<T> {
        let mut found = None;
        let mut step = |activation| {
            found = visit(activation);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let _ = self.frames().try_for_each(|frame| frame.format().visit_activations(&frame, &mut step));
        found
    }

    pub fn for_each_activation(&self, mut visit: impl FnMut(Activation)) {
        self.find_activation(|activation| {
            visit(activation);
            None::<()>
        });
    }
}

/// Finds the handler of the thread's exception and makes the thread's `resume` name it.
pub fn unwind(thread: &mut Thread) {
    let mut frame = thread.frames().next();
    while let Some(current) = frame {
        if let Some(resume) = thread.scope(|thread| current.format().catch(thread, &current)) {
            return thread.head.resume.set(resume);
        }
        frame = current.format().caller(&current);
    }
    unreachable!("the frame through which Rust called Java catches everything");
}
