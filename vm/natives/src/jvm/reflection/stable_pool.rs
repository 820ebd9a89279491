//! Pool indices that survive redefinition.
//!
//! The library parses a member's annotations long after it got their bytes, against whatever pool the class then has.
//! So it always sees a class's first pool, extended by the constants that the annotations of later versions name.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use merapi_classfile::{Constant, ConstantPool, Reader};
use merapi_runtime::ClassRef;
use merapi_runtime::metadata::Version;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::members::{ANNOTATION_DEFAULT, PARAMETER_ANNOTATIONS, TYPE_ANNOTATIONS};

/// The library's own parser overflows its stack well before this.
const MAX_NESTING: u32 = 256;

struct Extended {
    first: &'static Version,
    added: Vec<(ConstantPool<'static>, u16)>,
}

static IS_USED: AtomicBool = AtomicBool::new(false);
static POOLS: LazyLock<Mutex<FxHashMap<ClassRef, Extended>>> = LazyLock::new(Mutex::default);

fn with_extended<R>(class: ClassRef, work: impl FnOnce(&mut Extended) -> Option<R>) -> Option<R> {
    IS_USED.load(Ordering::Acquire).then(|| POOLS.lock().get_mut(&class).and_then(work))?
}

/// Called before a class is redefined.
pub(crate) fn remember(class: ClassRef) {
    POOLS.lock().entry(class).or_insert(Extended { first: class.version(), added: Vec::new() });
    IS_USED.store(true, Ordering::Release);
}

pub(crate) fn forget_unloading() {
    POOLS.lock().retain(|class, _| !class.is_unloading());
}

pub(super) fn first_version(class: ClassRef) -> &'static Version {
    with_extended(class, |extended| Some(extended.first)).unwrap_or(class.version())
}

/// The constant at an index beyond the first pool.
pub(super) fn added(class: ClassRef, index: i32) -> Option<Constant<'static>> {
    with_extended(class, |Extended { first, added }| {
        let &(pool, index) = added.get(usize::try_from(index).ok()?.checked_sub(first.pool().count().into())?)?;
        Some(pool.get(index))
    })
}

/// An annotation attribute of a later version, with stable indices. What follows a flaw in it stays as it is.
pub(super) fn translated(version: &'static Version, name: &str, body: &[u8]) -> Option<Vec<u8>> {
    with_extended(version.class(), |extended| {
        if std::ptr::eq(extended.first, version) {
            return None;
        }
        let mut finder = IndexFinder { reader: Reader::new(body), remainders: Vec::new() };
        finder.attribute(name);
        let mut copy = body.to_vec();
        for start in finder.remainders.into_iter().map(|remainder| body.len() - remainder) {
            let index = extended.index_of(version.pool(), u16::from_be_bytes([body[start], body[start + 1]]));
            copy[start..start + 2].copy_from_slice(&index.to_be_bytes());
        }
        Some(copy)
    })
}

impl Extended {
    /// Zero, which the library refuses, if there is no room.
    fn index_of(&mut self, pool: ConstantPool<'static>, index: u16) -> u16 {
        let (first, constant) = (self.first.pool(), pool.get(index));
        // Comparing floats by value would merge the two zeros, and add a NaN anew each time.
        let is_same = |other: Constant<'_>| match (other, constant) {
            (Constant::Float(one), Constant::Float(two)) => one.to_bits() == two.to_bits(),
            (Constant::Double(one), Constant::Double(two)) => one.to_bits() == two.to_bits(),
            _ => other == constant,
        };
        if is_same(first.get(index)) {
            return index;
        }
        let position = self.added.iter().position(|&(pool, index)| is_same(pool.get(index))).unwrap_or_else(|| {
            self.added.push((pool, index));
            self.added.len() - 1
        });
        u16::try_from(usize::from(first.count()) + position).unwrap_or(0)
    }
}

/// Walks the structures of JVMS 4.7.16 to 4.7.22.
struct IndexFinder<'a> {
    reader: Reader<'a>,
    /// How far from the end each index starts.
    remainders: Vec<usize>,
}

impl IndexFinder<'_> {
    fn attribute(&mut self, name: &str) -> Option<()> {
        match name {
            ANNOTATION_DEFAULT => self.value(0),
            PARAMETER_ANNOTATIONS => (0..self.reader.u8()?).try_for_each(|_| self.each(|it| it.annotation(0))),
            TYPE_ANNOTATIONS => self.each(Self::type_annotation),
            _ => self.each(|it| it.annotation(0)),
        }
    }

    fn each(&mut self, visit: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        (0..self.reader.u16()?).try_for_each(|_| visit(self))
    }

    fn index(&mut self) -> Option<()> {
        let remainder = self.reader.rest().len();
        self.reader.u16().map(|_| self.remainders.push(remainder))
    }

    fn type_annotation(&mut self) -> Option<()> {
        let target_size = match self.reader.u8()? {
            0x13..=0x15 => 0,
            0x00 | 0x01 | 0x16 => 1,
            _ => 2,
        };
        self.reader.take(target_size)?;
        let path_length = self.reader.u8()?;
        self.reader.take(2 * usize::from(path_length))?;
        self.annotation(0)
    }

    fn annotation(&mut self, depth: u32) -> Option<()> {
        self.index()?;
        self.each(|it| it.index().and_then(|()| it.value(depth)))
    }

    fn value(&mut self, depth: u32) -> Option<()> {
        match self.reader.u8().filter(|_| depth < MAX_NESTING)? {
            b'e' => self.index().and_then(|()| self.index()),
            b'@' => self.annotation(depth + 1),
            b'[' => self.each(|it| it.value(depth + 1)),
            _ => self.index(),
        }
    }
}
