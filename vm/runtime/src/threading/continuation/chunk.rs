//! Frames on the heap, as two ordinary arrays, so that the collector needs to know nothing of them.
//!
//! The `long[]` has a header and then the stack's words, from a runtime stub's return address up to the entry frame.
//! Saved frame pointers are indices there. Each word that held a reference has the index of the next such word instead,
//! and the `Object[]` has those references in the same order. The locked objects follow, and then the mirrors that keep
//! the frames' classes loaded.

use std::cell::RefCell;

use merapi_classfile::Kind;
use merapi_layout::object::ObjectRef;
use merapi_layout::thread::Resume;
use smallvec::SmallVec;

use super::Entry;
use crate::frames::{Activation, Frame};
use crate::known::hidden::{CHUNK_MONITOR, CHUNK_REFERENCES, CHUNK_WORDS};
use crate::{ClassRef, Handle, JavaResult, Object, Reference, Thread};
use crate::{code_cache, exceptions, known, monitor, objects};

known! {
    pub(super) CONTINUATION = "jdk/internal/vm/Continuation" { TAIL: Reference = "tail" }
    // The library takes a chunk for empty when `sp` equals `bottom`, which stays zero.
    STACK_CHUNK = "jdk/internal/vm/StackChunk" { USED_WORDS: u32 = "sp", LOCK_COUNT: u32 = "size" }
}

const WORD: usize = size_of::<usize>();
/// Ends the chain of references. It is the header's index, which holds the chain's start and the stub's frame pointer.
const END: u32 = 0;

