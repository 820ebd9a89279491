//! One compiled version of a method.

use std::sync::atomic::{AtomicU32, Ordering};

use merapi_backend::Tables;
use merapi_heap::roots;
use merapi_layout::object::RootSlot;
use merapi_runtime::code_cache::{self, CodeBlob};
use merapi_runtime::{BodyRef, ClassRef};

/// Root slots that are freed with their owner.
#[derive(Default)]
pub(crate) struct OwnedSlots(pub Vec<RootSlot>);

impl Drop for OwnedSlots {
    fn drop(&mut self) {
        // A class's chain of slots starts with its newest.
        self.0.drain(..).rev().for_each(roots::free);
    }
}

/// What only optimised code has.
pub(crate) struct Optimized {
    pub tables: Tables,
    /// The classes that it names and that can be unloaded. The code dies with any of them, and its frames keep them.
    pub classes: Box<[ClassRef]>,
    pub _constants: OwnedSlots,
}

/// What logs say of a compilation.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub id: u32,
    pub level: u8,
    pub body: BodyRef,
    pub osr_bci: Option<u32>,
}

impl Label {
    pub fn next(body: BodyRef, level: u8, osr_bci: Option<u32>) -> Self {
        Self { id: Self::next_id(), level, body, osr_bci }
    }

    pub fn next_id() -> u32 {
        static LAST_ID: AtomicU32 = AtomicU32::new(0);
        LAST_ID.fetch_add(1, Ordering::Relaxed) + 1
    }
}

pub(crate) struct Code {
    pub label: Label,
    pub blob: &'static CodeBlob,
    pub entry: usize,
    pub optimized: Option<Box<Optimized>>,
}

impl std::ops::Deref for Code {
    type Target = Label;

    fn deref(&self) -> &Label {
        &self.label
    }
}

impl Code {
    pub fn names_unloading_class(&self) -> bool {
        let named = self.optimized.iter().flat_map(|optimized| &optimized.classes);
        self.body.class().is_unloading() || named.into_iter().any(|class| class.is_unloading())
    }

    /// # Safety
    /// No frame or entry leads to the code, and nothing else frees it.
    pub unsafe fn free(&self) {
        // SAFETY: the caller's contract.
        unsafe { code_cache::free(self.blob) }
    }
}
