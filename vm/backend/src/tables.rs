//! What the VM needs to know about frames of compiled code: their roots, inlined methods and values.

use std::num::NonZeroU32;

use merapi_classfile::Kind;
use merapi_optimizer::ir::{Reason, Resume, Type};
use merapi_optimizer::vm::{ClassId, MethodId};

/// A word of the frame.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Home(pub u16);

impl Home {
    /// Where the true return address goes when one is redirected to [`Tables::invalid_return_offset`].
    pub const RETURN_ADDRESS: Self = Self(0);
}

/// Where a value of a frame state is to be found.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    Dead,
    /// An `int` or `float`, in the lower half of its home.
    Narrow(Home),
    Wide(Home),
    Reference(Home),
    /// These three index [`Tables::constants`].
    NarrowConstant(u16),
    WideConstant(u16),
    /// The constant is the address of a root slot, or zero for null.
    ReferenceConstant(u16),
    /// The [`VirtualObject`] of this name.
    Virtual(u16),
}

/// A [`Source`] in two bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
pub struct PackedSource(u16);

impl PackedSource {
    const INDEX_BITS: u32 = 13;
    pub(crate) const INDEX_LIMIT: usize = 1 << Self::INDEX_BITS;

    pub(crate) fn new(source: Source) -> Self {
        let (tag, index) = match source {
            Source::Dead => (0, 0),
            Source::Narrow(home) => (1, home.0),
            Source::Wide(home) => (2, home.0),
            Source::Reference(home) => (3, home.0),
            Source::NarrowConstant(index) => (4, index),
            Source::WideConstant(index) => (5, index),
            Source::ReferenceConstant(index) => (6, index),
            Source::Virtual(name) => (7, name),
        };
        Self(tag << Self::INDEX_BITS | index)
    }

    pub fn unpack(self) -> Source {
        let index = self.0 & ((1 << Self::INDEX_BITS) - 1);
        match self.0 >> Self::INDEX_BITS {
            0 => Source::Dead,
            1 => Source::Narrow(Home(index)),
            2 => Source::Wide(Home(index)),
            3 => Source::Reference(Home(index)),
            4 => Source::NarrowConstant(index),
            5 => Source::WideConstant(index),
            6 => Source::ReferenceConstant(index),
            _ => Source::Virtual(index),
        }
    }
}

/// One method's part of a frame state.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Scope {
    pub method: MethodId,
    pub bci: u16,
    pub resume: Resume,
    /// Whether an exception concerns this scope or an outer one.
    pub catches: bool,
    pub local_count: u16,
    pub lock: PackedSource,
    /// One more than the index of the caller's scope.
    pub(crate) outer: Option<NonZeroU32>,
    /// Its slots end where those of the next scope start.
    pub(crate) first_slot: u32,
}

/// An object that deoptimisation must allocate.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct VirtualObject {
    /// The innermost scope that needs it.
    pub(crate) scope: u32,
    pub name: u16,
    pub class: ClassId,
    pub length: Option<u32>,
    pub locks: u32,
    pub fields: Box<[(u32, Kind, PackedSource)]>,
    pub recipe: Recipe,
}

/// As the optimiser's.
#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
pub enum Recipe {
    Fields,
    /// With the array of the boxes that `valueOf` shares, and the value of its first.
    Box(PackedSource, i32),
    Pieces,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum StopKind {
    Call {
        result: Type,
        /// Whether the code counts on it not to throw, if it has no handler.
        is_speculative: bool,
        /// The offset of the code that catches what the call throws.
        handler: Option<NonZeroU32>,
    },
    /// Its scope may resume before the instruction that allocates.
    Allocation,
    /// A failed speculation, and the instruction that is to blame.
    Exit { reason: Reason, method: MethodId, bci: u16 },
}

/// A return address at which the VM may look at a frame.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Stop {
    pub return_offset: u32,
    pub kind: StopKind,
    pub(crate) scope: u32,
    /// Indexes a count in `Tables::roots`, which that many homes follow.
    pub(crate) roots: u32,
}

#[derive(Default, Debug, serde::Serialize, serde::Deserialize)]
pub struct Tables {
    /// From the frame pointer down to the stack pointer.
    pub frame_size: u32,
    /// From the frame pointer down to the first home.
    pub(crate) homes_offset: u32,
    /// Frames of invalid code return here. Any offset from here on stands for the one in [`Home::RETURN_ADDRESS`].
    pub invalid_return_offset: u32,
    pub constants: Box<[u64]>,
    /// The constants that are addresses of root slots.
    pub(crate) root_slot_constants: Box<[u16]>,
    pub(crate) stops: Box<[Stop]>,
    pub(crate) scopes: Box<[Scope]>,
    pub(crate) slots: Box<[PackedSource]>,
    pub(crate) objects: Box<[VirtualObject]>,
    pub(crate) roots: Box<[u16]>,
}

impl Tables {
    pub fn stop_at(&self, return_offset: u32) -> Option<&Stop> {
        self.stops.binary_search_by_key(&return_offset, |stop| stop.return_offset).ok().map(|index| &self.stops[index])
    }

    pub fn home_address(&self, frame_pointer: usize, home: Home) -> usize {
        frame_pointer - self.homes_offset as usize + 8 * usize::from(home.0)
    }

    /// The homes that hold references. An exit has none: its values are read before anything can collect.
    pub fn roots(&self, stop: &Stop) -> impl Iterator<Item = Home> {
        let list = &self.roots[stop.roots as usize..];
        list[1..=list[0].into()].iter().map(|&home| Home(home))
    }

    /// Innermost first, each with its locals and then its operand stack.
    pub fn scopes(&self, stop: &Stop) -> impl Iterator<Item = (&Scope, &[PackedSource])> {
        let outer = |&index: &usize| self.scopes[index].outer.map(|outer| outer.get() as usize - 1);
        std::iter::successors(Some(stop.scope as usize), outer).map(|index| {
            let end = self.scopes.get(index + 1).map_or(self.slots.len(), |next| next.first_slot as usize);
            (&self.scopes[index], &self.slots[self.scopes[index].first_slot as usize..end])
        })
    }

    pub fn objects(&self, stop: &Stop) -> &[VirtualObject] {
        let start = self.objects.partition_point(|object| object.scope < stop.scope);
        let end = self.objects.partition_point(|object| object.scope <= stop.scope);
        &self.objects[start..end]
    }

    /// The bytes that the tables take.
    pub fn size(&self) -> usize {
        size_of_val(&*self.constants)
            + size_of_val(&*self.stops)
            + size_of_val(&*self.scopes)
            + size_of_val(&*self.slots)
            + size_of_val(&*self.objects)
            + size_of_val(&*self.roots)
    }
}
