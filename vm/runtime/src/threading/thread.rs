//! A thread's state, and the token with which the thread itself uses the VM.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering};

use merapi_heap::memory::Mapping;
use merapi_layout::object::{ObjectRef, RootSlot};
use merapi_layout::thread::{POLL_ARMED, RECURSIVE_LOCK, ThreadHead, state};

use super::event::Event;
use super::safepoint;
use super::statistics::Statistics;
use crate::{ClassRef, Handle, JavaResult, Object, Thrown, exceptions};

/// The address space of a thread's handles and of its lock stack. Only what is used costs memory.
const HANDLES_SIZE: usize = 16 << 20;
const SMALLEST_LOCK_STACK_SIZE: usize = 4 << 20;
/// Native wrappers push their arguments' handles without a check, so checked pushes stop this far from the end.
const HANDLES_MARGIN: usize = 4 << 20;
const WORD: usize = size_of::<usize>();

/// What other threads ask of a thread at its next poll.
pub(super) mod request {
    pub const STOP: u32 = 1;
    pub const SUSPEND: u32 = 1 << 1;
    pub const MEMORY_FAULT: u32 = 1 << 2;
}

/// A thread that the VM knows. It is never freed, only reused, so a stale pointer to one is harmless. Its `Cell`s
/// belong to the thread itself, and to whoever has stopped it at a safepoint.
// Each allocation writes the head, so no other thread's data may share its cache lines.
#[repr(C, align(128))]
pub struct JavaThread {
    pub head: ThreadHead,
    /// The lock stack, then the handles.
    stacks: Mapping,
    lock_stack_size: usize,
    pub(super) stack_limit: Cell<usize>,
    pub(super) requests: AtomicU32,
    /// What `Thread.stop` wants thrown. A root.
    pub(super) stop_exception: AtomicU64,
    /// The object whose monitor the thread is waiting on or trying to enter. A root.
    pub(super) awaited_monitor: AtomicU64,
    /// Whether the thread has no place in a monitor's queue.
    pub(super) dequeued: AtomicBool,
    /// The permit of `LockSupport`.
    pub(super) permit: Event,
    /// Ends every other kind of wait, each of which checks its own condition.
    pub(super) wakeup: Event,
    pub(super) is_daemon: Cell<bool>,
    pub(super) hash_seed: Cell<u32>,
    pub(super) os_id: AtomicI32,
    pub statistics: Statistics,
}

// SAFETY: see the type's rule on its cells.
unsafe impl Sync for JavaThread {}

impl JavaThread {
    /// Recursion overflows a stack of `stack_size` bytes before it fills the lock stack, as a frame has two words or more.
    pub(super) fn new(stack_size: usize) -> std::io::Result<Self> {
        let lock_stack_size = (stack_size / 2).next_multiple_of(WORD).max(SMALLEST_LOCK_STACK_SIZE);
        Ok(Self {
            head: ThreadHead::default(),
            stacks: Mapping::anywhere(lock_stack_size + HANDLES_SIZE)?,
            lock_stack_size,
            stack_limit: Cell::new(0),
            requests: AtomicU32::new(0),
            stop_exception: AtomicU64::new(0),
            awaited_monitor: AtomicU64::new(0),
            dequeued: AtomicBool::new(true),
            permit: Event::new(),
            wakeup: Event::new(),
            is_daemon: Cell::new(true),
            hash_seed: Cell::new(0),
            os_id: AtomicI32::new(0),
            statistics: Statistics::default(),
        })
    }

    pub(super) fn suits(&self, stack_size: usize) -> bool {
        self.lock_stack_size >= stack_size / 2
    }

    /// Makes the state that of a new thread, which is blocked and holds nothing.
    pub(super) fn reset(&self) {
        let head = &self.head;
        head.state.store(state::BLOCKED, Ordering::SeqCst);
        head.poll.store(POLL_ARMED, Ordering::SeqCst);
        head.lock_top.set(self.first_lock());
        head.lock_end.set(self.first_handle());
        head.handle_top.set(self.first_handle());
        for cell in [&head.last_frame, &head.last_pc, &head.exception, &head.object, &head.current_object] {
            cell.set(0);
        }
        self.os_id.store(0, Ordering::Relaxed);
        self.requests.store(0, Ordering::Relaxed);
        self.stop_exception.store(0, Ordering::Relaxed);
        self.statistics.reset();
        head.allocation.taken.store(0, Ordering::Relaxed);
        self.permit.take();
    }

    fn first_lock(&self) -> usize {
        self.stacks.start() + WORD
    }

    /// The address of the thread's oldest handle.
    pub fn first_handle(&self) -> usize {
        self.stacks.start() + self.lock_stack_size
    }

    /// The address of the thread, which is also its `JNIEnv*`.
    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// The lowest address that Java frames may use.
    pub fn stack_limit(&self) -> usize {
        self.stack_limit.get()
    }

    /// The kernel's id of the thread, or zero until it first runs.
    pub fn os_id(&self) -> i32 {
        self.os_id.load(Ordering::Relaxed)
    }

