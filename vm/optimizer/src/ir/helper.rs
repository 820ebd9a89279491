//! Routines too wide for generated code, which the VM supplies in the C convention.

/// A *span* is two arguments: an object (or null) and a `Long` byte offset from its address. A *count* is a `Long`.
/// All bounds have been checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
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
}
