//! A class's `java.lang.Class` object.

use merapi_heap::roots::{self, Owner};
use merapi_layout::object::align_object_size;

use crate::known::{self, hidden};
use crate::{Class, ClassRef, Handle, JavaResult, Thread, objects};

/// Where every mirror's static fields start. It is fixed, since classes are laid out before `java.lang.Class` is.
pub(crate) const STATICS_OFFSET: u32 = 128;

/// The class that a mirror stands for.
#[inline]
pub fn class_of(mirror: Handle) -> ClassRef {
    debug_assert!(known::CLASS.is(mirror.class()));
    // SAFETY: a mirror keeps its class loaded.
    unsafe { Class::at(mirror.read(hidden::MIRROR_CLASS)) }
}

pub(crate) fn create(thread: &mut Thread, class: ClassRef) -> JavaResult<Handle> {
    let size = align_object_size((STATICS_OFFSET + class.statics_size) as usize);
    let mirror = objects::allocate(thread, known::CLASS.get(), size)?;
    mirror.write(hidden::MIRROR_CLASS, class.address());
    mirror.write(hidden::MIRROR_SIZE, size as u32);
    mirror.write(hidden::MIRROR_STATIC_REFERENCES, class.static_references);
    mirror.set_reference(&known::CLASS_LOADER_OF_CLASS, class.loader().object(thread));
    mirror.set_reference(&known::CLASS_MODULE, class.module().object(thread));
    mirror.set_reference(&known::CLASS_COMPONENT_TYPE, class.component().map(|component| component.mirror(thread)));
    if crate::release().mirrors_describe_classes {
        mirror.write(&known::CLASS_MODIFIERS, class.modifiers().bits());
        mirror.write(&known::CLASS_IS_PRIMITIVE, class.is_primitive().into());
    }
    if let Some(component) = class.component() {
        set_protection_domain(mirror, component.mirror(thread).reference(thread, hidden::MIRROR_PROTECTION_DOMAIN));
    }
    class.head.mirror.store(Some(roots::add(Owner::Class(class.head_pointer()), Some(mirror.raw()))));
    Ok(mirror)
}

pub(crate) fn set_protection_domain(mirror: Handle, domain: Option<Handle>) {
    mirror.set_reference(hidden::MIRROR_PROTECTION_DOMAIN, domain);
    if crate::release().mirrors_describe_classes {
        mirror.set_reference(&known::CLASS_PROTECTION_DOMAIN, domain);
    }
}

/// Makes `owner` keep `other` loaded, where no object says so.
pub fn keep_loaded(owner: ClassRef, other: ClassRef) {
    if other.head.unloadable && other != owner {
        roots::add(Owner::Class(owner.head_pointer()), other.mirror_slot().object());
    }
}
