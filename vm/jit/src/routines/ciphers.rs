//! AES and its modes. The modes refuse any other cipher.

use merapi_layout::object::ObjectRef;
use merapi_runtime::{KnownField, Object, Reference, known};

use super::{Array, array_in, routine};
use crate::x64::aes::{self, Block, Schedule};

known! {
    AES = "com/sun/crypto/provider/AESCrypt" { AES_KEYS: Reference = "K" }
    MODE = "com/sun/crypto/provider/FeedbackCipher" { MODE_CIPHER: Reference = "embeddedCipher" }
    CHAINING = "com/sun/crypto/provider/CipherBlockChaining" { PREVIOUS_BLOCK: Reference = "r" }
    COUNTER_MODE = "com/sun/crypto/provider/CounterMode" {
        COUNTER: Reference = "counter",
        KEY_STREAM: Reference = "encryptedCounter",
        KEY_STREAM_USED: i32 = "used",
    }
}

/// There is none where the processor lacks the instructions.
fn schedule(cipher: Option<ObjectRef>) -> Option<Schedule<'static>> {
    aes::is_available().then_some(())?;
    Schedule::new(array_in(cipher, &AES_KEYS)?.all()?)
}

fn object(address: Option<ObjectRef>) -> Option<Object<'static>> {
    // SAFETY: compiled code passes a current address, and nothing collects during a routine.
    address.map(|address| unsafe { Object::new(address) })
}

fn schedule_of_mode(mode: Option<ObjectRef>) -> Option<Schedule<'static>> {
    schedule(object(mode)?.reference(&MODE_CIPHER).filter(|cipher| AES.is(cipher.class())).map(Object::raw))
}

fn block_in(mode: Option<ObjectRef>, field: &KnownField<Reference>) -> Option<&'static mut Block> {
    // SAFETY: a mode's own arrays are neither each other nor its input or output.
    unsafe { array_in(mode, field)?.all_mut() }?.first_chunk_mut()
}

/// Copies the input to the output, which may overlap it, to be changed there. It is the last step that can refuse.
fn in_place(input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> Option<&'static mut [u8]> {
    if input.0 == out.0 {
        input.part(from, length).and(out.part(at, length))?;
        // SAFETY: it is the only slice.
        unsafe { out.all_mut() }?.copy_within(from as usize..(from + length) as usize, at as usize);
    } else {
        let (from, to) = input.into_other(from, out, at, length)?;
        to.copy_from_slice(from);
    }
    // SAFETY: the other slices are no longer used.
    unsafe { out.part_mut(at, length) }
}

routine! {
    fn encrypt_block(cipher: Option<ObjectRef>, input: Array<u8>, from: i32, out: Array<u8>, at: i32) -> () {
        let (keys, block) = (schedule(cipher)?, *input.part(from, 16)?.first_chunk()?);
        // SAFETY: the input has been copied, and a schedule means that the instructions exist.
        unsafe { out.part_mut(at, 16)?.copy_from_slice(&keys.encrypt([block])[0]) };
    }

    fn decrypt_block(cipher: Option<ObjectRef>, input: Array<u8>, from: i32, out: Array<u8>, at: i32) -> () {
        let (keys, block) = (schedule(cipher)?, *input.part(from, 16)?.first_chunk()?);
        // SAFETY: as above.
        unsafe { out.part_mut(at, 16)?.copy_from_slice(&keys.decrypt([block])[0]) };
    }

    fn encrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (keys, previous) = (schedule_of_mode(mode).filter(|_| length % 16 == 0)?, block_in(mode, &PREVIOUS_BLOCK)?);
        let blocks = in_place(input, from, length, out, at)?.as_chunks_mut().0;
        // SAFETY: a schedule means that the instructions exist.
        unsafe { keys.encrypt_chained(blocks, previous) };
        length
    }

    fn decrypt_chained(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (keys, previous) = (schedule_of_mode(mode).filter(|_| length % 16 == 0)?, block_in(mode, &PREVIOUS_BLOCK)?);
        let blocks = in_place(input, from, length, out, at)?.as_chunks_mut().0;
        // SAFETY: a schedule means that the instructions exist.
        unsafe { keys.decrypt_chained(blocks, previous) };
        length
    }

    /// The mode keeps what is left of the last block of key stream for its next call.
    fn apply_counter(mode: Option<ObjectRef>, input: Array<u8>, from: i32, length: i32, out: Array<u8>, at: i32) -> i32 {
        let (keys, counter, stream) = (schedule_of_mode(mode)?, block_in(mode, &COUNTER)?, block_in(mode, &KEY_STREAM)?);
        let mode = object(mode)?;
        let left = stream.get(usize::try_from(mode.read::<i32>(&KEY_STREAM_USED)).ok()?..)?;
        let data = in_place(input, from, length, out, at)?;
        let apply = |data: &mut [u8], stream: &[u8]| data.iter_mut().zip(stream).for_each(|(byte, key)| *byte ^= key);

        let (head, rest) = data.split_at_mut(left.len().min(length as usize));
        apply(head, left);
        let mut used = 16 - left.len() + head.len();
        let (blocks, tail) = rest.as_chunks_mut();
        // SAFETY: a schedule means that the instructions exist.
        unsafe { keys.apply_counter(blocks, counter) };
        if !tail.is_empty() {
            *stream = [0; 16];
            // SAFETY: as above.
            unsafe { keys.apply_counter(std::slice::from_mut(stream), counter) };
            apply(tail, stream);
            used = tail.len();
        }
        mode.write::<i32>(&KEY_STREAM_USED, used as i32);
        length
    }
}
