//! Collector threads. They start when a job first asks for help, and no job waits for one that has not turned up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

type Job<'a> = &'a (dyn Fn(Role) + Sync);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The thread that called [`Workers::run`]. It is alone until it calls [`Workers::recruit`].
    Leader,
    Helper,
}

pub(crate) struct Workers {
    helpers: usize,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wanted: Condvar,
    finished: Condvar,
    running: AtomicUsize,
}

#[derive(Default)]
struct State {
    job: Option<Job<'static>>,
    vacancies: usize,
    started: usize,
    closed: bool,
}

/// How often a thread looks for what it awaits before it sleeps: some tens of microseconds, the cost of a wake-up.
const SPINS: usize = 1000;

impl Workers {
    pub fn new(count: usize) -> Self {
        Self { helpers: count.saturating_sub(1), shared: Arc::default() }
    }

    pub fn count(&self) -> usize {
        self.helpers + 1
    }

    /// Runs `job` here, and on each helper that it recruits and that wakes before the job has returned here.
    pub fn run(&self, job: Job) {
        /// Waits for the helpers even if the job panics.
        struct Join<'a>(&'a Shared);
        impl Drop for Join<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                (state.job, state.vacancies) = (None, 0);
                let done = || self.0.running.load(Ordering::Acquire) == 0;
                MutexGuard::unlocked(&mut state, || spin_until(done));
                while !done() {
                    self.0.finished.wait(&mut state);
                }
            }
        }
        let _join = Join(&self.shared);
        // SAFETY: `_join` withdraws the job, and waits for those who took it, before the borrow ends.
        self.shared.state.lock().job = Some(unsafe { std::mem::transmute::<Job, Job<'static>>(job) });
        job(Role::Leader);
    }

    /// Calls at most this many helpers to the running job.
    pub fn recruit(&self, wanted: usize) {
        let wanted = wanted.min(self.helpers);
        let mut state = self.shared.state.lock();
        state.vacancies = wanted;
        while state.started < wanted {
            let shared = Arc::clone(&self.shared);
            let thread = std::thread::Builder::new().name(format!("GC Thread#{}", state.started));
            // A process that has run out of threads collects with those it has.
            if thread.spawn(move || shared.serve()).is_err() {
                break;
            }
            state.started += 1;
        }
        drop(state);
        wake(&self.shared.wanted, wanted);
    }

    /// Calls `task` with each index below `count`, starting them in order. Recruits if there are more than `alone`.
    pub fn for_each(&self, count: usize, alone: usize, task: impl Fn(usize) + Sync) {
        if count <= alone {
            return (0..count).for_each(task);
        }
        let next = AtomicUsize::new(0);
        self.run(&|role| {
            if role == Role::Leader {
                self.recruit(count - 1);
            }
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&index| index < count)
                .for_each(&task);
        });
    }
}

/// Wakes sleepers side by side, if their mutex is free. With `notify_all` each would wake only once the last had run.
pub(crate) fn wake(sleepers: &Condvar, count: usize) {
    for _ in 0..count {
        sleepers.notify_one();
    }
}

/// Says whether `condition` came true within a short spin.
pub(crate) fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        let met = condition();
        if !met {
            std::hint::spin_loop();
        }
        met
    })
}

impl Shared {
    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            match state.job {
                Some(job) if state.vacancies > 0 => {
                    state.vacancies -= 1;
                    self.running.fetch_add(1, Ordering::Relaxed);
                    MutexGuard::unlocked(&mut state, || job(Role::Helper));
                    // The job has no work left for anyone.
                    state.vacancies = 0;
                    self.running.fetch_sub(1, Ordering::Release);
                    self.finished.notify_one();
                }
                _ => self.wanted.wait(&mut state),
            }
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.shared.wanted.notify_all();
    }
}
