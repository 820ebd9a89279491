//! Objects as the collectors see them: their sizes, and where their references lie.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use merapi_layout::class::{ClassHead, Shape, mirror};
use merapi_layout::meta::Meta;
use merapi_layout::object::{
    ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef, REFERENCE_SIZE, header, object_alignment, reference_shift,
};

use crate::ReferenceFields;

pub(crate) const SLOT_SIZE: usize = REFERENCE_SIZE as usize;

/// An object's size in bytes, padding included.
#[inline]
pub fn object_size(object: ObjectRef) -> usize {
    Object::from(object).size(object.class().get(), Encoding::current())
}

/// The width of references and the alignment of objects, for hot loops to keep at hand.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub shift: u32,
    pub alignment_mask: usize,
}

impl Encoding {
    #[inline]
    pub fn current() -> Self {
        Self { shift: reference_shift(), alignment_mask: object_alignment() - 1 }
    }

    #[inline(always)]
    pub fn align(self, size: usize) -> usize {
        (size + self.alignment_mask) & !self.alignment_mask
    }
}

/// An object or a filler, whose header a collection may have overwritten.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Object(usize);

impl From<ObjectRef> for Object {
    fn from(object: ObjectRef) -> Self {
        Self(object.address())
    }
}

impl Object {
    /// # Safety
    /// An object or a filler starts at `address` for as long as the result is used.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    /// Covers unused memory, so that a walk can step over it. A filler's header has no class, and its size in words.
    ///
    /// # Safety
    /// The range is aligned, in the heap, and holds nothing that is needed.
    pub unsafe fn fill(range: Range<usize>) {
        const LARGEST: usize = 1 << 34;
        for start in range.clone().step_by(LARGEST) {
            let words = (range.end - start).min(LARGEST) as u64 / 8;
            Self(start).header().store(words << 32, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    pub fn reference(self) -> ObjectRef {
        // SAFETY: an object's address is not zero.
        unsafe { ObjectRef::from_address(self.0).unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn header(self) -> &'static AtomicU64 {
        // SAFETY: objects and fillers start with an aligned header.
        unsafe { AtomicU64::from_ptr(self.0 as *mut u64) }
    }

    /// The class, or `None` for a filler. The object must not be forwarded.
    #[inline(always)]
    pub fn class(self) -> Option<Meta<ClassHead>> {
        // SAFETY: a class outlives its instances, since a collection fills over dead ones before it is unloaded.
        unsafe { Meta::from_address(self.header().load(Ordering::Relaxed) as u32 & header::CLASS_MASK) }
    }

    #[inline(always)]
    fn word(self, offset: u32) -> u32 {
        self.slot(offset).narrow()
    }

    #[inline(always)]
    pub fn slot(self, offset: u32) -> Slot {
        Slot(self.0 + offset as usize)
    }

    #[inline(always)]
    pub fn size(self, class: &ClassHead, encoding: Encoding) -> usize {
        if class.instance_size == 0 {
            let elements = (self.word(ARRAY_LENGTH_OFFSET) as usize) << class.element_shift;
            encoding.align(ARRAY_BASE_OFFSET as usize + elements)
        } else if class.shape == Shape::Mirror {
            encoding.align(self.word(mirror::SIZE_OFFSET) as usize)
        } else {
            class.instance_size as usize
        }
    }

    /// The size of an object or a filler.
    #[inline(always)]
    pub fn extent(self, encoding: Encoding) -> usize {
        match self.class() {
            Some(class) => self.size(&class, encoding),
            None => self.word(header::HASH_OFFSET) as usize * 8,
        }
    }

    /// The class that a mirror stands for.
    pub fn mirrored_class(self) -> Option<Meta<ClassHead>> {
        // SAFETY: a mirror names its class or nothing, and the class lives while its mirror is reachable.
        unsafe { Meta::from_address(self.word(mirror::CLASS_OFFSET)) }
    }

    /// The fields in the class's reference map.
    #[inline(always)]
    pub fn visit_mapped_fields(self, class: &ClassHead, mut visit: impl FnMut(Slot)) {
        let mut bits = class.reference_bits;
        while bits != 0 {
            visit(self.slot(bits.trailing_zeros() * REFERENCE_SIZE));
            bits &= bits - 1;
        }
        if class.far_references.len != 0 {
            for &offset in class.far_references.get() {
                visit(self.slot(offset));
            }
        }
    }

    /// A reference array's elements.
    #[inline(always)]
    pub fn elements(self) -> Slots {
        Slots { first: self.slot(ARRAY_BASE_OFFSET), count: self.word(ARRAY_LENGTH_OFFSET) as usize }
    }

    /// A mirror's static references.
    #[inline(always)]
    pub fn statics(self, class: &ClassHead) -> Slots {
        Slots { first: self.slot(class.instance_size), count: self.word(mirror::STATIC_REFERENCES_OFFSET) as usize }
    }

    /// The references that are not in the class's map, referents included.
    #[inline(always)]
    pub fn unmapped_slots(self, class: &ClassHead, fields: &ReferenceFields) -> [Slots; 2] {
        let run = |offset, count| Slots { first: self.slot(offset), count };
        match class.shape {
            Shape::Instance | Shape::PrimitiveArray => [run(0, 0); 2],
            Shape::ReferenceArray => [self.elements(), run(0, 0)],
            Shape::Mirror => [self.statics(class), run(0, 0)],
            _ => [run(fields.referent, 1), run(fields.discovered, 1)],
        }
    }
}

/// The objects and fillers that tile `range`.
///
/// # Safety
/// They do tile it, and none is forwarded.
pub(crate) unsafe fn walk(range: Range<usize>) -> impl Iterator<Item = Object> {
    let encoding = Encoding::current();
    let within = move |address: usize| (address < range.end).then_some(Object(address));
    let mut previous: Option<Object> = None;
    // An object's size is read only after it has been yielded, so that a verifier can check its header first.
    std::iter::from_fn(move || {
        previous = Some(within(previous.map_or(range.start, |object| object.0 + object.extent(encoding)))?);
        previous
    })
}

/// A narrow reference inside an [`Object`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Slot(usize);

impl Slot {
    /// # Safety
    /// `address` came from [`Self::address`], and the object has not moved since.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn word(self) -> &'static AtomicU32 {
        // SAFETY: a slot is an aligned word of an object.
        unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }
    }

    #[inline(always)]
    pub fn narrow(self) -> u32 {
        self.word().load(Ordering::Relaxed)
    }

    /// The address that the slot holds, or zero.
    #[inline(always)]
    pub fn load(self, encoding: Encoding) -> usize {
        (self.narrow() as usize) << encoding.shift
    }

    #[inline(always)]
    pub fn object(self, encoding: Encoding) -> Option<Object> {
        Some(Object(self.load(encoding))).filter(|object| object.0 != 0)
    }

    #[inline(always)]
    pub fn store_without_barrier(self, address: usize, encoding: Encoding) {
        self.word().store((address >> encoding.shift) as u32, Ordering::Relaxed);
    }
}

/// Adjacent slots.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub first: Slot,
    pub count: usize,
}

impl Slots {
    #[inline(always)]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Slot> {
        (0..self.count).map(move |index| Slot(self.first.0 + index * SLOT_SIZE))
    }

    #[inline(always)]
    pub fn within(self, range: Range<usize>) -> Self {
        let start = self.first.0.max(range.start);
        let end = (self.first.0 + self.count * SLOT_SIZE).min(range.end);
        Self { first: Slot(start), count: end.saturating_sub(start) / SLOT_SIZE }
    }

    /// The first `count` slots, and the rest.
    #[inline(always)]
    pub fn split(self, count: usize) -> (Self, Self) {
        (
            Self { first: self.first, count },
            Self { first: Slot(self.first.0 + count * SLOT_SIZE), count: self.count - count },
        )
    }

    pub fn pieces(self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.count).step_by(size).map(move |skip| self.split(skip).1.split(size.min(self.count - skip)).0)
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address as *const i8, std::arch::x86_64::_MM_HINT_T0);
    }
}
