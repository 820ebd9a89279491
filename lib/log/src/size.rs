//! Sizes as options write them.

/// Reads a decimal or `0x` number with an optional `k`, `m`, `g` or `t`.
pub fn parse_size(text: &str) -> Option<u64> {
    let shift = match text.bytes().last()?.to_ascii_lowercase() {
        b'k' => 10,
        b'm' => 20,
        b'g' => 30,
        b't' => 40,
        _ => 0,
    };
    let number = if shift == 0 { text } else { &text[..text.len() - 1] };
    let (digits, radix) = number.strip_prefix("0x").or(number.strip_prefix("0X")).map_or((number, 10), |hex| (hex, 16));
    if digits.starts_with('+') {
        return None;
    }
    u64::from_str_radix(digits, radix).ok()?.checked_mul(1 << shift)
}
