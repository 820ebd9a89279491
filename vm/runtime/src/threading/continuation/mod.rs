//! Continuations, which virtual threads run in.
//!
//! A continuation's frames lie on its carrier's stack, below an entry frame. Yielding copies them to a [`Chunk`] on the
//! heap and returns from the entry frame. Going on copies them back, perhaps to another stack, below a new entry frame.
//! This needs nothing of any tier but that its frames hold no address in the stack, the frame chain aside.

mod chunk;
pub(super) mod monitors;

use std::ops::ControlFlow;

use merapi_layout::thread::{RECURSIVE_LOCK, Resume};

use self::chunk::{Chunk, Survey};
use crate::frames::{Activation, Frame, FrameFormat};
use crate::{Handle, JavaResult, JavaThread, Thread};

pub use monitors::{finish_wait, take_unblocked, wait};

/// The frame of `Continuation.enterSpecial`, as offsets from its frame pointer.
pub mod entry_frame {
    /// A root.
    pub const CONTINUATION: i32 = -8;
    /// The thread's `lock_top` and `pins` on entry.
    pub const LOCK_TOP: i32 = -16;
    pub const PINS: i32 = -20;
    /// 32 bits: whether the continuation is a virtual thread's.
    pub const IS_VIRTUAL_THREAD: i32 = -24;
    pub const SIZE: u32 = 32;
}

/// Why a continuation cannot yield, numbered as the library expects.
#[derive(Clone, Copy)]
enum Pinned {
    CriticalSection = 2,
    Native = 3,
    Monitor = 4,
}

#[derive(Clone, Copy)]
struct Entry(Frame);

impl Entry {
    #[inline]
    fn of(frame: &Frame) -> Option<Self> {
        std::ptr::addr_eq(frame.format(), &ENTRY_FORMAT).then_some(Self(*frame))
    }

    fn word<T>(&self, offset: i32) -> *mut T {
        self.0.fp.wrapping_add_signed(offset as isize) as *mut T
    }

    fn read<T>(&self, offset: i32) -> T {
        // SAFETY: the frame is live, and fills its words before it makes a call.
        unsafe { self.word::<T>(offset).read() }
    }

    fn continuation(&self, thread: &Thread) -> Handle {
        // SAFETY: the word is a root.
        unsafe { thread.handle_address(self.read(entry_frame::CONTINUATION)) }.expect("the library passes one")
    }

    fn is_virtual_thread(&self) -> bool {
        self.read::<u32>(entry_frame::IS_VIRTUAL_THREAD) != 0
    }

    /// The lock stack's entries from before this frame, and those from within it.
    fn split_locks<'t>(&self, thread: &'t JavaThread) -> (&'t [std::cell::Cell<usize>], &'t [std::cell::Cell<usize>]) {
        let locks = thread.lock_stack();
        let own = thread.head.lock_top.get().saturating_sub(self.read(entry_frame::LOCK_TOP)) / size_of::<usize>();
        locks.split_at(locks.len() - own)
    }

    /// The innermost entry frame, unless something since then must stay on this thread. Visits the frames on the way.
    #[inline]
    fn to_yield_to(thread: &JavaThread, mut visit: impl FnMut(&Frame)) -> Result<Self, Pinned> {
        let mut frame = thread.frames().next().ok_or(Pinned::Native)?;
        while frame.format().is_movable() {
            visit(&frame);
            // SAFETY: only generated code calls a movable frame.
            frame = unsafe { Frame::above(frame.fp) };
        }
        let entry = Self::of(&frame).ok_or(Pinned::Native)?;
        if thread.head.pins.get() != entry.read(entry_frame::PINS) {
            return Err(Pinned::CriticalSection);
        }
        let (outer, own) = entry.split_locks(thread);
        let is_shared = |lock: &std::cell::Cell<usize>| outer.iter().any(|it| it.get() == lock.get() & !RECURSIVE_LOCK);
        if !own.is_empty() && (!crate::release().unmounts_in_monitors || own.iter().any(is_shared)) {
            return Err(Pinned::Monitor);
        }
        Ok(entry)
    }

    /// Makes the runtime call under way end by returning to this frame. The locks within it have been frozen.
    fn leave(&self, thread: &Thread) {
        thread.head.lock_top.set(thread.head.lock_top.get().min(self.read(entry_frame::LOCK_TOP)));
        thread.head.resume.set(Resume { pc: self.0.pc, sp: self.0.sp, fp: self.0.fp, ..Resume::default() });
    }
}

/// Entry frames are told apart by this one's address, so it must have a size.
pub static ENTRY_FORMAT: EntryFormat = EntryFormat { _size: 0 };

pub struct EntryFormat {
    _size: u8,
}

impl FrameFormat for EntryFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        visit(Entry(*frame).word(entry_frame::CONTINUATION));
    }

    /// A virtual thread's stack ends here: what lies beyond is its carrier's.
    fn visit_activations(&self, frame: &Frame, _: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        if Entry(*frame).is_virtual_thread() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }
}

impl JavaThread {
    /// How many of the thread's frames, with the entry frame, are those of a virtual thread that it carries.
    pub fn mounted_frame_count(&self) -> usize {
        let is_boundary = |frame| Entry::of(&frame).is_some_and(|entry| entry.is_virtual_thread());
        self.frames().position(is_boundary).map_or(0, |index| index + 1)
    }
}

/// `Continuation.doYield`, straight from a runtime stub. The stub returns 0 once the continuation goes on.
pub fn yield_to_entry(thread: &mut Thread) -> JavaResult<u64> {
    let mut survey = Survey::new(thread);
    match Entry::to_yield_to(thread, |frame| survey.add(frame)) {
        Ok(entry) => Chunk::freeze(thread, &entry, &survey).map(|_| entry.leave(thread)).map(|()| 0),
        Err(reason) => Ok(reason as u64),
    }
}

/// `Continuation.isPinned0`, straight from a runtime stub.
pub fn pinned_reason(thread: &Thread) -> u64 {
    let is_inside = || thread.frames().any(|frame| Entry::of(&frame).is_some());
    Entry::to_yield_to(thread, |_| {}).err().filter(|_| is_inside()).map_or(0, |reason| reason as u64)
}

/// Goes on with the continuation of the entry frame that has just called a runtime stub. If the continuation must
/// still wait for a monitor, the stub returns instead.
pub fn resume(thread: &mut Thread) -> JavaResult<()> {
    let entry = thread.frames().next().as_ref().and_then(Entry::of).expect("an entry frame called");
    let chunk = Chunk::of(thread, entry.continuation(thread)).expect("the continuation has yielded");
    chunk.check_room(thread, &entry)?;
    match chunk.monitor(thread) {
        Some(object) => monitors::resume(thread, &entry, chunk, object),
        None => chunk.thaw(thread, &entry, 0),
    }
    Ok(())
}

/// Visits the activations of a continuation that has yielded and that no thread can run meanwhile, innermost first.
pub fn for_each_frozen_activation(thread: &Thread, continuation: Handle, visit: impl FnMut(Activation)) {
    if let Some(chunk) = Chunk::of(thread, continuation) {
        chunk.for_each_activation(thread, visit);
    }
}

/// The object whose monitor a continuation that has yielded is waiting for or on.
pub fn awaited_monitor(thread: &Thread, continuation: Handle) -> Option<Handle> {
    Chunk::of(thread, continuation)?.monitor(thread)
}
