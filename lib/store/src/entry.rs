//! One file: the magic number, pieces, the index, and last the [`Piece`] that locates the index.
//!
//! Each piece has its own checksum, so a run pays only for what it reads.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use memmap2::{Advice, Mmap, UncheckedAdvice};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{Key, key_of_bytes};

const MAGIC: &[u8] = b"Merapi\0cache";
const ALIGNMENT: usize = 4;
pub(crate) const UNFINISHED_PREFIX: &str = ".unfinished-";

/// Some bytes of an entry, aligned to four. Pieces are ordered as they lie in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Piece {
    offset: u32,
    length: u32,
    checksum: [u32; 4],
}

impl Piece {
    /// [`key_of_bytes`] of the contents.
    pub fn key(self) -> Key {
        bytemuck::cast(self.checksum)
    }
}

#[derive(Serialize, Deserialize)]
struct Index {
    key: Key,
    description: String,
    sections: Vec<(String, Piece)>,
}

/// Why a file is not used.
#[derive(Debug)]
pub enum Miss {
    Unreadable(io::Error),
    Foreign,
    Damaged,
    OtherKey,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) => error.fmt(f),
            Self::Foreign => f.write_str("it is not a Merapi cache"),
            Self::Damaged => f.write_str("it is damaged"),
            Self::OtherKey => f.write_str("it was made by another build, for another JDK or with other options"),
        }
    }
}

pub struct Entry {
    bytes: Mmap,
    index: Index,
}

fn checked(file: &[u8], piece: Piece) -> Option<&[u8]> {
    let bytes = file.get(piece.offset as usize..)?.get(..piece.length as usize)?;
    (key_of_bytes(bytes) == piece.key()).then_some(bytes)
}

impl Entry {
    pub fn open(path: &Path, key: Key) -> Result<Self, Miss> {
        Self::open_any(path)?.with_key(key)
    }

    pub(crate) fn with_key(self, key: Key) -> Result<Self, Miss> {
        if self.index.key == key { Ok(self) } else { Err(Miss::OtherKey) }
    }

    pub(crate) fn open_any(path: &Path) -> Result<Self, Miss> {
        Self::map(&File::open(path).map_err(Miss::Unreadable)?)
    }

    pub(crate) fn map(file: &File) -> Result<Self, Miss> {
        // SAFETY: entries are replaced by renaming, and never written in place.
        let bytes = unsafe { Mmap::map(file) }.map_err(Miss::Unreadable)?;
        if !bytes.starts_with(MAGIC) {
            return Err(Miss::Foreign);
        }
        let last = bytes.last_chunk::<{ size_of::<Piece>() }>().map(|last| bytemuck::pod_read_unaligned(last));
        let index =
            last.and_then(|piece| postcard::from_bytes_exact(checked(&bytes, piece)?).ok()).ok_or(Miss::Damaged)?;
        Ok(Self { bytes, index })
    }

    pub fn description(&self) -> &str {
        &self.index.description
    }

    /// The piece's contents, unless they are damaged.
    pub fn bytes(&self, piece: Piece) -> Option<&[u8]> {
        checked(&self.bytes, piece)
    }

    /// What [`Builder::add_value`] wrote.
    pub fn value<'e, T: Deserialize<'e>>(&'e self, piece: Piece) -> Option<T> {
        postcard::from_bytes_exact(self.bytes(piece)?).ok()
    }

    /// Maps the piece's pages at once, since all of it is about to be read.
    pub fn prefault(&self, piece: Piece) {
        let length = self.bytes.len().saturating_sub(piece.offset as usize).min(piece.length as usize);
        // It is only a hint.
        let _ = (length > 0).then(|| self.bytes.advise_range(Advice::PopulateRead, piece.offset as usize, length));
    }

    /// Stops the pages that have been read from counting as the process's memory, until they are read again.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is of a file that never changes, so its contents stay as they are.
        let _ = unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    pub fn section(&self, name: &str) -> Option<Piece> {
        self.index.sections.iter().find(|(own, _)| own == name).map(|&(_, piece)| piece)
    }
}

