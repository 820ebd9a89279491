//! Attribute tables, and readers for the attributes that a VM needs.
//!
//! The readers do not know the class's version. The caller must ignore attributes that are newer than the file, since
//! those were never checked: `Signature` and `EnclosingMethod` before 49, `BootstrapMethods` before 51, the nest
//! attributes before 55, `Record` before 60 and `PermittedSubclasses` before 61.

use crate::reader::{rows, u16_at};
use crate::{ClassAccess, Code, ConstantPool, Indices, Reader};

#[derive(Clone, Copy, Debug)]
pub struct Attribute<'a> {
    pub name_index: u16,
    pub body: &'a [u8],
}

impl<'a> Attribute<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let (name_index, length) = (reader.u16()?, reader.u32()?);
        Some(Self { name_index, body: reader.take(length as usize)? })
    }
}

/// An `InnerClasses` entry. `outer_class` and `name_index` are 0 when there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InnerClass {
    pub inner_class: u16,
    pub outer_class: u16,
    pub name_index: u16,
    pub access: ClassAccess,
}

impl InnerClass {
    pub(crate) fn from_row(row: &[u8; 8]) -> Self {
        Self {
            inner_class: u16_at(row, 0),
            outer_class: u16_at(row, 2),
            name_index: u16_at(row, 4),
            access: ClassAccess::from_bits_truncate(u16_at(row, 6)),
        }
    }
}

/// `name_and_type` is 0 when the class is enclosed by an initialiser.
#[derive(Clone, Copy, Debug)]
pub struct EnclosingMethod {
    pub class: u16,
    pub name_and_type: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct RecordComponent<'a> {
    pub name_index: u16,
    pub descriptor_index: u16,
    pub attributes: Attributes<'a>,
}

impl<'a> RecordComponent<'a> {
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self { name_index: reader.u16()?, descriptor_index: reader.u16()?, attributes: Attributes::read(reader)? })
    }
}

#[derive(Clone, Debug)]
pub struct BootstrapMethod<'a> {
    pub method_handle: u16,
    pub arguments: Indices<'a>,
}

impl<'a> BootstrapMethod<'a> {
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self { method_handle: reader.u16()?, arguments: reader.indices()? })
    }
}

/// A `MethodParameters` entry. Its name index is unchecked: reflection reports a bad one.
#[derive(Clone, Copy, Debug)]
pub struct MethodParameter {
    pub name_index: u16,
    pub access: u16,
}

/// The entries of a table that starts with a `u16` count and has entries of varying size.
#[inline]
pub(crate) fn entries<'a, Entry, Read: Fn(&mut Reader<'a>) -> Option<Entry> + Clone>(
    table: &'a [u8],
    read: Read,
) -> impl Iterator<Item = Entry> + Clone + use<'a, Entry, Read> {
    let mut reader = Reader::new(table);
    (0..reader.u16().unwrap_or(0)).map_while(move |_| read(&mut reader))
}

/// The attributes of a class, field, method, `Code` or record component.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    /// Views `bytes`, which start at the `u16` count and may run on past the table's end.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let start = *reader;
        for _ in 0..reader.u16()? {
            Attribute::read(reader)?;
        }
        Some(Self(reader.since(start)))
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Attribute<'a>> + Clone {
        entries(self.0, Attribute::read)
    }

    /// The body of each attribute called `name`.
    #[inline]
    pub fn find_all(self, pool: ConstantPool<'_>, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |each| pool.utf8(each.name_index) == name.as_bytes()).map(|each| each.body)
    }

    /// The body of the first attribute called `name`.
    #[inline]
    pub fn find(self, pool: ConstantPool<'_>, name: &str) -> Option<&'a [u8]> {
        self.find_all(pool, name).next()
    }

    fn index(self, pool: ConstantPool<'_>, name: &str) -> Option<u16> {
        Reader::new(self.find(pool, name)?).u16()
    }

    fn indices(self, pool: ConstantPool<'_>, name: &str) -> Option<Indices<'a>> {
        Reader::new(self.find(pool, name)?).indices()
    }

    #[inline]
    pub fn code(self, pool: ConstantPool<'_>) -> Option<Code<'a>> {
        self.find(pool, "Code").map(Code::new)
    }

    /// The pool index of a static field's initial value. On an instance field it is unchecked and means nothing.
    pub fn constant_value(self, pool: ConstantPool<'_>) -> Option<u16> {
        self.index(pool, "ConstantValue")
    }

    /// The `Class` entries of a method's `throws` clause.
    pub fn exceptions(self, pool: ConstantPool<'_>) -> Indices<'a> {
        self.indices(pool, "Exceptions").unwrap_or_default()
    }

    pub fn signature<'p>(self, pool: ConstantPool<'p>) -> Option<&'p [u8]> {
        pool.try_utf8(self.index(pool, "Signature")?)
    }

    pub fn source_file<'p>(self, pool: ConstantPool<'p>) -> Option<&'p [u8]> {
        pool.try_utf8(self.index(pool, "SourceFile")?)
    }

    pub fn nest_host(self, pool: ConstantPool<'_>) -> Option<u16> {
        self.index(pool, "NestHost")
    }

    pub fn nest_members(self, pool: ConstantPool<'_>) -> Indices<'a> {
        self.indices(pool, "NestMembers").unwrap_or_default()
    }

    /// `None` unless the class is sealed.
    pub fn permitted_subclasses(self, pool: ConstantPool<'_>) -> Option<Indices<'a>> {
        self.indices(pool, "PermittedSubclasses")
    }

    pub fn inner_classes(self, pool: ConstantPool<'_>) -> impl ExactSizeIterator<Item = InnerClass> + use<'a> {
        rows::<8>(self.find(pool, "InnerClasses").unwrap_or_default()).iter().map(InnerClass::from_row)
    }

    pub fn enclosing_method(self, pool: ConstantPool<'_>) -> Option<EnclosingMethod> {
        let mut reader = Reader::new(self.find(pool, "EnclosingMethod")?);
        Some(EnclosingMethod { class: reader.u16()?, name_and_type: reader.u16()? })
    }

    /// `None` unless the class is a record.
    pub fn record(self, pool: ConstantPool<'_>) -> Option<impl Iterator<Item = RecordComponent<'a>> + use<'a>> {
        Some(entries(self.find(pool, "Record")?, RecordComponent::read))
    }

    pub fn bootstrap_methods(self, pool: ConstantPool<'_>) -> impl Iterator<Item = BootstrapMethod<'a>> + use<'a> {
        entries(self.find(pool, "BootstrapMethods").unwrap_or_default(), BootstrapMethod::read)
    }

    pub fn method_parameters(
        self,
        pool: ConstantPool<'_>,
    ) -> Option<impl ExactSizeIterator<Item = MethodParameter> + use<'a>> {
        let (_count, rows) = self.find(pool, "MethodParameters")?.split_first()?;
        let rows = rows.as_chunks::<4>().0.iter();
        Some(rows.map(|row| MethodParameter { name_index: u16_at(row, 0), access: u16_at(row, 2) }))
    }

    /// The descriptors of the run-time visible annotations, such as `Ljdk/internal/vm/annotation/Stable;`.
    pub fn annotation_types<'p>(self, pool: ConstantPool<'p>) -> impl Iterator<Item = &'p [u8]> + use<'a, 'p> {
        crate::annotations::types(pool, self.find(pool, "RuntimeVisibleAnnotations").unwrap_or_default())
    }
}
