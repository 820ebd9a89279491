//! Reading or writing a mapped file beyond its end, after someone has truncated it.

use merapi_layout::address_map::CODE_CACHE;
use merapi_layout::thread::state;
use merapi_runtime::JavaThread;

use crate::Fault;

/// If an access through `Unsafe` caused the fault, arranges for `InternalError` at the thread's next poll. The
/// access's result is then garbage, as on HotSpot.
pub(crate) fn excuse(fault: &Fault) -> bool {
    let is_past_file = fault.signal == libc::SIGBUS && fault.code == libc::BUS_ADRERR;
    let Some(thread) = JavaThread::current().filter(|_| is_past_file && !crate::report::has_begun()) else {
        return false;
    };
    let running_class = || thread.find_activation(|activation| Some(activation.method.class().name()));
    // Optimised code copies through `memmove`, which has no frame.
    // SAFETY: the thread's stack pointer is in its stack.
    let is_copying =
        thread.state() == state::RUNNING && CODE_CACHE.contains(unsafe { *(fault.registers.sp() as *const usize) });
    let is_unsafe =
        is_copying || CODE_CACHE.contains(fault.registers.pc()) || running_class() == Some(b"jdk/internal/misc/Unsafe");
    if is_unsafe {
        thread.report_memory_fault();
    }
    is_unsafe
}
