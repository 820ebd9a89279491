//! Machine code as text.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

/// A line for each instruction. `note` may say something about the address at which one ends.
pub(crate) fn disassemble(bytes: &[u8], address: usize, note: impl Fn(usize) -> Option<String>) -> String {
    let (mut listing, mut formatter) = (String::new(), IntelFormatter::new());
    formatter.options_mut().set_hex_prefix("0x");
    formatter.options_mut().set_hex_suffix("");
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_branch_leading_zeros(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    for instruction in Decoder::with_ip(64, bytes, address as u64, DecoderOptions::NONE) {
        let _ = write!(listing, "  {:#x}: ", instruction.ip());
        formatter.format(&instruction, &mut listing);
        listing.extend(note(instruction.next_ip() as usize).map(|note| format!("    ; {note}")));
        listing.push('\n');
    }
    listing
}
