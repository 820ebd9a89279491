//! The head of a class: what the collector and generated code read.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use crate::meta::{AtomicMeta, Meta, MetaSlice};
use crate::method::MethodHead;
use crate::object::RootCell;

/// Classes start on this boundary, so that 22 bits of the header name one.
pub const CLASS_ALIGNMENT: usize = 128;
/// A class's virtual table, of `Meta<MethodHead>`, starts this far into it.
pub const VTABLE_OFFSET: u32 = 320;
/// Superclasses down to this depth have a place of their own in [`ClassHead::supertypes`].
pub const PRIMARY_SUPERTYPES: usize = 8;
/// Interfaces and deeper classes share this many places.
pub const SHARED_SUPERTYPES: usize = 16;
/// Set in a shared place that more than one supertype wanted.
pub const SUPERTYPE_OVERFLOW: u32 = 1;

/// How the collector finds an object's size and references.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Shape {
    Instance,
    /// A `java.lang.Class`: an instance followed by static fields. See [`mirror`].
    Mirror,
    /// In these four the referent and the `discovered` link are left out of the class's reference map.
    SoftReference,
    WeakReference,
    FinalReference,
    PhantomReference,
    ReferenceArray,
    PrimitiveArray,
}

/// The hidden fields that start every mirror.
pub mod mirror {
    /// `u32`: the address of the class that the mirror stands for.
    pub const CLASS_OFFSET: u32 = 8;
    /// `u32`: the mirror's whole size in bytes.
    pub const SIZE_OFFSET: u32 = 12;
    /// `u32`: how many static references follow, from the `instance_size` of `java.lang.Class` on.
    pub const STATIC_REFERENCES_OFFSET: u32 = 16;
    pub const HIDDEN_FIELDS_END: u32 = 20;
}

/// The values of [`ClassHead::state`], in the order in which a class passes them.
pub mod state {
    pub const LOADED: u8 = 0;
    pub const LINKED: u8 = 1;
    pub const INITIALIZING: u8 = 2;
    pub const FAILED: u8 = 3;
    pub const INITIALIZED: u8 = 4;
}

#[repr(C)]
pub struct ClassHead {
    /// Bit `i` says that the four bytes at offset `4 * i` of an instance are a reference.
    pub reference_bits: u64,
    /// The offsets of an instance's references beyond those that `reference_bits` covers, in ascending order.
    pub far_references: MetaSlice<u32>,
    /// An instance's aligned size in bytes; zero for arrays.
    pub instance_size: u32,
    pub shape: Shape,
    /// For arrays, the base-2 logarithm of an element's size.
    pub element_shift: u8,
    /// Whether the class can be unloaded. Then its instances keep its mirror alive, and its mirror its roots.
    pub unloadable: bool,
    /// Whether `Object.<init>` must register instances for finalisation.
    pub has_finalizer: bool,
    /// `instance_size` once the class is initialised and can be instantiated. Until then more than any allocation
    /// buffer holds, so that the buffer's limit check sends the allocation to the runtime.
    pub allocation_size: AtomicU32,
    /// Static fields and methods can be used when this is `INITIALIZED`, or by the `initializer` thread.
    pub state: AtomicU8,
    /// The address of the thread that is running the class's initialiser.
    pub initializer: AtomicUsize,
    pub mirror: AtomicMeta<RootCell>,
    /// The heap's chain of the root slots that this class owns.
    pub roots: AtomicU32,
    /// For arrays, the class of the elements.
    pub component: Option<Meta<ClassHead>>,
    /// The class of arrays of this class, once one has been needed.
    pub array_class: AtomicMeta<ClassHead>,
    /// Never null.
    pub interface_table: AtomicMeta<InterfaceTable>,
    /// The offset in any subtype's head at which this class is looked for. See [`Self::is_subtype_of`].
    pub supertype_offset: u32,
    /// Zero until the library asks for either: then `Class.getModifiers` with [`FLAGS_ARE_KNOWN`], and the access
    /// flags in the upper half.
    pub reflected_flags: AtomicU32,
    /// Every supertype that has no primary place, the class itself included.
    pub secondary_supertypes: MetaSlice<Meta<ClassHead>>,
    pub supertypes: [u32; PRIMARY_SUPERTYPES + SHARED_SUPERTYPES],
}

/// A bit that no class's modifiers use.
pub const FLAGS_ARE_KNOWN: u32 = 1 << 15;

/// The value of [`ClassHead::allocation_size`] that no allocation buffer can satisfy.
pub const NOT_ALLOCATABLE: u32 = 1 << 30;

impl ClassHead {
    /// The subtype test. Generated code does the same, and for a primary target only the first comparison.
    #[inline]
    pub fn is_subtype_of(&self, target: Meta<ClassHead>) -> bool {
        let found = self.supertypes[target.supertype_place()];
        found & !SUPERTYPE_OVERFLOW == target.address()
            || found & SUPERTYPE_OVERFLOW != 0 && self.secondary_supertypes.contains(&target)
    }

    #[inline]
    pub fn supertype_place(&self) -> usize {
        (self.supertype_offset as usize - offset_of!(Self, supertypes)) / size_of::<u32>()
    }

    pub fn is_primary_supertype(&self) -> bool {
        self.supertype_place() < PRIMARY_SUPERTYPES
    }
}

/// An interface method as a call names it. Its address is the key in interface tables.
#[repr(C, align(8))]
pub struct Selector {
    /// What the receiver must implement.
    pub interface: Meta<ClassHead>,
    pub method: Meta<MethodHead>,
}

/// A class's cache of selected interface methods. The entry to try is at `entries + (selector & mask)`: its lower
/// word is a selector and its upper word the method. On a mismatch, call `LeafCall::SelectInterfaceMethod`.
#[repr(C)]
pub struct InterfaceTable {
    pub mask: u32,
    pub used: AtomicU32,
    pub entries: [AtomicU64; 0],
}
