//! What the runtime asks of the crates above it. Each registers its implementation once, at boot.

use std::sync::OnceLock;

use crate::loading::define::Definition;
use crate::safepoint::Stopped;
use crate::{BodyRef, ClassRef, Handle, JavaResult, MethodRef, Thread, Value};

/// Runs Java methods.
pub trait Executor: Sync {
    /// Calls `method` and returns the result's bits, which for a reference are its full address. An
    /// exception is left in the thread.
    fn call(&self, thread: &mut Thread, method: MethodRef, arguments: &[Value]) -> u64;

    /// Gives each method of a class that is being linked its entries.
    fn link_methods(&self, class: ClassRef);

    /// Gives its entries to a method that the runtime made: an abstract one, or an `invokeBasic` or `linkTo*` for one
    /// erased descriptor. The `linkTo*` methods are static and their last parameter is the `MemberName`. The exception
    /// is `linkToNative`, which is no intrinsic but an ordinary native method.
    fn link_polymorphic(&self, method: MethodRef);

    /// Makes what the body needs to be interpreted, and returns that. It all lies in the class's arena, and holds no
    /// address outside the metadata.
    fn prepare(&self, body: BodyRef) -> &'static [u8];

    /// The classes of primitive arrays now exist. No method has run yet.
    fn note_primitive_arrays(&self);

    /// Gives a method that has lost its body the entries of one that has never run. The world is stopped.
    fn relink(&self, method: MethodRef);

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

    /// Loads an agent into the running VM, and returns what its `Agent_OnAttach` did.
    fn attach_agent(&self, thread: &mut Thread, library: &str, is_path: bool, options: &str) -> Result<i32, String>;
}

/// Hears of the events that can make compiled code or cached metadata wrong, and of full collections.
pub trait Listener: Sync {
    /// `class` has entered the [hierarchy](crate::linking::hierarchy), and has no instance yet.
    fn class_linked(&self, _thread: &mut Thread, _class: ClassRef) {}

    /// The target of a mutable or volatile `CallSite` has just been stored.
    fn call_site_changed(&self, _thread: &mut Thread, _call_site: Handle) {}

    /// These classes have new versions. Code that came from their old ones may only finish what it is running.
    fn classes_redefined(&self, _stopped: &Stopped, _classes: &[ClassRef]) {}

    /// These classes are about to be freed. Their metadata is still readable, and `is_unloading` is true of each.
    fn classes_unloading(&self, _stopped: &Stopped, _classes: &[ClassRef]) {}

    /// A full collection is about to run, on a heap that can be walked.
    fn full_collection_starting(&self, _stopped: &Stopped) {}

    fn full_collection_ended(&self, _stopped: &Stopped) {}
}

/// A class file that agents have changed.
pub struct Transformed {
    pub bytes: Vec<u8>,
    /// What a later retransformation starts from, if that is not `bytes`.
    pub retransformation_base: Option<Vec<u8>>,
}

/// What agents hear of. Each call may run Java code, and leaves no exception.
pub trait Agents: Sync {
    fn transform(&self, thread: &mut Thread, definition: &Definition<'_>) -> Option<Transformed>;

    fn class_loaded(&self, thread: &mut Thread, class: ClassRef, transformed: Option<Transformed>);

    fn class_prepared(&self, thread: &mut Thread, class: ClassRef);

    fn thread_started(&self, thread: &mut Thread);

    fn thread_ending(&self, thread: &mut Thread);

    /// An `OutOfMemoryError` with this message is about to be thrown.
    fn memory_exhausted(&self, thread: &mut Thread, message: &str);

    /// The world is stopped, so this runs no Java code.
    fn collection_starting(&self);
}

static AGENTS: OnceLock<&'static dyn Agents> = OnceLock::new();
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

pub fn natives() -> &'static dyn Natives {
    *NATIVES.get().expect("the natives are registered")
}

/// Called when the first agent appears.
pub fn set_agents(agents: &'static dyn Agents) {
    assert!(AGENTS.set(agents).is_ok(), "one object speaks for all agents");
}

#[inline]
pub(crate) fn agents() -> Option<&'static dyn Agents> {
    AGENTS.get().copied()
}

#[inline]
pub fn has_agents() -> bool {
    AGENTS.get().is_some()
}

pub fn listeners() -> impl Iterator<Item = &'static dyn Listener> {
    LISTENERS.iter().map_while(|place| place.get().copied())
}