/// The bytes that [`Entry::value`] reads.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("the value has a known length")
}

pub fn append_encoded(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_extend(value, bytes).expect("the value has a known length");
}

/// Takes an encoded value off the front of `bytes`.
pub fn decode_next<'b, T: Deserialize<'b>>(bytes: &mut &'b [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

/// Also true of a file that was cut short, however early.
fn starts_as_entry(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
    read.is_ok() && MAGIC.starts_with(&start)
}

/// An entry being written. The first error is kept for [`Builder::publish`], and nothing is written after it.
pub struct Builder {
    file: io::Result<BufWriter<NamedTempFile>>,
    length: usize,
    target: PathBuf,
    index: Index,
}

impl Builder {
    /// Fails if `target` holds anything but a Merapi cache.
    pub fn new(target: &Path, key: Key, description: String) -> io::Result<Self> {
        if fs::metadata(target).is_ok_and(|old| !old.is_file() || !starts_as_entry(target)) {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "the file exists and is not a Merapi cache"));
        }
        let folder = target.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."));
        let file = BufWriter::with_capacity(128 << 10, NamedTempFile::with_prefix_in(UNFINISHED_PREFIX, folder)?);
        let index = Index { key, description, sections: Vec::new() };
        let mut builder = Self { file: Ok(file), length: 0, target: target.to_owned(), index };
        builder.add(MAGIC);
        Ok(builder)
    }

    pub fn add(&mut self, bytes: &[u8]) -> Piece {
        self.write(bytes, key_of_bytes(bytes))
    }

    /// Copies a piece of an older entry, unless it is damaged.
    pub fn carry_over(&mut self, from: &Entry, piece: Piece) -> Option<Piece> {
        Some(self.write(from.bytes(piece)?, piece.key()))
    }

    fn write(&mut self, bytes: &[u8], key: Key) -> Piece {
        let piece = Piece { offset: self.length as u32, length: bytes.len() as u32, checksum: bytemuck::cast(key) };
        let padding = &[0; ALIGNMENT][..bytes.len().next_multiple_of(ALIGNMENT) - bytes.len()];
        self.length += bytes.len() + padding.len();
        let written = match &mut self.file {
            Ok(_) if self.length as u64 > crate::SIZE_LIMIT / 2 => Err(io::ErrorKind::FileTooLarge.into()),
            Ok(file) => file.write_all(bytes).and_then(|()| file.write_all(padding)),
            Err(_) => Ok(()),
        };
        if let Err(error) = written {
            self.file = Err(error);
        }
        piece
    }

    pub fn add_value(&mut self, value: &impl Serialize) -> Piece {
        self.add(&encode(value))
    }

    /// Adds a value that [`Entry::section`] can find.
    pub fn add_section(&mut self, name: &str, value: &impl Serialize) {
        let piece = self.add_value(value);
        self.index.sections.push((name.to_owned(), piece));
    }

    /// Copies a section of an older entry, if it is there and whole. It must refer to no other piece.
    pub fn carry_section(&mut self, from: &Entry, name: &str) {
        let piece = from.section(name).and_then(|piece| self.carry_over(from, piece));
        self.index.sections.extend(piece.map(|piece| (name.to_owned(), piece)));
    }

    /// Makes a builder to which nothing has been added hold all that `entry` does.
    pub fn continuing(mut self, entry: &Entry) -> Self {
        self.add(&entry.bytes[self.length..]);
        self.index.sections.clone_from(&entry.index.sections);
        self.index.description.clone_from(&entry.index.description);
        self
    }

    /// Puts the file in place with these permissions, and returns its size. It is not synced: after a power failure
    /// the checksums catch what is missing.
    pub fn publish(mut self, mode: u32) -> io::Result<usize> {
        let index = encode(&self.index);
        let index = self.add(&index);
        self.add(bytemuck::bytes_of(&index));
        let file = self.file?.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.persist(&self.target)?;
        Ok(self.length)
    }
}
