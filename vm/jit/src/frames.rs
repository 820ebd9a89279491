//! Frames of optimised code, as the collector, stack walks and exceptions see them.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Acquire;

use merapi_backend::tables::{Home, Source, Stop, StopKind};
use merapi_layout::thread::Resume;
use merapi_optimizer::ir::Reason;
use merapi_optimizer::vm::MethodId;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::safepoint::Stopped;
use merapi_runtime::{BodyRef, Class, ClassRef, Method, Thread};

use crate::code::{Code, Optimized};
use crate::deoptimization::{self, Outcome};

pub(crate) struct OptimizedFormat;

/// Frames are told apart by this one's address, so it must have a size.
pub(crate) static FORMAT: (OptimizedFormat, u8) = (OptimizedFormat, 0);

/// A frame of optimised code whose thread is not running it.
#[derive(Clone, Copy)]
pub(crate) struct OptimizedFrame {
    pub fp: usize,
    pub code: &'static Code,
    pub optimized: &'static Optimized,
    /// None at a call after which the frame is finished, or during which nothing looks at it.
    pub stop: Option<&'static Stop>,
    /// Whether it must not run its code again.
    pub is_invalid: bool,
}

/// The body that a method had when code that names it was compiled.
pub(crate) fn body_of(method: MethodId) -> BodyRef {
    // SAFETY: code lives no longer than the classes that it names.
    unsafe { Method::at(method.0) }.body()
}

impl OptimizedFrame {
    /// # Safety
    /// The frame's code is optimised.
    #[inline]
    pub unsafe fn of(frame: &Frame) -> Self {
        // SAFETY: installing sets the word, and the code outlives its frames.
        let code = unsafe { &*(frame.blob.data.load(Acquire) as *const Code) };
        let optimized = code.optimized.as_deref().expect("the code is optimised");
        let mut this = Self { fp: frame.fp, code, optimized, stop: None, is_invalid: false };
        let mut offset = frame.pc - frame.blob.start();
        if offset >= optimized.tables.invalid_return_offset as usize {
            this.is_invalid = true;
            offset = this.read(Home::RETURN_ADDRESS) as usize - frame.blob.start();
        }
        this.stop = optimized.tables.stop_at(offset as u32);
        this
    }

    #[inline]
    fn home(&self, home: Home) -> *mut usize {
        self.optimized.tables.home_address(self.fp, home) as *mut usize
    }

    #[inline]
    pub fn read(&self, home: Home) -> u64 {
        // SAFETY: the tables name only homes within the frame.
        unsafe { *self.home(home) as u64 }
    }
}

/// Makes each frame of the code that `is_invalid` accepts deoptimise when control comes back to it.
pub(crate) fn deoptimize_on_return(stopped: &Stopped, is_invalid: impl Fn(&Code) -> bool) {
    let frames = stopped.threads().iter().flat_map(|thread| thread.frames());
    for physical in frames.filter(|frame| std::ptr::addr_eq(frame.format(), &FORMAT.0)) {
        // SAFETY: the frame has our format.
        if is_invalid(unsafe { OptimizedFrame::of(&physical) }.code) {
            FORMAT.0.abandon_code(&physical);
        }
    }
}

impl FrameFormat for OptimizedFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        // SAFETY: the frame has our format.
        let frame = unsafe { OptimizedFrame::of(frame) };
        if let Some(stop) = frame.stop {
            frame.optimized.tables.roots(stop).for_each(|home| visit(frame.home(home)));
        }
    }

    fn visit_activations(
        &self,
        frame: &Frame,
        visit: &mut dyn FnMut(Activation) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // SAFETY: the frame has our format.
        let frame = unsafe { OptimizedFrame::of(frame) };
        let Some(stop) = frame.stop else { return ControlFlow::Continue(()) };
        let mut scopes = frame.optimized.tables.scopes(stop);
        scopes.try_for_each(|(scope, _)| visit(Activation::in_body(body_of(scope.method), scope.bci.into())))
    }

    fn removed_object(&self, frame: &Frame, activation: usize, local: Option<u16>) -> Option<ClassRef> {
        // SAFETY: the frame has our format.
        let frame = unsafe { OptimizedFrame::of(frame) };
        let (stop, tables) = (frame.stop?, &frame.optimized.tables);
        let (scope, slots) = tables.scopes(stop).nth(activation)?;
        let Source::Virtual(name) = local.map_or(scope.lock, |local| slots[usize::from(local)]).unpack() else {
            return None;
        };
        let object = tables.objects(stop).iter().find(|object| object.name == name)?;
        // SAFETY: the frame keeps the classes that its code names loaded.
        Some(unsafe { Class::at(object.class.0) })
    }

    fn visit_classes(&self, frame: &Frame, visit: &mut dyn FnMut(ClassRef)) {
        // SAFETY: installing sets the word, and the code outlives its frames.
        let code = unsafe { &*(frame.blob.data.load(Acquire) as *const Code) };
        visit(code.body.class());
        code.optimized.iter().flat_map(|optimized| &optimized.classes).copied().for_each(visit);
    }

    fn is_movable(&self) -> bool {
        true
    }

    fn has_fixed_roots(&self, frame: &Frame) -> bool {
        // SAFETY: the frame has our format.
        !unsafe { OptimizedFrame::of(frame) }.is_invalid
    }

    fn abandon_code(&self, physical: &Frame) {
        // SAFETY: the frame has our format.
        let frame = unsafe { OptimizedFrame::of(physical) };
        let returns = frame.stop.is_some_and(|stop| !matches!(stop.kind, StopKind::Exit { .. }));
        if returns && !frame.is_invalid {
            let diversion = physical.blob.start() + frame.optimized.tables.invalid_return_offset as usize;
            // SAFETY: no thread is running the frame, every frame with a stop has this home, and the return address
            // lies just below the frame.
            unsafe {
                *frame.home(Home::RETURN_ADDRESS) = physical.pc;
                *(physical.sp as *mut usize).sub(1) = diversion;
            }
        }
    }

    fn catch(&self, thread: &mut Thread, physical: &Frame) -> Option<Resume> {
        // SAFETY: the frame has our format.
        let frame = unsafe { OptimizedFrame::of(physical) };
        let (stop, tables) = (frame.stop?, &frame.optimized.tables);
        let (scope, _) = tables.scopes(stop).next()?;
        let outcome = match stop.kind {
            StopKind::Call { handler: Some(handler), .. } if !frame.is_invalid => {
                let pc = physical.blob.start() + handler.get() as usize;
                return Some(Resume {
                    pc,
                    sp: frame.fp - tables.frame_size as usize,
                    fp: frame.fp,
                    ..Resume::default()
                });
            }
            // The interpreter fails in the same way, and knows exactly where.
            StopKind::Allocation if thread.take_exception().is_some() => Outcome::Interrupted,
            _ if !scope.catches => return None,
            StopKind::Call { is_speculative: true, .. } if !frame.is_invalid => {
                deoptimization::blame(&frame, Reason::Exception, scope.method, scope.bci);
                Outcome::Threw
            }
            _ => Outcome::Threw,
        };
        deoptimization::deoptimize(thread, &frame, outcome).ok()
    }
}
