//! AES on the processor's instructions, as a block cipher for RustCrypto's modes.
//!
//! It runs on the round keys that the library has made. The `aes` crate takes only a key, and expanding that costs more
//! than most messages do.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use bytemuck::{Pod, cast, pod_read_unaligned};
use cipher::consts::U16;
use cipher::inout::InOut;
use cipher::{
    BlockCipherDecBackend, BlockCipherDecClosure, BlockCipherDecrypt, BlockCipherEncBackend, BlockCipherEncClosure,
    BlockCipherEncrypt, BlockSizeUser, ParBlocks, ParBlocksSizeUser,
};

use crate::settings::SETTINGS;

pub(crate) type Block = cipher::Array<u8, U16>;
/// Its words are big-endian.
type RoundKey = [u32; 4];

/// So many vectors go through the rounds side by side, which hides a round's latency.
const INTERLEAVED: usize = 4;

/// A vector of blocks.
///
/// # Safety
/// Each method needs the processor to have AES for this width.
pub(crate) trait Lanes: Pod {
    unsafe fn splat(block: __m128i) -> Self;

    unsafe fn xor(self, key: Self) -> Self;

    unsafe fn round<const DECRYPTS: bool, const IS_LAST: bool>(self, key: Self) -> Self;
}

macro_rules! lanes {
    ($($vector:ty: $splat:expr, $xor:ident, $encrypt:ident, $encrypt_last:ident, $decrypt:ident,
        $decrypt_last:ident;)*) => {$(
        impl Lanes for $vector {
            #[inline(always)]
            unsafe fn splat(block: __m128i) -> Self {
                let splat: unsafe fn(__m128i) -> Self = $splat;
                // SAFETY: the caller's contract.
                unsafe { splat(block) }
            }

            #[inline(always)]
            unsafe fn xor(self, key: Self) -> Self {
                // SAFETY: the caller's contract.
                unsafe { $xor(self, key) }
            }

            #[inline(always)]
            unsafe fn round<const DECRYPTS: bool, const IS_LAST: bool>(self, key: Self) -> Self {
                // SAFETY: the caller's contract.
                unsafe {
                    match (DECRYPTS, IS_LAST) {
                        (false, false) => $encrypt(self, key),
                        (false, true) => $encrypt_last(self, key),
                        (true, false) => $decrypt(self, key),
                        (true, true) => $decrypt_last(self, key),
                    }
                }
            }
        }
    )*};
}

lanes! {
    __m128i: |block| block, _mm_xor_si128,
        _mm_aesenc_si128, _mm_aesenclast_si128, _mm_aesdec_si128, _mm_aesdeclast_si128;
    __m256i: _mm256_broadcastsi128_si256, _mm256_xor_si256,
        _mm256_aesenc_epi128, _mm256_aesenclast_epi128, _mm256_aesdec_epi128, _mm256_aesdeclast_epi128;
    __m512i: _mm512_broadcast_i32x4, _mm512_xor_si512,
        _mm512_aesenc_epi128, _mm512_aesenclast_epi128, _mm512_aesdec_epi128, _mm512_aesdeclast_epi128;
}

/// The round keys for one direction. One exists only where the processor has AES for `V`.
#[derive(Clone, Copy)]
pub(crate) struct Aes<'a, V = __m128i> {
    keys: &'a [RoundKey],
    width: PhantomData<V>,
}

impl<'a> Aes<'a> {
    /// Takes the library's order, in which decryption's last key comes first.
    #[inline]
    pub fn new(words: &'a [u32]) -> Option<Self> {
        let is_available = is_x86_feature_detected!("aes") && is_x86_feature_detected!("ssse3");
        let keys = words.as_chunks().0;
        (is_available && keys.len() > 2).then_some(Self { keys, width: PhantomData })
    }
}

