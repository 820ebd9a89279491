//! Making, copying, hashing and boxing objects.

use std::sync::atomic::{Ordering, fence};

use merapi_classfile::Kind;
use merapi_heap::barrier;
use merapi_layout::class::{NOT_ALLOCATABLE, Shape};
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef, align_object_size, header};

use crate::invoke::{self, Value};
use crate::loading::arrays;
use crate::{ClassRef, Handle, JavaResult, KnownClass, Offset, Primitive, Thread, exceptions, gc, known, linking};

/// The longest array, as on HotSpot.
pub const MAX_ARRAY_LENGTH: usize = i32::MAX as usize - 2;

/// A zeroed object of `size` aligned bytes. Whatever else tells its size must be written before anything can collect.
#[inline]
pub fn allocate(thread: &mut Thread, class: ClassRef, size: usize) -> JavaResult<Handle> {
    let buffer = &thread.head.allocation;
    let mut address = buffer.top.get();
    if address + size <= buffer.end.get() {
        buffer.top.set(address + size);
    } else {
        // The handle keeps the class loaded through a collection.
        address = thread.scope(|thread| {
            let _mirror = class.head.mirror.load().map(|slot| thread.load_root(slot));
            gc::allocate_slow(thread, size)
        })?;
    }
    // SAFETY: the memory is ours, and the header makes it an object.
    unsafe {
        (address as *mut u64).write(class.address().into());
        Ok(thread.handle_raw(ObjectRef::from_address(address).unwrap_unchecked()))
    }
}

/// An instance whose constructor has not run. The class is initialised first.
#[inline]
pub fn new_instance(thread: &mut Thread, class: ClassRef) -> JavaResult<Handle> {
    if class.head.allocation_size.load(Ordering::Acquire) == NOT_ALLOCATABLE {
        if !is_instantiable(class) {
            let is_mirror = class.head.shape == Shape::Mirror;
            let error = if is_mirror { "java/lang/IllegalAccessError" } else { "java/lang/InstantiationError" };
            return Err(exceptions::throw(thread, error, class.external_name()));
        }
        linking::initialize(thread, class)?;
    }
    allocate(thread, class, class.head.instance_size as usize)
}

/// Whether `new` can make an instance.
pub fn is_instantiable(class: ClassRef) -> bool {
    !class.access().is_abstract() && !class.is_interface() && class.head.shape != Shape::Mirror
}

#[inline]
pub fn array_size(class: ClassRef, length: usize) -> usize {
    align_object_size(ARRAY_BASE_OFFSET as usize + (length << class.head.element_shift))
}

/// The length that a program asked for, unless it is negative.
#[inline]
pub fn checked_length(thread: &mut Thread, length: i32) -> JavaResult<usize> {
    usize::try_from(length)
        .map_err(|_| exceptions::throw(thread, "java/lang/NegativeArraySizeException", length.to_string()))
}

#[inline]
pub fn new_array(thread: &mut Thread, array_class: ClassRef, length: usize) -> JavaResult<Handle> {
    if length > MAX_ARRAY_LENGTH {
        return Err(exceptions::out_of_memory(thread, "Requested array size exceeds VM limit"));
    }
    let array = allocate(thread, array_class, array_size(array_class, length))?;
    // SAFETY: every array has its length there.
    array.write(unsafe { Offset::new(ARRAY_LENGTH_OFFSET) }, length as u32);
    Ok(array)
}

#[inline]
pub fn new_array_of(thread: &mut Thread, component: ClassRef, length: usize) -> JavaResult<Handle> {
    let class = arrays::array_of(thread, component)?;
    new_array(thread, class, length)
}

#[inline]
pub fn new_primitive_array(thread: &mut Thread, kind: Kind, length: usize) -> JavaResult<Handle> {
    new_array(thread, arrays::primitive_array(kind), length)
}

pub fn array_from<T: Primitive>(thread: &mut Thread, kind: Kind, values: &[T]) -> JavaResult<Handle> {
    let array = new_primitive_array(thread, kind, values.len())?;
    array.get(thread).write_elements(0, values);
    Ok(array)
}

/// An array of references with one element for each item. Each is made in a handle scope of its own.
pub fn array_mapped<T>(
    thread: &mut Thread,
    component: ClassRef,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    mut make: impl FnMut(&mut Thread, T) -> JavaResult<Option<Handle>>,
) -> JavaResult<Handle> {
    let items = items.into_iter();
    let array = new_array_of(thread, component, items.len())?;
    for (index, item) in items.enumerate() {
        thread.scope(|thread| make(thread, item).map(|element| array.set_element(index, element)))?;
    }
    Ok(array)
}

