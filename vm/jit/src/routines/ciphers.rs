//! AES and its modes. The modes refuse any other cipher.

use cipher::inout::InOutBuf;
use cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, StreamCipherCore,
};
use merapi_layout::object::ObjectRef;
use merapi_runtime::{KnownField, Object, Reference, known};

use super::{Array, array_in, object, routine};
use crate::x64::aes::{Aes, Block};

known! {
    AES = "com/sun/crypto/provider/AESCrypt" { ROUND_KEYS: Reference = "K" }
    MODE = "com/sun/crypto/provider/FeedbackCipher" { MODE_CIPHER: Reference = "embeddedCipher" }
    CHAINING = "com/sun/crypto/provider/CipherBlockChaining" { PREVIOUS_BLOCK: Reference = "r" }
    COUNTER_MODE = "com/sun/crypto/provider/CounterMode" {
        COUNTER: Reference = "counter",
        KEY_STREAM: Reference = "encryptedCounter",
        KEY_STREAM_USED: i32 = "used",
    }
}

fn keys_of(aes: Option<ObjectRef>) -> Option<Aes<'static>> {
    Aes::new(array_in(aes, &ROUND_KEYS)?.all()?)
}

fn cipher_of(mode: Option<ObjectRef>) -> Option<Aes<'static>> {
    keys_of(object(mode)?.reference(&MODE_CIPHER).filter(|cipher| AES.is(cipher.class())).map(Object::raw))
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
        keys_of(aes)?.encrypt_block_inout(block.get(0));
    }

    fn decrypt_block(aes: Option<ObjectRef>, input: Array<u8>, from: i32, out: Array<u8>, at: i32) -> () {
        let mut block = blocks(input, from, 16, out, at)?;
        keys_of(aes)?.decrypt_block_inout(block.get(0));
    }

    fn encrypt_each(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let blocks = blocks(input, from, length, out, at)?;
        cipher_of(mode)?.encrypt_blocks_inout(blocks);
        length
    }

    fn decrypt_each(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let blocks = blocks(input, from, length, out, at)?;
        cipher_of(mode)?.decrypt_blocks_inout(blocks);
        length
    }

    fn encrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (mut blocks, previous) = (blocks(input, from, length, out, at)?, block_in(mode, &PREVIOUS_BLOCK)?);
        cbc::Encryptor::inner_iv_init(cipher_of(mode)?, previous).encrypt_blocks_inout(blocks.reborrow());
        *previous = *blocks.get_out().last().unwrap_or(previous);
        length
    }

    fn decrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (blocks, previous) = (blocks(input, from, length, out, at)?, block_in(mode, &PREVIOUS_BLOCK)?);
        let last = *blocks.get_in().last().unwrap_or(previous);
        cbc::Decryptor::inner_iv_init(cipher_of(mode)?, previous).decrypt_blocks_inout(blocks);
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
        let mut core = ctr::CtrCore::<_, ctr::flavors::Ctr128BE>::inner_iv_init(cipher_of(mode)?, counter);
        head.xor_in2out(&stream[used..used + leftover]);
        core.apply_keystream_blocks_inout(blocks);
        if !tail.is_empty() {
            core.write_keystream_block(stream);
            tail.xor_in2out(&stream[..tail.len()]);
        }
        counter.0 = u128::from_be_bytes(counter.0).wrapping_add(steps as u128).to_be_bytes();
        fields.write::<i32>(&KEY_STREAM_USED, if tail.is_empty() { used + leftover } else { tail.len() } as i32);
        length
    }
}
