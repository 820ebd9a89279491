//! Reads the `StackMapTable` attribute.

use std::ops::Range;

use merapi_classfile::{Code, Reader, Tag};

use crate::method::{Failure, Outcome, Verifier};
use crate::structure::Marks;
use crate::types::Type;
use crate::{Environment, Error};

/// A declared frame. Its ranges are in [`StackMap::slots`], and locals past those listed are `TOP`.
#[derive(Clone)]
pub(crate) struct Declared {
    pub bci: u32,
    pub locals: Range<usize>,
    pub stack: Range<usize>,
    pub this_is_uninitialized: bool,
}

#[derive(Default)]
pub(crate) struct StackMap {
    /// In bytecode order.
    pub frames: Vec<Declared>,
    pub slots: Vec<Type>,
}

impl StackMap {
    pub fn at(&self, bci: u32) -> Option<Declared> {
        self.frames.binary_search_by_key(&bci, |frame| frame.bci).ok().map(|index| self.frames[index].clone())
    }
}

#[cold]
fn format_error<E: Environment>(fault: &str) -> Failure<E> {
    Error::Format(format!("StackMapTable format error: {fault}")).into()
}

fn present<E: Environment, T>(value: Option<T>) -> Outcome<E, T> {
    value.ok_or_else(|| format_error::<E>("access beyond the end of attribute"))
}

impl<E: Environment> Verifier<'_, E> {
    /// The table builds on the entry frame, of which `argument_slots` locals are in use.
    pub fn read_stack_map(&mut self, code: Code<'_>, argument_slots: usize) -> Outcome<E> {
        self.stack_map.frames.clear();
        self.stack_map.slots.clear();
        let table = code.attributes().find(self.pool, "StackMapTable");
        let Some(mut reader) = table.filter(|table| !table.is_empty()).map(Reader::new) else { return Ok(()) };
        self.stack_map.slots.extend(&self.frame.locals[..argument_slots]);
        let (mut locals, mut earliest) = (0..argument_slots, 0);
        for _ in 0..present::<E, _>(reader.u16())? {
            let frame = self.read_frame(&mut reader, earliest, locals)?;
            if frame.locals.len() > self.frame.locals.len() || frame.stack.len() > self.max_stack {
                return Err(self.bad_table("bad type array size"));
            }
            if !self.marks.has(frame.bci, Marks::INSTRUCTION) {
                return Err(self.fail_because(
                    "StackMapTable error: bad offset",
                    "",
                    "Invalid stackmap specification.",
                ));
            }
            self.spend(frame.locals.len() + frame.stack.len())?;
            (locals, earliest) = (frame.locals.clone(), frame.bci + 1);
            self.stack_map.frames.push(frame);
        }
        if reader.rest().is_empty() { Ok(()) } else { Err(format_error::<E>("wrong attribute size")) }
    }

    fn bad_table(&self, fault: &str) -> Failure<E> {
        self.malformed(format_args!("StackMapTable format error: {fault}"), "")
    }

    fn read_frame(&mut self, reader: &mut Reader<'_>, earliest: u32, mut locals: Range<usize>) -> Outcome<E, Declared> {
        let kind = present::<E, _>(reader.u8())?;
        let offset = if kind < 128 { u16::from(kind % 64) } else { present::<E, _>(reader.u16())? };
        let mut stack_count = 0;
        match kind {
            0..=63 | 251 => {}
            64..=127 | 247 => stack_count = 1,
            128..=246 => return Err(format_error::<E>("reserved frame type")),
            248..=250 => {
                for _ in kind..251 {
                    let last =
                        self.stack_map.slots[locals.clone()].last().ok_or_else(|| format_error::<E>("bad chop"))?;
                    locals.end -= 1 + usize::from(last.is_high_half());
                }
            }
            252..=254 => {
                let start = self.stack_map.slots.len();
                self.stack_map.slots.extend_from_within(locals);
                locals = start..self.read_types(reader, u16::from(kind - 251))?.end;
            }
            255 => {
                let count = present::<E, _>(reader.u16())?;
                locals = self.read_types(reader, count)?;
                stack_count = present::<E, _>(reader.u16())?;
            }
        }
        let stack = self.read_types(reader, stack_count)?;
        let has_this = |range: &Range<usize>| self.stack_map.slots[range.clone()].contains(&Type::UNINITIALIZED_THIS);
        let this_is_uninitialized = self.is_constructor && (has_this(&locals) || has_this(&stack));
        Ok(Declared { bci: earliest + u32::from(offset), locals, stack, this_is_uninitialized })
    }

    fn read_types(&mut self, reader: &mut Reader<'_>, count: u16) -> Outcome<E, Range<usize>> {
        const SIMPLE: [Type; 7] =
            [Type::TOP, Type::INT, Type::FLOAT, Type::DOUBLE, Type::LONG, Type::NULL, Type::UNINITIALIZED_THIS];
        let start = self.stack_map.slots.len();
        for _ in 0..count {
            let value = match present::<E, _>(reader.u8())? {
                simple @ 0..=6 => SIMPLE[usize::from(simple)],
                7 => match present::<E, _>(reader.u16())? {
                    index if self.pool.tag(index) == Tag::Class => self.types.class(index).into(),
                    _ => return Err(format_error::<E>("bad class index")),
                },
                8 => match present::<E, _>(reader.u16())?.into() {
                    bci if self.marks.has(bci, Marks::NEW) => Type::uninitialized(bci),
                    _ => return Err(self.bad_table("bad offset for Uninitialized")),
                },
                _ => return Err(format_error::<E>("bad verification type")),
            };
            value.push_to(&mut self.stack_map.slots);
        }
        Ok(start..self.stack_map.slots.len())
    }
}
