//! What `Unsafe` and `ScopedMemoryAccess` do with threads.

use std::time::{Duration, SystemTime};

use merapi_runtime::metadata::Annotations;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, JavaThread, safepoint};

use crate::entry::Unused;

fn is_accessing_scope(thread: &JavaThread) -> bool {
    thread.find_activation(|it| it.method.annotations().contains(Annotations::SCOPED).then_some(())).is_some()
}

entries! {
    pub fn throw(thread, _this: Unused, exception: Handle) -> JavaResult<()> {
        Err(thread.throw(exception))
    }

    /// `time` is milliseconds since the epoch, or else nanoseconds from now, of which zero is forever.
    pub fn park(thread, _this: Unused, is_absolute: bool, time: i64) {
        let amount = time.max(0) as u64;
        thread.park(if is_absolute {
            Some(Duration::from_millis(amount).saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
        } else {
            (time != 0).then(|| Duration::from_nanos(amount))
        });
    }

    pub fn unpark(_, _this: Unused, target: Option<Handle>) {
        if let Some(target) = target.and_then(lifecycle::of) {
            target.unpark();
        }
    }

    pub fn load_average(thread, _this: Unused, averages: Handle, count: i32) -> i32 {
        let mut values = [0.0; 3];
        // SAFETY: no more values are asked for than there is room for.
        let count = unsafe { libc::getloadavg(values.as_mut_ptr(), count.min(3)) };
        averages.get(thread).write_elements(0, &values[..count.max(0) as usize]);
        count
    }

    /// The scope is already marked as closing, so only accesses that have begun can still reach its memory. This
    /// returns once each thread has been seen outside every access.
    pub fn close_scope(thread, _this: Unused) -> bool {
        let mut busy = lifecycle::all_threads();
        loop {
            safepoint::stop_the_world(thread, |_| {
                // A compiled loop may have checked the scope once, before it began.
                let top_frames = busy.iter().filter_map(|other| other.frames().next());
                top_frames.for_each(|frame| frame.format().abandon_code(&frame));
                busy.retain(|other| is_accessing_scope(other));
            });
            if busy.is_empty() {
                return true;
            }
            thread.blocked(|| std::thread::sleep(Duration::from_micros(50)));
        }
    }
}
