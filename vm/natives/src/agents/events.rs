//! Which events each agent wants, and calling it for them.

use std::ffi::{CString, c_char, c_void};

use merapi_runtime::gc::statistics;
use merapi_runtime::hooks::{self, Agents, Transformed};
use merapi_runtime::loading::define::Definition;
use merapi_runtime::{ClassRef, Handle, JavaThread, Thread, exceptions};
use rustc_hash::FxHashMap;

use super::environment::{Capabilities, Environment, Phase, environments, phase, require_on_load_or_live};
use super::interface::{Error, Outcome, Parameter, ThreadObject, in_vm, require};
use super::threads::alive;
use super::{breakpoints, instrumentation, tags};
use crate::entry::{Env, JniRef};

const FIRST_EVENT: i32 = 50;
const EVENT_COUNT: usize = 39;

/// The flags of `ResourceExhausted`.
const WILL_THROW: i32 = 1;
const JAVA_HEAP: i32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ThreadStart = 52,
    ThreadEnd = 53,
    ClassFileLoad = 54,
    ClassLoad = 55,
    ClassPrepare = 56,
    VmStart = 57,
    Exception = 58,
    ExceptionCatch = 59,
    SingleStep = 60,
    FramePop = 61,
    Breakpoint = 62,
    FieldAccess = 63,
    FieldModification = 64,
    MethodEntry = 65,
    MethodExit = 66,
    ResourceExhausted = 80,
    CollectionStart = 81,
    CollectionFinish = 82,
    ObjectFree = 83,
}

pub struct Subscriptions {
    callbacks: [usize; EVENT_COUNT],
    /// A bit for each event, by the address of a thread or by zero for all.
    enabled: FxHashMap<usize, u64>,
}

impl Default for Subscriptions {
    fn default() -> Self {
        Self { callbacks: [0; EVENT_COUNT], enabled: FxHashMap::default() }
    }
}

/// Each agent that wants `event` on the thread at this address, with its callback.
pub fn subscribers(event: Event, thread: usize) -> Vec<(&'static Environment, usize)> {
    if !matches!(phase(), Phase::Start | Phase::Live) {
        return Vec::new();
    }
    let index = (event as i32 - FIRST_EVENT) as usize;
    let callback_of = |environment: &Environment| {
        let Subscriptions { callbacks, enabled } = &*environment.subscriptions.lock();
        let is_enabled = [0, thread].iter().any(|key| enabled.get(key).is_some_and(|events| events >> index & 1 != 0));
        Some(callbacks[index]).filter(|&callback| is_enabled && callback != 0)
    };
    environments().into_iter().filter_map(|environment| Some((environment, callback_of(environment)?))).collect()
}

/// Whether any agent has enabled one of these on any thread.
pub fn is_any_enabled(events: &[Event]) -> bool {
    let wanted = events.iter().fold(0, |bits, &event| bits | 1 << (event as i32 - FIRST_EVENT));
    environments().iter().any(|it| it.subscriptions.lock().enabled.values().any(|events| events & wanted != 0))
}

/// Hides the pending exception from `work`, and drops any that `work` leaves.
pub fn without_exceptions<R>(thread: &mut Thread, work: impl FnOnce(&mut Thread) -> R) -> R {
    let pending = thread.take_exception();
    let result = work(thread);
    thread.take_exception();
    let _still_thrown = pending.map(|exception| thread.throw(exception));
    result
}

/// Runs an agent's code as a native method would be run. `call` is given the `JNIEnv*` and a local reference for each
/// of `objects`, which the agent may delete.
pub fn call_agent<const N: usize>(
    thread: &mut Thread,
    objects: [Option<Handle>; N],
    call: impl FnOnce(Env, [JniRef; N]),
) {
    thread.scope(|thread| {
        let references = objects.map(|object| JniRef::local(object.map(|object| thread.handle_raw(object.raw()))));
        let env = thread.shared();
        without_exceptions(thread, |thread| thread.in_native(|| call(env, references)));
        thread.pause_while_suspended();
    });
}

/// Posts an event whose callback takes the current thread, or it and a class, or neither.
fn post(thread: &mut Thread, event: Event, class: Option<ClassRef>) {
    type Callback = unsafe extern "C" fn(&Environment, Env, JniRef, JniRef);
    for (environment, callback) in subscribers(event, thread.address()) {
        thread.scope(|thread| {
            let objects = [thread.object(), class.map(|class| class.mirror(thread))];
            // SAFETY: the callback takes a prefix of these arguments, and the C convention lets it ignore the rest.
            call_agent(thread, objects, |env, [own, class]| unsafe {
                std::mem::transmute::<usize, Callback>(callback)(environment, env, own, class);
            });
        });
    }
}

fn post_while_stopped(event: Event) {
    for (environment, callback) in subscribers(event, 0) {
        // SAFETY: JVMTI gives the callback this signature, and forbids it to enter the VM.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(&Environment)>(callback)(environment) };
    }
}

pub fn vm_started(thread: &mut Thread) {
    post(thread, Event::VmStart, None);
}

pub fn vm_initialized(thread: &mut Thread) {
    breakpoints::follow_subscriptions(thread);
    post(thread, Event::VmInit, None);
    post(thread, Event::ThreadStart, None);
}

/// For a thread that `Thread.start` did not start.
pub fn thread_attached(thread: &mut Thread) {
    post(thread, Event::ThreadStart, None);
}

pub fn vm_dying(thread: &mut Thread) {
    post(thread, Event::VmDeath, None);
}

struct Hooks;

