//! One thread's activations and monitors, with a virtual thread's told apart from its carrier's.

use merapi_classfile::analysis::open_blocks;
use merapi_layout::object::ObjectRef;

use super::continuation;
use crate::frames::{Activation, Frame};
use crate::{ClassRef, Handle, JavaThread, Thread};

/// It is made while the world is stopped, and its objects are valid until that ends.
#[derive(Default)]
pub struct Stack {
    /// Innermost first.
    pub activations: Vec<Activation>,
    /// The index of the activation behind each lock that the code has taken, innermost first.
    lockers: Vec<usize>,
    /// The same for locks that the optimiser has removed, each with the class of its object.
    pub elided_locks: Vec<(usize, ClassRef)>,
    /// The object of each monitor entry, oldest first.
    entries: Vec<ObjectRef>,
    /// The object whose monitor the thread is waiting on or trying to enter.
    pub awaited: Option<ObjectRef>,
}

impl Stack {
    pub fn of_platform_thread(thread: &JavaThread, with_activations: bool) -> Self {
        let (mounted_frames, entries) =
            (thread.mounted_frame_count(), thread.lock_entries().take(thread.own_lock_count()));
        let awaited = thread.awaited_monitor().filter(|_| mounted_frames == 0);
        let stack = Self { entries: entries.collect(), awaited, ..Self::default() };
        if with_activations { stack.with_frames(thread.frames().skip(mounted_frames)) } else { stack }
    }

    /// The virtual thread whose frames are on the stack of `carrier`, if any.
    pub fn of_mounted_thread(carrier: &JavaThread, with_activations: bool) -> Option<(ObjectRef, Self)> {
        // SAFETY: the word is a root.
        let (current, frames) =
            (unsafe { ObjectRef::from_address(carrier.head.current_object.get()) }, carrier.mounted_frame_count());
        let entries = carrier.lock_entries().skip(carrier.own_lock_count()).collect();
        let stack = Self { entries, awaited: carrier.awaited_monitor(), ..Self::default() };
        let object = current.filter(|_| frames > 0)?;
        Some((object, if with_activations { stack.with_frames(carrier.frames().take(frames)) } else { stack }))
    }

    pub fn of_yielded(thread: &Thread, yielded: Handle) -> Self {
        let awaited = continuation::awaited_monitor(thread, yielded).map(Handle::raw);
        let mut stack =
            Self { entries: continuation::frozen_locks(thread, yielded).collect(), awaited, ..Self::default() };
        continuation::for_each_frozen_frame(thread, yielded, |frame| stack.add(frame));
        stack
    }

    fn with_frames(mut self, frames: impl Iterator<Item = Frame>) -> Self {
        frames.for_each(|frame| continuation::for_each_frame_in(&frame, |frame| self.add(frame)));
        self
    }

    fn add(&mut self, frame: &Frame) {
        let first = self.activations.len();
        frame.for_each_activation(|activation @ Activation { method, body, bci }| {
            let index = self.activations.len();
            let removed = |local| frame.format().removed_object(frame, index - first, local);
            let blocks = body.into_iter().flat_map(|body| open_blocks(body.class().pool(), body.code(), bci));
            let of_blocks = blocks.rev().map(|local| local.and_then(|_| removed(local)));
            for elided in of_blocks.chain(method.access().is_synchronized().then(|| removed(None))) {
                match elided {
                    Some(class) => self.elided_locks.push((index, class)),
                    None => self.lockers.push(index),
                }
            }
            self.activations.push(activation);
        });
    }

    /// Each monitor entry, newest first, with the index of the activation that made it.
    ///
    /// The lock stack does not say that, but each activation's code says how many it has made. Where the two disagree,
    /// as when a lock was taken through JNI, the indices stay unknown.
    pub fn monitors(&self) -> impl Iterator<Item = (ObjectRef, Option<usize>)> {
        // A synchronized method that is blocked at its entry holds nothing yet.
        let is_entering = self.lockers.len() == self.entries.len() + 1 && self.awaited.is_some();
        let lockers = Some(&self.lockers[usize::from(is_entering)..]).filter(|it| it.len() == self.entries.len());
        self.entries.iter().rev().enumerate().map(move |(index, &object)| (object, lockers.map(|it| it[index])))
    }
}
