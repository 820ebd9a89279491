//! Stopping every thread at a point where its roots are known.
//!
//! The stopping thread sets `REQUESTED` and then arms each thread's poll word. A thread disarms its own word and then
//! reads `REQUESTED`. Both sides are sequentially consistent, so neither can miss the other. A thread that leaves
//! native code skips its fence, and the stopping thread makes up for that with a [`barrier`].

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, compiler_fence};
use std::time::{Duration, Instant};

use merapi_layout::thread::{POLL_ARMED, state};
use parking_lot::Mutex;

use super::event::Broadcast;
use super::thread::request;
use super::{barrier, lifecycle};
use crate::{JavaResult, JavaThread, Thread};

const SPINS: u32 = 200;
const YIELDS: u32 = 50;

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// Held by the thread that is stopping the others.
static STOPPING: Mutex<()> = Mutex::new(());
/// Sent when a safepoint or a suspension ends.
static RELEASE: Broadcast = Broadcast::new();
static COUNT: AtomicU64 = AtomicU64::new(0);
static TOTAL_NANOS: AtomicU64 = AtomicU64::new(0);

/// Proof that no other thread is running Java or VM code.
pub struct Stopped {
    threads: Vec<&'static JavaThread>,
}

impl Stopped {
    /// Every attached thread, the current one included.
    pub fn threads(&self) -> &[&'static JavaThread] {
        &self.threads
    }
}

/// Runs `operation` while all other threads are stopped. Another thread's operation may run first.
pub fn stop_the_world<R>(thread: &mut Thread, operation: impl FnOnce(&Stopped) -> R) -> R {
    let _stopping = STOPPING.try_lock().unwrap_or_else(|| thread.blocked(|| STOPPING.lock()));
    let start = Instant::now();
    let mut unsure = ask_others_to_stop(thread);
    unsure.retain(|other| await_stop(other) == state::NATIVE);
    if !unsure.is_empty() {
        barrier::run();
        unsure.into_iter().for_each(|other| _ = await_stop(other));
    }
    // Threads that were created meanwhile have not started running, but may hold roots.
    let result = operation(&Stopped { threads: lifecycle::all_threads() });
    COUNT.fetch_add(1, Ordering::Relaxed);
    TOTAL_NANOS.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
    REQUESTED.store(false, Ordering::SeqCst);
    RELEASE.send();
    result
}

/// As [`stop_the_world`], for work that makes handles. It must not allocate or run Java code.
pub fn while_stopped<R>(thread: &mut Thread, work: impl FnOnce(&mut Thread, &Stopped) -> R) -> R {
    let shared = thread.shared();
    // SAFETY: this is the current, running thread, and the outer token is borrowed throughout.
    stop_the_world(thread, |stopped| work(&mut unsafe { Thread::from_shared(shared) }, stopped))
}

fn ask_others_to_stop(thread: &Thread) -> Vec<&'static JavaThread> {
    REQUESTED.store(true, Ordering::SeqCst);
    let mut others = lifecycle::all_threads();
    others.retain(|other| other.address() != thread.address());
    others.iter().for_each(|other| other.head.poll.store(POLL_ARMED, Ordering::SeqCst));
    others
}

/// Makes every other thread stop for good at its next poll. The caller must not run Java code again.
pub(crate) fn stop_others_for_good(thread: &mut Thread) {
    std::mem::forget(thread.blocked(|| STOPPING.lock()));
    yield_now(thread);
    ask_others_to_stop(thread);
}

/// How many safepoints there have been, and how long they took in all.
pub fn totals() -> (u64, Duration) {
    (COUNT.load(Ordering::Relaxed), Duration::from_nanos(TOTAL_NANOS.load(Ordering::Relaxed)))
}

/// The first state other than running in which the thread is seen.
fn await_stop(thread: &JavaThread) -> u32 {
    let mut attempts = 0u32;
    loop {
        match thread.state() {
            state::RUNNING if attempts < SPINS => std::hint::spin_loop(),
            state::RUNNING if attempts < SPINS + YIELDS => std::thread::yield_now(),
            state::RUNNING => std::thread::sleep(Duration::from_micros(20)),
            stopped => return stopped,
        }
        attempts = attempts.saturating_add(1);
    }
}

