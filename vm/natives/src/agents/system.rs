//! What agents ask of the process: memory, system properties, time and collections.

use std::ffi::{OsStr, OsString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use merapi_flags::log;
use merapi_runtime::gc::{self, Cause};
use merapi_runtime::{Handle, objects, options};
use parking_lot::Mutex;

use super::environment::{Environment, Phase, phase};
use super::interface::{Error, Out, Outcome, allocate, c_string, hand_over, require, text};

/// A `jlocation` is a bytecode index.
const BYTECODE_INDICES: i32 = 1;

/// What agents set before the library started.
static SET_PROPERTIES: Mutex<Vec<(OsString, OsString)>> = Mutex::new(Vec::new());

/// The system properties that the library starts with.
pub(crate) fn properties() -> Vec<(OsString, OsString)> {
    let set = SET_PROPERTIES.lock();
    let unchanged = options().properties.iter().filter(|(key, _)| !set.iter().any(|(other, _)| other == key));
    unchanged.chain(&*set).cloned().collect()
}

pub fn property(key: &OsStr) -> Option<OsString> {
    properties().into_iter().find(|(other, _)| other == key).map(|(_, value)| value)
}

pub fn set_property(key: &OsStr, value: OsString) {
    let mut set = SET_PROPERTIES.lock();
    set.retain(|(other, _)| other != key);
    set.push((key.to_owned(), value));
}

/// # Safety
/// As for [`text`].
unsafe fn os_text<'a>(start: *const c_char) -> Outcome<&'a OsStr> {
    // SAFETY: the caller's contract.
    unsafe { text(start) }.map(|text| OsStr::from_bytes(text.to_bytes()))
}

functions! {
    46 Allocate => |_, _, size: i64, block: Out<*mut u8>| {
        block.place()?;
        let size = usize::try_from(size).map_err(|_| Error::ILLEGAL_ARGUMENT)?;
        block.set(if size == 0 { std::ptr::null_mut() } else { allocate(size)? })
    }
    47 Deallocate => |_, _, block: *mut c_void| {
        // SAFETY: JVMTI requires null or a block from `allocate`.
        unsafe { libc::free(block) };
        Ok(())
    }
    128 GetErrorName => |_, _, error: u32, name: Out<*mut c_char>| {
        name.set(c_string(format!("JVMTI_ERROR_{}", Error(error).name().ok_or(Error::ILLEGAL_ARGUMENT)?).as_bytes())?)
    }
    129 GetJLocationFormat => |_, _, format: Out<i32>| { format.set(BYTECODE_INDICES) }
    124 GetExtensionFunctions => |_, _, count: Out<i32>, list: Out<*mut usize>| { hand_over(&[], count, list) }
    125 GetExtensionEvents => |_, _, count: Out<i32>, list: Out<*mut usize>| { hand_over(&[], count, list) }
    126 SetExtensionEventCallback => |_, _| { Err(Error::ILLEGAL_ARGUMENT) }
    130 GetSystemProperties => |_, _, count: Out<i32>, keys: Out<*mut *mut c_char>| {
        let copies = properties().iter().map(|(key, _)| c_string(key.as_bytes())).collect::<Outcome<Vec<_>>>()?;
        hand_over(&copies, count, keys)
    }
    131 GetSystemProperty => |_, _, key: *const c_char, value: Out<*mut c_char>| {
        // SAFETY: JVMTI requires a C string.
        value.set(c_string(property(unsafe { os_text(key) }?).ok_or(Error::NOT_AVAILABLE)?.as_bytes())?)
    }
    132 SetSystemProperty => |_, _, key: *const c_char, value: *const c_char| {
        require(phase() == Phase::OnLoad, Error::WRONG_PHASE)?;
        // SAFETY: JVMTI requires C strings. A null value only asks whether the property could be set.
        let (key, value) = unsafe { (os_text(key)?, os_text(value)) };
        property(key).ok_or(Error::NOT_AVAILABLE)?;
        value.into_iter().for_each(|value| set_property(key, value.to_owned()));
        Ok(())
    }
    139 GetTime => |_, _, nanoseconds: Out<i64>| { nanoseconds.set(log::uptime().as_nanos() as i64) }
    144 GetAvailableProcessors => |_, _, count: Out<i32>| { count.set(options().processors as i32) }
    108 ForceGarbageCollection => |_, (thread, _)| {
        gc::collect(thread, Cause::Agent);
        Ok(())
    }
    58 GetObjectHashCode => |_, (thread, _), object: Handle, hash: Out<i32>| { hash.set(objects::identity_hash(thread, object)) }
    154 GetObjectSize => |_, (_, _), object: Handle, size: Out<i64>| { size.set(objects::size_of(object) as i64) }
}
