//! Reads a snapshot of the counters.

use std::ffi::CStr;

use crate::{LITTLE_ENDIAN, MAGIC, MAJOR_VERSION, entry, prologue};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Long(i64),
    Text(String),
}

#[derive(Debug)]
pub struct Counters(Vec<(String, Value)>);

impl Counters {
    /// Returns nothing if the bytes are malformed, or their VM has not finished starting.
    pub fn parse(bytes: &[u8]) -> Option<Counters> {
        let head = bytes.get(..prologue::SIZE)?;
        let is_readable = head.starts_with(&MAGIC)
            && head[prologue::BYTE_ORDER] == LITTLE_ENDIAN
            && head[prologue::MAJOR_VERSION] == MAJOR_VERSION
            && head[prologue::ACCESSIBLE] != 0;
        let mut rest = bytes.get(number(head, prologue::FIRST_ENTRY)?..).filter(|_| is_readable)?;
        let mut counters = Vec::new();
        for _ in 0..number(head, prologue::ENTRY_COUNT)? {
            let entry;
            (entry, rest) = rest.split_at_checked(number(rest, entry::LENGTH)?)?;
            let data = entry.get(number(entry, entry::DATA_OFFSET)?..)?;
            let value = match entry[entry::TYPE] {
                b'J' => Value::Long(i64::from_le_bytes(*data.first_chunk()?)),
                _ => Value::Text(text(data.get(..number(entry, entry::VECTOR_LENGTH)?)?)),
            };
            counters.push((text(entry.get(number(entry, entry::NAME_OFFSET)?..)?), value));
        }
        Some(Counters(counters))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, Value)> {
        self.0.iter()
    }

    pub fn long(&self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Value::Long(value) => Some(*value),
            Value::Text(_) => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Value::Text(text) => Some(text),
            Value::Long(_) => None,
        }
    }
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?)).ok()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)).into_owned()
}