/// Moves the current thread from the native or blocked state to the running one.
#[inline]
pub(super) fn start_running(thread: &JavaThread) {
    if thread.head.state.load(Ordering::Relaxed) == state::NATIVE && barrier::is_available() {
        thread.head.state.store(state::RUNNING, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
    } else {
        thread.head.state.swap(state::RUNNING, Ordering::SeqCst);
    }
    if thread.head.poll.load(Ordering::SeqCst) == POLL_ARMED {
        yield_now(thread);
    }
}

/// Disarms the current thread's poll word, waiting out any safepoint.
#[cold]
pub(crate) fn yield_now(thread: &JavaThread) {
    loop {
        thread.head.poll.store(thread.stack_limit.get(), Ordering::SeqCst);
        if !REQUESTED.load(Ordering::SeqCst) {
            break;
        }
        wait_blocked(thread, || REQUESTED.load(Ordering::SeqCst));
    }
    if thread.requests.load(Ordering::SeqCst) != 0 {
        thread.head.poll.store(POLL_ARMED, Ordering::SeqCst);
    }
}

fn wait_blocked(thread: &JavaThread, condition: impl Fn() -> bool) {
    thread.head.state.store(state::BLOCKED, Ordering::SeqCst);
    RELEASE.wait_while(condition);
    thread.head.state.swap(state::RUNNING, Ordering::SeqCst);
}

/// What a failed poll in Java code does about other threads: stops for a safepoint, stays suspended, or throws.
pub fn answer_requests(thread: &mut Thread) -> JavaResult<()> {
    let has_faulted = thread.requests.fetch_and(!request::MEMORY_FAULT, Ordering::SeqCst) & request::MEMORY_FAULT != 0;
    yield_now(thread);
    thread.pause_while_suspended();
    if has_faulted {
        let message = "a fault occurred in an unsafe memory access operation";
        return Err(crate::exceptions::throw(thread, "java/lang/InternalError", message));
    }
    throw_if_stopped(thread)
}

/// Throws what `Thread.stop` has sent, if it has.
pub(super) fn throw_if_stopped(thread: &mut Thread) -> JavaResult<()> {
    if thread.requests.load(Ordering::SeqCst) & request::STOP == 0 {
        return Ok(());
    }
    thread.requests.fetch_and(!request::STOP, Ordering::SeqCst);
    // SAFETY: the word is a root.
    let exception = unsafe { thread.handle_address(thread.stop_exception.swap(0, Ordering::SeqCst)) };
    exception.map_or(Ok(()), |exception| Err(thread.throw(exception)))
}

impl JavaThread {
    fn request(&self, request: u32) {
        self.requests.fetch_or(request, Ordering::SeqCst);
        self.head.poll.store(POLL_ARMED, Ordering::SeqCst);
    }

    /// `Thread.stop`: the thread throws `exception` at its next poll, or from the wait that it is in.
    pub fn stop_with(&self, exception: crate::Handle) {
        self.stop_exception.store(exception.raw().address() as u64, Ordering::SeqCst);
        self.request(request::STOP);
        self.wake_for_interrupt();
    }

    /// An access through `Unsafe` has faulted: the thread throws `InternalError` at its next poll.
    pub fn report_memory_fault(&self) {
        self.request(request::MEMORY_FAULT);
    }

    /// `Thread.suspend`: the thread waits at its next poll, or when it leaves native code or a wait, until it is resumed.
    pub fn suspend(&self) {
        self.request(request::SUSPEND);
    }

    pub fn is_suspended(&self) -> bool {
        self.requests.load(Ordering::SeqCst) & request::SUSPEND != 0
    }

    /// For the current thread, running or in native code, and holding none of the VM's locks.
    #[inline]
    pub fn pause_while_suspended(&self) {
        while self.is_suspended() {
            if self.state() == state::RUNNING {
                wait_blocked(self, || self.is_suspended());
                yield_now(self);
            } else {
                RELEASE.wait_while(|| self.is_suspended());
            }
        }
    }

    pub fn resume(&self) {
        self.requests.fetch_and(!request::SUSPEND, Ordering::SeqCst);
        RELEASE.send();
    }
}
