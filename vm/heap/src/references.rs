//! Soft, weak, final and phantom references, for both collectors.

use std::sync::atomic::{AtomicI64, Ordering};

use merapi_layout::class::Shape;
use merapi_layout::object::RootSlot;
use parking_lot::Mutex;

use crate::barrier::dirty_card;
use crate::object::{Encoding, Object, Slot};
use crate::workers::Workers;
use crate::{ReferenceFields, roots};

/// References are shared out among threads in batches of this many.
pub(crate) const BATCH: usize = 1024;

/// Which references one traversal sets aside, instead of following their referents.
#[derive(Clone, Copy)]
pub(crate) struct Discovery {
    pub fields: ReferenceFields,
    /// A soft reference that was last used before this time is treated as a weak one.
    pub soft_cutoff: i64,
    /// Off while tracing from objects that await finalisation, which keep all that they can reach.
    pub enabled: bool,
}

/// The references that a traversal has set aside.
#[derive(Default)]
pub(crate) struct Discovered {
    weak: Vec<Object>,
    finalizing: Vec<Object>,
    phantom: Vec<Object>,
}

impl Discovery {
    pub fn disabled(self) -> Self {
        Self { enabled: false, ..self }
    }

    /// Sets aside a reference whose referent may be dead. If this returns false, the referent must be traced.
    pub fn discover(&self, reference: Object, shape: Shape, discovered: &mut Discovered) -> bool {
        let list = match shape {
            _ if !self.enabled => return false,
            Shape::WeakReference => &mut discovered.weak,
            Shape::SoftReference if self.timestamp(reference) < self.soft_cutoff => &mut discovered.weak,
            // A final reference keeps its referent when it is notified; `next` tells that it has been.
            Shape::FinalReference if reference.slot(self.fields.next).narrow() == 0 => &mut discovered.finalizing,
            Shape::PhantomReference => &mut discovered.phantom,
            _ => return false,
        };
        list.push(reference);
        true
    }

    fn timestamp(&self, reference: Object) -> i64 {
        let address = reference.address() + self.fields.timestamp as usize;
        // SAFETY: a soft reference has an aligned `long` there.
        unsafe { AtomicI64::from_ptr(address as *mut i64) }.load(Ordering::Relaxed)
    }
}

impl Discovered {
    pub fn append(&mut self, other: &mut Self) {
        self.weak.append(&mut other.weak);
        self.finalizing.append(&mut other.finalizing);
        self.phantom.append(&mut other.phantom);
    }
}

/// Decides the fate of discovered references once a traversal is over.
pub(crate) struct Processor<'a, S> {
    pub workers: &'a Workers,
    pub fields: ReferenceFields,
    pub encoding: Encoding,
    pub young_start: usize,
    /// The head of the list, linked through `discovered`, that the JDK's reference handler takes.
    pub pending: RootSlot,
    /// Where an object is now, if it has been reached.
    pub survivor: S,
}

impl<S: Fn(Object) -> Option<Object> + Sync> Processor<'_, S> {
    /// `revive` traces from the given slots, which hold the objects that are to be finalised.
    pub fn process(&self, discovered: Discovered, revive: impl FnOnce(&[Slot])) {
        let clear = |reference: Object| reference.slot(self.fields.referent).store_without_barrier(0, self.encoding);
        self.notify_dead(&discovered.weak, clear);
        let referents = Mutex::new(Vec::new());
        self.notify_dead(&discovered.finalizing, |reference| {
            self.store(reference.slot(self.fields.next), reference.address());
            referents.lock().push(reference.slot(self.fields.referent));
        });
        let referents = referents.into_inner();
        if !referents.is_empty() {
            revive(&referents);
        }
        self.notify_dead(&discovered.phantom, clear);
    }

    /// Updates each live referent. The other references are deactivated and made pending.
    fn notify_dead(&self, references: &[Object], deactivate: impl Fn(Object) + Sync) {
        let pending = Mutex::new(self.pending);
        self.workers.for_each(references.len().div_ceil(BATCH), 8, |batch| {
            let mut chain: Option<(Object, Object)> = None;
            for &reference in references[batch * BATCH..].iter().take(BATCH) {
                let referent = reference.slot(self.fields.referent);
                if let Some(survivor) = referent.object(self.encoding).and_then(&self.survivor) {
                    self.store(referent, survivor.address());
                    continue;
                }
                deactivate(reference);
                let (head, tail) = chain.unwrap_or((reference, reference));
                self.store(reference.slot(self.fields.discovered), head.address());
                chain = Some((reference, tail));
            }
            if let Some((head, tail)) = chain {
                let pending = pending.lock();
                self.store(tail.slot(self.fields.discovered), pending.object().map_or(0, |rest| rest.address()));
                roots::set(*pending, Some(head.reference()));
            }
        });
    }

    fn store(&self, slot: Slot, address: usize) {
        slot.store_without_barrier(address, self.encoding);
        if slot.address() < self.young_start && address >= self.young_start {
            dirty_card(slot.address());
        }
    }
}
