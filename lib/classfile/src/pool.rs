//! The constant pool.

use crate::FormatError;
use crate::reader::{Reader, u16_at, u32_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    /// Index 0, an index out of range, or the second slot of a long or double.
    Unusable = 0,
    Utf8 = 1,
    Integer = 3,
    Float = 4,
    Long = 5,
    Double = 6,
    Class = 7,
    String = 8,
    FieldRef = 9,
    MethodRef = 10,
    InterfaceMethodRef = 11,
    NameAndType = 12,
    MethodHandle = 15,
    MethodType = 16,
    Dynamic = 17,
    InvokeDynamic = 18,
    Module = 19,
    Package = 20,
}

impl Tag {
    #[inline]
    fn from_byte(byte: u8) -> Tag {
        use Tag::*;
        #[rustfmt::skip]
        const TAGS: [Tag; 21] = [
            Unusable, Utf8, Unusable, Integer, Float, Long, Double, Class, String, FieldRef, MethodRef,
            InterfaceMethodRef, NameAndType, Unusable, Unusable, MethodHandle, MethodType, Dynamic, InvokeDynamic,
            Module, Package,
        ];
        TAGS.get(usize::from(byte)).copied().unwrap_or(Unusable)
    }
}

/// What a method handle does, numbered as in the specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ReferenceKind {
    GetField = 1,
    GetStatic,
    PutField,
    PutStatic,
    InvokeVirtual,
    InvokeStatic,
    InvokeSpecial,
    NewInvokeSpecial,
    InvokeInterface,
}

impl ReferenceKind {
    pub fn from_number(number: u8) -> Option<Self> {
        use ReferenceKind::*;
        #[rustfmt::skip]
        let kinds = [
            GetField, GetStatic, PutField, PutStatic, InvokeVirtual, InvokeStatic, InvokeSpecial, NewInvokeSpecial,
            InvokeInterface,
        ];
        kinds.get(usize::from(number.wrapping_sub(1))).copied()
    }

    pub fn is_field(self) -> bool {
        self as u8 <= Self::PutStatic as u8
    }
}

/// One entry. Each `u16` is an index into the pool, except `bootstrap`, which indexes `BootstrapMethods`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant<'a> {
    Unusable,
    Utf8(&'a [u8]),
    Integer(i32),
    Float(f32),
    Long(i64),
    Double(f64),
    Class { name: u16 },
    String { utf8: u16 },
    FieldRef { class: u16, name_and_type: u16 },
    MethodRef { class: u16, name_and_type: u16 },
    InterfaceMethodRef { class: u16, name_and_type: u16 },
    NameAndType { name: u16, descriptor: u16 },
    MethodHandle { kind: ReferenceKind, member: u16 },
    MethodType { descriptor: u16 },
    Dynamic { bootstrap: u16, name_and_type: u16 },
    InvokeDynamic { bootstrap: u16, name_and_type: u16 },
    Module { name: u16 },
    Package { name: u16 },
}

/// A field, method or interface method reference.
#[derive(Clone, Copy, Debug)]
pub struct MemberRef<'a> {
    pub tag: Tag,
    pub class_index: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

/// A dynamic constant or call site.
#[derive(Clone, Copy, Debug)]
pub struct DynamicRef<'a> {
    /// An index into `BootstrapMethods`.
    pub bootstrap: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

/// A view of a class's constant pool.
///
/// `get`, `tag` and the `try_` accessors take any index. The others are for indices known to have the right tag, and
/// may panic on any other.
#[derive(Clone, Copy, Debug)]
pub struct ConstantPool<'a> {
    bytes: &'a [u8],
    offsets: &'a [u32],
}

impl<'a> ConstantPool<'a> {
    /// Views the whole class file `bytes` through [`ClassFile::pool_offsets`](crate::ClassFile::pool_offsets).
    #[inline]
    pub fn new(bytes: &'a [u8], offsets: &'a [u32]) -> Self {
        Self { bytes, offsets }
    }

