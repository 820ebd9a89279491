//! Checksums and digests.

use ghash::GHash;
use ghash::universal_hash::UniversalHash;
use merapi_layout::object::ObjectRef;
use merapi_runtime::{Primitive, Reference, known};

use super::{Array, array_in, routine};

known! {
    SHA1 = "sun/security/provider/SHA" { SHA1_STATE: Reference = "state" }
    SHA2 = "sun/security/provider/SHA2" { SHA2_STATE: Reference = "state" }
    SHA5 = "sun/security/provider/SHA5" { SHA5_STATE: Reference = "state" }
}

fn compress<T: Primitive, const WORDS: usize, const BYTES: usize>(
    state: Array<T>,
    input: Array<u8>,
    start: i32,
    function: fn(&mut [T; WORDS], &[[u8; BYTES]]),
) -> Option<()> {
    let block = input.part(start, BYTES as i32)?.as_chunks().0;
    // SAFETY: arrays of different types are different arrays.
    function(unsafe { state.all_mut() }?.first_chunk_mut()?, block);
    Some(())
}

fn join(halves: &[u64]) -> Option<u128> {
    halves.first_chunk().map(|&[high, low]| u128::from(high) << 64 | u128::from(low))
}

routine! {
    fn crc32(crc: u32, input: Array<u8>, start: i32, length: i32) -> i32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(crc);
        hasher.update(input.part(start, length)?);
        hasher.finalize() as i32
    }

    fn crc32_of_byte(crc: u32, byte: u32) -> i32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(crc);
        hasher.update(&[byte as u8]);
        hasher.finalize() as i32
    }

    fn adler32(adler: u32, input: Array<u8>, start: i32, length: i32) -> i32 {
        let mut hasher = simd_adler32::Adler32::from_checksum(adler);
        hasher.write(input.part(start, length)?);
        hasher.finish() as i32
    }

    /// The library keeps this checksum inverted.
    fn crc32c(crc: u32, input: Array<u8>, start: i32, end: i32) -> i32 {
        !::crc32c::crc32c_append(!crc, input.part(start, end.checked_sub(start)?)?) as i32
    }

    fn sha1(digest: Option<ObjectRef>, input: Array<u8>, start: i32) -> () {
        compress(array_in(digest, &SHA1_STATE)?, input, start, ::sha1::block_api::compress)?;
    }

    fn sha256(digest: Option<ObjectRef>, input: Array<u8>, start: i32) -> () {
        compress(array_in(digest, &SHA2_STATE)?, input, start, sha2::block_api::compress256)?;
    }

    fn sha512(digest: Option<ObjectRef>, input: Array<u8>, start: i32) -> () {
        compress(array_in(digest, &SHA5_STATE)?, input, start, sha2::block_api::compress512)?;
    }

    fn ghash(input: Array<u8>, start: i32, blocks: i32, state: Array<u64>, key: Array<u64>) -> () {
        if let Some((first, rest)) = input.part(start, blocks.checked_mul(16)?)?.split_first_chunk() {
            // A hash that starts from zero continues another if that one's state is folded into its first block.
            let first = u128::from_be_bytes(*first) ^ join(state.all()?)?;
            let mut hash = GHash::new(&join(key.all()?)?.to_be_bytes().into());
            hash.update_padded(&first.to_be_bytes());
            hash.update_padded(rest);
            let result = u128::from_be_bytes(hash.finalize().into());
            // SAFETY: the other slices are no longer used.
            unsafe { state.part_mut(0, 2) }?.copy_from_slice(&[(result >> 64) as u64, result as u64]);
        }
    }
}
