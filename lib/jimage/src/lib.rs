//! Reads the JDK's module image, `lib/modules`.
//!
//! An image is a header, an index and the resources. The index is a perfect hash table from full names such as
//! `/java.base/java/lang/Object.class` to locations, which hold a name's parts and the resource's place.

#![forbid(unsafe_code)]

mod compression;

use std::borrow::Cow;
use std::fmt;

const MAGIC: u32 = 0xCAFE_DADA;
const VERSION: u32 = 1 << 16;
const HEADER_SIZE: usize = 28;
const HASH_MULTIPLIER: u32 = 0x0100_0193;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    NotAnImage,
    UnsupportedVersion {
        major: u16,
        minor: u16,
    },
    /// Names the part that is damaged.
    Damaged(&'static str),
    UnknownCompression(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NotAnImage => write!(formatter, "not a module image"),
            Error::UnsupportedVersion { major, minor } => {
                write!(formatter, "unsupported module image version {major}.{minor}")
            }
            Error::Damaged(part) => write!(formatter, "the module image has a damaged {part}"),
            Error::UnknownCompression(name) => write!(formatter, "the module image uses unknown compression {name:?}"),
        }
    }
}

impl std::error::Error for Error {}

/// A resource's entry in the index. Its name is `/module/parent/base.extension`, less the parts that are empty.
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    pub module: &'a [u8],
    parent: &'a [u8],
    base: &'a [u8],
    extension: &'a [u8],
    offset: usize,
    /// 0 when stored as it is.
    compressed_size: usize,
    pub size: usize,
}

impl<'a> Location<'a> {
    fn path_parts(&self) -> [&'a [u8]; 5] {
        let separator = |part: &[u8], text: &'static [u8]| if part.is_empty() { &[] } else { text };
        [self.parent, separator(self.parent, b"/"), self.base, separator(self.extension, b"."), self.extension]
    }

    /// The name within the module, such as `java/lang/Object.class`.
    pub fn path(&self) -> Vec<u8> {
        self.path_parts().concat()
    }
}

/// A view of an image in the machine's byte order.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    redirects: &'a [[u8; 4]],
    location_offsets: &'a [[u8; 4]],
    locations: &'a [u8],
    strings: &'a [u8],
    resources: &'a [u8],
}

impl<'a> Image<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        let (header, mut rest) = bytes.split_at_checked(HEADER_SIZE).ok_or(Error::NotAnImage)?;
        let [magic, version, _flags, _resource_count, table_length, locations_size, strings_size] =
            std::array::from_fn(|word| u32::from_ne_bytes(header.as_chunks().0[word]));
        if magic != MAGIC {
            return Err(Error::NotAnImage);
        }
        if version != VERSION {
            return Err(Error::UnsupportedVersion { major: (version >> 16) as u16, minor: version as u16 });
        }
        let mut take = |size: usize| rest.split_off(..size).ok_or(Error::Damaged("index"));
        Ok(Self {
            redirects: take(4 * table_length as usize)?.as_chunks().0,
            location_offsets: take(4 * table_length as usize)?.as_chunks().0,
            locations: take(locations_size as usize)?,
            strings: take(strings_size as usize)?,
            resources: rest,
        })
    }

    /// The content of `path` in `module`; borrowed unless the image is compressed.
    pub fn find(&self, module: &[u8], path: &[u8]) -> Result<Option<Cow<'a, [u8]>>, Error> {
        self.locate(module, &[path])?.map(|location| self.read(&location)).transpose()
    }

    /// The class file of the class with the internal name `name`.
    pub fn find_class(&self, module: &[u8], name: &[u8]) -> Result<Option<Cow<'a, [u8]>>, Error> {
        self.locate(module, &[name, b".class"])?.map(|location| self.read(&location)).transpose()
    }

    /// The module that has classes or resources in `package`, which is written with slashes.
    pub fn module_of_package(&self, package: &[u8]) -> Option<&'a [u8]> {
        let dotted: Vec<u8> = package.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        let content = self.find(b"packages", &dotted).ok()??;
        // Pairs of words: whether the package is empty in a module, and that module's name.
        let [_, name] = content.as_chunks::<4>().0.as_chunks().0.iter().find(|[is_empty, _]| *is_empty == [0; 4])?;
        self.string(u32::from_ne_bytes(*name) as usize)
    }

    /// Every entry, in no useful order. Those of the pseudo-modules `modules` and `packages` are directories.
    pub fn locations(&self) -> impl Iterator<Item = Result<Location<'a>, Error>> {
        (0..self.location_offsets.len()).map(|slot| self.location(slot).ok_or(Error::Damaged("index entry")))
    }

    pub fn read(&self, location: &Location<'_>) -> Result<Cow<'a, [u8]>, Error> {
        let stored_size = if location.compressed_size == 0 { location.size } else { location.compressed_size };
        let stored = self.resources.get(location.offset..).and_then(|rest| rest.get(..stored_size));
        let stored = stored.ok_or(Error::Damaged("resource: it lies past the end of the file"))?;
        match location.compressed_size {
            0 => Ok(stored.into()),
            _ => compression::expand(self, stored, location.size).map(Cow::Owned),
        }
    }

    /// Looks up the path that is the concatenation of `path`.
    fn locate(&self, module: &[u8], path: &[&[u8]]) -> Result<Option<Location<'a>>, Error> {
        if self.redirects.is_empty() {
            return Ok(None);
        }
        let slot_for = |seed: u32| {
            let prefix = [b"/", module, b"/"];
            let bytes = prefix.iter().chain(path).copied().flatten();
            let hash = bytes.fold(seed, |hash, &byte| hash.wrapping_mul(HASH_MULTIPLIER) ^ u32::from(byte));
            (hash & 0x7fff_ffff) as usize % self.redirects.len()
        };
        let slot = match i32::from_ne_bytes(self.redirects[slot_for(HASH_MULTIPLIER)]) {
            0 => return Ok(None),
            seed @ 1.. => slot_for(seed as u32),
            negated => !negated as usize,
        };
        let location = self.location(slot).ok_or(Error::Damaged("index entry"))?;
        let same_path = || location.path_parts().into_iter().flatten().eq(path.iter().copied().flatten());
        Ok((location.module == module && same_path()).then_some(location))
    }

    fn location(&self, slot: usize) -> Option<Location<'a>> {
        let mut stream = self.locations.get(u32::from_ne_bytes(*self.location_offsets.get(slot)?) as usize..)?;
        // Each attribute is a byte with its kind and length, then a big-endian value. Kind 0 ends the list.
        let mut values = [0; 8];
        while let head @ 8.. = usize::from(*stream.split_off_first()?) {
            *values.get_mut(head >> 3)? = big_endian(stream.split_off(..=head & 7)?);
        }
        let [_, module, parent, base, extension, offset, compressed_size, size] = values;
        Some(Location {
            module: self.string(module)?,
            parent: self.string(parent)?,
            base: self.string(base)?,
            extension: self.string(extension)?,
            offset,
            compressed_size,
            size,
        })
    }

    fn string(&self, offset: usize) -> Option<&'a [u8]> {
        Some(std::ffi::CStr::from_bytes_until_nul(self.strings.get(offset..)?).ok()?.to_bytes())
    }
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}
