//! The helpers of `String`. Their callers have checked the arguments.

use merapi_classfile::Kind;
use merapi_layout::object::ARRAY_BASE_OFFSET;

use super::{DONE, Expansion, Parser};
use crate::ir::*;

impl Parser<'_> {
    /// The `Long` count of leading bytes that two arrays share, among their first `count`.
    fn common_prefix(&mut self, first: Value, second: Value, count: Value) -> Value {
        let start = self.out.long(ARRAY_BASE_OFFSET.into());
        self.call_helper(Helper::Mismatch, Type::Long, &[first, start, second, start, count])
    }

    pub(super) fn bytes_equal(&mut self, first: Value, second: Value) -> Expansion {
        let (length, other_length) = (self.out.array_length(first), self.out.array_length(second));
        let (no, mut outcomes) = (self.out.int(0), Vec::new());
        self.fork(Condition::equal(length, other_length), 0.5, |parser, holds| {
            let mut result = no;
            if holds {
                let count = parser.out.convert(length, Type::Long);
                let common = parser.common_prefix(first, second, count);
                result = parser.out.test(Condition::equal(common, count));
            }
            outcomes.push(parser.wait([result]));
        });
        self.join(outcomes).map(|[result]| Some(result))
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
