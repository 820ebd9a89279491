//! Frames on the heap, as two ordinary arrays, so that the collector needs to know nothing of them.
//!
//! Both arrays are stacks with the innermost frame on top. In the `long[]` a frame is its words and then a [`Header`].
//! In the `Object[]` it is its references and its *keeper*, an object that keeps its code and classes. The objects
//! that a yielded continuation has locked lie above all frames.

use std::ops::ControlFlow;

use merapi_classfile::Kind;
use merapi_heap::roots;
use merapi_layout::object::{ObjectRef, RootSlot};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::layouts::Layouts;
use super::{Entry, Pinned};
use crate::frames::Frame;
use crate::known::hidden::{CHUNK_LOCK_COUNT, CHUNK_MONITOR, CHUNK_REFERENCES, CHUNK_STACK_SIZE, CHUNK_WORDS};
use crate::threading::lifecycle::SHADOW_ZONE;
use crate::{Handle, JavaResult, JavaThread, Object, Reference, Thread};
use crate::{code_cache, exceptions, known, monitor, objects};

known! {
    pub(super) CONTINUATION = "jdk/internal/vm/Continuation" { TAIL: Reference = "tail" }
    // The library takes a chunk for empty when `sp` equals `bottom`, which stays zero.
    STACK_CHUNK = "jdk/internal/vm/StackChunk" { USED_WORDS: u32 = "sp", USED_REFERENCES: u32 = "size" }
}

const WORD: usize = size_of::<usize>();
/// A saved frame pointer and a return address.
const LINKAGE: usize = 2 * WORD;
/// A continuation that yielded at the stack's limit may go on from a little deeper than it last did.
const SLACK: usize = SHADOW_ZONE / 8;

#[derive(Clone, Copy)]
struct Header {
    pc: u32,
    words: u32,
    /// The frame returns with registers in use, so it must return straight to its caller.
    needs_caller: bool,
}

impl Header {
    fn pack(self) -> u64 {
        u64::from(self.words) << 33 | u64::from(self.needs_caller) << 32 | u64::from(self.pc)
    }

    fn unpack(word: u64) -> Self {
        Self { pc: word as u32, words: (word >> 33) as u32, needs_caller: word >> 32 & 1 != 0 }
    }
}

/// What a walk of the frames finds. None of it changes when objects move.
#[derive(Default)]
pub(super) struct Survey {
    /// The stack pointer of each frame, innermost first, and last the end of the outermost.
    bounds: SmallVec<usize, 16>,
    /// The words whose objects go to the chunk, in the order in which they come back.
    sources: SmallVec<*const usize, 64>,
    keepers: SmallVec<Option<RootSlot>, 16>,
    starts_with_stub: bool,
}

impl Survey {
    /// Walks to the innermost entry frame, for a thread that has just come through a runtime stub.
    #[inline]
    pub fn walk(&mut self, thread: &JavaThread) -> Result<Entry, Pinned> {
        const NO_KEEPER: &usize = &0;
        // SAFETY: it is used on live frames that generated code called.
        let caller = |fp: usize| (fp + LINKAGE, unsafe { *(fp as *const usize) });
        let stub = (thread.head.last_sp.get(), thread.head.last_frame.get());
        // Only a stub that preserves registers has words of its own.
        self.starts_with_stub = stub.0 != stub.1;
        let (mut sp, mut fp) = if self.starts_with_stub { stub } else { caller(stub.1) };
        Layouts::with(|layouts| {
            // SAFETY: the chain leads from one live frame to the next.
            while let Some(needs) = unsafe { layouts.visit_roots(sp, fp, |root| self.sources.push(root)) } {
                self.sources.push(needs.keeper.map_or(NO_KEEPER, |slot| slot.0.as_ptr().cast_const().cast()));
                self.keepers.push(needs.keeper);
                self.bounds.push(sp);
                (sp, fp) = caller(fp);
            }
        });
        self.bounds.push(sp);
        // SAFETY: the stub's frame is live, and so is each that the walk passed.
        Entry::of(&unsafe { Frame::above(sp - LINKAGE) }).ok_or(Pinned::Native)
    }

    fn word_count(&self) -> usize {
        (self.bounds[self.keepers.len()] - self.bounds[0]) / WORD - self.keepers.len()
    }

    fn has_keepers(&self) -> bool {
        self.keepers.iter().flatten().all(|slot| slot.object().is_some())
    }

    /// Makes the keepers that are missing, and gives each keeper a handle.
    fn hold_keepers(&self, thread: &mut Thread) -> JavaResult<()> {
        static SETTING: Mutex<()> = Mutex::new(());
        for (&sp, slot) in self.bounds.iter().zip(&self.keepers) {
            let Some(slot) = slot.filter(|&slot| thread.load_root(slot).is_none()) else { continue };
            // SAFETY: a stub has no keeper, so generated code called the live frame below this one.
            let (frame, mut classes) = (unsafe { Frame::above(sp - LINKAGE) }, Vec::new());
            frame.format().visit_classes(&frame, &mut |class| classes.extend(class.head.unloadable.then_some(class)));
            let keeper = objects::class_array(thread, &classes)?;
            let _setting = SETTING.lock();
            if thread.load_root(slot).is_none() {
                roots::set(slot, Some(keeper.raw()));
            }
        }
        Ok(())
    }
}

