//! What tools and beans see of a running VM: counters, the attach listener, diagnostic commands, thread dumps and the
//! management interface. It never knows the compilers.

mod attach;
mod commands;
mod counters;
mod heap_dump;
mod histogram;
mod management;
mod reports;
mod thread_dump;
mod threads;

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use merapi_flags::{Flags, flag, log};
use merapi_perfdata::TEMPORARY_FOLDER;
use merapi_runtime::{JavaResult, KnownClass, Thread, exceptions, hooks, invoke, options, shutdown, signals};

pub use heap_dump::dump_heap;

static MANAGEMENT_AGENT: KnownClass = KnownClass::new("jdk/internal/agent/Agent");

/// What the compilers tell of themselves.
pub struct Compilers {
    /// The number of methods compiled so far, and the time that took. Any thread may ask.
    pub totals: fn() -> (u64, Duration),
    /// The numbers of compilations given up, and of those invalidated. Any thread may ask.
    pub setbacks: fn() -> (u64, u64),
    /// The method compiled last, and the last one given up: its class and name, its bytecode's size, and 1 for a whole
    /// method or 2 for a loop. Any thread may ask.
    pub latest: fn() -> [(String, usize, u8); 2],
    /// The methods that wait to be compiled.
    pub queue: fn(&Thread) -> Vec<String>,
    /// Names all current code for profilers.
    pub name_code: fn(&Thread),
}

struct Service {
    compilers: Compilers,
    /// When uptime was zero, in milliseconds since the epoch.
    start_time: i64,
}

static SERVICE: OnceLock<Service> = OnceLock::new();

/// Starts what needs no Java code. The counters are published on another thread while the VM boots.
pub fn start(compilers: Compilers) {
    let start_time = epoch_millis() - log::uptime().as_millis() as i64;
    SERVICE.get_or_init(|| Service { compilers, start_time });
    counters::start();
    hooks::add_listener(&heap_dump::AroundCollections);
    signals::on_quit(quit);
    shutdown::at_exit(|_| {
        if flags().get(flag::PrintNMTStatistics) && reports::is_tracking_native_memory() {
            report(&reports::native_memory());
        }
        counters::stop();
        attach::remove_socket();
    });
}

/// Starts the rest, once the class library has booted.
pub fn booted(thread: &mut Thread) -> JavaResult<()> {
    counters::await_publication();
    // Without the signal, no tool could ask for the listener later.
    if flags().get(flag::StartAttachListener) || flags().get(flag::ReduceSignalUsage) {
        attach::listen(thread)?;
    }
    if flags().get(flag::ManagementServer) {
        let agent = MANAGEMENT_AGENT.load(thread)?;
        invoke::call_named(thread, agent, "startAgent", "()V", &[])?;
    }
    Ok(())
}

/// Answers SIGQUIT, which asks either for the attach listener or for a thread dump.
fn quit(thread: &mut Thread) {
    if attach::is_allowed() && merapi_attach::is_requested(TEMPORARY_FOLDER.as_ref()) {
        if let Err(thrown) = attach::listen(thread) {
            log::warning!(
                [Attach],
                "Cannot start the listener: {}",
                exceptions::describe(thread, thread.catch(thrown))
            );
        }
    } else {
        let mut text = thread_dump::text(thread, flags().get(flag::PrintConcurrentLocks));
        if flags().get(flag::PrintHeapAtSIGBREAK) {
            text += &commands::heap_info();
        }
        if flags().get(flag::PrintClassHistogram) {
            text += &histogram::of_live(thread);
        }
        thread.blocked(|| report(&text));
    }
}

fn service() -> &'static Service {
    SERVICE.get().expect("the service has started")
}

fn flags() -> &'static Flags {
    &options().flags
}

fn epoch_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

fn report(text: &str) {
    options().report_stream().write(text);
}
