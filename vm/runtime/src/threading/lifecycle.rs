//! Starting, attaching and ending threads.

use std::io;
use std::sync::atomic::Ordering;

use merapi_flags::{flag, log};
use parking_lot::{Condvar, Mutex};

use super::fields;
use super::thread::CURRENT;
use super::waiting::Status;
use crate::invoke::{self, Value};
use crate::{Handle, JavaResult, JavaThread, Thread, exceptions, gc, hooks, known, monitor, objects, strings};

/// What native code, the runtime and deoptimisation may use below the last Java frame. It is added to `-Xss`.
pub const SHADOW_ZONE: usize = 128 << 10;
/// The most that `-Xss` gives. The first thread of a program that embeds the VM may have a stack without limit.
const LARGEST_STACK_SIZE: usize = 1 << 30;
const DEFAULT_STACK_SIZE: usize = 1 << 20;
const SMALLEST_STACK_SIZE: usize = 64 << 10;
const NORMAL_PRIORITY: i32 = 5;
const SERVICE_PRIORITY: i32 = 9;

/// Counts of threads that have a `java.lang.Thread`.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub live: usize,
    pub daemons: usize,
    pub peak: usize,
    pub started: u64,
}

struct Registry {
    attached: Vec<&'static JavaThread>,
    spare: Vec<&'static JavaThread>,
    registered: u32,
    allocated_by_ended: u64,
    counts: Counts,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    attached: Vec::new(),
    spare: Vec::new(),
    registered: 0,
    allocated_by_ended: 0,
    counts: Counts { live: 0, daemons: 0, peak: 0, started: 0 },
});
static THREAD_ENDED: Condvar = Condvar::new();

/// Every attached thread. Only at a safepoint does the list stay true.
pub fn all_threads() -> Vec<&'static JavaThread> {
    REGISTRY.lock().attached.clone()
}

/// The `java.lang.Thread` of every live thread.
pub fn all_objects(thread: &Thread) -> Vec<Handle> {
    let registry = REGISTRY.lock();
    let objects = registry.attached.iter().filter_map(|other| Some(thread.handle_raw(other.raw_object()?)));
    objects.filter(|&object| of(object).is_some()).collect()
}

pub fn counts() -> Counts {
    REGISTRY.lock().counts
}

/// The bytes that all threads have allocated, the ended ones too.
pub fn total_allocated_bytes(thread: &Thread) -> u64 {
    let registry = REGISTRY.lock();
    registry.allocated_by_ended + registry.attached.iter().map(|other| gc::allocated_bytes(thread, other)).sum::<u64>()
}

pub fn reset_peak() {
    let counts = &mut REGISTRY.lock().counts;
    counts.peak = counts.live;
}

/// The thread behind a `java.lang.Thread` that is alive.
#[inline]
pub fn of(object: Handle) -> Option<&'static JavaThread> {
    // SAFETY: only this module writes the field, and threads are never freed.
    unsafe { (object.read(&known::THREAD_EETOP) as *const JavaThread).as_ref() }
}

fn register(stack_size: usize) -> io::Result<&'static JavaThread> {
    let mut registry = REGISTRY.lock();
    let spare = registry.spare.iter().rposition(|it| it.suits(stack_size)).map(|index| registry.spare.remove(index));
    drop(registry);
    Ok(enlist(match spare {
        Some(thread) => thread,
        None => Box::leak(Box::new(JavaThread::new(stack_size)?)),
    }))
}

