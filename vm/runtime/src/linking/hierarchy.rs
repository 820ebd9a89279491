//! The tree of linked classes, from which compilers learn that a call has one target.
//!
//! Reading takes no lock. A class enters the tree before any listener hears of it, so a compiler that checks an
//! answer and records its reliance under one lock of its own, which its listener also takes, misses nothing.

use std::sync::atomic::Ordering;

use rustc_hash::FxHashSet;

use super::selection;
use crate::{ClassRef, MethodRef};

/// The caller holds the linking lock.
pub(super) fn add(class: ClassRef) {
    let Some(superclass) = class.superclass().filter(|_| !class.is_interface()) else { return };
    for (&above, &own) in superclass.vtable().iter().zip(class.vtable()).filter(|(above, own)| above != own) {
        debug_assert!(own.class() == class);
        above.overridden.store(true, Ordering::Release);
    }
    class.next_sibling.store(superclass.first_subclass.load());
    superclass.first_subclass.store(Some(class));
    for interface in class.all_interfaces().filter(|&interface| !superclass.is_subtype_of(interface)) {
        // An interface stands for "more than one".
        interface.implementor.store(Some(if interface.implementor.load().is_none() { class } else { interface }));
    }
}

/// The linked direct subclasses.
pub fn subclasses(class: ClassRef) -> impl Iterator<Item = ClassRef> {
    std::iter::successors(class.first_subclass.load(), |class| class.next_sibling.load())
}

/// The class from which every linked class that implements `interface` descends, if there is one such.
pub fn sole_implementor(interface: ClassRef) -> Option<ClassRef> {
    interface.implementor.load().filter(|&class| class != interface)
}

/// The linked classes that can have instances of type `class`, unless there are more than `limit` to look at.
pub fn concrete_subtypes(class: ClassRef, limit: usize) -> Option<Vec<ClassRef>> {
    let covers_arrays = class.is_array()
        || [&crate::known::OBJECT, &crate::known::CLONEABLE, &crate::known::SERIALIZABLE].iter().any(|it| it.is(class));
    if covers_arrays {
        return None;
    }
    let mut all = vec![if class.is_interface() { sole_implementor(class)? } else { class }];
    for index in 0.. {
        let Some(&next) = all.get(index) else { break };
        all.extend(subclasses(next).take(limit));
        if all.len() > limit {
            return None;
        }
    }
    all.retain(|class| !class.access().is_abstract());
    Some(all)
}

/// The only method that a call of `resolved` can select on any linked subtype of `class`.
pub fn sole_target(class: ClassRef, resolved: MethodRef) -> Option<MethodRef> {
    const MAX_SUBTYPES: usize = 64;
    if !class.is_interface()
        && let Some(own) = selection::try_select(class, resolved)
        && !own.class().is_interface()
        && !own.is_overridden()
    {
        return Some(own);
    }
    let mut targets =
        concrete_subtypes(class, MAX_SUBTYPES)?.into_iter().map(|class| selection::try_select(class, resolved));
    let first = targets.next()??;
    targets.all(|target| target == Some(first)).then_some(first)
}

/// Takes out classes that are being unloaded.
pub(crate) fn forget(classes: &[ClassRef]) {
    let parents: FxHashSet<_> =
        classes.iter().filter_map(|class| class.superclass()).filter(|it| !it.is_unloading()).collect();
    for parent in parents {
        let survivors: Vec<_> = subclasses(parent).filter(|class| !class.is_unloading()).collect();
        let mut link = &parent.get().first_subclass;
        for survivor in survivors {
            link.store(Some(survivor));
            link = &survivor.get().next_sibling;
        }
        link.store(None);
    }
    for &class in classes {
        let implemented = class.all_interfaces().filter(|interface| interface.implementor.load() == Some(class));
        implemented.for_each(|interface| interface.implementor.store(None));
    }
}
