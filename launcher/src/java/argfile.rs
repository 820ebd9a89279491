//! The syntax of `@argfiles`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// Splits a file into arguments. A quote lasts to its partner or to the end of its line. Only inside quotes does
/// a backslash escape a character, or join the next line. Outside them `#` starts a comment, which also swallows
/// the unquoted text that it touches.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    // How much of `word` ends in a quote, and so survives a comment.
    let mut quoted_length = None;
    let mut open_quote = None;
    let mut bytes = merapi_flags::without_bom(text).iter().copied().peekable();
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');

    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\n' | b'\r', _) | (b' ' | b'\t' | b'\x0C', None) => {
                words.extend(word.take());
                (open_quote, quoted_length) = (None, None);
            }
            (b'#', None) => {
                word = word.zip(quoted_length).map(|(word, length): (_, usize)| word[..length].to_vec());
                while bytes.next_if(|byte| !is_line_end(byte)).is_some() {}
            }
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                open_quote = Some(byte);
            }
            (_, Some(quote)) if byte == quote => (open_quote, quoted_length) = (None, word.as_ref().map(Vec::len)),
            (b'\\', Some(_)) if bytes.peek().is_some_and(is_line_end) => {
                while bytes.next_if(u8::is_ascii_whitespace).is_some() {}
            }
            (b'\\', Some(_)) => word.get_or_insert_default().extend(bytes.next().map(unescape)),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'f' => b'\x0C',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_open_quote_ends_with_its_line() {
        assert_eq!(split(b"\"a b\r\nc '' d"), ["a b", "c", "", "d"]);
    }

    #[test]
    fn a_comment_swallows_the_unquoted_text_that_it_touches() {
        assert_eq!(split(b"a#b\nc \"d\"# e\nf"), ["c", "d", "f"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_arguments_can_be_quoted(words: Vec<String>, separator in "[ \t\r\n]{1,3}") {
            let quote = |word: &String| {
                format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r"))
            };
            let text = words.iter().map(quote).collect::<Vec<_>>().join(&separator);
            prop_assert_eq!(split(text.as_bytes()), words.iter().map(OsString::from).collect::<Vec<_>>());
        }
    }
}