fn enlist(thread: &'static JavaThread) -> &'static JavaThread {
    thread.reset();
    thread.head.jni_functions.set(hooks::natives().jni_functions());
    let mut registry = REGISTRY.lock();
    registry.registered = registry.registered.wrapping_add(1);
    thread.hash_seed.set(registry.registered.wrapping_mul(0x9e37_79b9) | 1);
    registry.attached.push(thread);
    thread
}

/// The caller is running, so no safepoint is looking at `thread`.
fn unregister(thread: &'static JavaThread) {
    let mut registry = REGISTRY.lock();
    registry.attached.retain(|other| other.address() != thread.address());
    registry.allocated_by_ended += thread.head.allocation.taken.load(Ordering::Relaxed);
    thread.reset();
    registry.spare.push(thread);
    THREAD_ENDED.notify_all();
}

fn bind_object(thread: &JavaThread, object: Handle, is_daemon: bool) {
    object.write(&known::THREAD_EETOP, thread.address() as u64);
    let counts = &mut REGISTRY.lock().counts;
    thread.head.object.set(object.raw().address());
    thread.head.current_object.set(object.raw().address());
    thread.is_daemon.set(is_daemon);
    counts.live += 1;
    counts.daemons += usize::from(is_daemon);
    counts.peak = counts.peak.max(counts.live);
    counts.started += 1;
}

fn unbind_object(thread: &JavaThread, object: Handle) {
    object.write(&known::THREAD_EETOP, 0);
    let counts = &mut REGISTRY.lock().counts;
    counts.live -= 1;
    counts.daemons -= usize::from(thread.is_daemon.get());
}

/// Makes a registered thread the calling one's, and starts it running.
fn adopt(thread: &'static JavaThread) -> Thread {
    let (low, size) = own_stack();
    thread.stack_limit.set(low + SHADOW_ZONE.min(size / 2));
    // SAFETY: the call has no preconditions.
    thread.os_id.store(unsafe { libc::gettid() }, Ordering::Relaxed);
    CURRENT.set(Some(thread));
    super::safepoint::start_running(thread);
    // SAFETY: the thread is current and running, and this is its first token.
    unsafe { Thread::from_shared(thread) }
}

fn own_stack() -> (usize, usize) {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the first call initialises the attributes that the others use.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            crate::fatal("the bounds of a thread's stack are unknown");
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut low, &raw mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (low as usize, size)
}

/// Attaches the calling thread, which has no `java.lang.Thread` until [`give_object`].
pub fn attach() -> io::Result<Thread> {
    assert!(JavaThread::current().is_none(), "the thread is attached already");
    Ok(adopt(register(own_stack().1.min(LARGEST_STACK_SIZE))?))
}

/// Makes the `java.lang.Thread` of an attached thread. Without a name it gets the next `Thread-N`.
pub fn give_object(thread: &mut Thread, group: Handle, name: Option<&str>, is_daemon: bool) -> JavaResult<Handle> {
    let class = known::THREAD.initialized(thread)?;
    let object = objects::new_instance(thread, class)?;
    // The constructor may copy this from the current thread, which is the object itself.
    fields::PRIORITY.write(object, NORMAL_PRIORITY);
    bind_object(thread, object, is_daemon);
    let (descriptor, last) = match name {
        Some(name) => ("(Ljava/lang/ThreadGroup;Ljava/lang/String;)V", Some(strings::from_str(thread, name)?)),
        None => ("(Ljava/lang/ThreadGroup;Ljava/lang/Runnable;)V", None),
    };
    invoke::call_named(thread, class, "<init>", descriptor, &[object.into(), group.into(), last.into()])?;
    fields::DAEMON.write(object, u8::from(is_daemon));
    fields::STATUS.write(object, Status::Runnable as i32);
    Ok(object)
}

/// Counts a thread that `Thread.start` did not start among its group's.
pub fn join_group(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    if !crate::release().groups_list_threads {
        return Ok(());
    }
    let arguments = [fields::GROUP.reference(thread, object).into(), object.into()];
    invoke::call_named(thread, known::THREAD_GROUP_CLASS.get(), "add", "(Ljava/lang/Thread;)V", &arguments).map(drop)
}

/// Starts a daemon of the `system` group that runs `work` instead of Java code.
pub fn start_service(
    thread: &mut Thread,
    name: &str,
    work: impl FnOnce(&mut Thread) + Send + 'static,
) -> JavaResult<()> {
    let parent = |group: &Handle| group.reference(thread, &known::THREAD_GROUP_PARENT);
    let own_group = thread.object().and_then(|own| fields::GROUP.reference(thread, own));
    let arguments = [std::iter::successors(own_group, parent).last().into(), strings::from_str(thread, name)?.into()];
    let object =
        invoke::construct(thread, known::THREAD.get(), "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V", &arguments)?;
    fields::DAEMON.write(object, 1);
    fields::PRIORITY.write(object, SERVICE_PRIORITY);
    join_group(thread, object)?;
    spawn(thread, object, work)
}

/// `Thread.start`
pub fn start(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    spawn(thread, object, |thread| {
        crate::hooks::agents().inspect(|agents| agents.thread_started(thread));
        // An exception stays pending, for `detach` to hand to its handler.
        let _ = invoke::call_virtual_named(thread, known::THREAD.get(), "run", "()V", &[thread.object().into()]);
    })
}

/// Starts the thread of a new `java.lang.Thread`, to do `work` instead of its `run` method.
pub fn spawn(thread: &mut Thread, object: Handle, work: impl FnOnce(&mut Thread) + Send + 'static) -> JavaResult<()> {
    if fields::STATUS.read(object) != Status::New as i32 {
        return Err(exceptions::throw_plain(thread, "java/lang/IllegalThreadStateException"));
    }
    let stack_size = match (fields::STACK_SIZE.read(object), crate::options().flags.get(flag::ThreadStackSize)) {
        (asked @ 1.., _) => (asked as usize).max(SMALLEST_STACK_SIZE),
        (_, 0) => DEFAULT_STACK_SIZE,
        (_, kibibytes) => (kibibytes as usize) << 10,
    };
    let name = object.reference(thread, &known::THREAD_NAME).map(|name| strings::to_string(name.get(thread)));
    let builder = std::thread::Builder::new().name(name.unwrap_or_default().replace('\0', " "));
    let spawned = register(stack_size).and_then(|child| {
        bind_object(child, object, fields::DAEMON.read(object) != 0);
        fields::STATUS.write(object, Status::Runnable as i32);
        builder.stack_size(stack_size.saturating_add(SHADOW_ZONE)).spawn(move || run(adopt(child), work)).inspect_err(
            |_| {
                unbind_object(child, object);
                fields::STATUS.write(object, Status::New as i32);
                unregister(child);
            },
        )
    });
    let message = "unable to create native thread: possibly out of memory or process/resource limits reached";
    spawned.map(drop).map_err(|_| exceptions::throw(thread, "java/lang/OutOfMemoryError", message))
}

fn run(mut thread: Thread, work: impl FnOnce(&mut Thread)) {
    work(&mut thread);
    detach(thread);
}

/// Starts a thread of the VM's own, such as a compiler. It has no `java.lang.Thread`, and it must be
/// [blocked](Thread::blocked) whenever it works for long or waits.
pub fn spawn_internal(
    name: &str,
    stack_size: usize,
    work: impl FnOnce(&mut Thread) + Send + 'static,
) -> io::Result<()> {
    let (builder, child) = (std::thread::Builder::new().name(name.to_owned()), Box::new(JavaThread::new(0)?));
    builder.stack_size(stack_size).spawn(move || run(adopt(enlist(Box::leak(child))), work)).map(drop)
}

/// Ends the calling thread's life in the VM: reports its uncaught exception, and releases those who join it.
pub fn detach(mut thread: Thread) {
    if let Some(object) = thread.object() {
        say_goodbye(&mut thread, object);
    }
    monitor::release_all(&thread);
    gc::retire_buffer(&thread);
    CURRENT.set(None);
    unregister(thread.shared());
}

fn say_goodbye(thread: &mut Thread, object: Handle) {
    let class = known::THREAD.get();
    if let Some(exception) = thread.take_exception() {
        let arguments = [Value::from(object), exception.into()];
        let handled =
            invoke::call_named(thread, class, "dispatchUncaughtException", "(Ljava/lang/Throwable;)V", &arguments);
        if let Err(thrown) = handled {
            let name = object.get(thread).reference(&known::THREAD_NAME).map(strings::to_string).unwrap_or_default();
            let class = thread.catch(thrown).class();
            log::say!(Err, "\nException: {} thrown from the UncaughtExceptionHandler in thread \"{name}\"", *class);
        }
    }
    // Nothing is left that could handle a failure of the library's own clean-up.
    if invoke::call_named(thread, class, "exit", "()V", &[object.into()]).is_err() {
        thread.take_exception();
    }
    crate::hooks::agents().inspect(|agents| agents.thread_ending(thread));
    monitor::release_all(thread);
    let _ = monitor::synchronized(thread, object, |thread| {
        fields::STATUS.write(object, Status::Terminated as i32);
        unbind_object(thread.shared(), object);
        monitor::notify_all(thread, object)
    });
}

/// Waits until the calling thread is the only one left that is not a daemon.
pub fn await_last_non_daemon(thread: &mut Thread) {
    let own = usize::from(thread.raw_object().is_some() && !thread.is_daemon.get());
    thread.blocked(|| THREAD_ENDED.wait_while(&mut REGISTRY.lock(), |all| all.counts.live - all.counts.daemons > own));
}
