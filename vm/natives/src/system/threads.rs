//! The natives of `Thread`.

use std::ffi::CString;
use std::time::Duration;

use merapi_runtime::threading::fields;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, known, objects, release, safepoint, strings};

use super::objects::timeout;
use crate::entry::Unused;

/// The kernel keeps this many bytes of a thread's name.
const NATIVE_NAME_LENGTH: usize = 15;

exports! {
    fn JVM_CurrentThread(thread, _class: Unused) -> Option<Handle> {
        thread.current_object()
    }

    fn JVM_StartThread(thread, object: Handle) -> JavaResult<()> {
        lifecycle::start(thread, object)
    }

    fn JVM_Yield(thread, _class: Unused) {
        thread.blocked(std::thread::yield_now);
    }

    fn JVM_Sleep(thread, _class: Unused, duration: i64) -> JavaResult<()> {
        let duration = timeout(thread, duration, release().sleep_unit)?;
        thread.sleep(duration)
    }

    fn JVM_SleepNanos(thread, _class: Unused, duration: i64) -> JavaResult<()> {
        let duration = timeout(thread, duration, Duration::from_nanos)?;
        thread.sleep(duration)
    }

    fn JVM_Interrupt(_, object: Handle) {
        if let Some(target) = lifecycle::of(object) {
            target.wake_for_interrupt();
        }
    }

    /// As on HotSpot, priorities are not passed on to Linux.
    fn JVM_SetThreadPriority(_, object: Handle, priority: i32) {
        fields::PRIORITY.write(object, priority);
    }

    fn JVM_SetNativeThreadName(thread, object: Handle, name: Handle) {
        let mut name = strings::to_string(name.get(thread));
        name.truncate(name.floor_char_boundary(NATIVE_NAME_LENGTH));
        if let Ok(name) = CString::new(name)
            && thread.object().is_some_and(|own| own.is_same(object))
        {
            // SAFETY: the name is a C string of a length that the call accepts.
            unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
        }
    }

    fn JVM_GetAllThreads(thread, _class: Unused) -> JavaResult<Handle> {
        let all = lifecycle::all_objects(thread);
        objects::array_mapped(thread, known::THREAD.get(), all, |_, object| Ok(Some(object)))
    }

    // At a safepoint the target cannot end, and so its `JavaThread` cannot pass to another thread.

    fn JVM_StopThread(thread, object: Handle, exception: Handle) -> JavaResult<()> {
        if thread.object().is_some_and(|own| own.is_same(object)) {
            return Err(thread.throw(exception));
        }
        safepoint::stop_the_world(thread, |_| lifecycle::of(object).map(|target| target.stop_with(exception)));
        Ok(())
    }

    fn JVM_SuspendThread(thread, object: Handle) -> JavaResult<()> {
        safepoint::stop_the_world(thread, |_| lifecycle::of(object).map(|target| target.suspend()));
        safepoint::answer_requests(thread)
    }

    fn JVM_ResumeThread(_, object: Handle) {
        if let Some(target) = lifecycle::of(object) {
            target.resume();
        }
    }
}