impl<V: Lanes> Aes<'_, V> {
    /// Takes `COUNT` vectors through every round.
    #[inline(always)]
    fn transform<const DECRYPTS: bool, const COUNT: usize>(&self, mut vectors: [V; COUNT]) -> [V; COUNT] {
        let Some((last, [first, middle @ ..])) =
            (if DECRYPTS { self.keys.split_first() } else { self.keys.split_last() })
        else {
            unreachable!("`new` has counted the keys")
        };
        // SAFETY: the processor has the instructions, or there would be no `self`.
        unsafe {
            let key = spread::<V>(first);
            for vector in &mut vectors {
                *vector = vector.xor(key);
            }
            for key in middle {
                let key = spread::<V>(key);
                for vector in &mut vectors {
                    *vector = vector.round::<DECRYPTS, false>(key);
                }
            }
            let key = spread::<V>(last);
            for vector in &mut vectors {
                *vector = vector.round::<DECRYPTS, true>(key);
            }
        }
        vectors
    }

    #[inline(always)]
    fn one<const DECRYPTS: bool>(&self, mut block: InOut<'_, '_, Block>) {
        let narrow = Aes::<__m128i> { keys: self.keys, width: PhantomData };
        block.get_out().0 = cast(narrow.transform::<DECRYPTS, 1>(cast(block.get_in().0)));
    }

    #[inline(always)]
    fn many<const DECRYPTS: bool>(&self, mut blocks: InOut<'_, '_, ParBlocks<Self>>) {
        let size = size_of::<[V; INTERLEAVED]>();
        for start in (0..size_of::<ParBlocks<Self>>()).step_by(size) {
            let input = &Block::slice_as_flattened(blocks.get_in())[start..][..size];
            let output = self.transform::<DECRYPTS, INTERLEAVED>(pod_read_unaligned(input));
            Block::slice_as_flattened_mut(blocks.get_out())[start..][..size]
                .copy_from_slice(bytemuck::bytes_of(&output));
        }
    }
}

/// # Safety
/// The processor has SSSE3, and AES for `V`.
#[inline(always)]
unsafe fn spread<V: Lanes>(key: &RoundKey) -> V {
    const SWAP_IN_WORDS: [u8; 16] = [3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12];
    // SAFETY: the caller's contract.
    unsafe { V::splat(_mm_shuffle_epi8(cast(*key), cast(SWAP_IN_WORDS))) }
}

impl<V> BlockSizeUser for Aes<'_, V> {
    type BlockSize = U16;
}

impl<V> ParBlocksSizeUser for Aes<'_, V> {
    type ParBlocksSize = U16;
}

/// A mode's loop is compiled into a function for each width, and runs in the widest that the processor and flags allow.
macro_rules! direction {
    ($decrypts:literal, $cipher:ident::$run:ident, $mode:ident, $backend:ident::{$one:ident, $many:ident}) => {
        impl<V: Lanes> $backend for Aes<'_, V> {
            #[inline(always)]
            fn $one(&self, block: InOut<'_, '_, Block>) {
                self.one::<$decrypts>(block);
            }

            #[inline(always)]
            fn $many(&self, blocks: InOut<'_, '_, ParBlocks<Self>>) {
                self.many::<$decrypts>(blocks);
            }
        }

        impl $cipher for Aes<'_> {
            #[inline]
            fn $run(&self, mode: impl $mode<BlockSize = U16>) {
                #[target_feature(enable = "aes,ssse3")]
                fn sse(keys: &[RoundKey], mode: impl $mode<BlockSize = U16>) {
                    mode.call(&Aes::<__m128i> { keys, width: PhantomData });
                }
                #[target_feature(enable = "aes,vaes,avx2")]
                fn avx2(keys: &[RoundKey], mode: impl $mode<BlockSize = U16>) {
                    mode.call(&Aes::<__m256i> { keys, width: PhantomData });
                }
                #[target_feature(enable = "aes,vaes,avx512bw,avx512dq,avx512vl")]
                fn avx512(keys: &[RoundKey], mode: impl $mode<BlockSize = U16>) {
                    mode.call(&Aes::<__m512i> { keys, width: PhantomData });
                }
                let unit = SETTINGS.optimizer.vector_unit.filter(|_| is_x86_feature_detected!("vaes"));
                // SAFETY: `new` has found AES, and the vector unit is one that the processor has.
                unsafe {
                    match unit.map(|unit| unit.size) {
                        Some(64) => avx512(self.keys, mode),
                        Some(_) => avx2(self.keys, mode),
                        None => sse(self.keys, mode),
                    }
                }
            }
        }
    };
}

direction!(false, BlockCipherEncrypt::encrypt_with_backend, BlockCipherEncClosure,
    BlockCipherEncBackend::{encrypt_block, encrypt_par_blocks});
direction!(true, BlockCipherDecrypt::decrypt_with_backend, BlockCipherDecClosure,
    BlockCipherDecBackend::{decrypt_block, decrypt_par_blocks});