    /// One of [`merapi_layout::thread::state`].
    #[inline]
    pub fn state(&self) -> u32 {
        self.head.state.load(Ordering::SeqCst)
    }

    /// The lock stack, oldest first.
    pub(super) fn lock_stack(&self) -> &[Cell<usize>] {
        let length = (self.head.lock_top.get() - self.first_lock()) / WORD;
        // SAFETY: these words are in the thread's mapping, and are its cells like any other.
        unsafe { std::slice::from_raw_parts(self.first_lock() as *const Cell<usize>, length) }
    }

    /// The objects that a current or stopped thread has locked, oldest first. One that it waits on is among them.
    pub fn locked_objects(&self) -> impl Iterator<Item = ObjectRef> {
        let first_entries = self.lock_stack().iter().map(Cell::get).filter(|entry| entry & RECURSIVE_LOCK == 0);
        // SAFETY: the lock stack is a root.
        first_entries.filter_map(|entry| unsafe { ObjectRef::from_address(entry) })
    }

    /// The object of each monitor entry that a current or stopped thread has made, recursive ones too, oldest first.
    pub fn lock_entries(&self) -> impl Iterator<Item = ObjectRef> {
        // SAFETY: the lock stack is a root.
        self.lock_stack().iter().filter_map(|entry| unsafe { ObjectRef::from_address(entry.get() & !RECURSIVE_LOCK) })
    }

    /// The object whose monitor the thread is waiting on or trying to enter.
    pub fn awaited_monitor(&self) -> Option<ObjectRef> {
        // SAFETY: the word is a root.
        unsafe { ObjectRef::from_address(self.awaited_monitor.load(Ordering::Relaxed) as usize) }
    }

    /// The `java.lang.Thread`. The VM's own threads have none.
    #[inline]
    pub fn raw_object(&self) -> Option<ObjectRef> {
        // SAFETY: the word is a root.
        unsafe { ObjectRef::from_address(self.head.object.get()) }
    }

    /// Visits each word of a stopped thread that holds a full address or null.
    pub fn visit_roots(&self, visit: &mut dyn FnMut(*mut usize)) {
        visit(self.head.object.as_ptr());
        visit(self.head.current_object.as_ptr());
        visit(self.head.exception.as_ptr());
        visit(self.stop_exception.as_ptr().cast());
        visit(self.awaited_monitor.as_ptr().cast());
        (self.first_handle()..self.head.handle_top.get()).step_by(WORD).for_each(|slot| visit(slot as *mut usize));
        for entry in self.lock_stack() {
            // The visitor must see a plain address, and must have updated it by the time it returns.
            let mark = entry.get() & RECURSIVE_LOCK;
            entry.set(entry.get() - mark);
            visit(entry.as_ptr());
            entry.set(entry.get() + mark);
        }
        self.frames().for_each(|frame| frame.format().visit_roots(&frame, visit));
    }

    /// Visits the classes that a stopped thread's frames need.
    pub fn visit_active_classes(&self, visit: &mut dyn FnMut(ClassRef)) {
        for frame in self.frames() {
            frame.for_each_activation(|activation| visit(activation.method.class()));
            frame.format().visit_classes(&frame, visit);
        }
    }
}

thread_local! {
    pub(super) static CURRENT: Cell<Option<&'static JavaThread>> = const { Cell::new(None) };
}

/// The current thread, while a safepoint would wait for it. A call that may collect takes this by `&mut`.
pub struct Thread {
    shared: &'static JavaThread,
    not_send: PhantomData<*mut ()>,
}

impl Deref for Thread {
    type Target = JavaThread;
    #[inline]
    fn deref(&self) -> &JavaThread {
        self.shared
    }
}

impl JavaThread {
    /// The calling thread, if it is attached.
    #[inline]
    pub fn current() -> Option<&'static JavaThread> {
        CURRENT.get()
    }

    /// Runs `work` in the VM, leaving the native or blocked state for it if the thread is in one.
    ///
    /// # Safety
    /// This is the current thread, and no [`Object`] from an outer token is alive.
    #[inline]
    pub unsafe fn enter_vm<R>(&'static self, work: impl FnOnce(&mut Thread) -> R) -> R {
        let outside = self.head.state.load(Ordering::Relaxed);
        if outside != state::RUNNING {
            safepoint::start_running(self);
        }
        // SAFETY: the caller's contract, and the thread is now running.
        let result = work(&mut unsafe { Thread::from_shared(self) });
        self.head.state.store(outside, Ordering::Release);
        result
    }
}

impl Thread {
    /// # Safety
    /// `shared` is the current thread, in the running state, and no [`Object`] from an outer token is alive.
    #[inline]
    pub unsafe fn from_shared(shared: &'static JavaThread) -> Self {
        Self { shared, not_send: PhantomData }
    }

    /// Takes the current thread out of native code for good.
    ///
    /// # Safety
    /// `shared` is the current thread, and no call into the VM is under way on it.
    pub unsafe fn from_native(shared: &'static JavaThread) -> Self {
        safepoint::start_running(shared);
        // SAFETY: the caller's contract, and the thread is now running.
        unsafe { Self::from_shared(shared) }
    }

