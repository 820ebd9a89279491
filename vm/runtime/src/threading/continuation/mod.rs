//! Continuations, which virtual threads run in.
//!
//! A continuation's frames lie on its carrier's stack, below an entry frame. Yielding *freezes* them into a [`Chunk`] on
//! the heap and returns from the entry frame. Going on, perhaps on another stack, leaves room for them below a new entry
//! frame, and *thaws* only the innermost. That returns to the entry frame, which thaws the next. A switch therefore
//! costs only as much as the frames that have run since the last one.
//!
//! This needs nothing of any tier but that its frames hold no address in the stack, the frame chain aside, and read
//! nothing of their callers' once they have made a call.

mod chunk;
mod layouts;
pub(super) mod monitors;

use std::cell::Cell;
use std::ops::ControlFlow;

use merapi_layout::object::ObjectRef;
use merapi_layout::thread::{RECURSIVE_LOCK, Resume};

use self::chunk::{Chunk, Survey};
use crate::frames::{Activation, Frame, FrameFormat};
use crate::{Handle, JavaResult, JavaThread, Object, Thread};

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
    /// The bytes below the frame that are kept for frames that have yet to be thawed.
    pub const FROZEN_SIZE: i32 = -32;
    pub const SIZE: u32 = 32;
}

/// Why a continuation cannot yield, numbered as the library expects.
#[derive(Clone, Copy)]
enum Pinned {
    CriticalSection = 2,
    Native = 3,
    Monitor = 4,
}

/// A live entry frame.
#[derive(Clone, Copy)]
struct Entry {
    fp: usize,
    pc: usize,
}

impl Entry {
    #[inline]
    fn of(frame: &Frame) -> Option<Self> {
        std::ptr::addr_eq(frame.format(), &ENTRY_FORMAT).then_some(Self::at(frame))
    }

    #[inline]
    fn at(frame: &Frame) -> Self {
        Self { fp: frame.fp, pc: frame.pc }
    }

    #[inline]
    fn sp(&self) -> usize {
        self.fp - entry_frame::SIZE as usize
    }

    fn word<T>(&self, offset: i32) -> *mut T {
        self.fp.wrapping_add_signed(offset as isize) as *mut T
    }

    fn read<T>(&self, offset: i32) -> T {
        // SAFETY: the frame is live, and fills its words before it makes a call.
        unsafe { self.word::<T>(offset).read() }
    }

    #[inline]
    fn frozen_size(&self) -> usize {
        self.read(entry_frame::FROZEN_SIZE)
    }

    #[inline]
    fn set_frozen_size(&self, size: usize) {
        // SAFETY: the frame is live, and the current thread's.
        unsafe { self.word::<usize>(entry_frame::FROZEN_SIZE).write(size) }
    }

    /// Callers keep the result across nothing that collects.
    #[inline]
    fn continuation(&self) -> Object<'_> {
        // SAFETY: the word is a root.
        unsafe { Object::new(ObjectRef::from_address(self.read(entry_frame::CONTINUATION)).expect("it is not null")) }
    }

    #[inline]
    fn chunk(&self) -> Chunk<'_> {
        Chunk::of(self.continuation()).expect("the continuation has yielded")
    }

    fn is_virtual_thread(&self) -> bool {
        self.read::<u32>(entry_frame::IS_VIRTUAL_THREAD) != 0
    }

    /// The lock stack's entries from before this frame, and those from within it.
    #[inline]
    fn split_locks<'t>(&self, thread: &'t JavaThread) -> (&'t [Cell<usize>], &'t [Cell<usize>]) {
        let locks = thread.lock_stack();
        let own = thread.head.lock_top.get().saturating_sub(self.read(entry_frame::LOCK_TOP)) / size_of::<usize>();
        locks.split_at(locks.len() - own)
    }

    /// The innermost entry frame, unless something since then must stay on this thread.
    #[inline]
    fn to_yield_to(thread: &JavaThread, survey: &mut Survey) -> Result<Self, Pinned> {
        let entry = survey.walk(thread)?;
        if thread.head.pins.get() != entry.read(entry_frame::PINS) {
            return Err(Pinned::CriticalSection);
        }
        let (outer, own) = entry.split_locks(thread);
        let is_shared = |lock: &Cell<usize>| outer.iter().any(|it| it.get() == lock.get() & !RECURSIVE_LOCK);
        if !own.is_empty() && (!crate::release().unmounts_in_monitors || own.iter().any(is_shared)) {
            return Err(Pinned::Monitor);
        }
        Ok(entry)
    }

    /// Makes the runtime call under way end by returning from this frame. The locks within it have been frozen.
    #[inline]
    fn leave(&self, thread: &Thread) {
        self.set_frozen_size(0);
        thread.head.lock_top.set(thread.head.lock_top.get().min(self.read(entry_frame::LOCK_TOP)));
        thread.head.resume.set(Resume { pc: self.pc, sp: self.sp(), fp: self.fp, ..Resume::default() });
    }
}

/// Entry frames are told apart by this one's address, so it must have a size.
pub static ENTRY_FORMAT: EntryFormat = EntryFormat { _size: 0 };

pub struct EntryFormat {
    _size: u8,
}

