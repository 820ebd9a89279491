//! Arrays.

use std::ffi::c_void;
use std::ops::Range;

use jni_sys::{JNI_ABORT, JNI_COMMIT};
use merapi_layout::object::ARRAY_BASE_OFFSET;
use merapi_runtime::{ClassRef, Handle, JavaResult, Thread, exceptions, gc, linking, objects};

use super::{copy_out, hand_out, report};
use crate::entry::Unused;

const OUT_OF_BOUNDS: &str = "java/lang/ArrayIndexOutOfBoundsException";

fn checked_index(thread: &mut Thread, array: Handle, index: i32) -> JavaResult<usize> {
    let length = array.length();
    let valid = usize::try_from(index).ok().filter(|&index| index < length);
    valid.ok_or_else(|| exceptions::array_index(thread, index, length as i32))
}

#[inline]
fn checked_region(thread: &mut Thread, array: Handle, start: i32, count: i32) -> JavaResult<Range<usize>> {
    let (length, end) = (array.length(), i64::from(start) + i64::from(count));
    if count < 0 {
        return Err(exceptions::throw(thread, OUT_OF_BOUNDS, format!("Length {count} is negative")));
    }
    if start < 0 || end > length as i64 {
        let message = format!("Array region {start}..{end} out of bounds for length {length}");
        return Err(exceptions::throw(thread, OUT_OF_BOUNDS, message));
    }
    Ok(start as usize..end as usize)
}

#[cold]
fn store_error(array: ClassRef, index: usize, value: ClassRef) -> String {
    let inner_dimensions = std::iter::successors(array.component(), |class| class.component()).count() - 1;
    format!("type mismatch: can not store {} to {}[{index}]{}", *value, *array.element(), "[]".repeat(inner_dimensions))
}

entries! {
    pub fn length(_, array: Handle) -> i32 {
        array.length() as i32
    }

    pub fn new_of_references(thread, length: i32, component: ClassRef, initial: Option<Handle>) -> JavaResult<Handle> {
        let length = objects::checked_length(thread, length)?;
        linking::initialize(thread, component.element())?;
        let array = objects::new_array_of(thread, component, length)?;
        if initial.is_some() {
            (0..length).for_each(|index| array.set_element(index, initial));
        }
        Ok(array)
    }

    pub fn get_element(thread, array: Handle, index: i32) -> JavaResult<Option<Handle>> {
        let index = checked_index(thread, array, index)?;
        Ok(array.element(thread, index))
    }

    pub fn set_element(thread, array: Handle, index: i32, value: Option<Handle>) -> JavaResult<()> {
        let index = checked_index(thread, array, index)?;
        if let (Some(value), Some(component)) = (value, array.class().component())
            && !value.is_instance_of(component)
        {
            let message = store_error(array.class(), index, value.class());
            return Err(exceptions::throw(thread, "java/lang/ArrayStoreException", message));
        }
        array.set_element(index, value);
        Ok(())
    }

    pub fn new<T>(thread, length: i32) -> JavaResult<Handle> {
        let length = objects::checked_length(thread, length)?;
        objects::new_primitive_array(thread, T::KIND, length)
    }

    pub fn get_elements<T>(thread, array: Handle, is_copy: *mut u8) -> JavaResult<*mut T> {
        let copy = copy_out(array.get(thread).elements::<T>().iter().copied());
        hand_out(thread, copy, is_copy)
    }

    pub fn release_elements<T>(thread, array: Handle, copy: *mut T, mode: i32) {
        if mode != JNI_ABORT && !copy.is_null() {
            // SAFETY: `get_elements` made the copy, of this array.
            array.get(thread).write_elements(0, unsafe { std::slice::from_raw_parts(copy, array.length()) });
        }
        if mode != JNI_COMMIT {
            // SAFETY: as above.
            unsafe { libc::free(copy.cast()) }
        }
    }

    pub fn get_region<T>(thread, array: Handle, start: i32, count: i32, buffer: *mut T) -> JavaResult<()> {
        let region = checked_region(thread, array, start, count)?;
        // SAFETY: the region is within the array, and JNI requires a buffer as long.
        unsafe { copy_bytes(elements(array).cast::<T>().add(region.start), buffer, region.len()) };
        Ok(())
    }

    pub fn set_region<T>(thread, array: Handle, start: i32, count: i32, buffer: *const T) -> JavaResult<()> {
        let region = checked_region(thread, array, start, count)?;
        // SAFETY: the region is within the array, and JNI requires a buffer as long.
        unsafe { copy_bytes(buffer, elements(array).cast::<T>().add(region.start), region.len()) };
        Ok(())
    }

    pub fn enter_critical(thread, array: Handle, is_copy: *mut u8) -> *mut c_void {
        gc::enter_critical(thread);
        report(is_copy, 0);
        elements(array)
    }

    pub fn exit_critical(thread, _array: Unused) {
        gc::exit_critical(thread);
    }
}

#[inline]
pub(crate) fn elements(array: Handle) -> *mut c_void {
    (array.raw().address() + ARRAY_BASE_OFFSET as usize) as *mut c_void
}

/// Native buffers need not be aligned.
///
/// # Safety
/// Both pointers start `count` values.
#[inline]
unsafe fn copy_bytes<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::copy(from.cast::<u8>(), to.cast::<u8>(), count * size_of::<T>()) }
}
