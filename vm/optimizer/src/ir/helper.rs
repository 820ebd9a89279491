//! Routines too wide for generated code, which the VM supplies in the C convention.

use merapi_classfile::Kind;

use super::Location;

/// A *span* is two arguments: an object (or null) and a `Long` byte offset from its address. A *count* is a `Long`.
/// All bounds have been checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Helper {
    /// `Float, Float -> Float`
    FloatRemainder,
    /// `Double, Double -> Double`
    DoubleRemainder,
    /// `from span, to span, count of bytes`: the spans may overlap.
    CopyBytes,
    /// `from span, to span, count of references`: the same, marking cards.
    CopyReferences,
    /// `span, span, count of bytes -> Long`: the index of the first byte that differs, or the count.
    Mismatch,
    /// `Long -> Int`: how many characters its decimal form has.
    DecimalLength,
    /// `Long, span, count of bytes`: writes those characters.
    WriteDecimal,
    /// A whole library method, on its own arguments, which it checks. It *refuses*, with no effect, those for which
    /// the method would throw. A reference result is null for a refusal. Any other is the lower half of a `Long` that
    /// is `i64::MIN` for a refusal. One that is [`Effect::Pure`] never refuses, and gives its result as it is.
    Routine(Routine),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct Routine {
    pub id: u16,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Effect {
    /// Its result depends on its arguments alone.
    Pure,
    Reads,
    /// It writes the elements of primitive arrays.
    Writes,
    /// It writes primitive fields too.
    WritesFields,
}

impl Helper {
    pub(crate) fn is_pure(self) -> bool {
        matches!(
            self,
            Self::FloatRemainder
                | Self::DoubleRemainder
                | Self::DecimalLength
                | Self::Routine(Routine { effect: Effect::Pure, .. })
        )
    }

    pub(crate) fn writes(self) -> Option<Location> {
        match self {
            Self::CopyBytes | Self::WriteDecimal | Self::Routine(Routine { effect: Effect::Writes, .. }) => {
                Some(Location::Raw)
            }
            Self::Routine(Routine { effect: Effect::WritesFields, .. }) => Some(Location::Any),
            Self::CopyReferences => Some(Location::Element(Kind::Reference)),
            Self::FloatRemainder | Self::DoubleRemainder | Self::Mismatch | Self::DecimalLength | Self::Routine(_) => {
                None
            }
        }
    }
}
