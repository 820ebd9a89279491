//! Bytes, labels and operand encoding.
//!
//! Fixed sequences are written with `dynasm!`. Operands that are chosen at run time are encoded here instead, because
//! `dynasm!` must give those their longest form, which would nearly double the size of baseline code.

use std::mem::swap;

use dynasmrt::{AssemblyOffset, DynasmApi};

use crate::assembler::{Label, Mem, Operand, Reference, Section, Size};

#[derive(Clone, Copy)]
struct Position {
    section: Section,
    offset: u32,
}

struct LabelState {
    position: Option<Position>,
    is_near: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Patch {
    Near(Label),
    Relative(Label),
    Absolute(Label),
    /// The distance to code outside this buffer.
    External(u32),
}

pub struct Masm {
    bytes: Vec<u8>,
    pub(super) section: Section,
    other_section: Vec<u8>,
    labels: Vec<LabelState>,
    patches: Vec<(Position, Patch)>,
    /// Where each absolute address of data lies.
    data_addresses: Vec<Position>,
}

impl Masm {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            section: Section::Hot,
            other_section: Vec::with_capacity(bytes / 2),
            labels: Vec::with_capacity(bytes / 16),
            patches: Vec::with_capacity(bytes / 16),
            data_addresses: Vec::new(),
        }
    }

    /// Empties the buffer for another piece of code.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.other_section.clear();
        self.labels.clear();
        self.patches.clear();
        self.data_addresses.clear();
        self.section = Section::Hot;
    }

    fn position(&self) -> Position {
        Position { section: self.section, offset: self.bytes.len() as u32 }
    }

    fn hot_and_cold(&self) -> (&[u8], &[u8]) {
        match self.section {
            Section::Hot => (&self.bytes, &self.other_section),
            Section::Cold => (&self.other_section, &self.bytes),
        }
    }

    fn final_offset(&self, position: Position) -> u32 {
        position.offset + if position.section == Section::Cold { self.hot_and_cold().0.len() as u32 } else { 0 }
    }

    pub(super) fn total_size(&self) -> usize {
        self.bytes.len() + self.other_section.len()
    }

    pub(super) fn new_label(&mut self, is_near: bool) -> Label {
        self.labels.push(LabelState { position: None, is_near });
        Label(self.labels.len() as u32 - 1)
    }

    pub(super) fn bind_label(&mut self, label: Label) {
        debug_assert!(self.labels[label.0 as usize].position.is_none());
        self.labels[label.0 as usize].position = Some(self.position());
    }

    pub(super) fn label_offset(&self, label: Label) -> u32 {
        self.final_offset(self.labels[label.0 as usize].position.expect("every label that is used gets bound"))
    }

    pub(super) fn set_section(&mut self, section: Section) {
        if section != self.section {
            swap(&mut self.bytes, &mut self.other_section);
        }
        self.section = section;
    }

    pub(super) fn patch(&mut self, patch: Patch) {
        self.patches.push((self.position(), patch));
        if matches!(patch, Patch::Near(_)) { self.push(0) } else { self.push_i32(0) }
    }

    /// Emits a jump in its short form where that is known to reach.
    pub(super) fn jump_either(&mut self, short: u8, long: &[u8], target: Label) {
        let state = &self.labels[target.0 as usize];
        let is_close = |bound: Position| bound.section == self.section && self.position().offset - bound.offset < 126;
        if state.position.map_or(state.is_near, is_close) {
            self.push(short);
            self.patch(Patch::Near(target));
        } else {
            self.extend(long);
            self.patch(Patch::Relative(target));
        }
    }

    /// The last four bytes are an absolute address of data.
    pub(super) fn note_data_address(&mut self) {
        self.data_addresses.push(Position { section: self.section, offset: self.bytes.len() as u32 - 4 });
    }

    pub(super) fn all_references(&self) -> impl Iterator<Item = (u32, Reference)> {
        let patches = self.patches.iter().filter_map(|&(position, patch)| match patch {
            Patch::Near(_) | Patch::Relative(_) => None,
            Patch::Absolute(_) => Some((position, Reference::Inward)),
            Patch::External(_) => Some((position, Reference::Outward)),
        });
        let data = self.data_addresses.iter().map(|&position| (position, Reference::Data));
        patches.chain(data).map(|(position, reference)| (self.final_offset(position), reference))
    }

    pub(super) fn write_to(&self, destination: &mut [u8], base: u32) {
        let (hot, cold) = self.hot_and_cold();
        destination[..hot.len()].copy_from_slice(hot);
        destination[hot.len()..][..cold.len()].copy_from_slice(cold);
        for &(position, patch) in &self.patches {
            let at = self.final_offset(position);
            let value = match patch {
                Patch::Near(label) => {
                    let distance = self.label_offset(label).wrapping_sub(at + 1) as i32;
                    destination[at as usize] = i8::try_from(distance).expect("a near label is in reach") as u8;
                    continue;
                }
                Patch::Relative(label) => self.label_offset(label).wrapping_sub(at + 4),
                Patch::Absolute(label) => base + self.label_offset(label),
                Patch::External(address) => address.wrapping_sub(base + at + 4),
            };
            destination[at as usize..][..4].copy_from_slice(&value.to_le_bytes());
        }
    }

    /// Emits an instruction with a ModRM byte. `opcode` may have the escape byte 0x0f above its last byte, and a
    /// mandatory prefix above that. A byte `size` only makes sure that the low byte of each register is meant.
    #[inline]
    pub(super) fn encode(&mut self, size: Size, opcode: u32, reg: u8, operand: Operand) {
        let (base, index) = match operand {
            Operand::Reg(reg) => (reg.0, 0),
            Operand::Float(reg) => (reg.0, 0),
            Operand::Mem(mem) => (mem.base.map_or(0, |reg| reg.0), mem.index.map_or(0, |reg| reg.0)),
            Operand::Const(_) => unreachable!("a constant has no ModRM form"),
        };
        // The instruction is built in place, in more room than it can need, to spare a check for each byte.
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 16]);
        let mut code = Bytes { bytes: self.bytes.last_chunk_mut().expect("room was just made"), length: 0 };
        code.push_if(opcode > 0xffff, (opcode >> 16) as u8);
        let rex = u8::from(size == Size::Word) << 3 | reg >> 3 << 2 | index >> 3 << 1 | base >> 3;
        let is_byte = matches!(size, Size::I8 | Size::U8);
        code.push_if(rex != 0 || is_byte && (reg >= 4 || base >= 4 && !matches!(operand, Operand::Mem(_))), 0x40 | rex);
        code.push_if(opcode & 0xff00 != 0, 0x0f);
        code.push(opcode as u8);
        match operand {
            Operand::Mem(mem) => code.push_address((reg & 7) << 3, mem),
            _ => code.push(0xc0 | (reg & 7) << 3 | base & 7),
        }
        let end = start + code.length;
        self.bytes.truncate(end);
        if matches!(operand, Operand::Mem(Mem { base: None, .. })) {
            self.note_data_address();
        }
    }
}

