//! A declared field.

use merapi_classfile::{Attributes, FieldAccess, Kind};
use merapi_layout::meta::Meta;

use super::{ClassRef, Name};

pub type FieldRef = Meta<Field>;

pub struct Field {
    pub(crate) name: Name,
    pub(crate) descriptor: Name,
    pub(crate) class: ClassRef,
    pub(crate) offset: u32,
    pub(crate) attributes_offset: u32,
    pub(crate) access: FieldAccess,
    pub(crate) kind: Kind,
}

impl Field {
    #[inline]
    pub fn name(&self) -> &'static [u8] {
        self.name.get()
    }

    #[inline]
    pub fn descriptor(&self) -> &'static [u8] {
        self.descriptor.get()
    }

    #[inline]
    pub fn class(&self) -> ClassRef {
        self.class
    }

    /// The offset in an instance or, for a static field, in the class's mirror.
    #[inline]
    pub fn offset(&self) -> u32 {
        self.offset
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn access(&self) -> FieldAccess {
        self.access
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.access.is_static()
    }

    /// The field's place among its class's declared fields.
    pub fn slot(&self) -> usize {
        (std::ptr::from_ref(self) as usize - self.class.fields.address as usize) / size_of::<Self>()
    }

    pub fn attributes(&self) -> Attributes<'static> {
        self.class.version().field_attributes(self)
    }

    /// Whether the JDK marked the field `@Stable`: once it is not zero, it never changes.
    pub fn is_stable(&self) -> bool {
        let mut annotations = self.attributes().annotation_types(self.class.pool());
        self.class.loader().is_privileged() && annotations.any(|name| name == b"Ljdk/internal/vm/annotation/Stable;")
    }

    /// Whether the field is final in a way that reflection refuses to override.
    pub fn is_trusted_final(&self) -> bool {
        let class = self.class;
        let is_record = || class.attributes().record(class.pool()).is_some();
        self.access.is_final() && (self.is_static() || class.is_hidden() || is_record())
    }
}