    /// `constant_pool_count`: one more than the highest index.
    #[inline]
    pub fn count(self) -> u16 {
        self.offsets.len() as u16
    }

    #[inline]
    pub fn tag(self, index: u16) -> Tag {
        // An unusable entry has offset 0, where the magic number's first byte is no tag.
        self.offsets.get(usize::from(index)).map_or(Tag::Unusable, |&at| Tag::from_byte(self.bytes[at as usize]))
    }

    /// Where the entry's content starts, after its tag.
    #[inline]
    fn content(self, index: u16) -> usize {
        self.offsets[usize::from(index)] as usize + 1
    }

    #[inline]
    fn first(self, index: u16) -> u16 {
        u16_at(self.bytes, self.content(index))
    }

    #[inline]
    fn second(self, index: u16) -> u16 {
        u16_at(self.bytes, self.content(index) + 2)
    }

    #[inline]
    pub fn get(self, index: u16) -> Constant<'a> {
        let (first, second) = (|| self.first(index), || self.second(index));
        let word = |skip| u32_at(self.bytes, self.content(index) + skip);
        let long = || u64::from(word(0)) << 32 | u64::from(word(4));
        match self.tag(index) {
            Tag::Unusable => Constant::Unusable,
            Tag::Utf8 => Constant::Utf8(self.utf8(index)),
            Tag::Integer => Constant::Integer(word(0) as i32),
            Tag::Float => Constant::Float(f32::from_bits(word(0))),
            Tag::Long => Constant::Long(long() as i64),
            Tag::Double => Constant::Double(f64::from_bits(long())),
            Tag::Class => Constant::Class { name: first() },
            Tag::String => Constant::String { utf8: first() },
            Tag::FieldRef => Constant::FieldRef { class: first(), name_and_type: second() },
            Tag::MethodRef => Constant::MethodRef { class: first(), name_and_type: second() },
            Tag::InterfaceMethodRef => Constant::InterfaceMethodRef { class: first(), name_and_type: second() },
            Tag::NameAndType => Constant::NameAndType { name: first(), descriptor: second() },
            Tag::MethodHandle => {
                let at = self.content(index);
                let member = u16_at(self.bytes, at + 1);
                ReferenceKind::from_number(self.bytes[at])
                    .map_or(Constant::Unusable, |kind| Constant::MethodHandle { kind, member })
            }
            Tag::MethodType => Constant::MethodType { descriptor: first() },
            Tag::Dynamic => Constant::Dynamic { bootstrap: first(), name_and_type: second() },
            Tag::InvokeDynamic => Constant::InvokeDynamic { bootstrap: first(), name_and_type: second() },
            Tag::Module => Constant::Module { name: first() },
            Tag::Package => Constant::Package { name: first() },
        }
    }

    #[inline]
    pub fn utf8(self, index: u16) -> &'a [u8] {
        let at = self.content(index);
        &self.bytes[at + 2..][..usize::from(u16_at(self.bytes, at))]
    }

    #[inline]
    pub fn class_name(self, index: u16) -> &'a [u8] {
        self.utf8(self.first(index))
    }

    /// The text of a `String` entry, or the descriptor of a `MethodType`.
    #[inline]
    pub fn string(self, index: u16) -> &'a [u8] {
        self.utf8(self.first(index))
    }

    #[inline]
    pub fn name_and_type(self, index: u16) -> (&'a [u8], &'a [u8]) {
        (self.utf8(self.first(index)), self.utf8(self.second(index)))
    }

    /// The two `Utf8` indices in a `NameAndType`.
    #[inline]
    pub fn name_and_type_indices(self, index: u16) -> (u16, u16) {
        (self.first(index), self.second(index))
    }

    /// The `NameAndType` of a member reference, dynamic constant or call site.
    #[inline]
    pub fn name_and_type_index(self, index: u16) -> u16 {
        self.second(index)
    }

    /// The `Class` of a member reference.
    #[inline]
    pub fn class_index(self, index: u16) -> u16 {
        self.first(index)
    }

    #[inline]
    pub fn member_ref(self, index: u16) -> MemberRef<'a> {
        let (name, descriptor) = self.name_and_type(self.second(index));
        MemberRef { tag: self.tag(index), class_index: self.first(index), name, descriptor }
    }

    #[inline]
    pub fn dynamic_ref(self, index: u16) -> DynamicRef<'a> {
        let (name, descriptor) = self.name_and_type(self.second(index));
        DynamicRef { bootstrap: self.first(index), name, descriptor }
    }

    /// The descriptor of a member reference, dynamic constant or call site.
    #[inline]
    pub fn descriptor(self, index: u16) -> &'a [u8] {
        self.utf8(self.second(self.second(index)))
    }

    /// The kind of value that `ldc` or `ldc2_w` pushes for this entry, if it is loadable.
    pub fn loadable_kind(self, index: u16) -> Option<crate::Kind> {
        use crate::Kind;
        Some(match self.tag(index) {
            Tag::Integer => Kind::Int,
            Tag::Float => Kind::Float,
            Tag::Long => Kind::Long,
            Tag::Double => Kind::Double,
            Tag::Class | Tag::String | Tag::MethodHandle | Tag::MethodType => Kind::Reference,
            Tag::Dynamic => Kind::of(self.descriptor(index)),
            _ => return None,
        })
    }

    #[inline]
    pub fn try_utf8(self, index: u16) -> Option<&'a [u8]> {
        (self.tag(index) == Tag::Utf8).then(|| self.utf8(index))
    }

    #[inline]
    pub fn try_class_name(self, index: u16) -> Option<&'a [u8]> {
        (self.tag(index) == Tag::Class).then(|| self.class_name(index))
    }

    #[inline]
    pub fn try_member_ref(self, index: u16) -> Option<MemberRef<'a>> {
        let is_member = matches!(self.tag(index), Tag::FieldRef | Tag::MethodRef | Tag::InterfaceMethodRef);
        is_member.then(|| self.member_ref(index))
    }
}

