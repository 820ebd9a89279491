//! What is known of a value without running the code.

use merapi_classfile::Kind;

use super::Type;
use crate::vm::{ClassId, Vm};

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Stamp {
    /// An integer lies in `low..=high`.
    pub low: i64,
    pub high: i64,
    /// A reference is null or an instance of this class.
    pub class: Option<ClassId>,
    /// And not of a subclass.
    pub is_exact: bool,
    pub is_non_null: bool,
    /// For a constant array, how many levels of elements never change once they are not zero.
    pub stable_depth: u8,
}

impl Stamp {
    pub const NON_NULL: Self = Self { is_non_null: true, ..Self::range(i64::MIN, i64::MAX) };
    pub const NOT_NEGATIVE: Self = Self::range(0, i32::MAX as i64);

    pub const fn range(low: i64, high: i64) -> Self {
        Self { low, high, class: None, is_exact: false, is_non_null: false, stable_depth: 0 }
    }

    pub fn any(ty: Type) -> Self {
        match ty {
            Type::Int => Self::range(i32::MIN.into(), i32::MAX.into()),
            _ => Self::range(i64::MIN, i64::MAX),
        }
    }

    pub fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::Boolean => Self::range(0, u8::MAX.into()),
            Kind::Byte => Self::range(i8::MIN.into(), i8::MAX.into()),
            Kind::Char => Self::range(0, u16::MAX.into()),
            Kind::Short => Self::range(i16::MIN.into(), i16::MAX.into()),
            _ => Self::any(Type::of(kind)),
        }
    }

    /// The range if `ty` holds all of it. Otherwise the arithmetic may wrap, and nothing is known.
    pub fn unless_wrapping(ty: Type, low: i128, high: i128) -> Self {
        let any = Self::any(ty);
        if any.low as i128 <= low && high <= any.high as i128 { Self::range(low as i64, high as i64) } else { any }
    }

    pub fn instance_of_exactly(class: ClassId) -> Self {
        Self { class: Some(class), is_exact: true, ..Self::NON_NULL }
    }

    /// Null, or something that has passed a test for `class`.
    pub fn checked(vm: &dyn Vm, class: ClassId) -> Self {
        let innermost = vm.class(innermost_component(vm, class));
        let is_exact = innermost.is_primitive || innermost.access.is_final();
        Self { class: Some(class), is_exact, ..Self::any(Type::Reference) }
    }

    /// A value whose declared type is `class`. The verifier lets any object pass for an interface.
    pub fn declared(vm: &dyn Vm, kind: Kind, class: Option<ClassId>) -> Self {
        match class {
            Some(class)
                if kind == Kind::Reference && !vm.class(innermost_component(vm, class)).access.is_interface() =>
            {
                Self::checked(vm, class)
            }
            _ => Self::of_kind(kind),
        }
    }

    pub fn non_null(self) -> Self {
        Self { is_non_null: true, ..self }
    }

    pub fn exact_class(self) -> Option<ClassId> {
        self.class.filter(|_| self.is_exact)
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// What is known when both hold.
    pub fn and(self, other: Self, vm: &dyn Vm) -> Self {
        let keeps_class = match (self.class, other.class) {
            (_, None) => true,
            (None, _) => false,
            _ if self.is_exact || other.is_exact => self.is_exact,
            (Some(own), Some(new)) => {
                own == new
                    || !vm.is_subtype(new, own) && (vm.is_subtype(own, new) || vm.class(new).access.is_interface())
            }
        };
        let Self { class, is_exact, .. } = if keeps_class { self } else { other };
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        // Only unreachable code has an empty range.
        let (low, high) = if low <= high { (low, high) } else { (self.low, self.high) };
        let is_non_null = self.is_non_null || other.is_non_null;
        Self { low, high, class, is_exact, is_non_null, stable_depth: self.stable_depth.max(other.stable_depth) }
    }

    /// What is known when either holds.
    pub fn or(self, other: Self, vm: &dyn Vm) -> Self {
        let class = match (self.class, other.class) {
            (Some(own), Some(new)) if own == new || vm.is_subtype(own, new) => Some(new),
            (Some(own), Some(new)) => std::iter::successors(Some(own), |&class| vm.class(class).superclass)
                .find(|&class| vm.is_subtype(new, class)),
            _ => None,
        };
        Self {
            class,
            is_exact: self.is_exact && other.is_exact && self.class == other.class,
            is_non_null: self.is_non_null && other.is_non_null,
            ..Self::range(self.low.min(other.low), self.high.max(other.high))
        }
    }
}

fn innermost_component(vm: &dyn Vm, mut class: ClassId) -> ClassId {
    while let Some(component) = vm.class(class).component {
        class = component;
    }
    class
}