/// A `Class[]`.
pub fn class_array(thread: &mut Thread, classes: &[ClassRef]) -> JavaResult<Handle> {
    array_mapped(thread, known::CLASS.get(), classes, |thread, class| Ok(Some(class.mirror(thread))))
}

/// `multianewarray`, with at least one length and no more than the class has dimensions.
pub fn new_multi_array(thread: &mut Thread, array_class: ClassRef, lengths: &[i32]) -> JavaResult<Handle> {
    for &length in lengths {
        checked_length(thread, length)?;
    }
    match (lengths, array_class.component()) {
        ([length, inner @ ..], Some(component)) if !inner.is_empty() => {
            array_mapped(thread, component, 0..*length, |thread, _| new_multi_array(thread, component, inner).map(Some))
        }
        _ => new_array(thread, array_class, lengths[0] as usize),
    }
}

/// The object's size in the heap.
pub fn size_of(object: Handle) -> usize {
    merapi_heap::object_size(object.raw())
}

/// `Object.clone`
pub fn clone(thread: &mut Thread, original: Handle) -> JavaResult<Handle> {
    let class = original.class();
    let is_reference = !matches!(class.head.shape, Shape::Instance | Shape::ReferenceArray | Shape::PrimitiveArray);
    if is_reference || !known::CLONEABLE.is_supertype_of(class) {
        return Err(exceptions::throw(thread, "java/lang/CloneNotSupportedException", class.external_name()));
    }
    let size = size_of(original);
    let copy = allocate(thread, class, size)?;
    let body = |object: Handle| (object.raw().address() + header::SIZE as usize) as *mut u8;
    // SAFETY: both objects have this size, and nothing has collected since the copy was allocated.
    unsafe { std::ptr::copy_nonoverlapping(body(original), body(copy), size - header::SIZE as usize) };
    if class.head.shape != Shape::PrimitiveArray {
        barrier::dirty_object(copy.raw(), size);
    }
    fence(Ordering::Release);
    if class.head.has_finalizer {
        register_finalizer(thread, copy)?;
    }
    Ok(copy)
}

pub fn register_finalizer(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    let finalizer = known::FINALIZER.load(thread)?;
    invoke::call_named(thread, finalizer, "register", "(Ljava/lang/Object;)V", &[object.into()]).map(drop)
}

#[inline]
pub fn identity_hash(thread: &Thread, object: Handle) -> i32 {
    identity_hash_raw(thread, object.raw())
}

#[inline]
pub fn identity_hash_raw(thread: &Thread, object: ObjectRef) -> i32 {
    let word = object.hash_word();
    match word.load(Ordering::Relaxed) {
        0 => {
            let hash = thread.next_identity_hash();
            word.compare_exchange(0, hash, Ordering::Relaxed, Ordering::Relaxed).err().unwrap_or(hash) as i32
        }
        hash => hash as i32,
    }
}

static BOXES: [(Kind, KnownClass); 8] = [
    (Kind::Int, KnownClass::new("java/lang/Integer")),
    (Kind::Long, KnownClass::new("java/lang/Long")),
    (Kind::Boolean, KnownClass::new("java/lang/Boolean")),
    (Kind::Double, KnownClass::new("java/lang/Double")),
    (Kind::Char, KnownClass::new("java/lang/Character")),
    (Kind::Float, KnownClass::new("java/lang/Float")),
    (Kind::Byte, KnownClass::new("java/lang/Byte")),
    (Kind::Short, KnownClass::new("java/lang/Short")),
];

/// A box's one field directly follows its header, in a word of its own.
// SAFETY: only used on boxes.
const BOX_VALUE: Offset<u64> = unsafe { Offset::new(header::SIZE) };

/// A value of `kind` as an object: a new box for a primitive, and null for `void`.
pub fn boxed(thread: &mut Thread, kind: Kind, value: Value) -> JavaResult<Option<Handle>> {
    let Some((_, class)) = BOXES.iter().find(|(boxed, _)| *boxed == kind) else {
        return Ok(if kind == Kind::Void { None } else { value.object() });
    };
    let class = class.load(thread)?;
    let object = new_instance(thread, class)?;
    object.write(BOX_VALUE, value.to_bits());
    Ok(Some(object))
}

/// What a box holds, if `object` is one.
pub fn unboxed(object: Handle) -> Option<(Kind, Value)> {
    let &(kind, _) = BOXES.iter().find(|(_, class)| class.is(object.class()))?;
    Some((kind, Value::primitive(kind, object.read(BOX_VALUE))))
}
