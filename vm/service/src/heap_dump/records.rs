//! HPROF's framing. All numbers are big-endian, and an identifier has eight bytes.

use std::io::{self, Write};

use merapi_classfile::Kind;

pub const ID_SIZE: usize = 8;
/// The most that one record can hold.
pub const MAX_LENGTH: usize = u32::MAX as usize;
const BUFFER_SIZE: usize = 1 << 20;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Record {
    Name = 0x01,
    LoadedClass = 0x02,
    Frame = 0x04,
    Trace = 0x05,
    Segment = 0x1c,
    End = 0x2c,
}

/// What a segment holds.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Item {
    GlobalRoot = 0x01,
    HandleRoot = 0x02,
    FrameRoot = 0x03,
    StickyClassRoot = 0x05,
    MonitorRoot = 0x07,
    ThreadRoot = 0x08,
    Class = 0x20,
    Instance = 0x21,
    ReferenceArray = 0x22,
    PrimitiveArray = 0x23,
}

pub fn type_code(kind: Kind) -> u8 {
    match kind {
        Kind::Reference | Kind::Void => 2,
        Kind::Boolean => 4,
        Kind::Char => 5,
        Kind::Float => 6,
        Kind::Double => 7,
        Kind::Byte => 8,
        Kind::Short => 9,
        Kind::Int => 10,
        Kind::Long => 11,
    }
}

/// The size of a value in the dump.
pub fn size_of(kind: Kind) -> usize {
    if kind.is_reference() { ID_SIZE } else { kind.size() }
}

/// Packs items into segments. After the sink's first error it writes nothing more, and [`Self::finish`] reports it.
pub struct Writer<'s> {
    sink: &'s mut dyn Write,
    buffer: Vec<u8>,
    /// Where in the buffer the segment starts that is still taking items.
    open_segment: Option<usize>,
    outcome: io::Result<()>,
}

impl<'s> Writer<'s> {
    pub fn new(sink: &'s mut dyn Write, epoch_millis: i64) -> Self {
        let mut writer =
            Self { sink, buffer: Vec::with_capacity(2 * BUFFER_SIZE), open_segment: None, outcome: Ok(()) };
        writer.bytes(b"JAVA PROFILE 1.0.2\0").u32(ID_SIZE as u32).id(epoch_millis as u64);
        writer
    }

    /// Starts a record. Exactly `length` bytes must follow.
    pub fn record(&mut self, tag: Record, length: usize) -> &mut Self {
        self.close_segment();
        self.flush_if_full();
        self.u8(tag as u8).u32(0).u32(length as u32)
    }

    /// Starts an item. Exactly `length` bytes must follow.
    #[inline]
    pub fn item(&mut self, tag: Item, length: usize) -> &mut Self {
        if length >= BUFFER_SIZE {
            self.record(Record::Segment, 1 + length);
        } else if self.open_segment.is_none() || self.buffer.len() >= BUFFER_SIZE {
            self.record(Record::Segment, 0);
            self.open_segment = Some(self.buffer.len());
        }
        self.u8(tag as u8)
    }

    fn close_segment(&mut self) {
        if let Some(start) = self.open_segment.take() {
            let length = (self.buffer.len() - start) as u32;
            self.buffer[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }

    fn flush_if_full(&mut self) {
        if self.buffer.len() >= BUFFER_SIZE && self.open_segment.is_none() {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.sink.write_all(&self.buffer);
        }
        self.buffer.clear();
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    #[inline]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn id(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    /// Streams the elements of an array of any size.
    #[inline]
    pub fn elements<const SIZE: usize>(&mut self, count: usize, element: impl Fn(usize) -> [u8; SIZE]) {
        let step = BUFFER_SIZE / SIZE;
        for start in (0..count).step_by(step) {
            self.buffer.extend((start..count.min(start + step)).flat_map(&element));
            self.flush_if_full();
        }
    }

    /// As [`Self::elements`], in a way that the compiler vectorises.
    #[inline]
    pub fn array<T: Copy, const SIZE: usize>(&mut self, values: &[T], encode: impl Fn(T) -> [u8; SIZE]) {
        for chunk in values.chunks(BUFFER_SIZE / SIZE) {
            self.buffer.extend(chunk.iter().flat_map(|&value| encode(value)));
            self.flush_if_full();
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.record(Record::End, 0).flush();
        self.outcome
    }
}
