//! What the runtime asks of the crates above it. Each registers its implementation once, at boot.

use std::sync::OnceLock;

use crate::safepoint::Stopped;
use crate::{ClassRef, Handle, JavaResult, MethodRef, Thread};

/// Runs Java methods.
pub trait Executor: Sync {
    /// Calls `method` with one word for each argument, and returns the result's bits. References are full addresses,
    /// which must reach a frame before anything can collect. An exception is left in the thread.
    fn call(&self, thread: &mut Thread, method: MethodRef, arguments: &[u64]) -> u64;

    /// Gives each method of a class that is being linked its entries.
    fn link_methods(&self, class: ClassRef);

    /// Gives its entries to a method that the runtime made: an abstract one, or an `invokeBasic` or `linkTo*` for one
    /// erased descriptor. The `linkTo*` methods are static and their last parameter is the `MemberName`.
    fn link_polymorphic(&self, method: MethodRef);

    /// The method's [`NativeBinding`] has changed or gone: the next call must look at it again.
    fn unbind_native(&self, method: MethodRef);
}

/// A native method's C function.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct NativeBinding {
    pub address: usize,
    pub kind: NativeKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum NativeKind {
    /// Called in the native state.
    Jni,
    /// The VM's own function. It has the JNI signature, but is called with no change of state.
    Direct,
}

pub trait Natives: Sync {
    /// Finds a native method's function, or throws `UnsatisfiedLinkError`.
    fn look_up(&self, thread: &mut Thread, method: MethodRef) -> JavaResult<NativeBinding>;

    /// The address of the JNI function table.
    fn jni_functions(&self) -> usize;
}

/// Hears of the events that can make compiled code or cached metadata wrong.
pub trait Listener: Sync {
    /// `class` has entered the [hierarchy](crate::linking::hierarchy), and has no instance yet.
    fn class_linked(&self, _thread: &mut Thread, _class: ClassRef) {}

    /// The target of a mutable or volatile `CallSite` has just been stored.
    fn call_site_changed(&self, _thread: &mut Thread, _call_site: Handle) {}

    /// These classes are about to be freed. Their metadata is still readable, and `is_unloading` is true of each.
    fn classes_unloading(&self, _stopped: &Stopped, _classes: &[ClassRef]) {}
}

static EXECUTOR: OnceLock<&'static dyn Executor> = OnceLock::new();
static NATIVES: OnceLock<&'static dyn Natives> = OnceLock::new();
static LISTENERS: [OnceLock<&'static dyn Listener>; 8] = [const { OnceLock::new() }; 8];

pub fn set_executor(executor: &'static dyn Executor) {
    assert!(EXECUTOR.set(executor).is_ok(), "there is one executor");
}

pub fn set_natives(natives: &'static dyn Natives) {
    assert!(NATIVES.set(natives).is_ok(), "there is one provider of natives");
}

pub fn add_listener(listener: &'static dyn Listener) {
    assert!(LISTENERS.iter().any(|place| place.set(listener).is_ok()), "too many listeners");
}

#[inline]
pub(crate) fn executor() -> &'static dyn Executor {
    *EXECUTOR.get().expect("the executor is registered")
}

pub(crate) fn natives() -> &'static dyn Natives {
    *NATIVES.get().expect("the natives are registered")
}

pub fn listeners() -> impl Iterator<Item = &'static dyn Listener> {
    LISTENERS.iter().map_while(|place| place.get().copied())
}
