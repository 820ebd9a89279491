//! Lowers the optimiser's SSA form to machine code through Cranelift. It knows nothing of the live VM.
//!
//! Cranelift only selects instructions and allocates registers. Whatever must outlast a call, or be found by the
//! collector or by deoptimisation, is kept in a *home*: a word of the frame that belongs to one value for as long as
//! that value lives. So the [`Tables`] never name a register, and most guards cost Cranelift no block and no live range.

#![forbid(unsafe_code)]

mod flow;
mod lower;
mod record;
pub mod tables;
mod x64;

use std::fmt;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use merapi_layout::call::RuntimeCall;
use merapi_optimizer::ir::{Graph, Helper};
use merapi_optimizer::vm::{ClassId, MethodId, ObjectId};
pub use tables::Tables;
pub use x64::has_fused_multiply_add;
pub use x64::kernel::vector_unit;

/// Code outside the method, whose address the installer fills in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Symbol {
    Runtime(RuntimeCall),
    /// The stub that keeps every register, and leaves the result in the thread's first scratch word.
    Preserving(RuntimeCall),
    Helper(Helper),
    /// One of the graph's kernels. These become part of the method's code, so no relocation names one.
    Kernel(u32),
    /// The word that holds a method's entry.
    EntryOf(MethodId),
    /// The root slot at this address.
    RootSlot(u32),
    /// `(object)`: releases a lock that the thread holds. It keeps every register, and neither collects nor throws.
    Unlock,
    /// `(class, target)`: leaves `target` in the first scratch word if it is among the class's secondary supertypes,
    /// and otherwise zero. It keeps every register.
    FindSupertype,
    /// A word that stands in for a method's head. Its entry selects the interface method for the selector in the
    /// thread's first scratch word, and jumps to it.
    InterfaceMiss,
    /// Deoptimises the calling frame. That is at an exit, or else has been returned to though its code is invalid:
    /// then the arguments are the integer and the floating-point result.
    Deoptimize,
    /// The method's own entry stub. The interpreter takes any call that finds the stack full or a safepoint pending.
    Interpreter,
}

/// Something whose address is a constant in the code.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Referent {
    Class(ClassId),
    Method(MethodId),
    Selector(u32),
    /// Stands for the address of the object's root slot.
    Object(ObjectId),
}

/// What the graph does not say about the classes and objects that it names.
pub trait Environment {
    /// The field of that name in the class's head.
    fn supertype_offset(&self, class: ClassId) -> u32;

    /// The address of a root slot that holds the object for as long as the code lives.
    fn root_slot(&self, object: ObjectId) -> u32;
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Relocation {
    pub offset: u32,
    #[serde(with = "x64::relocation_kind")]
    pub kind: cranelift_codegen::binemit::Reloc,
    pub symbol: Symbol,
    pub addend: i64,
}

/// A compiled method, not yet at any address.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct MachineCode {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub entry_offset: u32,
    pub relocations: Vec<Relocation>,
    /// Without duplicates. It covers the tables too.
    pub referents: Vec<Referent>,
    pub tables: Tables,
}

impl MachineCode {
    /// Makes the code and its tables use other root slots.
    pub fn move_root_slots(&mut self, moved: impl Fn(u32) -> u32) {
        for relocation in &mut self.relocations {
            if let Symbol::RootSlot(slot) = &mut relocation.symbol {
                *slot = moved(*slot);
            }
        }
        for &index in &self.tables.root_slot_constants {
            let slot = &mut self.tables.constants[usize::from(index)];
            *slot = moved(*slot as u32).into();
        }
    }
}

/// How the code is entered.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Entry {
    Call,
    /// In place of a frame that has already passed its stack check.
    OnStackReplacement,
}

#[derive(Debug)]
pub enum Error {
    /// The frame or its tables exceed what their formats can say, or the code would take too long to compile.
    TooLarge,
    Cranelift(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => f.write_str("frame or code too large"),
            Self::Cranelift(message) => write!(f, "Cranelift: {message}"),
        }
    }
}

/// Many values that live across many branches can make Cranelift's form far larger than the graph.
const MOST_LOWERED: usize = 600_000;

/// Code must start on this boundary.
pub const CODE_ALIGNMENT: usize = 16;

/// Describes this machine to Cranelift. With `verify`, Cranelift checks every function that it is given.
pub fn native_isa(verify: bool) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    for (name, value) in [
        // Cranelift's own optimiser would move loads across collections, and gains nothing after ours.
        ("opt_level", "none"),
        ("regalloc_algorithm", "backtracking"),
        ("enable_pinned_reg", "true"),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
        ("enable_probestack", "false"),
        ("enable_verifier", if verify { "true" } else { "false" }),
    ] {
        flags.set(name, value).map_err(|error| Error::Cranelift(error.to_string()))?;
    }
    let isa = cranelift_native::builder().map_err(|error| Error::Cranelift(error.into()))?;
    isa.finish(settings::Flags::new(flags)).map_err(|error| Error::Cranelift(error.to_string()))
}

/// One compiler thread's back end. It keeps its buffers from one method to the next.
pub struct Backend {
    isa: OwnedTargetIsa,
    context: Context,
}

impl Backend {
    pub fn new(isa: OwnedTargetIsa) -> Self {
        Self { isa, context: Context::new() }
    }

    pub fn compile(
        &mut self,
        graph: &Graph,
        entry: Entry,
        environment: &dyn Environment,
    ) -> Result<MachineCode, Error> {
        self.context.clear();
        let lowered = lower::lower(graph, &mut self.context.func, environment);
        if self.context.func.dfg.num_values() + self.context.func.dfg.num_insts() > MOST_LOWERED {
            return Err(Error::TooLarge);
        }
        let compiled = self
            .context
            .compile(&*self.isa, &mut ControlPlane::default())
            .map_err(|error| Error::Cranelift(format!("{:?}", error.inner)))?;
        x64::link(compiled, lowered, &graph.kernels, entry)
    }

    /// Cranelift's form of the last method compiled.
    pub fn last_function(&self) -> impl fmt::Display {
        self.context.func.display()
    }
}