pub fn install_hooks() {
    hooks::set_agents(&Hooks);
    hooks::add_listener(&instrumentation::Unloading);
    hooks::add_listener(&breakpoints::Obsolescence);
    statistics::observe(|_| tags::sweep());
    statistics::observe(|_| post_while_stopped(Event::CollectionFinish));
}

impl Agents for Hooks {
    fn transform(&self, thread: &mut Thread, definition: &Definition<'_>) -> Option<Transformed> {
        instrumentation::transform_new(thread, definition)
    }

    fn class_loaded(&self, thread: &mut Thread, class: ClassRef, transformed: Option<Transformed>) {
        transformed.inspect(|transformed| instrumentation::note_transformed(thread, class, transformed));
        post(thread, Event::ClassLoad, Some(class));
    }

    fn class_prepared(&self, thread: &mut Thread, class: ClassRef) {
        if !class.is_array() && !class.is_primitive() {
            post(thread, Event::ClassPrepare, Some(class));
        }
    }

    fn thread_started(&self, thread: &mut Thread) {
        post(thread, Event::ThreadStart, None);
    }

    fn thread_ending(&self, thread: &mut Thread) {
        post(thread, Event::ThreadEnd, None);
        // A later thread will have the same address.
        for environment in environments() {
            environment.thread_storage.lock().remove(&thread.address());
            environment.subscriptions.lock().enabled.remove(&thread.address());
        }
        breakpoints::forget_frame_pops(thread.address());
        breakpoints::follow_subscriptions(thread);
    }

    fn memory_exhausted(&self, thread: &mut Thread, message: &str) {
        type Callback = unsafe extern "C" fn(&Environment, Env, i32, *const c_void, *const c_char);
        let flags = WILL_THROW | if message == exceptions::HEAP_SPACE { JAVA_HEAP } else { 0 };
        let description = CString::new(message).unwrap_or_default();
        for (environment, callback) in subscribers(Event::ResourceExhausted, thread.address()) {
            // SAFETY: JVMTI gives the callback this signature.
            call_agent(thread, [], |env, []| unsafe {
                std::mem::transmute::<usize, Callback>(callback)(
                    environment,
                    env,
                    flags,
                    std::ptr::null(),
                    description.as_ptr(),
                );
            });
        }
    }

    fn collection_starting(&self) {
        post_while_stopped(Event::CollectionStart);
    }
}

fn check_event(environment: &Environment, event: i32, is_enabling: bool) -> Outcome {
    const DYNAMIC_CODE_GENERATED: i32 = 70;
    const DATA_DUMP_REQUEST: i32 = 71;
    match event {
        72 | 77..=79 | 85 | ..FIRST_EVENT | 89.. => Err(Error::INVALID_EVENT_TYPE),
        _ if !is_enabling || event <= Event::VmStart as i32 || event == Event::ResourceExhausted as i32 => Ok(()),
        DYNAMIC_CODE_GENERATED | DATA_DUMP_REQUEST => Err(Error::NOT_AVAILABLE),
        58 | 59 => environment.require(Capabilities::EXCEPTION_EVENTS),
        60 => environment.require(Capabilities::STEP_EVENTS),
        61 => environment.require(Capabilities::FRAME_POP_EVENTS),
        62 => environment.require(Capabilities::BREAKPOINT_EVENTS),
        63 => environment.require(Capabilities::FIELD_READ_EVENTS),
        64 => environment.require(Capabilities::FIELD_WRITE_EVENTS),
        65 => environment.require(Capabilities::METHOD_ENTRY_EVENTS),
        66 => environment.require(Capabilities::METHOD_EXIT_EVENTS),
        73..=76 => environment.require(Capabilities::MONITOR_EVENTS).and(Err(Error::NOT_AVAILABLE)),
        83 => environment.require(Capabilities::OBJECT_FREE_EVENTS),
        // Agents see only carrier threads.
        87 | 88 => environment.require(Capabilities::VIRTUAL_THREADS),
        81 | 82 => environment.require(Capabilities::COLLECTION_EVENTS),
        _ => Err(Error::MUST_POSSESS_CAPABILITY),
    }
}

functions! {
    122 SetEventCallbacks => |own, _, given: *const usize, size: i32| {
        require_on_load_or_live()?;
        let count = usize::try_from(size).map_err(|_| Error::ILLEGAL_ARGUMENT)? / size_of::<usize>();
        // SAFETY: the agent passes that many callbacks, or null for none.
        let callback = |index| if index < count && !given.is_null() { unsafe { *given.add(index) } } else { 0 };
        own.subscriptions.lock().callbacks = std::array::from_fn(callback);
        Ok(())
    }
    2 SetEventNotificationMode => |own, _, mode: i32, event: i32, only_on: JniRef| {
        require_on_load_or_live()?;
        require(matches!(mode, 0 | 1), Error::ILLEGAL_ARGUMENT)?;
        check_event(own, event, mode == 1)?;
        let set = |thread| {
            let (enabled, bit) = (&mut own.subscriptions.lock().enabled, event - FIRST_EVENT);
            let events = enabled.entry(thread).or_default();
            *events = *events & !(1 << bit) | (mode as u64) << bit;
            Ok(())
        };
        let is_for_debugger = breakpoints::EVENTS.iter().any(|&it| it as i32 == event);
        if only_on == JniRef::NULL && (!is_for_debugger || phase() == Phase::OnLoad) {
            return set(0);
        }
        in_vm(|thread, _| {
            // SAFETY: JVMTI requires a valid reference.
            let subject = (only_on != JniRef::NULL).then(|| unsafe { ThreadObject::decode(only_on, thread) }).transpose()?;
            set(subject.as_ref().map(alive).transpose()?.map_or(0, JavaThread::address))?;
            breakpoints::follow_subscriptions(thread);
            Ok(())
        })
    }
}
