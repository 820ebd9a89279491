//! The heads of a method (its stable identity, with what changes at run time) and of its body (an immutable version).

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use crate::class::ClassHead;
use crate::intrinsic::Intrinsic;
use crate::meta::{AtomicMeta, Meta, MetaSlice};

#[repr(C)]
pub struct MethodHead {
    /// Where a call in the Java convention goes: the entry stub, or the best code that the method has.
    pub entry: AtomicUsize,
    /// Where the interpreter goes with the arguments still on its operand stack. The templates define the protocol.
    pub stack_entry: AtomicU32,
    /// The method's own stub, which names it to the interpreter or to its native wrapper.
    pub entry_stub: AtomicU32,
    pub class: Meta<ClassHead>,
    /// Made when the method is first run or compiled.
    pub body: AtomicMeta<BodyHead>,
    /// With the receiver; `long` and `double` count twice.
    pub argument_slots: u16,
    pub access: u16,
    pub intrinsic: Option<Intrinsic>,
}

#[repr(C)]
pub struct BodyHead {
    pub method: Meta<MethodHead>,
    /// The address of the class's [`Link`](crate::link::Link)s, one for each constant pool index.
    pub links: u32,
    /// One [`Link`](crate::link::Link) for each `invokedynamic` instruction, in bytecode order.
    pub call_sites: MetaSlice<AtomicU64>,
    pub max_locals: u16,
    pub max_stack: u16,
    /// Counted down by calls and by loop back edges in levels 0 to 3. Below zero the tiering policy is asked.
    pub invocation_countdown: AtomicI32,
    pub back_edge_countdown: AtomicI32,
    /// The address of what the templates keep for this body in the metaspace, or zero.
    pub template_data: AtomicU32,
    /// The address of what the tiering policy keeps for this body in the metaspace, or zero.
    pub tiering_data: AtomicU32,
}