    /// Gives the thread back to the native code that attached it.
    pub fn return_to_native(self) -> &'static JavaThread {
        self.head.state.store(state::NATIVE, Ordering::Release);
        self.shared
    }

    #[inline]
    pub fn shared(&self) -> &'static JavaThread {
        self.shared
    }

    #[inline]
    pub fn handle(&self, object: Object<'_>) -> Handle {
        self.handle_raw(object.raw())
    }

    /// A handle for an address that is current.
    #[inline]
    pub fn handle_raw(&self, object: ObjectRef) -> Handle {
        let slot = self.head.handle_top.get();
        if slot >= self.first_handle() + HANDLES_SIZE - HANDLES_MARGIN {
            crate::fatal("a thread holds more than 1.5 million JNI local references");
        }
        self.head.handle_top.set(slot + WORD);
        // SAFETY: the word is in the thread's handle stack, which is a root up to `handle_top`.
        unsafe {
            let slot = NonNull::new_unchecked(slot as *mut ObjectRef);
            slot.write(object);
            Handle::from_slot(slot)
        }
    }

    /// # Safety
    /// `address` is zero or an object's current address, as generated code passes it.
    #[inline]
    pub unsafe fn handle_address(&self, address: u64) -> Option<Handle> {
        // SAFETY: the caller's contract.
        unsafe { ObjectRef::from_address(address as usize) }.map(|object| self.handle_raw(object))
    }

    #[inline]
    pub fn load_root(&self, slot: RootSlot) -> Option<Handle> {
        slot.object().map(|object| self.handle_raw(object))
    }

    /// The `java.lang.Thread`. The VM's own threads have none.
    #[inline]
    pub fn object(&self) -> Option<Handle> {
        self.raw_object().map(|object| self.handle_raw(object))
    }

    /// `Thread.currentThread`
    #[inline]
    pub fn current_object(&self) -> Option<Handle> {
        // SAFETY: the word is a root.
        unsafe { self.handle_address(self.head.current_object.get() as u64) }
    }

    /// Frees the handles that `work` makes. None of them may be in its result.
    #[inline]
    pub fn scope<R>(&mut self, work: impl FnOnce(&mut Thread) -> R) -> R {
        let top = self.head.handle_top.get();
        let result = work(self);
        self.head.handle_top.set(top);
        result
    }

    /// Runs `wait`, which must touch no object or handle, while safepoints pass the thread by.
    #[inline]
    pub fn blocked<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        self.outside(state::BLOCKED, wait)
    }

    /// Runs `call` as native code, which may come back in through JNI.
    #[inline]
    pub fn in_native<R>(&mut self, call: impl FnOnce() -> R) -> R {
        self.outside(state::NATIVE, call)
    }

    #[inline]
    fn outside<R>(&mut self, state: u32, work: impl FnOnce() -> R) -> R {
        self.head.state.store(state, Ordering::Release);
        let result = work();
        safepoint::start_running(self.shared);
        result
    }

    /// Stops for a safepoint if one is wanted. Long loops in Rust call this.
    #[inline]
    pub fn yield_to_safepoint(&mut self) {
        if self.head.poll.load(Ordering::Relaxed) == POLL_ARMED {
            safepoint::yield_now(self.shared);
        }
    }

    /// Throws `StackOverflowError` if the stack is within its shadow zone. Recursion in Rust calls this.
    #[inline]
    pub fn check_stack(&mut self) -> JavaResult<()> {
        let marker = 0u8;
        if (std::ptr::from_ref(std::hint::black_box(&marker)) as usize) < self.stack_limit.get() {
            return Err(exceptions::stack_overflow(self));
        }
        Ok(())
    }

    /// Makes `exception` the pending one.
    #[inline]
    pub fn throw(&self, exception: Handle) -> Thrown {
        self.head.exception.set(exception.raw().address());
        Thrown::pending()
    }

    /// `Err` if an exception is pending.
    #[inline]
    pub fn check_exception(&self) -> JavaResult<()> {
        if self.head.exception.get() == 0 { Ok(()) } else { Err(Thrown::pending()) }
    }

    #[inline]
    pub fn pending_exception(&self) -> Option<Handle> {
        // SAFETY: the word is a root.
        unsafe { self.handle_address(self.head.exception.get() as u64) }
    }

    #[inline]
    pub fn take_exception(&self) -> Option<Handle> {
        let exception = self.pending_exception();
        self.head.exception.set(0);
        exception
    }

    /// Takes the exception that a call threw.
    pub fn catch(&self, _thrown: Thrown) -> Handle {
        self.take_exception().expect("an exception is pending")
    }

    /// The next identity hash: 31 bits, never zero.
    pub(crate) fn next_identity_hash(&self) -> u32 {
        let mut seed = self.hash_seed.get();
        seed ^= seed << 13;
        seed ^= seed >> 17;
        seed ^= seed << 5;
        self.hash_seed.set(seed);
        (seed >> 1).max(1)
    }
}
