//! A version of a class's file, with what its constant pool has been resolved to. Redefinition gives a class a new
//! one, while the bodies that frames still run keep theirs.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use merapi_classfile::{Attributes, ClassFile, ConstantPool, Tag};
use merapi_layout::link::Link;
use merapi_layout::meta::MetaSlice;

use super::metaspace::Arena;
use super::{ClassRef, Field, Method};

pub struct Version {
    bytes: &'static [u8],
    pool_offsets: MetaSlice<u32>,
    pub(crate) links: MetaSlice<AtomicU64>,
    /// Where the attributes of each field and then of each method start. The members know their first version's.
    pub(crate) member_attributes: MetaSlice<u32>,
    class: ClassRef,
    attributes_offset: u32,
    major: u16,
    this_index: u16,
    /// Whether the code keeps the rule on final fields, once that has been looked at.
    pub(crate) finals: AtomicU8,
}

impl Version {
    /// For an array class or a primitive type.
    pub(crate) fn empty(class: ClassRef) -> Self {
        Self {
            bytes: &[],
            pool_offsets: MetaSlice::EMPTY,
            links: MetaSlice::EMPTY,
            member_attributes: MetaSlice::EMPTY,
            class,
            attributes_offset: 0,
            major: 0,
            this_index: 0,
            finals: AtomicU8::new(0),
        }
    }

    /// `lasting` is the file's bytes, if they need no copy.
    pub(crate) fn new(class: ClassRef, arena: &Arena, file: &ClassFile<'_>, lasting: Option<&'static [u8]>) -> Self {
        let pool = file.pool();
        let last_linked = (1..pool.count()).rfind(|&index| !matches!(pool.tag(index), Tag::Utf8 | Tag::NameAndType));
        Self {
            bytes: lasting.unwrap_or_else(|| arena.copy(file.bytes).get()),
            pool_offsets: arena.copy(&file.pool_offsets),
            // SAFETY: zero is an unresolved link.
            links: unsafe { arena.zeroed(usize::from(last_linked.unwrap_or(0)) + 1) },
            attributes_offset: file.offset_of(file.attributes.bytes()),
            major: file.version.major,
            this_index: file.this_class,
            ..Self::empty(class)
        }
    }

    #[inline]
    pub fn class(&self) -> ClassRef {
        self.class
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        std::ptr::eq(self, self.class.version())
    }

    /// The class file, which is read again for whatever is seldom needed.
    pub fn bytes(&self) -> &'static [u8] {
        self.bytes
    }

    #[inline]
    pub fn pool(&self) -> ConstantPool<'static> {
        ConstantPool::new(self.bytes, self.pool_offsets.get())
    }

    /// The pool index of the class's own name.
    pub fn this_index(&self) -> u16 {
        self.this_index
    }

    pub fn major(&self) -> u16 {
        self.major
    }

    /// A word for each pool entry, as far as any can be resolved.
    #[inline]
    pub fn links(&self) -> &'static [AtomicU64] {
        self.links.get()
    }

    /// What a pool entry has been resolved to so far.
    #[inline]
    pub fn link(&self, index: u16) -> Link {
        Link(self.links[usize::from(index)].load(Ordering::Acquire))
    }

    pub fn attributes(&self) -> Attributes<'static> {
        self.attributes_at(self.attributes_offset)
    }

    pub fn field_attributes(&self, field: &Field) -> Attributes<'static> {
        self.attributes_at(if self.member_attributes.is_empty() {
            field.attributes_offset
        } else {
            self.member_attributes[field.slot()]
        })
    }

    pub fn method_attributes(&self, method: &Method) -> Attributes<'static> {
        let slot = (!self.member_attributes.is_empty()).then(|| method.slot()).flatten();
        let moved = slot.map(|slot| self.member_attributes[self.class.fields().len() + slot]);
        self.attributes_at(moved.unwrap_or(method.attributes_offset))
    }

    /// Offset zero stands for no attributes.
    fn attributes_at(&self, offset: u32) -> Attributes<'static> {
        Attributes::new(if offset == 0 { &[0, 0] } else { &self.bytes[offset as usize..] })
    }
}

/// Where a version is wanted, a class stands for its current one.
impl From<ClassRef> for &'static Version {
    #[inline]
    fn from(class: ClassRef) -> Self {
        class.version()
    }
}
