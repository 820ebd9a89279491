//! The helpers of `String`. Their callers have checked the arguments.

use merapi_classfile::Kind;
use merapi_layout::object::ARRAY_BASE_OFFSET;

use super::{DONE, Expansion, Parser};
use crate::emit::Flow;
use crate::ir::*;

impl Parser<'_> {
    /// The `Long` count of leading bytes that two arrays share, among their first `count`.
    fn common_prefix(&mut self, first: Value, second: Value, count: Value) -> Value {
        let start = self.out.long(ARRAY_BASE_OFFSET.into());
        self.call_helper(Helper::Mismatch, Type::Long, &[first, start, second, start, count])
    }

    /// The eight bytes from an index on. Padding is zero, and whatever follows an array can be read.
    fn word_at(&mut self, array: Value, index: Value) -> Value {
        let access = Access { shift: 0, location: Location::Raw, ..Access::element(Kind::Long) };
        self.out.load(access, &[array, index], Stamp::any(Type::Long))
    }

    /// Compares arrays of one or two words.
    fn words_equal(&mut self, arrays: [Value; 2], last_index: Value) -> Condition {
        let [head, tail] = [self.out.int(0), self.out.binary_by(Binary::And, last_index, 8)].map(|index| {
            let [first, second] = arrays.map(|array| self.word_at(array, index));
            self.out.binary(Binary::Xor, first, second)
        });
        let difference = self.out.binary(Binary::Or, head, tail);
        self.out.equals_integer(difference, 0)
    }

    pub(super) fn bytes_equal(&mut self, first: Value, second: Value) -> Expansion {
        let (length, other_length) = (self.out.array_length(first), self.out.array_length(second));
        let (no, mut outcomes) = (self.out.int(0), Vec::new());
        self.fork(Condition::equal(length, other_length), 0.5, |parser, holds| {
            if !holds {
                return outcomes.push(parser.wait([no]));
            }
            let (last, limit) = (parser.out.binary_by(Binary::Sub, length, 1), parser.out.int(16));
            parser.fork(Condition::below(last, limit), 0.8, |parser, is_short| {
                let is_same = if is_short {
                    parser.words_equal([first, second], last)
                } else {
                    let count = parser.out.convert(length, Type::Long);
                    Condition::equal(parser.common_prefix(first, second, count), count)
                };
                let result = parser.out.test(is_same);
                outcomes.push(parser.wait([result]));
            });
        });
        self.join(outcomes).map(|[result]| Some(result))
    }

    /// Passes `accept` the order of two Latin-1 strings if their first words decide it, and otherwise goes on.
    pub(in crate::parse) fn compare_first_words(
        &mut self,
        arrays: [Value; 2],
        accept: impl FnOnce(&mut Self, Value),
    ) -> Flow {
        let (start, word_size) = (self.out.int(0), self.out.int(8));
        let (lengths, words) = (arrays.map(|it| self.out.array_length(it)), arrays.map(|it| self.word_at(it, start)));
        let difference = self.out.binary(Binary::Xor, words[0], words[1]);
        let same_bits = self.out.unary(Unary::TrailingZeros, difference);
        let same_bits = self.out.convert(same_bits, Type::Int);
        let same_bytes = self.out.binary_by(Binary::Ushr, same_bits, 3);
        let shorter = self.out.binary(Binary::Min, lengths[0], lengths[1]);
        let shared = self.out.binary(Binary::Min, same_bytes, shorter);
        self.divert(Condition::below(shared, word_size), 0.7, |parser| {
            let shift = parser.out.binary_by(Binary::And, same_bits, -8);
            let bytes = words.map(|word| {
                let rest = parser.out.binary(Binary::Ushr, word, shift);
                let rest = parser.out.convert(rest, Type::Int);
                parser.out.binary_by(Binary::And, rest, 0xff)
            });
            let [by_byte, by_length] =
                [bytes, lengths].map(|[first, second]| parser.out.binary(Binary::Sub, first, second));
            let order = parser.out.select(Condition::below(same_bytes, shorter), by_byte, by_length);
            accept(parser, order);
        })
    }

    /// `getChar` or `putChar`.
    pub(super) fn utf16_char(&mut self, args: &[Value]) -> Expansion {
        let access = Access { location: Location::Raw, ..Access::element(Kind::Char) };
        match *args {
            [array, index, value] => {
                self.store(access, &[array, index], value);
                DONE
            }
            _ => Ok(Some(self.out.load(access, args, Stamp::of_kind(Kind::Char)))),
        }
    }
}
