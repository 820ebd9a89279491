//! Frame states: how to rebuild the interpreter's frames from optimised code.

use merapi_classfile::Kind;

use super::{StateId, Value};
use crate::vm::{ClassId, ObjectId, Site};

#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
pub enum Resume {
    /// Execute the instruction. The result of a safepoint that has this state is dropped.
    At,
    /// The instruction is under way and has popped its operands: push its result, if any, and go on to the next.
    /// Every outer frame is like this, at an invoke whose callee need not be the method that it names, since method
    /// handle linkers have no frame.
    After,
}

#[derive(Clone, PartialEq, Debug)]
pub struct FrameState {
    pub site: Site,
    pub resume: Resume,
    /// The frame of the caller into which this method was inlined.
    pub outer: Option<StateId>,
    /// Whether an exception here concerns this frame or an outer one, for a handler or a lock. If so, and the
    /// safepoint does not end a block with [`Terminator::Try`](super::Terminator::Try), an exception deoptimises the
    /// frames and is then thrown in the innermost; a Java call or `RuntimeCall::Throw` also records
    /// `Reason::Exception`. If not, it leaves
    /// the method.
    pub catches: bool,
    /// The method's `max_locals`.
    pub local_count: u16,
    /// The locals, then the operand stack from its bottom. A dead slot is [`Value::NONE`], as is the one that follows
    /// a `Long` or `Double`.
    pub slots: Vec<Value>,
    /// What a synchronized method has locked, or [`Value::NONE`].
    pub lock: Value,
    /// In an innermost state, the objects to allocate for it and its outer states.
    pub objects: Vec<VirtualObject>,
}

/// An object whose allocation was removed.
#[derive(Clone, PartialEq, Debug)]
pub struct VirtualObject {
    /// The `Op::Virtual` that slots, locks and fields use for it. Objects may form cycles.
    pub name: Value,
    pub class: ClassId,
    /// For an array.
    pub length: Option<u32>,
    /// Whatever is not listed is zero.
    pub fields: Vec<VirtualField>,
    /// How many times the thread must lock it. That covers frames whose `lock` it is.
    pub locks: u32,
    pub recipe: Recipe,
}

/// What the fields of a virtual object mean.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Recipe {
    Fields,
    /// The one field of a box. If its value is small, the object is in the cache.
    Box(BoxCache),
    /// What a string builder holds, in order: arrays of Latin-1 bytes, `char`s, and `long`s in decimal.
    Pieces,
}

/// The array of the boxes that `valueOf` gives for consecutive values.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct BoxCache {
    pub array: ObjectId,
    /// The value of its first element.
    pub lowest: i32,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct VirtualField {
    pub offset: u32,
    pub kind: Kind,
    pub value: Value,
}

impl FrameState {
    pub fn locals(&self) -> &[Value] {
        &self.slots[..self.local_count.into()]
    }

    pub fn stack(&self) -> &[Value] {
        &self.slots[self.local_count.into()..]
    }

    /// Every value that this state names, without those of outer states.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let fields = self.objects.iter().flat_map(|object| &object.fields).map(|field| &field.value);
        self.slots.iter().chain([&self.lock]).chain(fields).copied().filter(|&value| value != Value::NONE)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let fields = self.objects.iter_mut().flat_map(|object| &mut object.fields).map(|field| &mut field.value);
        self.slots.iter_mut().chain([&mut self.lock]).chain(fields).filter(|value| **value != Value::NONE)
    }
}
