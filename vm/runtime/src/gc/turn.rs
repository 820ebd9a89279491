//! Whose turn it is to collect, and JNI critical regions.
//!
//! Eden cannot pin an object, so the thread that takes the turn waits for open regions and holds back new ones.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::Thread;
use crate::threading::event::Broadcast;

const TAKEN: usize = 1;
const REGION: usize = 2;

/// `REGION` for each thread in a critical region, plus `TAKEN` while a thread has the turn.
static STATE: AtomicUsize = AtomicUsize::new(0);
static RETURNED: Broadcast = Broadcast::new();
static REGIONS_CLOSED: Broadcast = Broadcast::new();

thread_local! {
    static OPEN_REGIONS: Cell<usize> = const { Cell::new(0) };
}

/// The right to move objects.
pub(super) struct Turn(());

impl Turn {
    /// Takes the turn if it is free. Otherwise waits for whoever has it, and returns `None`.
    pub fn take_or_await(thread: &mut Thread) -> Option<Self> {
        let before = STATE.fetch_or(TAKEN, SeqCst);
        if before & TAKEN != 0 {
            await_return(thread);
            return None;
        }
        if before != 0 {
            thread.blocked(|| REGIONS_CLOSED.wait_while(|| STATE.load(SeqCst) != TAKEN));
        }
        Some(Self(()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        STATE.fetch_and(!TAKEN, SeqCst);
        RETURNED.send();
    }
}

#[cold]
fn await_return(thread: &mut Thread) {
    thread.blocked(|| RETURNED.wait_if(|| STATE.load(SeqCst) & TAKEN != 0));
}

pub fn is_in_critical_region() -> bool {
    OPEN_REGIONS.get() != 0
}

/// No object moves from when this returns until the matching [`exit_critical`]. Regions nest.
#[inline]
pub fn enter_critical(thread: &mut Thread) {
    if !is_in_critical_region() {
        while STATE.try_update(SeqCst, SeqCst, |state| (state & TAKEN == 0).then_some(state + REGION)).is_err() {
            await_return(thread);
        }
    }
    OPEN_REGIONS.set(OPEN_REGIONS.get() + 1);
}

#[inline]
pub fn exit_critical(_thread: &Thread) {
    let open = OPEN_REGIONS.get();
    OPEN_REGIONS.set(open.saturating_sub(1));
    if open == 1 && STATE.fetch_sub(REGION, SeqCst) == REGION + TAKEN {
        REGIONS_CLOSED.send();
    }
}
