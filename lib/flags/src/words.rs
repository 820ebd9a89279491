//! Taking option text apart. It need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The text before the first separator, and the text after it.
pub fn split_at(text: &OsStr, separator: u8) -> (&OsStr, Option<&OsStr>) {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == separator).map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

pub fn after<'a>(text: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    text.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

/// Drops the byte order mark that some editors write.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// Splits at white space, except between single or double quotes, which are dropped. There are no escapes.
/// Returns `None` if a quote is left open.
pub fn split_quoted(text: &[u8]) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut open_quote = None;
    for &byte in text {
        match open_quote {
            Some(quote) if byte == quote => open_quote = None,
            None if byte.is_ascii_whitespace() => words.extend(word.take()),
            None if byte == b'"' || byte == b'\'' => {
                open_quote = Some(byte);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    open_quote.is_none().then(|| words.into_iter().chain(word).map(OsString::from_vec).collect())
}
