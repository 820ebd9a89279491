//! AES on the processor's own instructions. Crates take a key, but the library has already expanded it.

use std::arch::x86_64::{
    __m128i, _mm_aesdec_si128, _mm_aesdeclast_si128, _mm_aesenc_si128, _mm_aesenclast_si128, _mm_set_epi64x,
    _mm_shuffle_epi8, _mm_xor_si128,
};
use std::mem::transmute;

pub(crate) type Block = [u8; 16];
/// Four big-endian words.
type RoundKey = [u32; 4];

/// Independent blocks go through each round together, so that the instructions overlap.
const LANES: usize = 8;

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("aes") && is_x86_feature_detected!("ssse3")
}

fn vector(block: Block) -> __m128i {
    // SAFETY: both types are sixteen bytes, of which any bits are a value.
    unsafe { transmute(block) }
}

fn bytes(vector: __m128i) -> Block {
    // SAFETY: both types are sixteen bytes, of which any bits are a value.
    unsafe { transmute(vector) }
}

fn xor(a: Block, b: Block) -> Block {
    (u128::from_ne_bytes(a) ^ u128::from_ne_bytes(b)).to_ne_bytes()
}

#[target_feature(enable = "ssse3")]
#[inline]
fn load(key: &RoundKey) -> __m128i {
    // SAFETY: both types are sixteen bytes, of which any bits are a value.
    let words = unsafe { transmute::<RoundKey, __m128i>(*key) };
    _mm_shuffle_epi8(words, _mm_set_epi64x(0x0c0d_0e0f_0809_0a0b, 0x0405_0607_0001_0203))
}

/// The library's key schedule, for one direction. Call its methods only if [`is_available`].
#[derive(Clone, Copy)]
pub(crate) struct Schedule<'a> {
    first: &'a RoundKey,
    second: &'a RoundKey,
    middle: &'a [RoundKey],
    last: &'a RoundKey,
}

impl<'a> Schedule<'a> {
    pub fn new(words: &'a [u32]) -> Option<Self> {
        let [first, second, middle @ .., last] = words.as_chunks().0 else { return None };
        Some(Self { first, second, middle, last })
    }

    #[target_feature(enable = "aes,ssse3")]
    #[inline]
    pub fn encrypt<const N: usize>(self, blocks: [Block; N]) -> [Block; N] {
        let mut state = blocks.map(vector);
        for lane in &mut state {
            *lane = _mm_aesenc_si128(_mm_xor_si128(*lane, load(self.first)), load(self.second));
        }
        for key in self.middle {
            for lane in &mut state {
                *lane = _mm_aesenc_si128(*lane, load(key));
            }
        }
        for lane in &mut state {
            *lane = _mm_aesenclast_si128(*lane, load(self.last));
        }
        state.map(bytes)
    }

    /// In a schedule for decryption, the key of the final round comes first.
    #[target_feature(enable = "aes,ssse3")]
    #[inline]
    pub fn decrypt<const N: usize>(self, blocks: [Block; N]) -> [Block; N] {
        let mut state = blocks.map(vector);
        for lane in &mut state {
            *lane = _mm_xor_si128(*lane, load(self.second));
        }
        for key in self.middle {
            for lane in &mut state {
                *lane = _mm_aesdec_si128(*lane, load(key));
            }
        }
        for lane in &mut state {
            *lane = _mm_aesdeclast_si128(_mm_aesdec_si128(*lane, load(self.last)), load(self.first));
        }
        state.map(bytes)
    }

    /// Cipher block chaining. `previous` is the last block of cipher text.
    #[target_feature(enable = "aes,ssse3")]
    pub fn encrypt_chained(self, blocks: &mut [Block], previous: &mut Block) {
        for block in blocks {
            [*block] = self.encrypt([xor(*block, *previous)]);
            *previous = *block;
        }
    }

    #[target_feature(enable = "aes,ssse3")]
    pub fn decrypt_chained(self, blocks: &mut [Block], previous: &mut Block) {
        let mut unchain = |block: &mut Block, plain| *block = xor(plain, std::mem::replace(previous, *block));
        let (groups, rest) = blocks.as_chunks_mut::<LANES>();
        for group in groups {
            let plain = self.decrypt(*group);
            group.iter_mut().zip(plain).for_each(|(block, plain)| unchain(block, plain));
        }
        for block in rest {
            unchain(block, self.decrypt([*block])[0]);
        }
    }

    /// Counter mode, with a big-endian counter.
    #[target_feature(enable = "aes,ssse3")]
    pub fn apply_counter(self, blocks: &mut [Block], counter: &mut Block) {
        let mut next = || std::mem::replace(counter, u128::from_be_bytes(*counter).wrapping_add(1).to_be_bytes());
        let (groups, rest) = blocks.as_chunks_mut::<LANES>();
        for group in groups {
            let stream = self.encrypt::<LANES>(std::array::from_fn(|_| next()));
            group.iter_mut().zip(stream).for_each(|(block, stream)| *block = xor(*block, stream));
        }
        for block in rest {
            *block = xor(*block, self.encrypt([next()])[0]);
        }
    }
}
