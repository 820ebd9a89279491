//! Verification types, and the table that numbers one class's names.

use std::ops::Range;

use merapi_classfile::{ConstantPool, Kind, MethodDescriptor, descriptor, mutf8};
use rustc_hash::FxHashMap;

/// A class name's number in [`Types`]. The first numbers stand for the primitive kinds, as array elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Name(pub u32);

const PRIMITIVES: u32 = Kind::Reference as u32;
const WELL_KNOWN: [&str; 8] = [
    "java/lang/Object",
    "java/lang/String",
    "java/lang/Class",
    "java/lang/Throwable",
    "java/lang/invoke/MethodHandle",
    "java/lang/invoke/MethodType",
    "java/lang/Cloneable",
    "java/io/Serializable",
];

/// A class or array type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Class {
    pub element: Name,
    pub dimensions: u32,
}

impl Class {
    pub const OBJECT: Class = Class::well_known(0);
    pub const STRING: Class = Class::well_known(1);
    pub const CLASS: Class = Class::well_known(2);
    pub const THROWABLE: Class = Class::well_known(3);
    pub const METHOD_HANDLE: Class = Class::well_known(4);
    pub const METHOD_TYPE: Class = Class::well_known(5);
    pub const CLONEABLE: Class = Class::well_known(6);
    pub const SERIALIZABLE: Class = Class::well_known(7);

    const fn well_known(number: u32) -> Class {
        Class { element: Name(PRIMITIVES + number), dimensions: 0 }
    }

    pub fn array_of(kind: Kind) -> Class {
        Class { element: Name(kind as u32), dimensions: 1 }
    }

    pub fn is_array(self) -> bool {
        self.dimensions > 0
    }

    /// This type less some of its dimensions, if that is still a class or array.
    pub fn strip(self, dimensions: u32) -> Option<Class> {
        let dimensions = self.dimensions.checked_sub(dimensions)?;
        (dimensions > 0 || self.element.0 >= PRIMITIVES).then_some(Class { dimensions, ..self })
    }
}

/// The type of one slot. It is a single word, since most of verifying is copying and comparing these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type(u32);

/// A [`Type`] taken apart.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// One of `Type`'s constants.
    Simple,
    Uninitialized {
        new_bci: u32,
    },
    ReturnAddress,
    /// Inference keeps every class that a slot may hold, so that merging loads none.
    Union {
        number: usize,
    },
    Class(Class),
}

impl Type {
    pub const TOP: Type = Type(0);
    pub const INT: Type = Type(1);
    pub const FLOAT: Type = Type(2);
    pub const LONG: Type = Type(3);
    pub const DOUBLE: Type = Type(4);
    pub const LONG_HIGH: Type = Type(5);
    pub const DOUBLE_HIGH: Type = Type(6);
    pub const NULL: Type = Type(7);
    pub const UNINITIALIZED_THIS: Type = Type(8);
    const SIMPLE_NAMES: [&str; 9] =
        ["top", "integer", "float", "long", "double", "long_2nd", "double_2nd", "null", "uninitializedThis"];

    // The top four bits tell the shapes apart. A class has the top bit, eight bits of dimensions and a name.
    const UNINITIALIZED: u32 = 1 << 28;
    const RETURN_ADDRESS: u32 = 2 << 28;
    const UNION: u32 = 3 << 28;
    const CLASS: u32 = 1 << 31;
    const PAYLOAD: u32 = (1 << 28) - 1;
    const NAME_BITS: u32 = 23;
    pub const MAX_NAMES: usize = 1 << Self::NAME_BITS;

    pub fn uninitialized(new_bci: u32) -> Type {
        Type(Self::UNINITIALIZED | new_bci)
    }

    pub fn return_address(subroutine_copy: u32) -> Type {
        Type(Self::RETURN_ADDRESS | subroutine_copy)
    }

    /// The type of a primitive; `Object` for a reference.
    #[inline]
    pub fn of(kind: Kind) -> Type {
        match kind {
            Kind::Long => Type::LONG,
            Kind::Float => Type::FLOAT,
            Kind::Double => Type::DOUBLE,
            Kind::Reference => Class::OBJECT.into(),
            Kind::Void => Type::TOP,
            _ => Type::INT,
        }
    }

