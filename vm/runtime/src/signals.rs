//! Signals that Java code or the VM handles. The handler only counts them, and a thread dispatches them.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use merapi_flags::{flag, log};

use crate::threading::event::Event;
use crate::threading::lifecycle;
use crate::{JavaResult, Thread, exceptions, invoke};

const SIGNAL_LIMIT: usize = 65;

crate::known! { SIGNAL = "jdk/internal/misc/Signal" {} }

static PENDING: [AtomicU32; SIGNAL_LIMIT] = [const { AtomicU32::new(0) }; SIGNAL_LIMIT];
static ARRIVED: Event = Event::new();
static ON_QUIT: OnceLock<fn(&mut Thread)> = OnceLock::new();

/// What happens on a signal, as `jdk.internal.misc.Signal` numbers it. Any other value is a C function.
pub mod disposition {
    pub const IGNORE: usize = 1;
    pub const DISPATCH: usize = 2;
}

extern "C" fn count(signal: c_int) {
    // SAFETY: the address is this thread's own. The interrupted code may be about to read it.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    PENDING[signal as usize].fetch_add(1, Ordering::SeqCst);
    ARRIVED.set();
    // SAFETY: as above.
    unsafe { *errno = saved };
}

extern "C" fn do_nothing(_signal: c_int) {}

/// Installs `handler`, if given, and returns the previous one.
fn exchange(signal: c_int, handler: Option<usize>) -> Option<usize> {
    // SAFETY: zero is a valid action with an empty mask, and both pointers are valid for the call.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler.unwrap_or_default(), libc::SA_RESTART);
        let action = if handler.is_some() { &raw const action } else { std::ptr::null() };
        (libc::sigaction(signal, action, &raw mut previous) == 0).then_some(previous.sa_sigaction)
    }
}

fn is_for_shutdown(signal: c_int) -> bool {
    matches!(signal, libc::SIGHUP | libc::SIGINT | libc::SIGTERM)
}

fn uses_few_signals() -> bool {
    crate::options().flags.get(flag::ReduceSignalUsage)
}

/// Sets a signal's [`disposition`] and returns the previous one, unless the signal is not Java's to handle.
pub fn register(signal: c_int, wanted: usize) -> Option<usize> {
    let is_reserved = matches!(signal, libc::SIGFPE | libc::SIGILL | libc::SIGSEGV | libc::SIGBUS | libc::SIGQUIT);
    if is_reserved || signal as usize >= SIGNAL_LIMIT || is_for_shutdown(signal) && uses_few_signals() {
        return None;
    }
    // What `nohup` or a shell's background job ignores stays ignored.
    if is_for_shutdown(signal) && exchange(signal, None) == Some(libc::SIG_IGN) {
        return Some(disposition::IGNORE);
    }
    let counter = count as *const () as usize;
    let previous = exchange(signal, Some(if wanted == disposition::DISPATCH { counter } else { wanted }))?;
    Some(if previous == counter { disposition::DISPATCH } else { previous })
}

/// Sends the process a signal, unless nothing would come of it.
pub fn raise(signal: c_int) -> bool {
    let is_unheard = is_for_shutdown(signal) && (uses_few_signals() || exchange(signal, None) == Some(libc::SIG_IGN));
    // SAFETY: the call has no preconditions.
    !is_unheard && unsafe { libc::raise(signal) } == 0
}

/// Catches `SIGQUIT`, and runs `action` on the dispatching thread for each.
pub fn on_quit(action: fn(&mut Thread)) {
    if ON_QUIT.set(action).is_ok() && !uses_few_signals() {
        exchange(libc::SIGQUIT, Some(count as *const () as usize));
    }
}

/// Makes a write to a closed pipe, or past a size limit, fail rather than end the process. A handler does this
/// without being inherited by child processes, as ignoring the signals would be.
pub(crate) fn survive_failed_writes() {
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        if exchange(signal, None) == Some(libc::SIG_DFL) {
            exchange(signal, Some(do_nothing as *const () as usize));
        }
    }
}

pub fn start_dispatcher(thread: &mut Thread) -> JavaResult<()> {
    if uses_few_signals() {
        return Ok(());
    }
    lifecycle::start_service(thread, "Signal Dispatcher", |thread| {
        loop {
            thread.blocked(|| ARRIVED.wait(None));
            for (signal, pending) in PENDING.iter().enumerate() {
                (0..pending.swap(0, Ordering::SeqCst))
                    .for_each(|_| thread.scope(|thread| dispatch(thread, signal as c_int)));
            }
        }
    })
}

fn dispatch(thread: &mut Thread, signal: c_int) {
    if let Some(action) = ON_QUIT.get().filter(|_| signal == libc::SIGQUIT) {
        return action(thread);
    }
    let dispatched =
        SIGNAL.load(thread).and_then(|class| invoke::call_named(thread, class, "dispatch", "(I)V", &[signal.into()]));
    if let Err(thrown) = dispatched {
        let exception = thread.catch(thrown);
        let cause = exceptions::describe(thread, exception);
        log::say!(Err, "Signal {signal} could not be given to its handler: {}", cause.trim_end());
    }
}
