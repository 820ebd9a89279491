//! Strings. Native code always gets a copy of their characters.

use std::ffi::{CStr, c_void};

use merapi_classfile::mutf8;
use merapi_runtime::strings::{self, Chars};
use merapi_runtime::{Handle, JavaResult, Thread, exceptions};

use super::{copy_out, hand_out};
use crate::entry::Unused;

fn region(thread: &mut Thread, string: Handle, start: i32, count: i32) -> JavaResult<Chars<'_>> {
    let range = start as usize..(i64::from(start) + i64::from(count)) as usize;
    if start < 0 || count < 0 || range.end > Chars::of(string.get(thread)).units().len() {
        return Err(exceptions::throw_plain(thread, "java/lang/StringIndexOutOfBoundsException"));
    }
    Ok(match Chars::of(string.get(thread)) {
        Chars::Latin1(bytes) => Chars::Latin1(&bytes[range]),
        Chars::Utf16(units) => Chars::Utf16(&units[range]),
    })
}

fn with_utf<R>(chars: Chars<'_>, then: impl FnOnce(&[u8]) -> R) -> R {
    match chars {
        Chars::Latin1(bytes) if bytes.is_ascii() && !bytes.contains(&0) => then(bytes),
        _ => then(&mutf8::from_utf16(chars.units())),
    }
}

fn encoded_length(chars: Chars<'_>) -> usize {
    chars.units().map(mutf8::unit_length).sum()
}

entries! {
    pub fn new(thread, units: *const u16, length: i32) -> JavaResult<Handle> {
        // SAFETY: JNI requires that many units, which may be none at a null pointer.
        let units = if length > 0 { unsafe { std::slice::from_raw_parts(units, length as usize) } } else { &[] };
        strings::from_utf16(thread, units)
    }

    pub fn new_from_utf(thread, text: Option<&CStr>) -> JavaResult<Option<Handle>> {
        text.map(|text| strings::from_modified_utf8(thread, text.to_bytes())).transpose()
    }

    pub fn length(thread, string: Handle) -> i32 {
        Chars::of(string.get(thread)).units().len() as i32
    }

    pub fn long_utf_length(thread, string: Handle) -> usize {
        encoded_length(Chars::of(string.get(thread)))
    }

    pub fn utf_length(thread, string: Handle) -> i32 {
        encoded_length(Chars::of(string.get(thread))).min(i32::MAX as usize - 1) as i32
    }

    pub fn get_chars(thread, string: Handle, is_copy: *mut u8) -> JavaResult<*mut u16> {
        let copy = copy_out(Chars::of(string.get(thread)).units());
        hand_out(thread, copy, is_copy)
    }

    pub fn get_utf(thread, string: Handle, is_copy: *mut u8) -> JavaResult<*mut u8> {
        let copy = with_utf(Chars::of(string.get(thread)), |text| copy_out(text.iter().copied()));
        hand_out(thread, copy, is_copy)
    }

    pub fn release(_, _string: Unused, copy: *mut c_void) {
        // SAFETY: JNI requires what `get_chars` or `get_utf` returned.
        unsafe { libc::free(copy) }
    }

    pub fn get_region(thread, string: Handle, start: i32, count: i32, buffer: *mut u16) -> JavaResult<()> {
        for (index, unit) in region(thread, string, start, count)?.units().enumerate() {
            // SAFETY: JNI requires room for the region.
            unsafe { buffer.add(index).write_unaligned(unit) }
        }
        Ok(())
    }

    pub fn get_utf_region(thread, string: Handle, start: i32, count: i32, buffer: *mut u8) -> JavaResult<()> {
        let chars = region(thread, string, start, count)?;
        if !buffer.is_null() {
            // SAFETY: JNI requires room for the region, and callers count on HotSpot's terminator.
            with_utf(chars, |text| unsafe {
                buffer.copy_from_nonoverlapping(text.as_ptr(), text.len());
                buffer.add(text.len()).write(0);
            });
        }
        Ok(())
    }
}
