//! Local, global and weak references, and the monitors of their objects.

use std::cell::RefCell;

use jni_sys::{JNI_ENOMEM, JNI_ERR, JNI_OK, jobjectRefType};
use merapi_classfile::Kind;
use merapi_heap::roots::{self, Owner};
use merapi_layout::address_map::ROOT_TABLE;
use merapi_layout::meta::{AtomicMeta, Meta};
use merapi_layout::object::{ObjectRef, RootCell};
use merapi_runtime::{Handle, JavaResult, Thread, exceptions, gc, monitor, objects};

use crate::entry::{Env, JniRef};

const WORD: usize = size_of::<usize>();
/// Once a thread's handles take this much room, deleted ones are reused even when they are not the newest.
const CROWDED: usize = 4096 * WORD;
/// As on HotSpot.
const MAX_LOCAL_CAPACITY: i32 = 1 << 16;

/// An object that no program can reach. A handle to it starts each frame that `PushLocalFrame` makes.
static FRAME_MARK: AtomicMeta<RootCell> = AtomicMeta::none();

thread_local! {
    /// Handles that were deleted. Each may since have been popped or used again.
    static HOLES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn is_crowded(thread: &Thread) -> bool {
    thread.head.handle_top.get() > thread.first_handle() + CROWDED
}

/// A local reference to hand to native code.
#[inline]
pub(crate) fn new_local(thread: &Thread, object: ObjectRef) -> JniRef {
    if is_crowded(thread)
        && let Some(reused) = fill_hole(thread, object)
    {
        return reused;
    }
    JniRef::local(Some(thread.handle_raw(object)))
}

#[cold]
fn fill_hole(thread: &Thread, object: ObjectRef) -> Option<JniRef> {
    let handles = thread.first_handle()..thread.head.handle_top.get();
    // SAFETY: the word is among the thread's handles.
    let is_free = |&slot: &usize| handles.contains(&slot) && unsafe { *(slot as *const usize) } == 0;
    let slot = HOLES.with_borrow_mut(|holes| std::iter::from_fn(|| holes.pop()).find(is_free))?;
    // SAFETY: as above.
    unsafe { *(slot as *mut ObjectRef) = object };
    Some(JniRef(slot))
}

/// The wrapper of a synchronized native method finds what to unlock in one of the method's arguments.
fn may_unlock_later(thread: &Thread, local: JniRef) -> bool {
    // SAFETY: the word is among the thread's handles.
    let address = unsafe { *(local.0 as *const usize) };
    thread.locked_objects().any(|locked| locked.address() == address)
        && thread.find_activation(|activation| Some(activation.method.access().is_synchronized())) == Some(true)
}

fn new_root(thread: &mut Thread, object: Option<Handle>, owner: Owner, kind: usize) -> JavaResult<JniRef> {
    let Some(object) = object else { return Ok(JniRef::NULL) };
    let slot = gc::with_room_for_root(thread, |_| roots::try_add(owner, Some(object.raw())));
    let slot = slot.ok_or_else(|| exceptions::out_of_memory(thread, "Too many JNI global references"))?;
    Ok(JniRef(slot.address() as usize | kind))
}

fn frame_mark(thread: &mut Thread) -> JavaResult<ObjectRef> {
    let slot = match FRAME_MARK.load() {
        Some(slot) => slot,
        None => {
            let mark = thread.scope(|thread| objects::new_primitive_array(thread, Kind::Byte, 0).map(Handle::raw))?;
            FRAME_MARK.publish(roots::add(Owner::Strong, Some(mark)))
        }
    };
    Ok(slot.object().expect("the root is strong"))
}

pub extern "C" fn ensure_capacity(_: Env, capacity: i32) -> i32 {
    if (0..=MAX_LOCAL_CAPACITY).contains(&capacity) { JNI_OK } else { JNI_ERR }
}

// The three functions that move the top of the handle stack cannot run in an entry's scope, which restores it.

pub unsafe extern "C" fn push_frame(env: Env, capacity: i32) -> i32 {
    let push =
        |thread: &mut Thread| frame_mark(thread).map(|mark| thread.handle_raw(mark)).map_or(JNI_ENOMEM, |_| JNI_OK);
    match ensure_capacity(env, capacity) {
        // SAFETY: the caller passes its own thread.
        JNI_OK => unsafe { (*env).enter_vm(push) },
        error => error,
    }
}

pub unsafe extern "C" fn pop_frame(env: Env, result: JniRef) -> JniRef {
    // SAFETY: the caller passes its own thread and a valid reference, and only the thread's handles are read.
    unsafe {
        (*env).enter_vm(|thread| {
            let result = thread.scope(|thread| result.resolve(thread).map(Handle::raw));
            let mut slots = (thread.first_handle()..thread.head.handle_top.get()).step_by(WORD).rev();
            if let Some(mark) = FRAME_MARK.load().and_then(|slot| slot.object())
                && let Some(start) = slots.find(|&slot| *(slot as *const usize) == mark.address())
            {
                thread.head.handle_top.set(start);
            }
            result.map_or(JniRef::NULL, |object| new_local(thread, object))
        })
    }
}

pub unsafe extern "C" fn delete_local(env: Env, reference: JniRef) {
    let delete = |thread: &mut Thread| {
        let (slot, top) = (reference.0, thread.head.handle_top.get());
        if !(thread.first_handle()..top).contains(&slot) || may_unlock_later(thread, reference) {
            return;
        }
        // SAFETY: the word is among the thread's handles.
        unsafe { *(slot as *mut usize) = 0 };
        if slot + WORD == top {
            thread.head.handle_top.set(slot);
        } else if is_crowded(thread) {
            HOLES.with_borrow_mut(|holes| {
                // The list cannot outgrow the handles, however many frames leave entries behind.
                holes.truncate((top - thread.first_handle()) / WORD);
                holes.push(slot);
            });
        }
    };
    // SAFETY: the caller passes its own thread.
    unsafe { (*env).enter_vm(delete) }
}

entries! {
    pub fn copy_local(_, object: Option<Handle>) -> Option<Handle> {
        object
    }

    pub fn new_global(thread, object: Option<Handle>) -> JavaResult<JniRef> {
        new_root(thread, object, Owner::Strong, JniRef::GLOBAL)
    }

    pub fn new_weak(thread, object: Option<Handle>) -> JavaResult<JniRef> {
        new_root(thread, object, Owner::Weak, JniRef::WEAK)
    }

    pub fn delete_root(_, reference: JniRef) {
        if reference.kind() != JniRef::LOCAL && ROOT_TABLE.contains(reference.slot()) {
            // SAFETY: every word of the root table is a cell.
            roots::free(unsafe { Meta::from_address(reference.slot() as u32).unwrap_unchecked() });
        }
    }

    pub fn is_same(_, one: Option<Handle>, other: Option<Handle>) -> bool {
        one.map(Handle::raw) == other.map(Handle::raw)
    }

    pub fn kind(thread, reference: JniRef) -> i32 {
        let is_local = (thread.first_handle()..thread.head.handle_top.get()).contains(&reference.slot());
        (match reference.kind() {
            JniRef::LOCAL if is_local => jobjectRefType::JNILocalRefType,
            JniRef::GLOBAL if ROOT_TABLE.contains(reference.slot()) => jobjectRefType::JNIGlobalRefType,
            JniRef::WEAK if ROOT_TABLE.contains(reference.slot()) => jobjectRefType::JNIWeakGlobalRefType,
            _ => jobjectRefType::JNIInvalidRefType,
        }) as i32
    }

    pub fn enter_monitor(thread, object: Option<Handle>) -> i32 {
        let object = object.ok_or_else(|| exceptions::null_pointer(thread));
        super::status(object.map(|object| monitor::enter(thread, object)))
    }

    pub fn exit_monitor(thread, object: Option<Handle>) -> i32 {
        let object = object.ok_or_else(|| exceptions::null_pointer(thread));
        super::status(object.and_then(|object| monitor::exit(thread, object)))
    }
}
