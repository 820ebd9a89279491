//! From options to a running class library, in the order that the library expects.

use merapi_flags::VmOptions;
use merapi_natives::agents;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{JavaResult, KnownClass, Thread, Value};
use merapi_runtime::{exceptions, gc, invoke, known, loading, shutdown, signals, strings};

use crate::out_of_memory;

known! {
    UNSAFE_CONSTANTS = "jdk/internal/misc/UnsafeConstants" {
        ADDRESS_SIZE: i32 = "ADDRESS_SIZE0",
        PAGE_SIZE: i32 = "PAGE_SIZE",
        UNALIGNED_ACCESS: u8 = "UNALIGNED_ACCESS",
    }
    SHUTDOWN = "java/lang/Shutdown" {}
}

/// Starts the VM with the calling thread as its main thread. Fails with what to tell the user.
pub(crate) fn start(options: VmOptions) -> Result<Thread, String> {
    if options.flags.get(merapi_flags::flag::MaxFDLimit) {
        raise_file_limit();
    }
    merapi_runtime::start(options)?;
    merapi_crash::install();
    merapi_cache::start();
    merapi_baseline::start();
    merapi_natives::start()?;
    merapi_service::start(merapi_service::Compilers {
        totals: merapi_jit::totals,
        setbacks: merapi_jit::setbacks,
        latest: merapi_jit::latest,
        queue: merapi_jit::waiting,
        name_code: merapi_jit::name_all_for_profilers,
    });
    merapi_jit::start();
    out_of_memory::install();
    shutdown::at_exit(|_| gc::log_exit());
    let mut thread = lifecycle::attach().map_err(|error| format!("Could not attach the main thread: {error}"))?;
    agents::load(&mut thread)?;
    match thread.scope(start_library) {
        Ok(()) => Ok(thread),
        Err(thrown) => Err(exceptions::describe(&thread, thread.catch(thrown))),
    }
}

/// Servers count on the hard limit on open files, not the usual soft one of 1024.
fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a valid `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

fn initialize_all(thread: &mut Thread, classes: &[&KnownClass]) -> JavaResult<()> {
    classes.iter().try_for_each(|class| class.initialized(thread).map(drop))
}

fn start_library(thread: &mut Thread) -> JavaResult<()> {
    loading::load_first_classes(thread)?;
    initialize_all(thread, &[&known::STRING, &known::SYSTEM, &known::CLASS])?;
    create_main_thread(thread)?;
    describe_machine(thread)?;
    initialize_all(thread, &[&known::MODULE, &known::THROWABLE])?;
    exceptions::prepare_for_exhaustion(thread)?;
    initialize_all(thread, &[&known::REFLECT_METHOD, &known::FINALIZER])?;

    let system = known::SYSTEM.get();
    invoke::call_named(thread, system, "initPhase1", "()V", &[])?;
    let (to_stderr, with_stack_trace) = (Value::from(false), Value::from(false));
    if invoke::call_named(thread, system, "initPhase2", "(ZZ)I", &[to_stderr, with_stack_trace])?.int() != 0 {
        // The library has said why the modules could not be set up.
        shutdown::halt(thread, 1);
    }
    merapi_cache::modules_defined(thread)?;
    if merapi_runtime::release().reflection_uses_handles {
        known::METHOD_HANDLE_NATIVES.initialized(thread)?;
    }
    agents::vm_started(thread);
    invoke::call_named(thread, system, "initPhase3", "()V", &[])?;
    signals::start_dispatcher(thread)?;
    merapi_cache::start_saving();
    agents::vm_initialized(thread);
    merapi_service::booted(thread)
}

fn create_main_thread(thread: &mut Thread) -> JavaResult<()> {
    let class = known::THREAD_GROUP_CLASS.load(thread)?;
    let system = invoke::construct(thread, class, "()V", &[])?;
    let arguments = [system.into(), strings::from_str(thread, "main")?.into()];
    let group = invoke::construct(thread, class, "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V", &arguments)?;
    // `initPhase1` adds it to the group.
    lifecycle::give_object(thread, group, Some("main"), false)?;
    crate::invocation::set_main_group(group);
    Ok(())
}

/// The class's initialiser sets its constants to zero, and leaves the true values to the VM.
fn describe_machine(thread: &mut Thread) -> JavaResult<()> {
    let constants = UNSAFE_CONSTANTS.initialized(thread)?.mirror(thread);
    constants.write(&ADDRESS_SIZE, size_of::<usize>() as i32);
    // SAFETY: the call has no preconditions.
    constants.write(&PAGE_SIZE, unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as i32);
    constants.write(&UNALIGNED_ACCESS, 1);
    Ok(())
}

/// Waits for the program's threads, runs its shutdown hooks, and stops the daemons.
pub(crate) fn stop(thread: &mut Thread) {
    lifecycle::await_last_non_daemon(thread);
    thread.take_exception();
    // A program that has added no hook has not loaded the class.
    if let Some(class) = SHUTDOWN.loaded()
        && invoke::call_named(thread, class, "shutdown", "()V", &[]).is_err()
    {
        thread.take_exception();
    }
    shutdown::end(thread);
}
