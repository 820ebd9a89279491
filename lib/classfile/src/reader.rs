//! Big-endian reading.

#[inline]
pub(crate) fn u16_at(bytes: &[u8], at: usize) -> u16 {
    let pair = &bytes[at..at + 2];
    u16::from_be_bytes([pair[0], pair[1]])
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    let quad = &bytes[at..at + 4];
    u32::from_be_bytes([quad[0], quad[1], quad[2], quad[3]])
}

/// The rows of a table that starts with a `u16` count. A damaged table ends early.
#[inline]
pub(crate) fn rows<const SIZE: usize>(table: &[u8]) -> &[[u8; SIZE]] {
    let mut reader = Reader::new(table);
    let count = usize::from(reader.u16().unwrap_or(0));
    let (rows, _) = reader.rest().as_chunks();
    &rows[..count.min(rows.len())]
}

/// A cursor that gives `None` at the end of its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// A `u16` count and that many `u16` values.
    #[inline]
    pub fn indices(&mut self) -> Option<Indices<'a>> {
        let count = usize::from(self.u16()?);
        Some(Indices(self.take(2 * count)?.as_chunks().0))
    }

    /// What has been read since this reader equalled `earlier`.
    #[inline]
    pub fn since(&self, earlier: Self) -> &'a [u8] {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }
}

/// A list of constant pool indices; it is its own iterator.
#[derive(Clone, Debug, Default)]
pub struct Indices<'a>(&'a [[u8; 2]]);

impl Iterator for Indices<'_> {
    type Item = u16;

    #[inline]
    fn next(&mut self) -> Option<u16> {
        self.0.split_off_first().map(|pair| u16::from_be_bytes(*pair))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for Indices<'_> {}
