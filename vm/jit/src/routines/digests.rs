//! Checksums and digests.

use ghash::GHash;
use ghash::universal_hash::UniversalHash;
use merapi_layout::object::ObjectRef;
use merapi_runtime::{Primitive, Reference, known};

use super::{Array, array_in, object, routine};

known! {
    MD5 = "sun/security/provider/MD5" { MD5_STATE: Reference = "state" }
    SHA1 = "sun/security/provider/SHA" { SHA1_STATE: Reference = "state" }
    SHA2 = "sun/security/provider/SHA2" { SHA2_STATE: Reference = "state" }
    SHA5 = "sun/security/provider/SHA5" { SHA5_STATE: Reference = "state" }
}

/// Where a checksum's bytes are.
pub(crate) trait Source {
    fn bytes(self, start: i32, length: i32) -> Option<&'static [u8]>;
}

impl Source for Array<u8> {
    fn bytes(self, start: i32, length: i32) -> Option<&'static [u8]> {
        self.part(start, length)
    }
}

/// That of a direct buffer.
#[repr(transparent)]
pub(crate) struct Address(*const u8);

impl Source for Address {
    fn bytes(self, start: i32, length: i32) -> Option<&'static [u8]> {
        let (start, length) = (usize::try_from(start).ok()?, usize::try_from(length).ok()?);
        // SAFETY: the library has checked the range against the buffer, which it keeps alive.
        (!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0.add(start), length) })
    }
}

/// What each byte does to a CRC-32.
const CRC32_STEPS: [u32; 256] = {
    let (mut steps, mut byte) = ([0; 256], 0);
    while byte < 256 {
        let (mut sum, mut bit) = (byte as u32, 0);
        while bit < 8 {
            (sum, bit) = ((sum >> 1) ^ ((sum & 1) * 0xedb8_8320), bit + 1);
        }
        steps[byte] = sum;
        byte += 1;
    }
    steps
};

/// Takes in each block that starts from `start` to `last`, and says where the next one starts.
fn compress_blocks<T: Primitive, const WORDS: usize, const BYTES: usize>(
    state: Array<T>,
    (input, start, last): (Array<u8>, i32, i32),
    function: fn(&mut [T; WORDS], &[[u8; BYTES]]),
) -> Option<i32> {
    let length = (last.checked_sub(start)?.div_euclid(BYTES as i32) + 1).max(0).checked_mul(BYTES as i32)?;
    // SAFETY: arrays of different types are different arrays.
    function(unsafe { state.all_mut() }?.first_chunk_mut()?, input.part(start, length)?.as_chunks().0);
    Some(start + length)
}

fn compress(digest: Option<ObjectRef>, blocks: (Array<u8>, i32, i32)) -> Option<i32> {
    // A class that is not loaded takes long to rule out, so names are compared.
    let class = object(digest)?.class();
    match class.name().strip_prefix(b"sun/security/provider/").filter(|_| class.loader().is_boot())? {
        b"SHA2$SHA256" | b"SHA2$SHA224" => {
            compress_blocks(array_in(digest, &SHA2_STATE)?, blocks, sha2::block_api::compress256)
        }
        b"SHA" => compress_blocks(array_in(digest, &SHA1_STATE)?, blocks, sha1::block_api::compress),
        b"MD5" => compress_blocks(array_in(digest, &MD5_STATE)?, blocks, md5::block_api::compress),
        name if name.starts_with(b"SHA5$") => {
            compress_blocks(array_in(digest, &SHA5_STATE)?, blocks, sha2::block_api::compress512)
        }
        _ => None,
    }
}

fn join(halves: &[u64]) -> Option<u128> {
    halves.first_chunk().map(|&[high, low]| u128::from(high) << 64 | u128::from(low))
}

routine! {
    fn crc32<S: Source>(sum: u32, input: S, start: i32, length: i32) -> i32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(sum);
        hasher.update(input.bytes(start, length)?);
        hasher.finalize() as i32
    }

    fn crc32_of_byte(sum: u32, byte: u32) -> i32 {
        !(CRC32_STEPS[usize::from((!sum ^ byte) as u8)] ^ (!sum >> 8)) as i32
    }

    /// The library keeps this checksum inverted.
    fn crc32c<S: Source>(sum: u32, input: S, start: i32, end: i32) -> i32 {
        let bytes = input.bytes(start, end.checked_sub(start)?)?;
        // The crate with the widest vectors is slow to start.
        if bytes.len() < 1024 {
            return Some(!::crc32c::crc32c_append(!sum, bytes) as i32);
        }
        let mut digest = crc_fast::Digest::new_with_init_state(crc_fast::CrcAlgorithm::Crc32Iscsi, sum.into());
        digest.update(bytes);
        digest.get_state() as i32
    }

    fn adler32<S: Source>(sum: u32, input: S, start: i32, length: i32) -> i32 {
        let mut hasher = simd_adler32::Adler32::from_checksum(sum);
        hasher.write(input.bytes(start, length)?);
        hasher.finish() as i32
    }

    fn compress_one(digest: Option<ObjectRef>, input: Array<u8>, start: i32) -> () {
        compress(digest, (input, start, start))?;
    }

    fn compress_many(digest: Option<ObjectRef>, input: Array<u8>, start: i32, last: i32) -> i32 {
        compress(digest, (input, start, last))?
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