    #[inline]
    pub fn shape(self) -> Shape {
        let payload = self.0 & Self::PAYLOAD;
        match self.0 & !Self::PAYLOAD {
            0 => Shape::Simple,
            Self::UNINITIALIZED => Shape::Uninitialized { new_bci: payload },
            Self::RETURN_ADDRESS => Shape::ReturnAddress,
            Self::UNION => Shape::Union { number: payload as usize },
            _ => Shape::Class(Class {
                element: Name(self.0 % Self::MAX_NAMES as u32),
                dimensions: self.0 >> Self::NAME_BITS & 0xff,
            }),
        }
    }

    /// What follows a long or double in the next slot.
    #[inline]
    pub fn high_half(self) -> Option<Type> {
        matches!(self, Type::LONG | Type::DOUBLE).then_some(Type(self.0 + 2))
    }

    pub fn is_high_half(self) -> bool {
        matches!(self, Type::LONG_HIGH | Type::DOUBLE_HIGH)
    }

    #[inline]
    pub fn is_initialized_reference(self) -> bool {
        self == Type::NULL || self.0 >= Self::UNION
    }

    #[inline]
    pub fn is_reference(self) -> bool {
        self.0 >= Type::NULL.0 && !matches!(self.shape(), Shape::ReturnAddress)
    }

    /// Appends this value's one or two slots.
    #[inline]
    pub fn push_to(self, slots: &mut Vec<Type>) {
        slots.push(self);
        slots.extend(self.high_half());
    }
}

impl From<Class> for Type {
    #[inline]
    fn from(class: Class) -> Type {
        Type(Type::CLASS | class.dimensions << Type::NAME_BITS | class.element.0)
    }
}

/// A method descriptor's types.
#[derive(Clone)]
pub(crate) struct Signature {
    /// Indices for [`Types::parameter`], one for each parameter.
    pub parameters: Range<usize>,
    /// `TOP` for void.
    pub result: Type,
}

pub(crate) struct Types<'a> {
    pool: ConstantPool<'a>,
    names: Vec<&'a [u8]>,
    numbers: FxHashMap<&'a [u8], Name>,
    /// By pool index, 0 until known: the type of a `Class` or field descriptor, or a method descriptor's place in
    /// `signatures`.
    known: Vec<u32>,
    /// For each method descriptor: the parameter count, the result and the parameters.
    signatures: Vec<Type>,
    unions: Vec<Vec<Class>>,
    union_numbers: FxHashMap<Vec<Class>, Type>,
}

impl<'a> Types<'a> {
    pub fn new(pool: ConstantPool<'a>) -> Self {
        let count = usize::from(pool.count());
        let mut types = Self {
            pool,
            names: Vec::with_capacity(16 + count / 8),
            numbers: FxHashMap::with_capacity_and_hasher(8 + count / 8, Default::default()),
            known: vec![0; count],
            signatures: Vec::with_capacity(count),
            unions: Vec::new(),
            union_numbers: FxHashMap::default(),
        };
        types.signatures.push(Type::TOP);
        types.names.resize(PRIMITIVES as usize, &[]);
        for name in WELL_KNOWN {
            types.intern(name.as_bytes());
        }
        types
    }

    fn intern(&mut self, name: &'a [u8]) -> Name {
        *self.numbers.entry(name).or_insert_with(|| {
            self.names.push(name);
            Name((self.names.len() - 1).min(Type::MAX_NAMES - 1) as u32)
        })
    }

    /// Whether names have run out of numbers, so that some were taken for each other.
    pub fn has_overflowed(&self) -> bool {
        self.names.len() > Type::MAX_NAMES
    }

