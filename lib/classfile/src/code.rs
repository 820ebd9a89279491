//! The `Code` attribute.

use crate::reader::{rows, u16_at, u32_at};
use crate::{Attributes, ConstantPool, Instructions};

/// Bytes before the bytecode: `max_stack`, `max_locals` and the bytecode's length.
const HEADER: usize = 8;

/// An exception table entry, covering `start..end`. A `catch_type` of 0 catches everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    pub start: u32,
    pub end: u32,
    pub target: u32,
    pub catch_type: u16,
}

impl Handler {
    #[inline]
    pub fn covers(self, bci: u32) -> bool {
        (self.start..self.end).contains(&bci)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineNumber {
    pub start: u32,
    pub line: u16,
}

/// A `LocalVariableTable` entry, in scope for `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalVariable {
    pub start: u32,
    pub end: u32,
    pub name_index: u16,
    pub descriptor_index: u16,
    pub slot: u16,
}

impl LocalVariable {
    pub(crate) fn from_row(row: &[u8; 10]) -> Self {
        let start = u32::from(u16_at(row, 0));
        Self {
            start,
            end: start + u32::from(u16_at(row, 2)),
            name_index: u16_at(row, 4),
            descriptor_index: u16_at(row, 6),
            slot: u16_at(row, 8),
        }
    }
}

/// A view of the body of a well-formed `Code` attribute.
#[derive(Clone, Copy, Debug)]
pub struct Code<'a>(&'a [u8]);

impl<'a> Code<'a> {
    /// Views `bytes`, which start at `max_stack` and may run on past the attribute's end.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn max_stack(self) -> u16 {
        u16_at(self.0, 0)
    }

    #[inline]
    pub fn max_locals(self) -> u16 {
        u16_at(self.0, 2)
    }

    #[inline]
    pub fn bytecode(self) -> &'a [u8] {
        &self.0[HEADER..][..u32_at(self.0, 4) as usize]
    }

    /// Each instruction with its bci.
    #[inline]
    pub fn instructions(self) -> Instructions<'a> {
        Instructions::new(self.bytecode())
    }

    #[inline]
    fn handler_table(self) -> &'a [u8] {
        &self.0[HEADER + self.bytecode().len()..]
    }

    /// The exception table, in search order.
    #[inline]
    pub fn handlers(self) -> impl ExactSizeIterator<Item = Handler> + DoubleEndedIterator + Clone + use<'a> {
        rows::<8>(self.handler_table()).iter().map(|row| Handler {
            start: u16_at(row, 0).into(),
            end: u16_at(row, 2).into(),
            target: u16_at(row, 4).into(),
            catch_type: u16_at(row, 6),
        })
    }

    #[inline]
    pub fn attributes(self) -> Attributes<'a> {
        Attributes::new(&self.handler_table()[2 + 8 * self.handlers().len()..])
    }

    pub fn line_numbers(self, pool: ConstantPool<'_>) -> impl Iterator<Item = LineNumber> {
        let rows = self.attributes().find_all(pool, "LineNumberTable").flat_map(rows::<4>);
        rows.map(|row| LineNumber { start: u16_at(row, 0).into(), line: u16_at(row, 2) })
    }

    /// The source line of the instruction at `bci`.
    pub fn line_at(self, pool: ConstantPool<'_>, bci: u32) -> Option<u16> {
        let mut best: Option<LineNumber> = None;
        for entry in self.line_numbers(pool) {
            if entry.start == bci {
                return Some(entry.line);
            }
            if entry.start < bci && best.is_none_or(|best| entry.start >= best.start) {
                best = Some(entry);
            }
        }
        best.map(|entry| entry.line)
    }

    pub fn local_variables(self, pool: ConstantPool<'_>) -> impl Iterator<Item = LocalVariable> {
        self.attributes().find_all(pool, "LocalVariableTable").flat_map(rows::<10>).map(LocalVariable::from_row)
    }

    /// The variables whose types are generic, each with its signature in the place of a descriptor.
    pub fn generic_variables(self, pool: ConstantPool<'_>) -> impl Iterator<Item = LocalVariable> {
        self.attributes().find_all(pool, "LocalVariableTypeTable").flat_map(rows::<10>).map(LocalVariable::from_row)
    }
}
