//! What loading and linking ask of the cache.
//!
//! A class's key is a hash of its file, its name, its kind of loader and its supertypes' addresses. A class whose key
//! an earlier run saw gets the address that it had then. Its methods and selectors lie in the same block, so code that
//! was compiled in that run needs no relocation, and equal addresses mean equal layouts and equal subtype relations.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use merapi_store::Key;

use crate::{ClassRef, JavaResult, Loader, Thread};

/// The name and key of each class that the verifier loaded.
pub type LoadedClasses = Vec<(Box<[u8]>, Key)>;

/// A block of the class space.
#[derive(Clone, Copy)]
pub struct Placement {
    pub address: u32,
    pub size: u32,
    /// For a class, its place in its subtypes' tables.
    pub supertype_place: u32,
}

pub trait Archive: Sync {
    /// The block that an earlier run used for `key`. Each is given out once, and is zero.
    fn claim(&self, key: Key) -> Option<Placement>;

    /// May [preload](super::preloading) classes, or adopt preloaded ones. No class is loaded yet.
    fn preload(&self, thread: &mut Thread) -> JavaResult<()>;

    /// The metadata with this key is now in use.
    fn placed(&self, key: Key, placement: Placement);

    /// The class was placed, but could not be published.
    fn withdrawn(&self, class: ClassRef);

    /// Whether a class file with this hash has passed every format check.
    fn is_well_formed(&self, content: Key) -> bool;

    /// `content` is the hash of the class's file, unless that lies in the JDK's image.
    fn defined(&self, class: ClassRef, content: Key, was_checked: bool);

    /// The name and key of each class that the verifier loaded, when it last accepted the class with this key.
    fn verification(&self, key: Key) -> Option<Vec<(&'static [u8], Key)>>;

    fn verified(&self, key: Key, loaded: LoadedClasses);

    /// Defines the class that a built-in loader would define for `name`, if that is known without asking it.
    fn load(&self, thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>>;
}

static ARCHIVE: OnceLock<&'static dyn Archive> = OnceLock::new();

/// Called before any class is loaded.
pub fn set(archive: &'static dyn Archive) {
    assert!(ARCHIVE.set(archive).is_ok(), "there is one archive");
}

#[inline]
pub(crate) fn get() -> Option<&'static dyn Archive> {
    ARCHIVE.get().copied()
}

/// A block of `size` bytes for the metadata with this key, and the supertype place that comes with it.
pub(crate) fn allocate(arena: &crate::metadata::metaspace::Arena, key: Key, size: usize) -> (u32, Option<usize>) {
    match get().and_then(|archive| archive.claim(key)).filter(|placement| placement.size as usize == size) {
        Some(placement) => {
            crate::metadata::metaspace::count_set_aside(size);
            (placement.address, Some(placement.supertype_place as usize))
        }
        None => (arena.class_bytes(size), None),
    }
}

/// A class that is about to be published. The cache hears of it first, since whatever it saves may name any class that
/// a thread can find. Dropping this takes the class back.
#[must_use]
pub(super) struct Admission(ClassRef);

impl Admission {
    pub fn begin(class: ClassRef) -> Self {
        if let Some(archive) = get() {
            let (address, supertype_place) = (class.address(), class.head.supertype_place() as u32);
            archive.placed(class.key(), Placement { address, size: class.block_size, supertype_place });
        }
        Self(class)
    }

    /// The class has been published, so saved code may name it.
    pub fn finish(self) {
        self.0.is_admitted.store(true, Ordering::Release);
        std::mem::forget(self);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        get().into_iter().for_each(|archive| archive.withdrawn(self.0));
    }
}
