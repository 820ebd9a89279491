//! A set of small numbers, such as locals.

use smallvec::SmallVec;

/// A fixed-size bit set. Sets that are combined have the same size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bits(SmallVec<u64, 2>);

impl Bits {
    /// An empty set with room for `0..size`.
    pub fn new(size: usize) -> Self {
        Self(smallvec::from_elem(0, size.div_ceil(64)))
    }

    #[inline]
    pub fn contains(&self, bit: usize) -> bool {
        self.0.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
    }

    #[inline]
    pub fn set(&mut self, bit: usize, value: bool) {
        let word = &mut self.0[bit / 64];
        *word = *word & !(1 << (bit % 64)) | u64::from(value) << (bit % 64);
    }

    #[inline]
    fn combine(&mut self, other: &Bits, operation: impl Fn(u64, u64) -> u64) -> bool {
        let mut changed = false;
        for (word, &other) in self.0.iter_mut().zip(&other.0) {
            let combined = operation(*word, other);
            changed |= std::mem::replace(word, combined) != combined;
        }
        changed
    }

    /// Says whether this set changed, as do the two below.
    #[inline]
    pub fn unite(&mut self, other: &Bits) -> bool {
        self.combine(other, |a, b| a | b)
    }

    #[inline]
    pub fn intersect(&mut self, other: &Bits) -> bool {
        self.combine(other, |a, b| a & b)
    }

    #[inline]
    pub fn subtract(&mut self, other: &Bits) -> bool {
        self.combine(other, |a, b| a & !b)
    }

    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        members(&self.0)
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.0
    }
}

pub(super) fn members(words: &[u64]) -> impl Iterator<Item = usize> + '_ {
    words.iter().enumerate().flat_map(|(index, &word)| {
        let remaining = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
        remaining.take_while(|&word| word != 0).map(move |word| 64 * index + word.trailing_zeros() as usize)
    })
}
