//! Failures that must repeat: a symbolic reference that could not be resolved, or an initialiser that threw.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::resolver::{Resolution, Resolver};
use crate::{BodyRef, ClassRef, Handle, Thread, exceptions, known};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    /// The address of the entry's link, which tells the versions of a class apart.
    Constant(u32),
    CallSite(BodyRef, u32),
    Initialization,
}

/// Each slot belongs to its class.
static FAILURES: LazyLock<Mutex<FxHashMap<(ClassRef, Subject), RootSlot>>> = LazyLock::new(Mutex::default);

pub(super) fn record(class: ClassRef, subject: Subject, error: Handle) {
    let root = || roots::add(Owner::Class(class.head_pointer()), Some(error.raw()));
    FAILURES.lock().entry((class, subject)).or_insert_with(root);
    class.failures.fetch_add(1, Ordering::Release);
}

#[inline]
pub(super) fn find(thread: &Thread, class: ClassRef, subject: Subject) -> Option<Handle> {
    if class.failures.load(Ordering::Acquire) == 0 {
        return None;
    }
    thread.load_root(*FAILURES.lock().get(&(class, subject))?)
}

/// Runs `attempt` unless it has failed with a `LinkageError` before. Then it throws a new error like that one.
pub(super) fn at_most_once<T>(
    resolver: &mut Resolver<'_>,
    class: ClassRef,
    subject: Subject,
    attempt: impl FnOnce(&mut Resolver<'_>) -> Resolution<T>,
) -> Resolution<T> {
    if let Some(first) = find(resolver.thread(), class, subject) {
        let thread = resolver.running()?;
        let cause = first.reference(thread, &known::THROWABLE_CAUSE);
        let cause = cause.filter(|cause| !cause.is_same(first) && !matches!(subject, Subject::CallSite(..)));
        let again =
            exceptions::create(thread, first.class(), first.reference(thread, &known::THROWABLE_MESSAGE), cause)?;
        return Err(thread.throw(again).into());
    }
    attempt(resolver).or_else(|refusal| {
        let thread = resolver.running()?;
        let thrown = refusal.throw(thread);
        if let Some(error) =
            thread.pending_exception().filter(|it| exceptions::LINKAGE_ERROR.is_supertype_of(it.class()))
        {
            record(class, subject, error);
        }
        Err(thrown.into())
    })
}

pub(crate) fn forget_unloading() {
    FAILURES.lock().retain(|(class, _), _| !class.is_unloading());
}