/// Reads past the pool of the class file `bytes`, and gives the offset of each entry's tag.
pub(crate) fn scan(bytes: &[u8], reader: &mut Reader<'_>) -> Result<Vec<u32>, FormatError> {
    // Each tag's entry size; 0 for no tag. Utf8 is handled apart.
    const SIZES: [u8; 21] = [0, 0, 0, 5, 5, 9, 9, 3, 3, 5, 5, 5, 5, 0, 0, 4, 3, 5, 5, 3, 3];
    let count = usize::from(reader.u16().ok_or_else(FormatError::truncated)?);
    if count == 0 {
        return Err(FormatError::in_class("Illegal constant pool size 0"));
    }
    let mut offsets = vec![0; count];
    let start = bytes.len() - reader.rest().len();
    let (mut at, mut index) = (start, 1);
    while index < count {
        let Some(&[tag, high, low]) = bytes.get(at..at + 3) else { return Err(FormatError::truncated()) };
        offsets[index] = at as u32;
        index += 1;
        if tag == Tag::Utf8 as u8 {
            at += 3 + usize::from(u16::from_be_bytes([high, low]));
            continue;
        }
        let size = SIZES.get(usize::from(tag)).copied().unwrap_or(0);
        if size == 0 {
            return Err(FormatError::in_class(format_args!("Unknown constant tag {tag}")));
        }
        at += usize::from(size);
        index += usize::from(size == 9);
    }
    if index > count {
        return Err(FormatError::in_class(format_args!("Invalid constant pool entry {}", count - 1)));
    }
    reader.take(at - start).ok_or_else(FormatError::truncated)?;
    Ok(offsets)
}
