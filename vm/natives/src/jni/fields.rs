//! Reading and writing fields. A `jfieldID` is the address of the field's metadata.

use std::sync::atomic::{Ordering, fence};

use merapi_runtime::{FieldRef, Handle, Offset, Primitive, Reference, Thread};

use crate::entry::Unused;

#[inline]
fn offset<T>(field: FieldRef) -> Offset<T> {
    // SAFETY: JNI requires the accessor of the field's type, on an object that has the field.
    unsafe { Offset::new(field.offset()) }
}

#[inline]
fn statics(thread: &Thread, field: FieldRef) -> Handle {
    field.class().mirror(thread)
}

#[inline]
fn publish(field: FieldRef) {
    if field.access().is_volatile() {
        fence(Ordering::SeqCst);
    }
}

#[inline]
fn write<T: Primitive>(holder: Handle, field: FieldRef, value: T) {
    holder.write(offset(field), value);
    publish(field);
}

fn write_reference(holder: Handle, field: FieldRef, value: Option<Handle>) {
    holder.set_reference(offset::<Reference>(field), value);
    publish(field);
}

entries! {
    pub fn get<T>(_, object: Handle, field: FieldRef) -> T {
        object.read(offset::<T>(field))
    }

    pub fn set<T>(_, object: Handle, field: FieldRef, value: T) {
        write(object, field, value);
    }

    pub fn set_boolean(_, object: Handle, field: FieldRef, value: u8) {
        write(object, field, value & 1);
    }

    pub fn get_reference(thread, object: Handle, field: FieldRef) -> Option<Handle> {
        object.reference(thread, offset::<Reference>(field))
    }

    pub fn set_reference(_, object: Handle, field: FieldRef, value: Option<Handle>) {
        write_reference(object, field, value);
    }

    pub fn get_static<T>(thread, _class: Unused, field: FieldRef) -> T {
        statics(thread, field).read(offset::<T>(field))
    }

    pub fn set_static<T>(thread, _class: Unused, field: FieldRef, value: T) {
        write(statics(thread, field), field, value);
    }

    pub fn set_static_boolean(thread, _class: Unused, field: FieldRef, value: u8) {
        write(statics(thread, field), field, value & 1);
    }

    pub fn get_static_reference(thread, _class: Unused, field: FieldRef) -> Option<Handle> {
        statics(thread, field).reference(thread, offset::<Reference>(field))
    }

    pub fn set_static_reference(thread, _class: Unused, field: FieldRef, value: Option<Handle>) {
        write_reference(statics(thread, field), field, value);
    }
}