thread_local! {
    /// Frames on their way to a stack.
    static IMAGE: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// A `StackChunk`. A continuation keeps one, and its arrays while they are large enough.
#[derive(Clone, Copy)]
pub(super) struct Chunk(pub Handle);

/// What a walk of the frames finds. None of it changes when objects move.
pub(super) struct Survey {
    /// The address that index 0 stands for. Word 1 is the stub's return address.
    base: usize,
    references: SmallVec<[u32; 64]>,
    unloadable: SmallVec<[ClassRef; 4]>,
}

impl Survey {
    /// For a thread that has just come through a runtime stub.
    #[inline]
    pub fn new(thread: &Thread) -> Self {
        Self { base: thread.head.last_sp.get() - 2 * WORD, references: SmallVec::new(), unloadable: SmallVec::new() }
    }

    #[inline]
    pub fn add(&mut self, frame: &Frame) {
        frame.blob.keep_for_frozen_frames();
        frame.format().visit_roots(frame, &mut |root| {
            // SAFETY: the root is a word of a live frame.
            if unsafe { *root } != 0 {
                self.references.push(((root as usize - self.base) / WORD) as u32);
            }
        });
        frame.format().visit_classes(frame, &mut |class| {
            if class.head.unloadable && !self.unloadable.contains(&class) {
                self.unloadable.push(class);
            }
        });
    }
}

impl Chunk {
    pub fn of(thread: &Thread, continuation: Handle) -> Option<Self> {
        continuation.reference(thread, &TAIL).map(Self)
    }

    /// The continuation's chunk, with arrays of at least these lengths.
    fn reserve(thread: &mut Thread, continuation: Handle, words: usize, references: usize) -> JavaResult<Self> {
        let Self(chunk) = match Self::of(thread, continuation) {
            Some(chunk) => chunk,
            None => Self(objects::new_instance(thread, STACK_CHUNK.get())?),
        };
        if chunk.get(thread).reference(CHUNK_WORDS).is_none_or(|array| array.length() < words) {
            chunk.set_reference(CHUNK_WORDS, objects::new_primitive_array(thread, Kind::Long, words)?);
        }
        if chunk.get(thread).reference(CHUNK_REFERENCES).is_none_or(|array| array.length() < references) {
            chunk.set_reference(CHUNK_REFERENCES, objects::new_array_of(thread, known::OBJECT.get(), references)?);
        }
        continuation.set_reference(&TAIL, chunk);
        Ok(Self(chunk))
    }

    fn arrays(self, thread: &Thread) -> [Object<'_>; 2] {
        [CHUNK_WORDS, CHUNK_REFERENCES].map(|field| self.0.get(thread).reference(field).expect("a chunk has arrays"))
    }

    /// The object whose monitor the continuation needs before it can go on.
    pub fn monitor(self, thread: &Thread) -> Option<Handle> {
        self.0.reference(thread, CHUNK_MONITOR)
    }

    /// Copies the frames and locks within `entry`, and leaves the thread as it is. Nothing may collect between this
    /// and either leaving the entry frame or discarding the copy.
    pub fn freeze(thread: &mut Thread, entry: &Entry, survey: &Survey) -> JavaResult<Self> {
        let (base, stub_fp) = (survey.base, thread.head.last_frame.get());
        let index_of = |address: usize| (address - base) / WORD;
        let length = index_of(entry.0.sp);
        let lock_count = entry.split_locks(thread).1.len();
        let reference_count = survey.references.len() + lock_count + survey.unloadable.len();
        let chunk = Self::reserve(thread, entry.continuation(thread), length, reference_count)?;

        let [words, references] = chunk.arrays(thread);
        // SAFETY: the array has that length, no other thread uses it, and nothing writes those words of the stack.
        let (words, stack) = unsafe {
            (&mut *words.elements_pointer::<u64>(), std::slice::from_raw_parts((base + WORD) as *const u64, length - 1))
        };
        words[1..length].copy_from_slice(stack);
        // What follows reads the stack, since a load from a fresh bulk copy stalls.
        let mut link = index_of(stub_fp);
        while link < length {
            let caller = index_of(stack[link - 1] as usize);
            (words[link], link) = (caller as u64, caller);
        }
        let mut next_place = 0;
        let mut keep = |object: Option<ObjectRef>| {
            // SAFETY: nothing collects during this call.
            references.element(next_place).store(object.map(|object| unsafe { Object::new(object) }));
            next_place += 1;
        };
        for (place, &index) in survey.references.iter().enumerate() {
            let next = survey.references.get(place + 1).copied().unwrap_or(END);
            words[index as usize] = next.into();
            // SAFETY: the word was a root until now.
            keep(unsafe { ObjectRef::from_address(stack[index as usize - 1] as usize) });
        }
        thread.lock_entries().skip(entry.split_locks(thread).0.len()).for_each(|object| keep(Some(object)));
        survey.unloadable.iter().for_each(|class| keep(class.mirror_slot().object()));
        words[0] = (index_of(stub_fp) as u64) << 32 | u64::from(survey.references.first().copied().unwrap_or(END));
        chunk.0.write(&USED_WORDS, length as u32);
        chunk.0.write(&LOCK_COUNT, lock_count as u32);
        Ok(chunk)
    }

    /// Empties the chunk, so that it keeps nothing alive.
    pub fn discard(self, thread: &Thread) {
        let [_, references] = self.arrays(thread);
        (0..references.length())
            .map(|index| references.element(index))
            .take_while(|it| it.load().is_some())
            .for_each(|it| it.store(None));
        self.0.write(&USED_WORDS, 0);
    }

    pub fn check_room(self, thread: &mut Thread, entry: &Entry) -> JavaResult<()> {
        let fits = entry.0.sp.saturating_sub(WORD * self.0.read(&USED_WORDS) as usize) >= thread.stack_limit();
        if fits { Ok(()) } else { Err(exceptions::stack_overflow(thread)) }
    }

    /// Copies the words to `image`, and gives `visit` each frame there. Afterwards the frame chain is right for an
    /// image at `base`. Returns the header.
    fn unpack(self, thread: &Thread, image: &mut Vec<u64>, base: usize, mut visit: impl FnMut(&Frame)) -> u64 {
        image.clear();
        let words = &self.arrays(thread)[0].elements::<u64>()[..self.0.read(&USED_WORDS) as usize];
        image.extend_from_slice(words);
        let Some(&header) = words.first() else { return 0 };
        let mut link = (header >> 32) as usize;
        while link < image.len() {
            let (caller, pc) = (words[link] as usize, words[link + 1] as usize);
            image[link] = (base + WORD * caller) as u64;
            if caller < image.len() {
                let start = image.as_mut_ptr() as usize;
                visit(&Frame {
                    pc,
                    fp: start + WORD * caller,
                    sp: start + WORD * (link + 2),
                    blob: code_cache::blob_at(pc),
                });
            }
            link = caller;
        }
        header
    }

    pub fn for_each_activation(self, thread: &Thread, mut visit: impl FnMut(Activation)) {
        self.unpack(thread, &mut Vec::new(), 0, |frame| frame.for_each_activation(&mut visit));
    }

    /// Makes the runtime call under way go on in the frozen frames, whose own runtime call gives `result`.
    pub fn thaw(self, thread: &Thread, entry: &Entry, result: u64) {
        let base = entry.0.sp - WORD * self.0.read(&USED_WORDS) as usize;
        let [_, references] = self.arrays(thread);
        let mut objects = (0..).map(|place| references.element(place).load().expect("no null is kept").raw());
        IMAGE.with_borrow_mut(|image| {
            let header = self.unpack(thread, image, base, |frame| {
                if frame.blob.is_invalid() {
                    frame.format().abandon_code(frame);
                }
            });
            let mut index = header as u32;
            while let Some(object) = (index != END).then(|| objects.next()).flatten() {
                index = std::mem::replace(&mut image[index as usize], object.address() as u64) as u32;
            }
            thread.head.resume.set(Resume {
                pc: image[1] as usize,
                sp: base + 2 * WORD,
                fp: base + WORD * (header >> 32) as usize,
                value: result,
                image: image[2..].as_ptr() as usize,
                image_words: image.len() - 2,
            });
        });
        objects.take(self.0.read(&LOCK_COUNT) as usize).for_each(|object| monitor::adopt(thread, object));
        self.discard(thread);
    }
}
