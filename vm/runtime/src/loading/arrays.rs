//! The classes that have no class file: primitive types and arrays (JVMS 5.3.3).

use std::sync::atomic::AtomicU8;

use merapi_classfile::{ClassAccess, Kind};
use merapi_heap::roots;
use merapi_layout::class::{Shape, state};
use merapi_layout::meta::AtomicMeta;
use merapi_layout::object::REFERENCE_SIZE;

use super::archive;
use super::build::{Blueprint, Draft};
use crate::metadata::ClassFlags;
use crate::{Class, ClassRef, JavaResult, Thread, exceptions, known, mirror};

pub const MAX_DIMENSIONS: usize = 255;

static PRIMITIVES: [AtomicMeta<Class>; Kind::ALL.len()] = [const { AtomicMeta::none() }; Kind::ALL.len()];

/// A primitive type, or `void`.
#[inline]
pub fn primitive(kind: Kind) -> ClassRef {
    PRIMITIVES[kind as usize].load().expect("boot makes the primitive types")
}

#[inline]
pub fn primitive_array(kind: Kind) -> ClassRef {
    primitive(kind).array_class().expect("boot makes the primitive arrays")
}

fn draft(blueprint: &Blueprint<'_>, visibility: ClassAccess) -> Draft {
    let mut draft = Draft::new(blueprint, blueprint.superclass.map_or(0, |object| object.vtable_length), 0, 0);
    draft.class.access = visibility | ClassAccess::FINAL | ClassAccess::ABSTRACT;
    draft.class.head.state = AtomicU8::new(state::INITIALIZED);
    draft
}

pub(super) fn set_primitive(class: ClassRef) {
    PRIMITIVES[class.kind() as usize].store(Some(class));
}

/// Makes the primitive types that are missing, and their arrays. They have no mirrors yet.
pub(super) fn create_primitives(thread: &mut Thread) -> JavaResult<()> {
    let object = known::OBJECT.get();
    for kind in Kind::ALL.into_iter().filter(|&kind| !kind.is_reference() && PRIMITIVES[kind as usize].load().is_none())
    {
        let (arena, package, flags) = (object.arena(), object.package(), ClassFlags::empty());
        let blueprint = Blueprint {
            name: kind.name().as_bytes(),
            arena,
            package,
            superclass: None,
            interfaces: &[],
            flags,
            content: 0,
        };
        let mut draft = draft(&blueprint, ClassAccess::PUBLIC);
        draft.class.primitive = Some(kind);
        draft.add_supertypes(true, None, &[]);
        let class = draft.finish(&[]);
        set_primitive(class);
        archive::Admission::begin(class).finish();
        object.loader().defined.lock().classes.push(class);
        if kind != Kind::Void {
            array_of(thread, class)?;
        }
    }
    Ok(())
}

/// The class of arrays of `component`, which is not `void`.
#[inline]
pub fn array_of(thread: &mut Thread, component: ClassRef) -> JavaResult<ClassRef> {
    component.array_class().map_or_else(|| thread.scope(|thread| create(thread, component)), Ok)
}

#[cold]
fn create(thread: &mut Thread, component: ClassRef) -> JavaResult<ClassRef> {
    thread.check_stack()?;
    let name = [b"[", &component.descriptor()[..]].concat();
    if component.kind() == Kind::Void || merapi_classfile::descriptor::dimensions(&name) > MAX_DIMENSIONS {
        return Err(exceptions::throw_plain(thread, "java/lang/IllegalArgumentException"));
    }
    // The first classes get their mirrors later, all at once.
    let mirror_of_component = component.head.mirror.load().map(|_| component.mirror(thread));
    let object = known::OBJECT.get();
    let interfaces = [known::CLONEABLE.get(), known::SERIALIZABLE.get()];
    // Arrays are covariant, so each supertype of the component gives one of the array.
    let (parent, secondary) = (primary_parent(component), component.head.secondary_supertypes.get());
    let parent = parent.map_or(Ok(object), |parent| array_of(thread, parent))?;
    let mut others = interfaces.to_vec();
    for supertype in secondary.iter().map(|&head| Class::from_head(head)).filter(|&class| class != component) {
        others.push(array_of(thread, supertype)?);
    }

    let (arena, package, flags) = (component.arena(), component.package(), component.flags & ClassFlags::WEAK);
    let blueprint = Blueprint {
        name: &name,
        arena,
        package,
        superclass: Some(object),
        interfaces: &interfaces,
        flags,
        content: component.address().into(),
    };
    let mut draft = draft(&blueprint, component.access() & ClassAccess::PUBLIC);
    let head = &mut draft.class.head;
    let (shape, element_size) = match component.primitive {
        Some(kind) => (Shape::PrimitiveArray, kind.size()),
        None => (Shape::ReferenceArray, REFERENCE_SIZE as usize),
    };
    (head.shape, head.element_shift, head.component) =
        (shape, element_size.ilog2() as u8, Some(component.head_pointer()));
    draft.add_supertypes(component.head.is_primary_supertype(), Some(parent), &others);
    let class = draft.finish(&[]);

    if mirror_of_component.is_some() {
        mirror::create(thread, class)?;
    }
    let admission = archive::Admission::begin(class);
    let winner = Class::from_head(component.head.array_class.publish(class.head_pointer()));
    if winner == class {
        mirror::keep_loaded(component, class);
        admission.finish();
        component.loader().defined.lock().classes.push(class);
    } else {
        roots::free_class(class.head_pointer());
    }
    Ok(winner)
}

/// The deepest proper supertype of `class` that has a primary place.
fn primary_parent(class: ClassRef) -> Option<ClassRef> {
    let places = &class.head.supertypes[..merapi_layout::class::PRIMARY_SUPERTYPES];
    let address = places.iter().rfind(|&&address| address != 0 && address != class.address())?;
    // SAFETY: a primary place holds a supertype, which outlives the class.
    Some(unsafe { Class::at(*address) })
}
