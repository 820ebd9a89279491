//! What the flags ask for at the first `OutOfMemoryError`.

use std::sync::atomic::{AtomicBool, Ordering};

use merapi_flags::{flag, log};
use merapi_runtime::{Thread, exceptions, options, shutdown};

pub(crate) fn install() {
    exceptions::on_out_of_memory(act);
}

fn act(thread: &mut Thread, message: &str) {
    static HAS_ACTED: AtomicBool = AtomicBool::new(false);
    if HAS_ACTED.swap(true, Ordering::SeqCst) {
        return;
    }
    let flags = &options().flags;
    if flags.get(flag::HeapDumpOnOutOfMemoryError) {
        log::say!(Out, "java.lang.OutOfMemoryError: {message}");
        merapi_service::dump_heap(thread);
    }
    let commands = flags.get(flag::OnOutOfMemoryError);
    if !commands.is_empty() {
        log::say!(Out, "#\n# java.lang.OutOfMemoryError: {message}\n# -XX:OnOutOfMemoryError=\"{commands}\"");
        thread.blocked(|| merapi_crash::commands::run_all(&commands));
    }
    if flags.get(flag::CrashOnOutOfMemoryError) {
        log::say!(Out, "Aborting due to java.lang.OutOfMemoryError: {message}");
        merapi_runtime::fatal(&format!("OutOfMemory encountered: {message}"));
    }
    if flags.get(flag::ExitOnOutOfMemoryError) {
        log::say!(Out, "Terminating due to java.lang.OutOfMemoryError: {message}");
        shutdown::halt(thread, 3);
    }
}
