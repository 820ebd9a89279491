//! The head of a thread, to which the thread register points. Its address is also the thread's `JNIEnv*`.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// The values of [`ThreadHead::state`].
pub mod state {
    /// In Java or VM code: a safepoint waits for the thread.
    pub const RUNNING: u32 = 0;
    /// In native code. To enter, store this (release). To leave, exchange it for `RUNNING` and then, if `poll` is
    /// `POLL_ARMED`, call `LeafCall::YieldToSafepoint` with `last_frame` still set.
    pub const NATIVE: u32 = 1;
    /// Waiting inside the VM.
    pub const BLOCKED: u32 = 2;
}

/// The value of [`ThreadHead::poll`] that fails every comparison.
pub const POLL_ARMED: usize = usize::MAX;
/// A frame larger than this adds its size to the comparison with [`ThreadHead::poll`] before it touches its slots.
pub const UNCHECKED_FRAME_SIZE: usize = 4096;
/// Added to a lock stack entry when an earlier entry holds the same object.
pub const RECURSIVE_LOCK: usize = 1;
/// A hidden field of `java.lang.Thread`: the `Object[]` that `ScopedValue` keeps for it.
pub const SCOPED_VALUE_CACHE_OFFSET: u32 = crate::object::header::SIZE;

/// The thread's allocation buffer. Memory between `top` and `end` is already zero.
#[derive(Default)]
#[repr(C)]
pub struct AllocationBuffer {
    pub top: Cell<usize>,
    pub end: Cell<usize>,
    /// The bytes that the thread has taken from the heap, the unused rest of this buffer included.
    pub taken: AtomicU64,
}

/// Where a thread continues when a runtime call does not return to its caller: in a handler, in rebuilt frames, or in
/// a replacement for its frame. The stub sets the stack pointer to `sp`, copies `image_words` words from `image` to
/// the stack from `sp` upwards, loads the registers, clears `pc` in this record, and jumps.
#[derive(Clone, Copy, Default, Debug)]
#[repr(C)]
pub struct Resume {
    /// Zero when the call returns normally.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// Goes to the integer result register, the floating-point result register and the first argument register.
    pub value: u64,
    pub image: usize,
    pub image_words: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct ThreadHead {
    pub jni_functions: Cell<usize>,
    /// Method entries and loop back edges call `RuntimeCall::Poll` when the stack pointer is below this (unsigned).
    pub poll: AtomicUsize,
    pub allocation: AllocationBuffer,
    /// One past the last entry of the lock stack, which holds the full address of each object that the thread has
    /// locked. A zero lies below the first entry.
    ///
    /// To lock: if `lock_top != lock_end`, swap `LOCKED` into a header that lacks it, and push the object. If it has
    /// it and the top entry is the object, with or without the mark, push it with [`RECURSIVE_LOCK`].
    /// To unlock: if the top entry is the marked object, pop it. If it is the object, swap `LOCKED` out of a header
    /// that lacks `CONTENDED`, and pop it. Every other case calls the runtime with nothing changed.
    pub lock_top: Cell<usize>,
    pub lock_end: Cell<usize>,
    /// The frame pointer of the stub or native wrapper through which the thread last left Java code. Above it, as in
    /// every frame, lie the caller's frame pointer and the return address. Stale while Java code runs.
    pub last_frame: Cell<usize>,
    /// For a native wrapper, an address inside it, so that its own frame is walked. Runtime stubs store zero.
    pub last_pc: Cell<usize>,
    /// A runtime stub's stack pointer at its call into Rust.
    pub last_sp: Cell<usize>,
    pub state: AtomicU32,
    /// How many calls of `Continuation.pin` are in force.
    pub pins: Cell<u32>,
    /// The exception that a native method left, or that is on its way to a handler. A root.
    pub exception: Cell<usize>,
    /// One past the last handle. A handle, like a JNI local reference, is the address of a word here that holds a
    /// full address; null is the null handle. Native wrappers push their arguments and restore this afterwards.
    /// Every kind of JNI reference is read by clearing its two lowest bits and loading the word there.
    pub handle_top: Cell<usize>,
    /// The platform `java.lang.Thread`. A root.
    pub object: Cell<usize>,
    /// What `Thread.currentThread` returns: `object`, or the virtual thread that it carries. A root.
    pub current_object: Cell<usize>,
    pub resume: Cell<Resume>,
    /// For generated code to pass values to stubs. Not roots.
    pub scratch: [Cell<u64>; 4],
}
