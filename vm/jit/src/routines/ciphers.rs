//! AES and its modes. The modes refuse any other cipher.

use std::cell::RefCell;

use aes::cipher::inout::InOutBuf;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit, StreamCipherCore,
};
use aes::{Aes128, Aes192, Aes256, Block};
use merapi_layout::object::ObjectRef;
use merapi_runtime::{KnownField, Object, Reference, known};

use super::{Array, array_in, object, routine};

known! {
    AES = "com/sun/crypto/provider/AESCrypt" { AES_KEY: Reference = "lastKey" }
    MODE = "com/sun/crypto/provider/FeedbackCipher" { MODE_CIPHER: Reference = "embeddedCipher" }
    CHAINING = "com/sun/crypto/provider/CipherBlockChaining" { PREVIOUS_BLOCK: Reference = "r" }
    COUNTER_MODE = "com/sun/crypto/provider/CounterMode" {
        COUNTER: Reference = "counter",
        KEY_STREAM: Reference = "encryptedCounter",
        KEY_STREAM_USED: i32 = "used",
    }
}

/// A key and its round keys, which the crate cannot take from the library.
struct Expanded {
    key: [u64; 4],
    length: usize,
    cipher: Cipher,
}

enum Cipher {
    Short(Aes128),
    Medium(Aes192),
    Long(Aes256),
}

thread_local! {
    /// The thread's latest keys, newest first. A connection uses one for each direction.
    static EXPANDED: RefCell<[Option<Box<Expanded>>; 2]> = const { RefCell::new([None, None]) };
}

#[inline]
fn with_key<R>(cipher: Option<ObjectRef>, work: impl FnOnce(&Cipher) -> Option<R>) -> Option<R> {
    let bytes = array_in::<u8>(cipher, &AES_KEY)?.all()?;
    let words = bytes.as_chunks().0;
    let key = std::array::from_fn(|index| words.get(index).map_or(0, |&word| u64::from_ne_bytes(word)));
    // The time taken does not tell how much of two keys is alike.
    let is_it = |known: &Expanded| {
        known.length == bytes.len() && known.key.iter().zip(key).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
    };
    let with_latest = |latest: &RefCell<[Option<Box<Expanded>>; 2]>| {
        let mut latest = latest.borrow_mut();
        if !latest[0].as_deref().is_some_and(is_it) {
            latest.reverse();
            if !latest[0].as_deref().is_some_and(is_it) {
                latest[0] = Some(expand(bytes, key)?);
            }
        }
        work(&latest[0].as_ref()?.cipher)
    };
    EXPANDED.try_with(with_latest).ok()?
}

#[cold]
fn expand(bytes: &[u8], key: [u64; 4]) -> Option<Box<Expanded>> {
    let cipher = match bytes.len() {
        16 => Cipher::Short(KeyInit::new_from_slice(bytes).ok()?),
        24 => Cipher::Medium(KeyInit::new_from_slice(bytes).ok()?),
        _ => Cipher::Long(KeyInit::new_from_slice(bytes).ok()?),
    };
    Some(Box::new(Expanded { key, length: bytes.len(), cipher }))
}

/// Evaluates the body with a reference to the crate's cipher for the key of the library's.
macro_rules! with_cipher {
    ($library:expr, |$cipher:ident| $body:expr) => {
        with_key($library, |cipher| {
            match cipher {
                Cipher::Short($cipher) => $body,
                Cipher::Medium($cipher) => $body,
                Cipher::Long($cipher) => $body,
            }
            Some(())
        })
    };
}

fn cipher_of(mode: Option<ObjectRef>) -> Option<ObjectRef> {
    object(mode)?.reference(&MODE_CIPHER).filter(|cipher| AES.is(cipher.class())).map(Object::raw)
}

fn block_in(mode: Option<ObjectRef>, field: &KnownField<Reference>) -> Option<&'static mut Block> {
    // SAFETY: a mode's own arrays are neither each other nor its input or output.
    unsafe { array_in::<u8>(mode, field)?.all_mut() }?.try_into().ok()
}

