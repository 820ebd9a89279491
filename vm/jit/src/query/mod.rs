//! The VM as one compilation sees it.
//!
//! The compiler thread is blocked while it compiles, so that safepoints need not wait for it, and enters the VM for
//! each question about objects or the hierarchy. Its handles keep every class and object that it has seen alive.

mod answers;

use std::cell::RefCell;
use std::sync::Arc;

use merapi_backend::{Environment, Referent};
use merapi_heap::roots::{self, Owner};
use merapi_layout::class::Selector;
use merapi_layout::meta::Meta;
use merapi_layout::object::RootSlot;
use merapi_optimizer::vm::{ClassId, MethodId, ObjectId};
use merapi_runtime::{BodyRef, Class, ClassRef, Handle, JavaThread, Method, MethodRef, Thread, known, mirror, objects};
use rustc_hash::FxHashSet;

use crate::code::{Code, OwnedSlots};
use crate::counters::History;
use crate::invariants::{Invariant, Reliances};

#[derive(Clone, Copy)]
struct ConstantObject {
    handle: Handle,
    /// A class that keeps the object alive anyway. Its root slot belongs to that class, so that compiled code never
    /// keeps a loader from being unloaded.
    origin: ClassRef,
    slot: Option<RootSlot>,
}

#[derive(Default)]
struct Seen {
    kept: FxHashSet<ClassRef>,
    objects: Vec<ConstantObject>,
    slots: OwnedSlots,
    invariants: FxHashSet<(ClassRef, Invariant)>,
    /// Call sites and their targets.
    call_sites: FxHashSet<(ObjectId, ObjectId)>,
}

pub(crate) struct Query {
    thread: &'static JavaThread,
    /// These two are of the method being compiled.
    holder: ClassRef,
    history: &'static History,
    seen: RefCell<Seen>,
}

/// What the code is right under.
pub(crate) struct Assumptions {
    invariants: FxHashSet<(ClassRef, Invariant)>,
    /// Each call site, a slot that holds it, and its target.
    call_sites: Vec<(Handle, RootSlot, Handle)>,
}

fn class_at(class: ClassId) -> ClassRef {
    // SAFETY: ids come only from answers, whose classes stay loaded until the compilation ends.
    unsafe { Class::at(class.0) }
}

fn method_at(method: MethodId) -> MethodRef {
    // SAFETY: as in `class_at`.
    unsafe { Method::at(method.0) }
}

fn selector_at(address: u32) -> Meta<Selector> {
    // SAFETY: as in `class_at`. A selector lives as long as its interface.
    unsafe { Meta::from_address(address) }.expect("a selector has an address")
}

impl Query {
    pub fn new(thread: &Thread, body: BodyRef) -> Self {
        let (holder, history) = (body.class(), History::of(body));
        let query = Self { thread: thread.shared(), holder, history, seen: RefCell::default() };
        query.keep(thread, holder);
        query
    }

    fn in_vm<T>(&self, work: impl FnOnce(&mut Thread) -> T) -> T {
        // SAFETY: a query stays on its thread, which holds objects only through handles.
        unsafe { self.thread.enter_vm(work) }
    }

    /// For a class that nothing seen so far keeps loaded.
    pub fn keep(&self, thread: &Thread, class: ClassRef) -> ClassId {
        if class.head.unloadable && self.seen.borrow_mut().kept.insert(class) {
            class.mirror(thread);
        }
        ClassId(class.address())
    }

    pub fn rely_on(&self, class: ClassRef, invariant: Invariant) {
        self.seen.borrow_mut().invariants.insert((class, invariant));
    }

    /// Only within [`Self::in_vm`].
    fn intern(&self, handle: Handle, origin: ClassRef) -> ObjectId {
        let objects = &mut self.seen.borrow_mut().objects;
        let index = objects.iter().position(|known| known.handle.is_same(handle)).unwrap_or_else(|| {
            objects.push(match known::CLASS.is(handle.class()).then(|| mirror::class_of(handle)) {
                Some(class) => ConstantObject { handle, origin: class, slot: Some(class.mirror_slot()) },
                None => ConstantObject { handle, origin, slot: None },
            });
            objects.len() - 1
        });
        ObjectId(index as u32)
    }

