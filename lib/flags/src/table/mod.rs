//! The one declaration of every flag. Its files group the flags by what Merapi does with them.

use crate::{Type, Value};

/// The Rust type through which a flag of the given type is read.
macro_rules! rust_type {
    (bool) => {
        bool
    };
    (int) => {
        i64
    };
    (intx) => {
        i64
    };
    (double) => {
        f64
    };
    (ccstr) => {
        String
    };
    (ccstrlist) => {
        String
    };
    ($unsigned:ident) => {
        u64
    };
}

/// A literal as a word of the flag array.
macro_rules! bits {
    (bool, $value:expr) => {
        $value as u64
    };
    (int, $value:expr) => {
        i64::cast_unsigned($value)
    };
    (intx, $value:expr) => {
        i64::cast_unsigned($value)
    };
    (double, $value:expr) => {
        f64::to_bits($value)
    };
    (ccstr, $value:expr) => {
        0
    };
    (ccstrlist, $value:expr) => {
        0
    };
    ($unsigned:ident, $value:expr) => {
        $value
    };
}

macro_rules! text {
    (ccstr, $value:expr) => {
        $value
    };
    (ccstrlist, $value:expr) => {
        $value
    };
    ($other:ident, $value:expr) => {
        ""
    };
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

/// Each entry reads `Name: type = default, "kind", [min, max] => "help";`. Range and help may be left out.
macro_rules! declare {
    ($effect:ident, from $start:expr;
     $($name:ident: $ty:ident = $default:expr, $kind:literal $(, [$min:expr, $max:expr])? $(=> $help:literal)?;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "flags keep HotSpot's names")]
        enum Position { $($name),* }

        const START: usize = $start;
        pub(super) const END: usize = START + SPECS.len();

        pub(super) const SPECS: &[$crate::Spec] = &[$($crate::Spec {
            name: stringify!($name),
            ty: $crate::Type::$ty,
            kind: $kind,
            effect: $crate::Effect::$effect,
            help: concat!($($help)?),
            default_bits: bits!($ty, $default),
            default_text: text!($ty, $default),
            range_bits: optional!($((bits!($ty, $min), bits!($ty, $max)))?),
        }),*];

        #[expect(non_upper_case_globals, reason = "flags keep HotSpot's names")]
        pub(super) mod names {
            $(
                $(#[doc = $help])?
                pub const $name: $crate::Flag<rust_type!($ty)> =
                    $crate::Flag::at(super::START + super::Position::$name as usize);
            )*
        }
    };
}

mod accepted;
mod accepted_locked;
mod obeyed;
mod refused;
mod releases;
pub(crate) mod retired;
mod since_21;
mod since_25;

/// Every flag, under its command-line name.
pub mod flag {
    pub use super::accepted::names::*;
    pub use super::accepted_locked::names::*;
    pub use super::obeyed::names::*;
    pub use super::refused::names::*;

    pub mod since_21 {
        pub use crate::table::since_21::names::*;
    }

    pub mod since_25 {
        pub use crate::table::since_25::names::*;
    }
}

pub(crate) const COUNT: usize = since_25::END;

pub(crate) static SPECS: [Spec; COUNT] = {
    let parts =
        [obeyed::SPECS, refused::SPECS, accepted::SPECS, accepted_locked::SPECS, since_21::SPECS, since_25::SPECS];
    let mut all = [obeyed::SPECS[0]; COUNT];
    let (mut part, mut filled) = (0, 0);
    while part < parts.len() {
        all.split_at_mut(filled).1.split_at_mut(parts[part].len()).0.copy_from_slice(parts[part]);
        filled += parts[part].len();
        part += 1;
    }
    all
};

/// What Merapi does with a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Obeyed,
    Accepted,
    /// Any value but the default stops the VM; `help` says why.
    Refused,
}

/// Who may set a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Product,
    /// May also be set while the VM runs.
    Manageable,
    Diagnostic,
    Experimental,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub ty: Type,
    /// The column of `-XX:+PrintFlagsFinal`, such as `C2 pd product`.
    pub kind: &'static str,
    pub effect: Effect,
    pub help: &'static str,
    pub(crate) default_bits: u64,
    pub(crate) default_text: &'static str,
    range_bits: Option<(u64, u64)>,
}

impl Spec {
    pub fn audience(&self) -> Audience {
        let audience = |word| match word {
            "manageable" => Some(Audience::Manageable),
            "diagnostic" => Some(Audience::Diagnostic),
            "experimental" => Some(Audience::Experimental),
            _ => None,
        };
        self.kind.split(' ').find_map(audience).unwrap_or(Audience::Product)
    }

    pub fn default_value(&self) -> Value {
        if self.ty.is_text() { Value::Text(self.default_text.to_owned()) } else { self.ty.decode(self.default_bits) }
    }

    /// The inclusive bounds, where they are narrower than the type's.
    pub fn range(&self) -> Option<(Value, Value)> {
        self.range_bits.map(|(min, max)| (self.ty.decode(min), self.ty.decode(max)))
    }
}

/// A flag of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlagId(pub(crate) u16);

impl FlagId {
    /// The flags of all releases, the obeyed ones first and grouped by subject.
    pub fn all() -> impl Iterator<Item = FlagId> {
        (0..COUNT as u16).map(FlagId)
    }

    pub fn named(name: &str, release: u32) -> Option<FlagId> {
        Self::all().find(|id| id.spec().name == name && id.exists_in(release))
    }

    pub fn exists_in(self, release: u32) -> bool {
        let added = releases::LATER.iter().find(|changes| changes.added.contains(&self.index()));
        let since = added.map_or(0, |changes| changes.release);
        let mut later = releases::LATER.iter().filter(|changes| changes.release > since && changes.release <= release);
        since <= release && !later.any(|changes| self.is_among(changes.removed))
    }

    pub fn type_in(self, release: u32) -> Type {
        let is_narrowed =
            releases::LATER.iter().any(|changes| changes.release <= release && self.is_among(changes.narrowed));
        match self.spec().ty {
            Type::intx if is_narrowed => Type::int,
            Type::uintx if is_narrowed => Type::uint,
            ty => ty,
        }
    }

    fn is_among(self, names: &str) -> bool {
        names.split_ascii_whitespace().any(|name| name == self.spec().name)
    }

    pub fn spec(self) -> &'static Spec {
        &SPECS[self.index()]
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.0)
    }
}