impl FrameFormat for EntryFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        visit(Entry::at(frame).word(entry_frame::CONTINUATION));
    }

    /// The frame stands for those that are still frozen. A virtual thread's stack ends with them: what lies beyond is
    /// its carrier's.
    fn visit_activations(
        &self,
        frame: &Frame,
        visit: &mut dyn FnMut(Activation) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let entry = Entry::at(frame);
        if entry.frozen_size() != 0 {
            Chunk::visit_frames(|| entry.chunk(), |frame| frame.format().visit_activations(frame, visit))?;
        }
        if entry.is_virtual_thread() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn catch(&self, thread: &mut Thread, frame: &Frame) -> Option<Resume> {
        let entry = Entry::at(frame);
        while entry.frozen_size() != 0 {
            let callee = entry.sp() - entry.frozen_size() - 2 * size_of::<usize>();
            entry.chunk().thaw_frame(&entry, entry.pc);
            // SAFETY: the frame that the exception has just left is still there, and the thawed one is its caller.
            let thawed = unsafe { Frame::above(callee) };
            if let Some(resume) = thread.scope(|thread| thawed.format().catch(thread, &thawed)) {
                return Some(resume);
            }
        }
        None
    }
}

impl JavaThread {
    /// The entry frame of the virtual thread that this thread carries, with its index among the frames.
    fn mounted_entry(&self) -> Option<(usize, Entry)> {
        let entries = self.frames().enumerate().filter_map(|(index, frame)| Some((index, Entry::of(&frame)?)));
        entries.into_iter().find(|(_, entry)| entry.is_virtual_thread())
    }

    /// How many of the thread's frames, with the entry frame, are those of a virtual thread that it carries.
    pub fn mounted_frame_count(&self) -> usize {
        self.mounted_entry().map_or(0, |(index, _)| index + 1)
    }

    /// How many of the thread's [monitor entries](Self::lock_entries) are its own, not those of a virtual thread.
    pub fn own_lock_count(&self) -> usize {
        self.mounted_entry().map_or(self.lock_stack().len(), |(_, entry)| entry.split_locks(self).0.len())
    }
}

/// `Continuation.doYield`, straight from a runtime stub. The stub returns 0 once the continuation goes on.
#[inline]
pub fn yield_to_entry(thread: &mut Thread) -> JavaResult<u64> {
    let mut survey = Survey::default();
    match Entry::to_yield_to(thread, &mut survey) {
        Ok(entry) => chunk::freeze(thread, &entry, &survey).map(|_| entry.leave(thread)).map(|()| 0),
        Err(reason) => Ok(reason as u64),
    }
}

/// `Continuation.isPinned0`, straight from a runtime stub.
pub fn pinned_reason(thread: &Thread) -> u64 {
    let is_inside = || thread.frames().any(|frame| Entry::of(&frame).is_some());
    Entry::to_yield_to(thread, &mut Survey::default()).err().filter(|_| is_inside()).map_or(0, |reason| reason as u64)
}

/// Mounts the continuation of the entry frame that has just called a runtime stub, unless it must still wait for a
/// monitor. Gives the result of the runtime call that yielded.
#[inline]
pub fn resume(thread: &mut Thread) -> JavaResult<u64> {
    let entry = Entry::at(&thread.frames().next().expect("an entry frame called"));
    chunk::check_room(thread, &entry)?;
    if let Some(object) = entry.chunk().monitor() {
        return Ok(monitors::resume(thread, &entry, thread.handle(object)));
    }
    entry.chunk().mount(thread, &entry);
    Ok(0)
}

/// Thaws the next frame below the entry frame at `fp`, to which it will return at `pc`.
///
/// # Safety
/// The entry frame is the current thread's and has frozen frames. The stack pointer is at least two words below them.
pub unsafe extern "C" fn thaw(fp: usize, pc: usize) {
    let entry = Entry { fp, pc };
    entry.chunk().thaw_frame(&entry, pc);
}

/// Visits the frames of a continuation that has yielded and that no thread can run meanwhile, innermost first. Their
/// references are stale.
pub fn for_each_frozen_frame(thread: &Thread, continuation: Handle, visit: impl FnMut(&Frame)) {
    if let Some(chunk) = Chunk::of(continuation.get(thread)) {
        chunk.for_each_frame(visit);
    }
}

/// Visits `frame`, or for an entry frame the frozen ones that it stands for. Nothing may collect meanwhile.
pub(super) fn for_each_frame_in(frame: &Frame, mut visit: impl FnMut(&Frame)) {
    match Entry::of(frame) {
        Some(entry) if entry.frozen_size() != 0 => entry.chunk().for_each_frame(visit),
        _ => visit(frame),
    }
}

/// The object whose monitor a continuation that has yielded is waiting for or on.
pub fn awaited_monitor(thread: &Thread, continuation: Handle) -> Option<Handle> {
    Chunk::of(continuation.get(thread))?.monitor().map(|object| thread.handle(object))
}

/// The object of each monitor entry that a continuation had made when it yielded, oldest first.
pub fn frozen_locks(thread: &Thread, continuation: Handle) -> impl Iterator<Item = ObjectRef> {
    Chunk::of(continuation.get(thread)).into_iter().flat_map(Chunk::locks).map(Object::raw)
}