/// A `StackChunk`. A continuation keeps one, and its arrays while they are large enough.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'t>(pub Object<'t>);

/// How full a chunk's arrays are.
#[derive(Clone, Copy, Default)]
pub(super) struct Used {
    words: usize,
    references: usize,
}

/// Gives the continuation a chunk with room for `more`.
#[cold]
fn make_room(thread: &mut Thread, continuation: Handle, more: Used) -> JavaResult<()> {
    let chunk = match continuation.reference(thread, &TAIL) {
        Some(chunk) => chunk,
        None => objects::new_instance(thread, STACK_CHUNK.get())?,
    };
    let used = Chunk(chunk.get(thread)).used();
    let larger = |thread: &Thread, field, needed: usize| match chunk.get(thread).reference(field) {
        Some(array) => (array.length() < needed).then(|| needed.max(array.length() + array.length() / 4)),
        None => Some(needed),
    };
    if let Some(length) = larger(thread, CHUNK_WORDS, used.words + more.words) {
        let new = objects::new_primitive_array(thread, Kind::Long, length)?;
        if let Some(old) = chunk.get(thread).reference(CHUNK_WORDS) {
            new.get(thread).write_elements(0, &old.elements::<u64>()[..used.words]);
        }
        chunk.set_reference(CHUNK_WORDS, new);
    }
    if let Some(length) = larger(thread, CHUNK_REFERENCES, used.references + more.references) {
        let new = objects::new_array_of(thread, known::OBJECT.get(), length)?;
        if let Some(old) = chunk.get(thread).reference(CHUNK_REFERENCES) {
            (0..used.references).for_each(|index| new.get(thread).element(index).store(old.element(index).load()));
        }
        chunk.set_reference(CHUNK_REFERENCES, new);
    }
    continuation.set_reference(&TAIL, chunk);
    Ok(())
}

/// Adds the surveyed frames and the locks within `entry` to the chunk, and leaves the thread as it is. Nothing may
/// collect between this and either leaving the entry frame or [`Chunk::truncate`] to the result.
#[inline]
pub(super) fn freeze(thread: &mut Thread, entry: &Entry, survey: &Survey) -> JavaResult<Used> {
    let lock_count = entry.split_locks(thread).1.len();
    let more = Used { words: survey.word_count(), references: survey.sources.len() + lock_count };
    if !(Chunk::of(entry.continuation()).is_some_and(|chunk| chunk.has_room(more)) && survey.has_keepers()) {
        survey.hold_keepers(thread)?;
        make_room(thread, thread.handle(entry.continuation()), more)?;
    }
    let chunk = entry.chunk();
    let (before, words, references) = (chunk.used(), chunk.words().elements_pointer::<u64>(), chunk.references());
    let after = Used { words: before.words + more.words, references: before.references + more.references };

    // SAFETY: no other thread uses the array.
    let mut free = unsafe { &mut (&mut *words)[before.words..after.words] };
    for (index, bounds) in survey.bounds.windows(2).enumerate() {
        // SAFETY: these are a live frame's words after its return address, which a safepoint may have redirected.
        let frame =
            unsafe { std::slice::from_raw_parts((bounds[0] - WORD) as *const u64, (bounds[1] - bounds[0]) / WORD - 1) };
        let (rest, record) = free.split_at_mut(free.len() - frame.len());
        let (words, needs_caller) = (frame.len() - 1, index == 0 && survey.starts_with_stub);
        record[..words].copy_from_slice(&frame[1..]);
        record[words] = Header { pc: frame[0] as u32, words: words as u32, needs_caller }.pack();
        free = rest;
    }
    let mut top = after.references;
    let mut keep = |object: Option<ObjectRef>| {
        top -= 1;
        // SAFETY: nothing collects during this call.
        references.element(top).store(object.map(|object| unsafe { Object::new(object) }));
    };
    if lock_count != 0 {
        thread.lock_entries().skip(entry.split_locks(thread).0.len()).for_each(|object| keep(Some(object)));
    }
    // SAFETY: each source is a root, or zero.
    survey.sources.iter().for_each(|&source| keep(unsafe { ObjectRef::from_address(*source) }));
    chunk.set_used(after);
    chunk.0.write(CHUNK_LOCK_COUNT, lock_count as u32);
    chunk.0.write(CHUNK_STACK_SIZE, (entry.sp() - survey.bounds[0]) as u32);
    Ok(before)
}

impl<'t> Chunk<'t> {
    #[inline]
    pub fn of(continuation: Object<'t>) -> Option<Self> {
        continuation.reference(&TAIL).map(Self)
    }

