//! Names and descriptors. There is no symbol table: each is a piece of its class's own bytes.

use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;

/// Modified UTF-8 that lives as long as its class: a 48-bit address and a 16-bit length in one word.
#[derive(Clone, Copy)]
pub(crate) struct Name(u64);

impl Name {
    #[inline]
    pub(crate) fn new(text: &'static [u8]) -> Self {
        debug_assert!(text.len() <= u16::MAX.into());
        Self((text.as_ptr() as u64) << 16 | text.len() as u16 as u64)
    }

    #[inline]
    pub(crate) fn get(self) -> &'static [u8] {
        // SAFETY: the parts come from a static slice, and user-space addresses have 48 bits.
        unsafe { std::slice::from_raw_parts((self.0 >> 16) as *const u8, self.0 as u16 as usize) }
    }
}

/// What a class's method table is searched by.
#[inline]
pub(crate) fn signature_hash(name: &[u8], descriptor: &[u8]) -> u32 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write(name);
    hasher.write(descriptor);
    hasher.finish() as u32
}
