//! Time, properties, signals and exit.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use merapi_flags::flag;
use merapi_runtime::{Handle, JavaResult, Thread, invoke, known, objects, options, shutdown, signals, strings};

use crate::entry::{JniRef, Unused};
use crate::library::binding::find_in_libjava;

pub(super) const NANOS_PER_SECOND: i64 = 1_000_000_000;

fn read_clock(clock: libc::clockid_t) -> (i64, i64) {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    (time.tv_sec, time.tv_nsec)
}

/// `System.nanoTime`
pub(super) fn monotonic_nanos() -> i64 {
    let (seconds, nanos) = read_clock(libc::CLOCK_MONOTONIC);
    seconds * NANOS_PER_SECOND + nanos
}

/// Decodes text from the command line or the file system as the library does, by `sun.jnu.encoding`.
fn platform_string(thread: &mut Thread, text: &OsStr) -> JavaResult<Option<Handle>> {
    if text.is_ascii() {
        return strings::from_modified_utf8(thread, text.as_bytes()).map(Some);
    }
    let text = CString::new(text.as_bytes()).unwrap_or_default();
    let env = thread.address();
    let decode = thread.blocked(|| find_in_libjava(c"JNU_NewStringPlatform")).expect("libjava decodes strings");
    // SAFETY: the function has this type, and its result is a local reference.
    let string = unsafe {
        let decode = std::mem::transmute::<usize, extern "C" fn(usize, *const c_char) -> JniRef>(decode);
        thread.in_native(|| decode(env, text.as_ptr())).resolve(thread)
    };
    thread.check_exception().map(|()| string)
}

fn string_array(thread: &mut Thread, texts: Vec<&OsStr>) -> JavaResult<Handle> {
    objects::array_mapped(thread, known::STRING.get(), texts, platform_string)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NanoTime() -> i64 {
    monotonic_nanos()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_CurrentTimeMillis() -> i64 {
    let (seconds, nanos) = read_clock(libc::CLOCK_REALTIME);
    seconds * 1000 + nanos / 1_000_000
}

#[unsafe(no_mangle)]
extern "C" fn JVM_ActiveProcessorCount() -> u32 {
    options().processors
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsUseContainerSupport() -> bool {
    options().flags.get(flag::UseContainerSupport)
}

/// Whether a `long` can be compared and set atomically.
#[unsafe(no_mangle)]
extern "C" fn JVM_SupportsCX8() -> bool {
    cfg!(target_has_atomic = "64")
}

/// The library's last chance to flush a flight recording, which this VM never has.
#[unsafe(no_mangle)]
extern "C" fn JVM_BeforeHalt() {}

#[unsafe(no_mangle)]
extern "C" fn JVM_RegisterSignal(signal: c_int, disposition: usize) -> isize {
    signals::register(signal, disposition).map_or(-1, |previous| previous as isize)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RaiseSignal(signal: c_int) -> bool {
    signals::raise(signal)
}

macro_rules! signal_numbers {
    ($($name:ident)*) => { [$((stringify!($name), libc::$name)),*] };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindSignal(name: *const c_char) -> c_int {
    let numbers = signal_numbers!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGIOT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF
        SIGWINCH SIGIO SIGPOLL SIGPWR SIGSYS
    );
    // SAFETY: the library passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let short = name.strip_prefix(b"SIG").unwrap_or(name);
    numbers.iter().find(|(known, _)| &known.as_bytes()["SIG".len()..] == short).map_or(-1, |&(_, number)| number)
}

exports! {
    fn JVM_Halt([thread], status: i32) {
        shutdown::halt(thread, status)
    }

    /// The time as nanoseconds after a given second, or -1 if that second is too far away to say.
    fn JVM_GetNanoTimeAdjustment(_, _class: Unused, base: i64) -> i64 {
        let (seconds, nanos) = read_clock(libc::CLOCK_REALTIME);
        let distance = seconds.checked_sub(base).filter(|distance| distance.unsigned_abs() < 1 << 32);
        distance.map_or(-1, |distance| distance * NANOS_PER_SECOND + nanos)
    }

    /// Keys and values in turn.
    fn JVM_GetProperties(thread) -> JavaResult<Handle> {
        string_array(thread, crate::agents::properties().iter().flat_map(|(key, value)| [&**key, &**value]).collect())
    }

    fn JVM_GetVmArguments(thread) -> JavaResult<Handle> {
        string_array(thread, options().input_arguments.iter().map(|argument| &**argument).collect())
    }

    fn JVM_GetTemporaryDirectory(thread) -> JavaResult<Handle> {
        strings::from_str(thread, merapi_perfdata::TEMPORARY_FOLDER)
    }

    fn JVM_InitAgentProperties(thread, properties: Handle) -> JavaResult<Handle> {
        let options = options();
        let command = options.property("sun.java.command").cloned().unwrap_or_default();
        let arguments = options.input_arguments.join(OsStr::new(" "));
        for (key, value) in [("sun.java.command", command), ("sun.jvm.flags", Default::default()), ("sun.jvm.args", arguments)] {
            let arguments = [properties.into(), strings::from_str(thread, key)?.into(), platform_string(thread, &value)?.into()];
            let descriptor = "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";
            invoke::call_virtual_named(thread, properties.class(), "put", descriptor, &arguments)?;
        }
        Ok(properties)
    }
}