    #[inline]
    fn words(self) -> Object<'t> {
        self.0.reference(CHUNK_WORDS).expect("a chunk has arrays")
    }

    #[inline]
    fn references(self) -> Object<'t> {
        self.0.reference(CHUNK_REFERENCES).expect("a chunk has arrays")
    }

    #[inline]
    fn used(self) -> Used {
        Used { words: self.0.read(&USED_WORDS) as usize, references: self.0.read(&USED_REFERENCES) as usize }
    }

    #[inline]
    fn set_used(self, used: Used) {
        self.0.write(&USED_WORDS, used.words as u32);
        self.0.write(&USED_REFERENCES, used.references as u32);
    }

    #[inline]
    fn has_room(self, more: Used) -> bool {
        let used = self.used();
        used.words + more.words <= self.words().length()
            && used.references + more.references <= self.references().length()
    }

    /// The object whose monitor the continuation needs before it can go on.
    #[inline]
    pub fn monitor(self) -> Option<Object<'t>> {
        self.0.reference(CHUNK_MONITOR)
    }

    /// The object of each monitor entry that a yielded continuation has made, oldest first.
    #[inline]
    pub fn locks(self) -> impl Iterator<Item = Object<'t>> {
        let (top, count) = (self.used().references, self.0.read(CHUNK_LOCK_COUNT) as usize);
        (top - count..top).rev().filter_map(move |index| self.references().element(index).load())
    }

    /// Drops what lies above `used`, so that it keeps nothing alive.
    pub fn truncate(self, used: Used) {
        (used.references..self.used().references).for_each(|index| self.references().element(index).store(None));
        self.set_used(used);
        self.0.write(CHUNK_LOCK_COUNT, 0);
    }

    /// Visits the frozen frames where they lie. `chunk` is asked again for each, since `visit` may have collected.
    pub fn visit_frames(chunk: impl Fn() -> Self, mut visit: impl FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut top = chunk().used().words;
        while top != 0 {
            let words = chunk().words().elements::<u64>();
            let (header, fp) = (Header::unpack(words[top - 1]), &raw const words[top - 1] as usize);
            let (pc, sp) = (header.pc as usize, fp - WORD * header.words as usize);
            visit(&Frame { pc, fp, sp, blob: code_cache::blob_at(pc) })?;
            top -= header.words as usize + 1;
        }
        ControlFlow::Continue(())
    }

    pub fn for_each_frame(self, mut visit: impl FnMut(&Frame)) {
        let _ = Self::visit_frames(
            || self,
            |frame| {
                visit(frame);
                ControlFlow::Continue(())
            },
        );
    }

    /// Takes the locks back, and has the entry frame thaw the frames as control comes to them.
    #[inline]
    pub fn mount(self, thread: &Thread, entry: &Entry) {
        if let count @ 1.. = self.0.read(CHUNK_LOCK_COUNT) as usize {
            self.locks().for_each(|object| monitor::adopt(thread, object.raw()));
            self.truncate(Used { references: self.used().references - count, ..self.used() });
        }
        entry.set_frozen_size(self.0.read(CHUNK_STACK_SIZE) as usize);
    }

    /// Moves the innermost frame to its place on the stack, as the caller of the frame below and the callee of
    /// `entry`, which is at `entry_pc`.
    #[inline]
    pub fn thaw_frame(self, entry: &Entry, entry_pc: usize) {
        let (words, references, mut used) = (self.words().elements::<u64>(), self.references(), self.used());
        let mut sp = entry.sp() - entry.frozen_size();
        loop {
            let header = Header::unpack(words[used.words - 1]);
            used.words -= header.words as usize + 1;
            let body = &words[used.words..][..header.words as usize];
            let fp = sp + size_of_val(body);
            let mut take = || {
                used.references -= 1;
                let element = references.element(used.references);
                element.load().inspect(|_| element.store(None)).map_or(0, |object| object.raw().address())
            };
            // SAFETY: the stack has kept this room for the frame, and the linkage below it is its callee's or unused.
            unsafe {
                ((sp - LINKAGE) as *mut [usize; 2]).write([fp, header.pc as usize]);
                std::ptr::copy_nonoverlapping(body.as_ptr(), sp as *mut u64, body.len());
                (fp as *mut [usize; 2]).write([entry.fp, entry_pc]);
                let needs = Layouts::with(|layouts| layouts.visit_roots(sp, fp, |root| *root = take()));
                if needs.is_some_and(|needs| needs.is_invalid) {
                    let frame = Frame::above(sp - LINKAGE);
                    frame.format().abandon_code(&frame);
                }
            }
            let _keeper = take();
            sp = fp + LINKAGE;
            if !header.needs_caller {
                break;
            }
        }
        self.set_used(used);
        entry.set_frozen_size(entry.sp() - sp);
    }
}

#[inline]
pub(super) fn check_room(thread: &mut Thread, entry: &Entry) -> JavaResult<()> {
    let size = entry.chunk().0.read(CHUNK_STACK_SIZE) as usize;
    if entry.sp() + SLACK >= thread.stack_limit() + size { Ok(()) } else { Err(exceptions::stack_overflow(thread)) }
}