/// Refuses input and output that overlap without being the same.
fn buffers(
    input: Array<u8>,
    from: i32,
    length: i32,
    out: Array<u8>,
    at: i32,
) -> Option<InOutBuf<'static, 'static, u8>> {
    (input.0 != out.0 || from == at || from.abs_diff(at) >= length.unsigned_abs()).then_some(())?;
    let (source, target) = (input.raw_part(from, length)?, out.raw_part(at, length)?);
    // SAFETY: the parts have one length, and are the same or apart.
    Some(unsafe { InOutBuf::from_raw(source.cast(), target.cast(), target.len()) })
}

fn blocks(
    input: Array<u8>,
    from: i32,
    length: i32,
    out: Array<u8>,
    at: i32,
) -> Option<InOutBuf<'static, 'static, Block>> {
    let (blocks, rest) = buffers(input, from, length, out, at)?.into_chunks();
    rest.is_empty().then_some(blocks)
}

routine! {
    fn encrypt_block(aes: Option<ObjectRef>, input: Array<u8>, from: i32, out: Array<u8>, at: i32) -> () {
        let mut block = blocks(input, from, 16, out, at)?;
        with_cipher!(aes, |cipher| cipher.encrypt_block_inout(block.get(0)))?;
    }

    fn decrypt_block(aes: Option<ObjectRef>, input: Array<u8>, from: i32, out: Array<u8>, at: i32) -> () {
        let mut block = blocks(input, from, 16, out, at)?;
        with_cipher!(aes, |cipher| cipher.decrypt_block_inout(block.get(0)))?;
    }

    fn encrypt_each(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let blocks = blocks(input, from, length, out, at)?;
        with_cipher!(cipher_of(mode), |cipher| cipher.encrypt_blocks_inout(blocks))?;
        length
    }

    fn decrypt_each(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let blocks = blocks(input, from, length, out, at)?;
        with_cipher!(cipher_of(mode), |cipher| cipher.decrypt_blocks_inout(blocks))?;
        length
    }

    fn encrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (mut blocks, previous) = (blocks(input, from, length, out, at)?, block_in(mode, &PREVIOUS_BLOCK)?);
        with_cipher!(cipher_of(mode), |cipher| {
            cbc::Encryptor::inner_iv_init(cipher, previous).encrypt_blocks_inout(blocks.reborrow())
        })?;
        *previous = *blocks.get_out().last().unwrap_or(previous);
        length
    }

    fn decrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (blocks, previous) = (blocks(input, from, length, out, at)?, block_in(mode, &PREVIOUS_BLOCK)?);
        let last = *blocks.get_in().last().unwrap_or(previous);
        with_cipher!(cipher_of(mode), |cipher| cbc::Decryptor::inner_iv_init(cipher, previous).decrypt_blocks_inout(blocks))?;
        *previous = last;
        length
    }

    /// The mode keeps what is left of the last block of key stream for its next call.
    fn apply_counter(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (counter, stream, fields) = (block_in(mode, &COUNTER)?, block_in(mode, &KEY_STREAM)?, object(mode)?);
        let used = usize::try_from(fields.read::<i32>(&KEY_STREAM_USED)).ok()?;
        let data = buffers(input, from, length, out, at)?;
        let leftover = stream.len().checked_sub(used)?.min(data.len());
        let (mut head, rest) = data.split_at(leftover);
        let (blocks, mut tail) = rest.into_chunks();
        let steps = blocks.len() + usize::from(!tail.is_empty());
        with_cipher!(cipher_of(mode), |cipher| {
            head.xor_in2out(&stream[used..used + leftover]);
            let mut core = ctr::CtrCore::<_, ctr::flavors::Ctr128BE>::inner_iv_init(cipher, counter);
            core.apply_keystream_blocks_inout(blocks);
            if !tail.is_empty() {
                core.write_keystream_block(stream);
                tail.xor_in2out(&stream[..tail.len()]);
            }
        })?;
        counter.0 = u128::from_be_bytes(counter.0).wrapping_add(steps as u128).to_be_bytes();
        fields.write::<i32>(&KEY_STREAM_USED, if tail.is_empty() { used + leftover } else { tail.len() } as i32);
        length
    }
}
