//! Lays out counters in memory, and updates them.

use std::ops::DerefMut;
use std::sync::atomic::{Ordering, fence};

use crate::{LITTLE_ENDIAN, MAGIC, MAJOR_VERSION, entry, prologue};

#[derive(Clone, Copy)]
pub enum Units {
    None = 1,
    Bytes = 2,
    Ticks = 3,
    Events = 4,
    String = 5,
    Hertz = 6,
}

#[derive(Clone, Copy)]
pub enum Variability {
    Constant = 1,
    Monotonic = 2,
    Variable = 3,
}

/// Where a number lies; nowhere if the memory was full.
#[derive(Clone, Copy)]
pub struct Counter(Option<usize>);

/// Where a string lies, and how many bytes it may have.
#[derive(Clone, Copy)]
pub struct Text(Option<usize>, usize);

pub struct PerfWriter<M> {
    memory: M,
    used: usize,
    overflow: usize,
    count: usize,
}

impl<M: DerefMut<Target = [u8]>> PerfWriter<M> {
    /// `memory` must be zeroed, and hold at least the prologue.
    pub fn new(mut memory: M) -> Self {
        memory[..MAGIC.len()].copy_from_slice(&MAGIC);
        memory[prologue::BYTE_ORDER] = LITTLE_ENDIAN;
        memory[prologue::MAJOR_VERSION] = MAJOR_VERSION;
        put(&mut memory, prologue::FIRST_ENTRY, prologue::SIZE);
        PerfWriter { memory, used: prologue::SIZE, overflow: 0, count: 0 }
    }

    pub fn counter(&mut self, name: &str, units: Units, variability: Variability) -> Counter {
        Counter(self.add(name, b'J', 0, units, variability))
    }

    pub fn text(&mut self, name: &str, capacity: usize, variability: Variability) -> Text {
        Text(self.add(name, b'B', capacity + 1, Units::String, variability), capacity)
    }

    pub fn constant(&mut self, name: &str, units: Units, value: i64) {
        let counter = self.counter(name, units, Variability::Constant);
        self.set(counter, value);
    }

    pub fn constant_text(&mut self, name: &str, value: &[u8]) {
        let text = self.text(name, value.len(), Variability::Constant);
        self.set_text(text, value);
    }

    pub fn set(&mut self, Counter(offset): Counter, value: i64) {
        if let Some(offset) = offset {
            self.memory[offset..][..size_of::<i64>()].copy_from_slice(&value.to_le_bytes());
        }
    }

    /// Cuts the value to the capacity.
    pub fn set_text(&mut self, Text(offset, capacity): Text, value: &[u8]) {
        let value = &value[..value.len().min(capacity)];
        if let Some(offset) = offset {
            self.memory[offset + value.len()] = 0;
            self.memory[offset..][..value.len()].copy_from_slice(value);
        }
    }

    /// Lets readers in.
    pub fn publish(&mut self) {
        fence(Ordering::Release);
        self.memory[prologue::ACCESSIBLE] = 1;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.memory
    }

    /// Returns the offset of the entry's data. A `vector_length` of 0 makes one number.
    fn add(
        &mut self,
        name: &str,
        ty: u8,
        vector_length: usize,
        units: Units,
        variability: Variability,
    ) -> Option<usize> {
        let data_offset = (entry::SIZE + name.len() + 1).next_multiple_of(8);
        let length = data_offset + vector_length.max(1).next_multiple_of(8);
        let start = self.used;
        let Some(bytes) = self.memory.get_mut(start..start + length) else {
            self.overflow += length;
            put(&mut self.memory, prologue::OVERFLOW, self.overflow);
            return None;
        };
        put(bytes, entry::LENGTH, length);
        put(bytes, entry::NAME_OFFSET, entry::SIZE);
        put(bytes, entry::VECTOR_LENGTH, vector_length);
        put(bytes, entry::DATA_OFFSET, data_offset);
        let is_supported = !name.starts_with("sun.");
        bytes[entry::TYPE..][..4].copy_from_slice(&[ty, is_supported.into(), units as u8, variability as u8]);
        bytes[entry::SIZE..][..name.len()].copy_from_slice(name.as_bytes());

        self.used += length;
        self.count += 1;
        put(&mut self.memory, prologue::USED, self.used);
        put(&mut self.memory, prologue::ENTRY_COUNT, self.count);
        Some(start + data_offset)
    }
}

fn put(bytes: &mut [u8], offset: usize, value: usize) {
    bytes[offset..][..4].copy_from_slice(&(value as u32).to_le_bytes());
}
