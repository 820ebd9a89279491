//! Modified UTF-8: NUL takes two bytes, and each half of a surrogate pair three. Lone surrogates are legal.

use std::borrow::Cow;

/// The UTF-16 units of `text`. Malformed bytes, which JNI callers can pass, read as Latin-1.
pub fn units(mut text: &[u8]) -> impl Iterator<Item = u16> + Clone {
    std::iter::from_fn(move || {
        let low = |byte: u8| u16::from(byte & 0x3f);
        let (unit, length) = match *text {
            [] => return None,
            [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ..] => (u16::from(a & 0x1f) << 6 | low(b), 2),
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ..] => (u16::from(a) << 12 | low(b) << 6 | low(c), 3),
            [a, ..] => (u16::from(a), 1),
        };
        text = &text[length..];
        Some(unit)
    })
}

pub fn to_utf16(text: &[u8]) -> Vec<u16> {
    let mut result = Vec::with_capacity(text.len());
    result.extend(units(text));
    result
}

/// How many bytes one UTF-16 unit takes.
#[inline]
pub fn unit_length(unit: u16) -> usize {
    match unit {
        1..=0x7f => 1,
        0..=0x7ff => 2,
        _ => 3,
    }
}

pub fn from_utf16(units: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let units = units.into_iter();
    let mut text = Vec::with_capacity(units.size_hint().0);
    for unit in units {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3f) as u8;
        match unit_length(unit) {
            1 => text.push(unit as u8),
            2 => text.extend([0xc0 | (unit >> 6) as u8, tail(0)]),
            _ => text.extend([0xe0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    text
}

pub fn from_str(text: &str) -> Cow<'_, [u8]> {
    cesu8::to_java_cesu8(text)
}

/// Text for messages. A lone surrogate becomes U+FFFD.
pub fn to_string(text: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(text) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf16_lossy(&to_utf16(text)).into(),
    }
}
