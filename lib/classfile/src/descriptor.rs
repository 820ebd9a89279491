//! Field and method descriptors, and the names that Java programmers see. Descriptors here are already checked.

use crate::mutf8;

/// The kind of a value. Instructions use only `Int`, `Long`, `Float`, `Double` and `Reference`, except on arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum Kind {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Reference,
    Void,
}

impl Kind {
    /// Every kind, indexed by `kind as usize`.
    pub const ALL: [Kind; 10] = {
        use Kind::*;
        [Boolean, Byte, Char, Short, Int, Long, Float, Double, Reference, Void]
    };

    /// The kind of the descriptors that start with `letter`.
    #[inline]
    pub const fn from_letter(letter: u8) -> Option<Kind> {
        Some(match letter {
            b'Z' => Kind::Boolean,
            b'B' => Kind::Byte,
            b'C' => Kind::Char,
            b'S' => Kind::Short,
            b'I' => Kind::Int,
            b'J' => Kind::Long,
            b'F' => Kind::Float,
            b'D' => Kind::Double,
            b'L' | b'[' => Kind::Reference,
            b'V' => Kind::Void,
            _ => return None,
        })
    }

    /// The kind of a field or return descriptor.
    #[inline]
    pub fn of(descriptor: &[u8]) -> Kind {
        descriptor.first().and_then(|&letter| Kind::from_letter(letter)).unwrap_or(Kind::Void)
    }

    /// The kind that `newarray`'s operand names.
    #[inline]
    pub fn from_array_type(code: u8) -> Option<Kind> {
        use Kind::*;
        [Boolean, Char, Float, Double, Byte, Short, Int, Long].get(usize::from(code.wrapping_sub(4))).copied()
    }

    #[inline]
    pub const fn letter(self) -> u8 {
        b"ZBCSIJFDLV"[self as usize]
    }

    /// The Java keyword; "object" for references, as in the VM's messages.
    pub const fn name(self) -> &'static str {
        ["boolean", "byte", "char", "short", "int", "long", "float", "double", "object", "void"][self as usize]
    }

    /// Slots taken in locals or on the operand stack.
    #[inline]
    pub const fn slots(self) -> u16 {
        match self {
            Kind::Void => 0,
            Kind::Long | Kind::Double => 2,
            _ => 1,
        }
    }

    /// Bytes taken in a field or array; references are 32 bits wide.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Kind::Void => 0,
            Kind::Boolean | Kind::Byte => 1,
            Kind::Char | Kind::Short => 2,
            Kind::Int | Kind::Float | Kind::Reference => 4,
            Kind::Long | Kind::Double => 8,
        }
    }

    /// The kind on the operand stack, where small integers are `Int`.
    #[inline]
    pub const fn widened(self) -> Kind {
        match self {
            Kind::Boolean | Kind::Byte | Kind::Char | Kind::Short => Kind::Int,
            other => other,
        }
    }

    #[inline]
    pub const fn is_reference(self) -> bool {
        matches!(self, Kind::Reference)
    }

    #[inline]
    pub const fn is_floating(self) -> bool {
        matches!(self, Kind::Float | Kind::Double)
    }
}

/// A method descriptor such as `(I[J)V`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodDescriptor<'a>(&'a [u8]);

impl<'a> MethodDescriptor<'a> {
    #[inline]
    pub fn new(descriptor: &'a [u8]) -> Self {
        Self(descriptor)
    }

    /// Each parameter's field descriptor.
    #[inline]
    pub fn parameters(self) -> Parameters<'a> {
        Parameters(self.0.get(1..).unwrap_or_default())
    }

    #[inline]
    pub fn parameter_kinds(self) -> impl Iterator<Item = Kind> + Clone + use<'a> {
        self.parameters().map(Kind::of)
    }

    /// Slots taken by the parameters, without a receiver.
    pub fn parameter_slots(self) -> u16 {
        self.parameter_kinds().fold(0, |slots, kind| slots.saturating_add(kind.slots()))
    }

    pub fn return_type(self) -> &'a [u8] {
        self.parameters().return_type()
    }

    #[inline]
    pub fn return_kind(self) -> Kind {
        match *self.0 {
            [.., b')', letter] => Kind::of(&[letter]),
            _ => Kind::Reference,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Parameters<'a>(&'a [u8]);

impl<'a> Parameters<'a> {
    /// Skips the remaining parameters. Class names may hold `)`, so it cannot be searched for.
    pub fn return_type(mut self) -> &'a [u8] {
        self.by_ref().for_each(drop);
        self.0.get(1..).unwrap_or_default()
    }
}

impl<'a> Iterator for Parameters<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let element = dimensions(self.0);
        let last = match self.0.get(element)? {
            b')' => return None,
            b'L' => memchr::memchr(b';', self.0)?,
            _ => element,
        };
        self.0.split_off(..=last)
    }
}

/// The number of array dimensions in a field descriptor or class name.
#[inline]
pub fn dimensions(descriptor: &[u8]) -> usize {
    descriptor.iter().take_while(|&&byte| byte == b'[').count()
}

/// The class that a field descriptor names: `Lx/Y;` gives `x/Y`, an array gives itself, a primitive `None`.
#[inline]
pub fn class_name(descriptor: &[u8]) -> Option<&[u8]> {
    match descriptor {
        [b'L', name @ .., b';'] => Some(name),
        [b'[', ..] => Some(descriptor),
        _ => None,
    }
}

/// The name of the array class whose components are of the class `name`.
pub fn array_of(name: &[u8]) -> Vec<u8> {
    if name.starts_with(b"[") { [b"[", name].concat() } else { [b"[L", name, b";"].concat() }
}

/// The package of an internal class name, with slashes; empty for the unnamed package.
#[inline]
pub fn package_of(name: &[u8]) -> &[u8] {
    &name[..memchr::memrchr(b'/', name).unwrap_or(0)]
}

/// An internal class name as `Class.getName` gives it: `java.lang.String`, `[Ljava.lang.String;`.
pub fn external_class_name(name: &[u8]) -> String {
    mutf8::to_string(name).replace('/', ".")
}

/// A field or return descriptor as source code spells it: `java.lang.String[]`.
pub fn external_type(descriptor: &[u8]) -> String {
    let (brackets, element) = descriptor.split_at(dimensions(descriptor));
    let name = class_name(element).map_or_else(|| Kind::of(element).name().to_owned(), external_class_name);
    name + &"[]".repeat(brackets.len())
}

/// A method descriptor's parameters as source code spells them: `int, java.lang.String`.
pub fn external_parameters(descriptor: &[u8]) -> String {
    MethodDescriptor::new(descriptor).parameters().map(external_type).collect::<Vec<_>>().join(", ")
}

/// A method as linkage errors name it: `void a.B.m(int, java.lang.String)`.
pub fn external_method(class: &[u8], name: &[u8], descriptor: &[u8]) -> String {
    let result = external_type(MethodDescriptor::new(descriptor).return_type());
    format!("{result} {}.{}({})", external_class_name(class), mutf8::to_string(name), external_parameters(descriptor))
}