    pub fn name(&self, name: Name) -> &'a [u8] {
        self.names[name.0 as usize]
    }

    fn parse(&mut self, text: &'a [u8]) -> Type {
        let dimensions = descriptor::dimensions(text);
        let element = match &text[dimensions..] {
            [b'L', name @ .., _] => self.intern(name),
            primitive if dimensions == 0 => return Type::of(Kind::of(primitive)),
            primitive => Name(Kind::of(primitive) as u32),
        };
        Class { element, dimensions: dimensions as u32 }.into()
    }

    #[inline]
    fn remember(&mut self, index: u16, compute: impl FnOnce(&mut Self) -> u32) -> u32 {
        if self.known[usize::from(index)] == 0 {
            self.known[usize::from(index)] = compute(self);
        }
        self.known[usize::from(index)]
    }

    /// The type that a `Class` entry names.
    #[inline]
    pub fn class(&mut self, index: u16) -> Class {
        let known = self.remember(index, |types| match types.pool.class_name(index) {
            array @ [b'[', ..] => types.parse(array).0,
            name => Type::from(Class { element: types.intern(name), dimensions: 0 }).0,
        });
        match Type(known).shape() {
            Shape::Class(class) => class,
            _ => unreachable!("a Class entry names a class or an array"),
        }
    }

    /// The type of a field reference or dynamic constant.
    #[inline]
    pub fn field(&mut self, member: u16) -> Type {
        let index = self.descriptor_index(member);
        Type(self.remember(index, |types| types.parse(types.pool.utf8(index)).0))
    }

    #[inline]
    pub fn descriptor_index(&self, member: u16) -> u16 {
        self.pool.name_and_type_indices(self.pool.name_and_type_index(member)).1
    }

    #[inline]
    pub fn signature(&mut self, descriptor: u16) -> Signature {
        let at = self.remember(descriptor, |types| types.add_signature(descriptor)) as usize;
        Signature { parameters: at + 2..at + 2 + self.signatures[at].0 as usize, result: self.signatures[at + 1] }
    }

    fn add_signature(&mut self, descriptor: u16) -> u32 {
        let at = self.signatures.len();
        self.signatures.extend([Type::TOP; 2]);
        let mut parameters = MethodDescriptor::new(self.pool.utf8(descriptor)).parameters();
        for parameter in &mut parameters {
            let parameter = self.parse(parameter);
            self.signatures.push(parameter);
        }
        self.signatures[at] = Type((self.signatures.len() - at - 2) as u32);
        self.signatures[at + 1] = self.parse(parameters.return_type());
        at as u32
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> Type {
        self.signatures[index]
    }

    /// The classes that a value of this type may have; none for null.
    #[inline]
    pub fn classes(&self, value: Type) -> smallvec::SmallVec<Class, 2> {
        match value.shape() {
            Shape::Class(class) => [class].into(),
            Shape::Union { number } => self.unions[number].as_slice().into(),
            _ => smallvec::SmallVec::new(),
        }
    }

    /// The type of a value that has one of `classes`.
    pub fn union(&mut self, classes: impl IntoIterator<Item = Class>) -> Type {
        let mut classes: smallvec::SmallVec<Class, 4> = classes.into_iter().collect();
        classes.sort_unstable();
        classes.dedup();
        match *classes {
            [] => Type::NULL,
            [only] => only.into(),
            _ if classes.contains(&Class::OBJECT) => Class::OBJECT.into(),
            _ => *self.union_numbers.entry(classes.to_vec()).or_insert_with(|| {
                self.unions.push(classes.to_vec());
                Type(Type::UNION | (self.unions.len() - 1) as u32)
            }),
        }
    }

    /// The type of a slot where two paths meet.
    #[inline]
    pub fn merge(&mut self, a: Type, b: Type) -> Type {
        if a == b {
            a
        } else if a.is_initialized_reference() && b.is_initialized_reference() {
            self.union(self.classes(a).into_iter().chain(self.classes(b)))
        } else {
            Type::TOP
        }
    }

    pub fn describe(&self, value: Type) -> String {
        let class = |&Class { element, dimensions }: &Class| {
            let name = mutf8::to_string(self.name(element));
            let brackets = "[".repeat(dimensions as usize);
            match Kind::ALL[..PRIMITIVES as usize].get(element.0 as usize) {
                Some(kind) => format!("'{brackets}{}'", char::from(kind.letter())),
                None if dimensions > 0 => format!("'{brackets}L{name};'"),
                None => format!("'{name}'"),
            }
        };
        match value.shape() {
            Shape::Simple => Type::SIMPLE_NAMES[value.0 as usize].into(),
            Shape::Uninitialized { new_bci } => format!("uninitialized {new_bci}"),
            Shape::ReturnAddress => "return address".into(),
            _ => self.classes(value).iter().map(class).collect::<Vec<_>>().join(" or "),
        }
    }
}
