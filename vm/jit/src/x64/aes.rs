//! One block of AES on the processor's own instructions. Crates take a key, but the library has already expanded it.

use std::arch::x86_64::{
    __m128i, _mm_aesdec_si128, _mm_aesdeclast_si128, _mm_aesenc_si128, _mm_aesenclast_si128, _mm_set_epi64x,
    _mm_shuffle_epi8, _mm_xor_si128,
};
use std::mem::transmute;

/// Four big-endian words.
type RoundKey = [u32; 4];

/// Takes a block and the key schedule's first, middle and last round keys. Call it only if [`is_available`].
pub(crate) type Crypt = unsafe fn([u8; 16], &RoundKey, &[RoundKey], &RoundKey) -> [u8; 16];

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("aes") && is_x86_feature_detected!("ssse3")
}

#[target_feature(enable = "ssse3")]
fn load(key: &RoundKey) -> __m128i {
    // SAFETY: both types are sixteen bytes, of which any bits are a value.
    let words = unsafe { transmute::<RoundKey, __m128i>(*key) };
    _mm_shuffle_epi8(words, _mm_set_epi64x(0x0c0d_0e0f_0809_0a0b, 0x0405_0607_0001_0203))
}

fn as_vector(block: [u8; 16], work: impl FnOnce(__m128i) -> __m128i) -> [u8; 16] {
    // SAFETY: both types are sixteen bytes, of which any bits are a value.
    unsafe { transmute::<__m128i, [u8; 16]>(work(transmute::<[u8; 16], __m128i>(block))) }
}

#[target_feature(enable = "aes,ssse3")]
pub(crate) fn encrypt(block: [u8; 16], first: &RoundKey, middle: &[RoundKey], last: &RoundKey) -> [u8; 16] {
    as_vector(block, |block| {
        let state =
            middle.iter().fold(_mm_xor_si128(block, load(first)), |state, key| _mm_aesenc_si128(state, load(key)));
        _mm_aesenclast_si128(state, load(last))
    })
}

/// In the library's schedule for decryption, the key of the final round comes first.
#[target_feature(enable = "aes,ssse3")]
pub(crate) fn decrypt(block: [u8; 16], first: &RoundKey, middle: &[RoundKey], last: &RoundKey) -> [u8; 16] {
    as_vector(block, |block| {
        let mut keys = middle.iter().chain([last]).map(|key| load(key));
        let start = keys.next().map_or(block, |key| _mm_xor_si128(block, key));
        _mm_aesdeclast_si128(keys.fold(start, |state, key| _mm_aesdec_si128(state, key)), load(first))
    })
}