    fn object(&self, object: ObjectId) -> ConstantObject {
        self.seen.borrow().objects[object.0 as usize]
    }

    fn slot(&self, object: ObjectId) -> RootSlot {
        let ConstantObject { handle, origin, slot } = self.object(object);
        slot.unwrap_or_else(|| {
            let owner = if origin.head.unloadable { Owner::Class(origin.head_pointer()) } else { Owner::Strong };
            let slot = self.in_vm(|_| roots::add(owner, Some(handle.raw())));
            let seen = &mut *self.seen.borrow_mut();
            seen.slots.0.push(slot);
            *seen.objects[object.0 as usize].slot.insert(slot)
        })
    }

    /// The class that must stay loaded for code to name `referent`.
    pub fn class_behind(&self, referent: Referent) -> ClassRef {
        match referent {
            Referent::Class(class) => class_at(class),
            Referent::Method(method) => method_at(method).class(),
            Referent::Selector(selector) => Class::from_head(selector_at(selector).interface),
            Referent::Object(object) => self.object(object).origin,
        }
    }

    /// Resolves a string literal, which no program can notice.
    pub fn intern_literal(&self, method: MethodId, index: u16) {
        let holder = method_at(method).class();
        if holder.pool().tag(index) == merapi_classfile::Tag::String {
            let load = |thread: &mut Thread| {
                merapi_runtime::linking::load_constant(thread, holder.version(), index)
                    .map_err(|thrown| thread.catch(thrown))
            };
            self.in_vm(|thread| thread.scope(|thread| _ = load(thread)));
        }
    }

    /// The unloadable classes that the code names, the root slots that it owns, and what it assumes.
    pub fn finish(self, _running: &Thread, referents: &[Referent]) -> (Box<[ClassRef]>, OwnedSlots, Assumptions) {
        let (call_sites, invariants) = {
            let seen = &mut *self.seen.borrow_mut();
            (std::mem::take(&mut seen.call_sites), std::mem::take(&mut seen.invariants))
        };
        let named = referents.iter().map(|&referent| self.class_behind(referent));
        let relied_on = invariants.iter().flat_map(|&(class, invariant)| invariant.classes().chain([class]));
        let watched = call_sites.iter().map(|&(site, _)| self.object(site).origin);
        let all = named.chain(relied_on).chain(watched).chain([self.holder]);
        let classes: FxHashSet<_> = all.filter(|class| class.head.unloadable).collect();
        let call_sites = call_sites
            .into_iter()
            .map(|(site, target)| (self.object(site).handle, self.slot(site), self.object(target).handle));
        let assumptions = Assumptions { invariants, call_sites: call_sites.collect() };
        (classes.into_iter().collect(), self.seen.into_inner().slots, assumptions)
    }
}

impl Environment for Query {
    fn supertype_offset(&self, class: ClassId) -> u32 {
        class_at(class).head.supertype_offset
    }

    fn root_slot(&self, object: ObjectId) -> u32 {
        self.slot(object).address()
    }
}

impl Assumptions {
    /// If all of them still hold, records that `code` relies on them.
    pub fn register(self, thread: &Thread, reliances: &mut Reliances, code: &Arc<Code>) -> bool {
        let has_target = |site: Handle, target: Handle| {
            site.reference(thread, &known::CALL_SITE_TARGET).is_some_and(|now| now.is_same(target))
        };
        let hold = self.invariants.iter().all(|&(class, invariant)| reliances.holds(class, invariant))
            && self.call_sites.iter().all(|&(site, _, target)| has_target(site, target));
        if hold {
            self.invariants.into_iter().for_each(|(class, invariant)| reliances.rely_on(class, invariant, code));
            for (site, slot, _) in self.call_sites {
                reliances.rely_on_call_site(objects::identity_hash(thread, site) as u32, slot, code);
            }
        }
        hold
    }
}
