//! Reading and writing local variables. Optimised frames are opaque.

use merapi_classfile::Kind;
use merapi_classfile::analysis::ReferenceMaps;
use merapi_runtime::frames::{Activation, Frame};
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::{Handle, JavaThread, Thread};

use super::environment::{Capabilities, Environment};
use super::interface::{Error, Out, Outcome, ThreadObject, require};
use super::threads::{alive, count_of};
use crate::entry::JniRef;

/// A variable of a thread.
struct Local(ThreadObject, i32, i32, Kind);

fn activation_at(owner: &JavaThread, depth: usize) -> Option<(Frame, Activation)> {
    let with_activations = |frame: Frame| {
        let mut all = Vec::new();
        frame.for_each_activation(|activation| all.push((frame, activation)));
        all
    };
    owner.frames().flat_map(with_activations).nth(depth)
}

impl Local {
    /// The owner is stopped.
    fn word(&self) -> Outcome<*mut usize> {
        let &Local(ref owner, depth, slot, kind) = self;
        let (frame, Activation { method, body, bci }) =
            activation_at(alive(owner)?, count_of(depth)?).ok_or(Error::NO_MORE_FRAMES)?;
        let body = body.ok_or(Error::OPAQUE_FRAME)?;
        let last = slot.saturating_add(i32::from(kind.slots()) - 1);
        require(slot >= 0 && last < body.head.max_locals.into(), Error::INVALID_SLOT)?;
        // The collector must agree on what the slots hold.
        let maps = ReferenceMaps::compute(body.pool(), body.code(), method.descriptor(), method.is_static());
        let is_reference = maps.at(bci).locals().any(|local| (slot..=last).contains(&(local as i32)));
        require(is_reference == kind.is_reference(), Error::TYPE_MISMATCH)?;
        frame.format().local_slot(&frame, last as u16).ok_or(Error::OPAQUE_FRAME)
    }

    fn access<T>(
        &self,
        own: &Environment,
        thread: &mut Thread,
        work: impl FnOnce(&Thread, &mut usize) -> T,
    ) -> Outcome<T> {
        own.require(Capabilities::LOCALS)?;
        // SAFETY: the word is in a frame of a thread that is not running Java code.
        while_stopped(thread, |thread, _| Ok(work(thread, unsafe { &mut *self.word()? })))
    }

    fn bits(&self, own: &Environment, thread: &mut Thread) -> Outcome<usize> {
        self.access(own, thread, |_, word| *word)
    }

    fn object(&self, own: &Environment, thread: &mut Thread) -> Outcome<Option<Handle>> {
        // SAFETY: the word is a root.
        self.access(own, thread, |thread, word| unsafe { thread.handle_address(*word as u64) })
    }

    fn set(&self, own: &Environment, thread: &mut Thread, bits: impl FnOnce() -> usize) -> Outcome {
        self.access(own, thread, |_, word| *word = bits())
    }
}

functions! {
    155 GetLocalInstance => |own, (thread, results), owner: ThreadObject, depth: i32, value: Out<JniRef>| {
        results.set(value, Local(owner, depth, 0, Kind::Reference).object(own, thread)?)
    }
    21 GetLocalObject => |own, (thread, results), owner: ThreadObject, depth: i32, slot: i32, value: Out<JniRef>| {
        results.set(value, Local(owner, depth, slot, Kind::Reference).object(own, thread)?)
    }
    22 GetLocalInt => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: Out<i32>| {
        value.set(Local(owner, depth, slot, Kind::Int).bits(own, thread)? as i32)
    }
    23 GetLocalLong => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: Out<i64>| {
        value.set(Local(owner, depth, slot, Kind::Long).bits(own, thread)? as i64)
    }
    24 GetLocalFloat => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: Out<f32>| {
        value.set(f32::from_bits(Local(owner, depth, slot, Kind::Float).bits(own, thread)? as u32))
    }
    25 GetLocalDouble => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: Out<f64>| {
        value.set(f64::from_bits(Local(owner, depth, slot, Kind::Double).bits(own, thread)? as u64))
    }
    26 SetLocalObject => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: Option<Handle>| {
        Local(owner, depth, slot, Kind::Reference).set(own, thread, || value.map_or(0, |it| it.raw().address()))
    }
    27 SetLocalInt => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: i32| {
        Local(owner, depth, slot, Kind::Int).set(own, thread, || value as u32 as usize)
    }
    28 SetLocalLong => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: i64| {
        Local(owner, depth, slot, Kind::Long).set(own, thread, || value as usize)
    }
    29 SetLocalFloat => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: f32| {
        Local(owner, depth, slot, Kind::Float).set(own, thread, || value.to_bits() as usize)
    }
    30 SetLocalDouble => |own, (thread, _), owner: ThreadObject, depth: i32, slot: i32, value: f64| {
        Local(owner, depth, slot, Kind::Double).set(own, thread, || value.to_bits() as usize)
    }
}
