//! What a debugger needs of running code.
//!
//! In a debuggable VM, the interpreter and baseline code test a few words before each instruction, and call here if one
//! is set. Optimised code tests nothing, so there is none while a debugger is engaged.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{LazyLock, OnceLock};

use merapi_layout::meta::Meta;

use crate::frames::Activation;
use crate::metadata::metaspace::Arena;
use crate::safepoint::{self, Stopped};
use crate::{BodyRef, Thread, exceptions, objects, options};

/// Beside these, each body counts those who watch all of its instructions.
#[derive(Default)]
pub struct Switches {
    /// Every instruction.
    pub steps: AtomicU32,
    /// Every method's entry and returns.
    pub calls: AtomicU32,
    /// Every access to a field.
    pub fields: AtomicU32,
}

pub static SWITCHES: LazyLock<Meta<Switches>> =
    LazyLock::new(|| Box::leak(Box::<Arena>::default()).put(Switches::default()));

/// Reads the slot of the operand stack that has this many above it.
pub type Operands<'a> = &'a dyn Fn(u32) -> u64;

/// Each call may run Java code, and leaves the pending exception as it is.
pub trait Debugger: Sync {
    fn method_entered(&self, thread: &mut Thread, body: BodyRef);

    /// `catches` says that an exception has just been put on the stack.
    fn instruction_reached(&self, thread: &mut Thread, body: BodyRef, bci: u32, operands: Operands<'_>, catches: bool);

    fn exception_thrown(&self, thread: &mut Thread, place: Activation, handler: Option<Activation>);

    /// The thread's exception is about to pop an activation, which has this many others above it.
    fn unwinding(&self, thread: &mut Thread, activation: Activation, depth: usize);
}

static DEBUGGER: OnceLock<&'static dyn Debugger> = OnceLock::new();
static DISCARD_OPTIMIZED_CODE: OnceLock<fn(&Stopped)> = OnceLock::new();
static IS_ENGAGED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The identity hash of the exception that is on its way, which native frames throw anew.
    static IN_FLIGHT: Cell<i32> = const { Cell::new(0) };
    /// Whether the thread's next instruction starts a handler, whose body it watches meanwhile.
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// This is settled before any code is generated.
#[inline]
pub fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| options().is_debuggable());
    *IS_POSSIBLE
}

#[inline]
pub fn is_engaged() -> bool {
    IS_ENGAGED.load(Relaxed)
}

pub fn on_engaging(discard_optimized_code: fn(&Stopped)) {
    DISCARD_OPTIMIZED_CODE.get_or_init(|| discard_optimized_code);
}

/// From here on, no thread runs an instruction of optimised code.
pub fn engage(thread: &mut Thread, debugger: &'static dyn Debugger) {
    DEBUGGER.get_or_init(|| debugger);
    if !IS_ENGAGED.swap(true, Relaxed) {
        safepoint::stop_the_world(thread, |stopped| DISCARD_OPTIMIZED_CODE.get().inspect(|discard| discard(stopped)));
    }
}

pub fn disengage() {
    IS_ENGAGED.store(false, Relaxed);
}

pub fn method_entered(thread: &mut Thread, body: BodyRef) {
    DEBUGGER.get().inspect(|debugger| debugger.method_entered(thread, body));
}

pub fn instruction_reached(thread: &mut Thread, body: BodyRef, bci: u32, operands: Operands<'_>) {
    let catches = IS_CATCHING.take();
    if catches {
        IN_FLIGHT.set(0);
        body.watchers.fetch_sub(1, Relaxed);
    }
    DEBUGGER.get().inspect(|debugger| debugger.instruction_reached(thread, body, bci, operands, catches));
}

/// Tells the debugger what unwinding is about to do with the thread's exception.
#[cold]
pub(crate) fn before_unwinding(thread: &mut Thread) {
    let (Some(debugger), Some(exception)) = (DEBUGGER.get(), thread.pending_exception()) else { return };
    let (mut activations, mut reach) = (Vec::new(), usize::MAX);
    for frame in thread.frames() {
        let before = activations.len();
        frame.for_each_activation(|activation| activations.push(activation));
        // Unwinding stops where Rust called Java.
        if activations.len() == before && !frame.format().is_movable() {
            reach = reach.min(before);
        }
    }
    let handler = activations.iter().enumerate().find_map(|(depth, activation)| {
        let bci = exceptions::find_handler(thread, activation.body?, activation.bci)?;
        Some((depth, Activation { bci, ..*activation }))
    });
    let hash = objects::identity_hash(thread, exception);
    if let Some(&place) = activations.first().filter(|_| IN_FLIGHT.get() != hash) {
        debugger.exception_thrown(thread, place, handler.map(|(_, handler)| handler));
    }
    IN_FLIGHT.set(hash);
    let handler = handler.filter(|&(depth, _)| depth < reach);
    for (depth, &activation) in activations.iter().enumerate().take(handler.map_or(reach, |(depth, _)| depth)) {
        debugger.unwinding(thread, activation, depth);
    }
    if let Some(body) = handler.and_then(|(_, handler)| handler.body) {
        body.watchers.fetch_add(1, Relaxed);
        IS_CATCHING.set(true);
    }
}
