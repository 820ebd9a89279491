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
    /// The method's calls and back edges when it was last looked at, and when that was.
    events: u32,
    seen: Instant,
    /// Events for each second, smoothed.
    rate: f32,
    /// Dropping it lets the thread that waits for this task go on.
    waiter: Option<mpsc::Sender<()>>,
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
    let task = Task { body, osr_bci, events: events_of(body), seen: Instant::now(), rate: f32::MAX, waiter };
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
        const SAMPLE: Duration = Duration::from_millis(1);
        let (now, timeout) = (Instant::now(), Duration::from_millis(count(flag::TieredCompileTaskTimeout).into()));
        self.tasks.retain_mut(|task| {
            let (events, elapsed) = (events_of(task.body), now - task.seen);
            if elapsed < SAMPLE || task.waiter.is_some() {
                return true;
            }
            let rate = events.saturating_sub(task.events) as f32 / elapsed.as_secs_f32();
            task.rate = if task.rate == f32::MAX { rate } else { 0.75 * task.rate + 0.25 * rate };
            if events != task.events {
                (task.events, task.seen) = (events, now);
            }
            now - task.seen <= timeout
        });
        // A method that has only just arrived has no rate yet, and waits for those that have.
        let heat = |task: &Task| if task.rate == f32::MAX && task.waiter.is_none() { 0.0 } else { task.rate };
        let hottest = (0..self.tasks.len()).max_by(|&a, &b| heat(&self.tasks[a]).total_cmp(&heat(&self.tasks[b])))?;
        Some(self.tasks.swap_remove(hottest))
    }
}

pub(crate) fn forget_unloading() {
    QUEUE.lock().tasks.retain(|task| !task.body.class().is_unloading());
}