/// One instruction.
struct Bytes<'a> {
    bytes: &'a mut [u8; 16],
    length: usize,
}

impl Bytes<'_> {
    #[inline]
    fn push_if(&mut self, wanted: bool, byte: u8) {
        self.bytes[self.length % 16] = byte;
        self.length += usize::from(wanted);
    }

    #[inline]
    fn push(&mut self, byte: u8) {
        self.push_if(true, byte);
    }

    #[inline]
    fn push_address(&mut self, reg_field: u8, mem: Mem) {
        const HAS_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        let base = mem.base.map_or(NO_BASE, |base| base.0 & 7);
        let (mode, offset_size) = match mem.base {
            None => (0, 4),
            Some(_) if mem.offset == 0 && base != NO_BASE => (0, 0),
            Some(_) if i8::try_from(mem.offset).is_ok() => (0x40, 1),
            Some(_) => (0x80, 4),
        };
        let has_sib = mem.index.is_some() || mem.base.is_none() || base == HAS_SIB;
        self.push(mode | reg_field | if has_sib { HAS_SIB } else { base });
        self.push_if(has_sib, mem.shift << 6 | mem.index.map_or(NO_INDEX, |index| index.0 & 7) << 3 | base);
        self.bytes[self.length % 8..][..4].copy_from_slice(&mem.offset.to_le_bytes());
        self.length += offset_size;
    }
}

impl Extend<u8> for Masm {
    fn extend<T: IntoIterator<Item = u8>>(&mut self, bytes: T) {
        self.bytes.extend(bytes);
    }
}

impl<'a> Extend<&'a u8> for Masm {
    #[inline]
    fn extend<T: IntoIterator<Item = &'a u8>>(&mut self, bytes: T) {
        self.bytes.extend(bytes);
    }
}

impl DynasmApi for Masm {
    fn offset(&self) -> AssemblyOffset {
        AssemblyOffset(self.bytes.len())
    }

    #[inline]
    fn push(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    fn align(&mut self, alignment: usize, with: u8) {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), with);
    }
}
