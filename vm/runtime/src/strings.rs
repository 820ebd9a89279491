//! Java strings: conversion, and the table of interned ones.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use merapi_classfile::{Kind, mutf8};
use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxBuildHasher;

use crate::{Handle, JavaResult, Object, Thread, exceptions, gc, known, objects};

const LATIN1: u8 = 0;
const UTF16: u8 = 1;

/// A string's characters, as it stores them. UTF-16 is used only when some character needs it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Chars<'a> {
    Latin1(&'a [u8]),
    Utf16(&'a [u16]),
}

impl<'a> Chars<'a> {
    pub fn of(string: Object<'a>) -> Self {
        let bytes = string.reference(&known::STRING_VALUE).map_or(&[][..], Object::elements::<u8>);
        if string.read(&known::STRING_CODER) == LATIN1 {
            Self::Latin1(bytes)
        } else {
            // SAFETY: any two bytes are a `u16`, and array elements are aligned.
            Self::Utf16(unsafe { bytes.align_to().1 })
        }
    }

    pub fn units(self) -> impl ExactSizeIterator<Item = u16> + Clone + 'a {
        let length = match self {
            Self::Latin1(bytes) => bytes.len(),
            Self::Utf16(units) => units.len(),
        };
        (0..length).map(move |index| match self {
            Self::Latin1(bytes) => bytes[index].into(),
            Self::Utf16(units) => units[index],
        })
    }
}

fn create(thread: &mut Thread, chars: Chars<'_>) -> JavaResult<Handle> {
    let (bytes, coder) = match chars {
        Chars::Latin1(bytes) => (bytes, LATIN1),
        // SAFETY: any memory is bytes.
        Chars::Utf16(units) => (unsafe { units.align_to().1 }, UTF16),
    };
    let class = known::STRING.get();
    let string = objects::allocate(thread, class, class.head.instance_size as usize)?;
    thread.scope(|thread| {
        string.set_reference(&known::STRING_VALUE, objects::array_from(thread, Kind::Byte, bytes)?);
        string.write(&known::STRING_CODER, coder);
        Ok(string)
    })
}

fn compacted<R>(units: &[u16], then: impl FnOnce(Chars<'_>) -> R) -> R {
    if units.iter().all(|&unit| unit <= 0xff) {
        then(Chars::Latin1(&units.iter().map(|&unit| unit as u8).collect::<Vec<_>>()))
    } else {
        then(Chars::Utf16(units))
    }
}

fn decoded<R>(modified_utf8: &[u8], then: impl FnOnce(Chars<'_>) -> R) -> R {
    if modified_utf8.is_ascii() {
        then(Chars::Latin1(modified_utf8))
    } else {
        compacted(&mutf8::to_utf16(modified_utf8), then)
    }
}

pub fn from_utf16(thread: &mut Thread, units: &[u16]) -> JavaResult<Handle> {
    compacted(units, |chars| create(thread, chars))
}

pub fn from_modified_utf8(thread: &mut Thread, text: &[u8]) -> JavaResult<Handle> {
    decoded(text, |chars| create(thread, chars))
}

pub fn from_str(thread: &mut Thread, text: &str) -> JavaResult<Handle> {
    from_modified_utf8(thread, &mutf8::from_str(text))
}

/// Unpaired surrogates are replaced.
pub fn to_string(string: Object<'_>) -> String {
    char::decode_utf16(Chars::of(string).units()).map(|char| char.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

pub fn to_modified_utf8(string: Object<'_>) -> Vec<u8> {
    match Chars::of(string) {
        Chars::Latin1(bytes) if bytes.is_ascii() && !bytes.contains(&0) => bytes.to_vec(),
        chars => mutf8::from_utf16(chars.units()),
    }
}

struct Interned {
    hash: u32,
    /// Weak.
    string: RootSlot,
}

/// A part of the table, with a lock and a cache line of its own.
#[repr(align(64))]
struct Shard(Mutex<HashTable<Interned>>);

const SHARDS: usize = 64;
/// The bits of a hash from which a shard is chosen, which lie between those that its table uses.
const SHARD_SHIFT: u32 = 19;

static INTERNED: [Shard; SHARDS] = [const { Shard(Mutex::new(HashTable::new())) }; SHARDS];

/// The table wants its hash's top bits to vary too.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn shard_of(chars: Chars<'_>) -> (u32, MutexGuard<'static, HashTable<Interned>>) {
    let hash = FxBuildHasher.hash_one(chars) as u32;
    (hash, INTERNED[(hash >> SHARD_SHIFT) as usize % SHARDS].0.lock())
}

fn find(thread: &Thread, table: &HashTable<Interned>, hash: u32, chars: Chars<'_>) -> Option<Handle> {
    // SAFETY: the thread is running, so nothing collects during the comparison.
    let is_same =
        |entry: &Interned| entry.string.object().is_some_and(|it| Chars::of(unsafe { Object::new(it) }) == chars);
    thread.load_root(table.find(spread(hash), |entry| entry.hash == hash && is_same(entry))?.string)
}

/// `String.intern`
pub fn intern(thread: &mut Thread, string: Handle) -> JavaResult<Handle> {
    let interned = gc::with_room_for_root(thread, |thread| {
        let chars = Chars::of(string.get(thread));
        let (hash, mut table) = shard_of(chars);
        find(thread, &table, hash, chars).or_else(|| {
            let slot = roots::try_add(Owner::Weak, Some(string.raw()))?;
            table.insert_unique(spread(hash), Interned { hash, string: slot }, |entry| spread(entry.hash));
            Some(string)
        })
    });
    interned.ok_or_else(|| exceptions::out_of_memory(thread, "Too many interned strings"))
}

/// The interned string with this text.
pub fn interned(thread: &mut Thread, modified_utf8: &[u8]) -> JavaResult<Handle> {
    let found = find_interned(thread, modified_utf8);
    found.map_or_else(|| from_modified_utf8(thread, modified_utf8).and_then(|string| intern(thread, string)), Ok)
}

/// The interned string with this text, if there is one already.
pub fn find_interned(thread: &Thread, modified_utf8: &[u8]) -> Option<Handle> {
    decoded(modified_utf8, |chars| {
        let (hash, table) = shard_of(chars);
        find(thread, &table, hash, chars)
    })
}

/// Drops the entries whose strings a collection has found dead.
pub fn sweep_interned() {
    INTERNED.iter().for_each(|shard| sweep(&mut shard.0.lock()));
}

fn sweep(table: &mut HashTable<Interned>) {
    table.retain(|entry| {
        let is_live = entry.string.object().is_some();
        if !is_live {
            roots::free(entry.string);
        }
        is_live
    });
    if table.len() < table.capacity() / 8 {
        table.shrink_to_fit(|entry| spread(entry.hash));
    }
}
