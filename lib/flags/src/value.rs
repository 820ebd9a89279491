//! Flag types and their values as text.

use std::fmt;

use crate::parse_size;

/// A flag's type, named as `-XX:+PrintFlagsFinal` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(non_camel_case_types, reason = "the table spells types as users see them")]
pub enum Type {
    bool,
    int,
    uint,
    intx,
    uintx,
    size_t,
    uint64_t,
    double,
    ccstr,
    /// Text to which each occurrence of the flag adds a line.
    ccstrlist,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    Text(String),
}

impl Type {
    pub fn is_text(self) -> bool {
        matches!(self, Type::ccstr | Type::ccstrlist)
    }

    /// Reads what follows the `=` of `-XX:Name=value`.
    pub fn parse(self, text: &str) -> Option<Value> {
        let signed = || match text.strip_prefix('-') {
            Some(magnitude) => 0i64.checked_sub_unsigned(parse_size(magnitude)?),
            None => i64::try_from(parse_size(text)?).ok(),
        };
        match self {
            Type::bool => None,
            Type::int => signed().filter(|&value| i32::try_from(value).is_ok()).map(Value::Signed),
            Type::intx => signed().map(Value::Signed),
            Type::uint => parse_size(text).filter(|&value| u32::try_from(value).is_ok()).map(Value::Unsigned),
            Type::uintx | Type::size_t | Type::uint64_t => parse_size(text).map(Value::Unsigned),
            Type::double => {
                let fraction = || text.parse().ok().filter(|value: &f64| value.is_finite());
                signed().map(|value| value as f64).or_else(fraction).map(Value::Double)
            }
            Type::ccstr | Type::ccstrlist => Some(Value::Text(text.to_owned())),
        }
    }

    /// The value that a word of the flag array stands for. Text is kept elsewhere.
    pub(crate) fn decode(self, bits: u64) -> Value {
        match self {
            Type::bool => Value::Bool(bits != 0),
            Type::int | Type::intx => Value::Signed(bits.cast_signed()),
            Type::uint | Type::uintx | Type::size_t | Type::uint64_t => Value::Unsigned(bits),
            Type::double => Value::Double(f64::from_bits(bits)),
            Type::ccstr | Type::ccstrlist => Value::Text(String::new()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Bool(value) => value.fmt(f),
            Value::Signed(value) => value.fmt(f),
            Value::Unsigned(value) => value.fmt(f),
            Value::Double(value) => f.pad(&format!("{value:.6}")),
            Value::Text(value) => value.fmt(f),
        }
    }
}
