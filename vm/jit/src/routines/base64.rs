//! The bulk of Base64: whole groups of three bytes and four characters. The library does padding and line breaks.

use base64_simd::{AsOut, Base64, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::Array;
use crate::x64::simd::wide_routine;

/// The codec, and its two characters that are not alphanumeric.
fn alphabet(is_for_urls: u32) -> (Base64, [u8; 2]) {
    if is_for_urls == 0 { (STANDARD_NO_PAD, *b"+/") } else { (URL_SAFE_NO_PAD, *b"-_") }
}

/// The length of the leading blocks in which every character belongs. Testing one with no early exit vectorises.
#[inline(always)]
fn whole_blocks<const N: usize>(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    let mut length = 0;
    for block in text.as_chunks::<N>().0 {
        if !block.iter().fold(true, |all, &c| all & belongs(c)) {
            break;
        }
        length += N;
    }
    length
}

wide_routine! {
    fn encode(_encoder: usize, source: Array<u8>, start: i32, end: i32, target: Array<u8>, at: i32, is_for_urls: u32) -> () {
        let length = end.checked_sub(start).filter(|length| length % 3 == 0 && source.0 != target.0)?;
        // SAFETY: the arrays differ.
        let out = unsafe { target.part_mut(at, (length / 3).checked_mul(4)?) }?;
        let _ = alphabet(is_for_urls).0.encode(source.part(start, length)?, out.as_out());
    }

    /// Decodes up to the first group with a foreign character, and says how many bytes that gave.
    fn decode(_decoder: usize, source: Array<u8>, start: i32, end: i32, target: Array<u8>, at: i32, is_for_urls: u32) -> i32 {
        let (text, (codec, extra)) = (source.part(start, end.checked_sub(start)?)?, alphabet(is_for_urls));
        let belongs = |c: u8| ((c | 0x20).wrapping_sub(b'a') < 26) | (c.wrapping_sub(b'0') < 10) | (c == extra[0]) | (c == extra[1]);
        let mut clean = whole_blocks::<64>(text, belongs);
        clean += whole_blocks::<8>(&text[clean..], belongs);
        let groups = (clean + whole_blocks::<4>(&text[clean..], belongs)) / 4;
        (source.0 != target.0).then_some(())?;
        // SAFETY: the arrays differ.
        let out = unsafe { target.part_mut(at, 3 * groups as i32) }?;
        codec.decode(&text[..4 * groups], out.as_out()).ok()?.len() as i32
    }
}
