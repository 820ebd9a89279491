//! Single loads, stores and exchanges, at an offset in an object or at an address.

use std::sync::atomic::{AtomicI32, AtomicI64, Ordering, fence};

use merapi_heap::barrier::Field;
use merapi_runtime::{Handle, Thread};

use crate::entry::Unused;

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Valid until the next safepoint.
#[inline]
pub(super) fn address<T>(base: Option<Handle>, offset: usize) -> *mut T {
    base.map_or(0, |base| base.raw().address()).wrapping_add(offset) as *mut T
}

/// On x86-64 this is also a volatile load.
#[inline]
fn load<T: Copy>(base: Option<Handle>, offset: usize) -> T {
    // SAFETY: whoever calls `Unsafe` answers for the address.
    unsafe { address::<Unaligned<T>>(base, offset).read_volatile() }.0
}

#[inline]
fn store<T: Copy>(base: Option<Handle>, offset: usize, value: T) {
    // SAFETY: whoever calls `Unsafe` answers for the address.
    unsafe { address::<Unaligned<T>>(base, offset).write_volatile(Unaligned(value)) }
}

#[inline]
fn field(base: Handle, offset: usize) -> Field {
    // SAFETY: whoever calls `Unsafe` answers for there being a reference.
    unsafe { Field::new(base.raw(), offset) }
}

#[inline]
fn exchange_reference(
    thread: &Thread,
    base: Handle,
    offset: usize,
    expected: Option<Handle>,
    value: Option<Handle>,
) -> Option<Handle> {
    let previous = field(base, offset).compare_exchange(expected.map(Handle::raw), value.map(Handle::raw));
    previous.map(|object| thread.handle_raw(object))
}

macro_rules! exchanges {
    ($($type:ty, $atomic:ty, $exchange:ident, $set:ident;)*) => {$(
        entries! {
            pub fn $exchange(_, _this: Unused, base: Option<Handle>, offset: usize, expected: $type, value: $type) -> $type {
                // SAFETY: whoever calls `Unsafe` answers for the address.
                let place = unsafe { <$atomic>::from_ptr(address(base, offset)) };
                let (Ok(previous) | Err(previous)) = place.compare_exchange(expected, value, Ordering::SeqCst, Ordering::SeqCst);
                previous
            }

            pub fn $set(_, _this: Unused, base: Option<Handle>, offset: usize, expected: $type, value: $type) -> bool {
                // SAFETY: whoever calls `Unsafe` answers for the address.
                let place = unsafe { <$atomic>::from_ptr(address(base, offset)) };
                place.compare_exchange(expected, value, Ordering::SeqCst, Ordering::SeqCst).is_ok()
            }
        }
    )*};
}

exchanges! {
    i32, AtomicI32, exchange_int_if, set_int_if;
    i64, AtomicI64, exchange_long_if, set_long_if;
}

entries! {
    pub fn get<T>(_, _this: Unused, base: Option<Handle>, offset: usize) -> T {
        load(base, offset)
    }

    pub fn get_boolean(_, _this: Unused, base: Option<Handle>, offset: usize) -> bool {
        load::<u8>(base, offset) != 0
    }

    pub fn put<T>(_, _this: Unused, base: Option<Handle>, offset: usize, value: T) {
        store(base, offset, value);
    }

    pub fn put_volatile<T>(_, _this: Unused, base: Option<Handle>, offset: usize, value: T) {
        store(base, offset, value);
        fence(Ordering::SeqCst);
    }

    pub fn get_reference(thread, _this: Unused, base: Handle, offset: usize) -> Option<Handle> {
        field(base, offset).load(Ordering::Acquire).map(|object| thread.handle_raw(object))
    }

    pub fn put_reference(_, _this: Unused, base: Handle, offset: usize, value: Option<Handle>) {
        field(base, offset).store(value.map(Handle::raw), Ordering::Release);
    }

    pub fn put_volatile_reference(_, _this: Unused, base: Handle, offset: usize, value: Option<Handle>) {
        field(base, offset).swap(value.map(Handle::raw));
    }

    pub fn exchange_reference_if(
        thread, _this: Unused, base: Handle, offset: usize, expected: Option<Handle>, value: Option<Handle>,
    ) -> Option<Handle> {
        exchange_reference(thread, base, offset, expected, value)
    }

    pub fn set_reference_if(
        thread, _this: Unused, base: Handle, offset: usize, expected: Option<Handle>, value: Option<Handle>,
    ) -> bool {
        exchange_reference(thread, base, offset, expected, value).map(Handle::raw) == expected.map(Handle::raw)
    }

    pub fn get_uncompressed(thread, _this: Unused, address: usize) -> Option<Handle> {
        // SAFETY: whoever calls `Unsafe` answers for there being an object's full address.
        unsafe { thread.handle_address(load(None, address)) }
    }
}

pub extern "C" fn light_fence() {
    fence(Ordering::AcqRel);
}

pub extern "C" fn full_fence() {
    fence(Ordering::SeqCst);
}
