//! The methods that wait for a compiler thread, of which the hottest goes first.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use merapi_flags::flag;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{BodyRef, Thread, debugging};
use parking_lot::{Condvar, Mutex};

use crate::counters::{Counts, History};
use crate::settings::{SETTINGS, count};
use crate::{compiler, invariants};

const COMPILER_STACK_SIZE: usize = 16 << 20;

pub(crate) struct Task {
    pub body: BodyRef,
    pub osr_bci: Option<u32>,
    heat: Heat,
    /// Dropping it lets the thread that waits for this task go on.
    waiter: Option<mpsc::Sender<()>>,
}

/// How busy a waiting method is.
#[derive(Clone, Copy)]
struct Heat {
    /// The method's calls and back edges when they last changed, and when that was seen.
    events: u32,
    seen: Instant,
    /// Events for each second, smoothed. A method that has only just arrived has none yet.
    rate: Option<f32>,
}

impl Heat {
    fn observe(&mut self, events: u32, now: Instant) {
        const SAMPLE: Duration = Duration::from_millis(1);
        let elapsed = now - self.seen;
        if elapsed >= SAMPLE {
            let rate = events.saturating_sub(self.events) as f32 / elapsed.as_secs_f32();
            self.rate = Some(self.rate.map_or(rate, |earlier| 0.75 * earlier + 0.25 * rate));
            if events != self.events {
                (self.events, self.seen) = (events, now);
            }
        }
    }
}

/// Given each task's heat and whether a thread waits for it. Those go first, and those without a rate last.
fn most_urgent(tasks: impl Iterator<Item = (Heat, bool)>) -> Option<usize> {
    let urgencies = tasks.map(|(heat, is_awaited)| if is_awaited { f32::MAX } else { heat.rate.unwrap_or(0.0) });
    urgencies.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

/// The method can be queued again.
impl Drop for Task {
    fn drop(&mut self) {
        let history = History::of(self.body);
        if self.osr_bci.is_some() { &history.is_loop_queued } else { &history.is_queued }.store(false, Relaxed);
    }
}

struct Queue {
    tasks: Vec<Task>,
    threads: u32,
    idle_threads: u32,
}

/// Tasks name classes that may be unloaded, so only a running thread looks at them.
static QUEUE: Mutex<Queue> = Mutex::new(Queue { tasks: Vec::new(), threads: 0, idle_threads: 0 });
static WORK: Condvar = Condvar::new();

fn events_of(body: BodyRef) -> u32 {
    let Counts { invocations, back_edges } = History::of(body).counts(body);
    // A back edge stands for less work than a call.
    invocations.wrapping_add(back_edges / 4)
}

/// The caller has marked the method as queued. With `-Xbatch` this waits for the code.
pub(crate) fn submit(thread: &mut Thread, body: BodyRef, osr_bci: Option<u32>) {
    let (waiter, done) = SETTINGS.is_blocking.then(mpsc::channel).unzip();
    let heat = Heat { events: events_of(body), seen: Instant::now(), rate: None };
    let task = Task { body, osr_bci, heat, waiter };
    // The method asks again later.
    if debugging::is_engaged() {
        return;
    }
    let mut queue = QUEUE.lock();
    queue.tasks.push(task);
    if queue.idle_threads > 0 {
        WORK.notify_one();
    } else if queue.threads < count(flag::CICompilerCount) {
        debugging::on_engaging(invariants::discard_optimized_code);
        match lifecycle::spawn_internal(&format!("CompilerThread{}", queue.threads), COMPILER_STACK_SIZE, compiler::run)
        {
            Ok(()) => queue.threads += 1,
            // The method stays in baseline code, and asks again later.
            Err(_) if queue.threads == 0 => queue.tasks.clear(),
            Err(_) => {}
        }
    }
    drop(queue);
    if let Some(done) = done {
        let _ = thread.blocked(|| done.recv());
    }
}

/// The methods in the queue, for `jcmd`.
pub fn waiting(_running: &Thread) -> Vec<String> {
    QUEUE.lock().tasks.iter().map(|task| crate::report::name_and_size(&task.body.method(), task.osr_bci)).collect()
}

/// Waits for a task, for no longer than `patience`.
pub(crate) fn take(thread: &mut Thread, patience: Option<Duration>) -> Option<Task> {
    loop {
        if let Some(task) = QUEUE.lock().take_hottest() {
            return Some(task);
        }
        let timed_out = thread.blocked(|| {
            let mut queue = QUEUE.lock();
            queue.idle_threads += 1;
            let is_empty = |queue: &mut Queue| queue.tasks.is_empty();
            let timed_out = WORK.wait_while_for(&mut queue, is_empty, patience.unwrap_or(Duration::MAX)).timed_out();
            queue.idle_threads -= 1;
            timed_out
        });
        if timed_out {
            return None;
        }
    }
}

impl Queue {
    /// A method that has stopped running, often because its callers have inlined it, loses its place.
    fn take_hottest(&mut self) -> Option<Task> {
        let (now, timeout) = (Instant::now(), Duration::from_millis(count(flag::TieredCompileTaskTimeout).into()));
        self.tasks.retain_mut(|task| {
            task.heat.observe(events_of(task.body), now);
            task.waiter.is_some() || now - task.heat.seen <= timeout
        });
        let hottest = most_urgent(self.tasks.iter().map(|task| (task.heat, task.waiter.is_some())))?;
        Some(self.tasks.swap_remove(hottest))
    }
}

pub(crate) fn forget_unloading() {
    QUEUE.lock().tasks.retain(|task| !task.body.class().is_unloading());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_busiest_method_goes_first_unless_a_thread_waits() {
        let start = Instant::now();
        let heat = |before, after| {
            let mut heat = Heat { events: before, seen: start, rate: None };
            heat.observe(after, start + Duration::from_millis(5));
            heat
        };
        let newcomer = Heat { events: 99_000, seen: start, rate: None };
        let mut tasks = [heat(90_000, 90_010), heat(100, 900), heat(100, 300), newcomer].map(|heat| (heat, false));
        assert_eq!(most_urgent(tasks.into_iter()), Some(1));
        tasks[3].1 = true;
        assert_eq!(most_urgent(tasks.into_iter()), Some(3));
    }
}
