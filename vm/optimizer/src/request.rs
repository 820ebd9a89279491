//! What a compilation is asked, and what it answers.

use crate::ir::{Graph, VectorUnit};
use crate::vm::{ClassId, MethodId, Site};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Level {
    /// Level 1: no profile, small inlining, few passes.
    Quick,
    /// Level 4.
    Full,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub method: MethodId,
    /// For on-stack replacement, the loop header at which to start. Its operand stack is empty.
    pub osr_bci: Option<u32>,
    pub level: Level,
}

named! {
    /// An optimisation that can be switched off alone.
    Pass {
        Inline = "inline",
        Intrinsics = "intrinsics",
        /// Leaving out branches that were never taken, and trusting receiver profiles.
        Speculate = "speculate",
        Concatenate = "concatenate",
        EliminateLoads = "loads",
        EscapeAnalysis = "escape",
        EliminateAllocations = "allocations",
        EliminateLocks = "locks",
        EliminateBarriers = "barriers",
        Hoist = "hoist",
        EliminateRangeChecks = "ranges",
        EliminatePolls = "polls",
        Peel = "peel",
        Unswitch = "unswitch",
        Unroll = "unroll",
        Vectorize = "vectorize",
        Select = "select",
    }
}

/// The flags that shape optimised code. Sizes count bytes of bytecode.
#[derive(Clone, Debug)]
pub struct Options {
    pub disabled: Vec<Pass>,
    pub max_trivial_size: u32,
    pub max_inline_size: u32,
    pub freq_inline_size: u32,
    /// In bytes of machine code.
    pub inline_small_code: u32,
    pub max_inline_level: u32,
    pub max_recursive_inline_level: u32,
    /// Whether the exception of a failed check may lack its message and stack trace.
    pub omits_stack_traces: bool,
    /// Whether the machine has a fused multiply-add.
    pub has_fused_multiply_add: bool,
    pub vector_unit: Option<VectorUnit>,
    /// Check the graph after every pass.
    pub verify: bool,
    /// Fill in [`Compiled::inlining`] and [`Compiled::escapes`].
    pub explain: bool,
}

impl Options {
    pub fn runs(&self, pass: Pass) -> bool {
        !self.disabled.contains(&pass)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            max_trivial_size: 6,
            max_inline_size: 35,
            freq_inline_size: 325,
            inline_small_code: 2500,
            max_inline_level: 15,
            max_recursive_inline_level: 1,
            omits_stack_traces: false,
            has_fused_multiply_add: false,
            vector_unit: None,
            verify: cfg!(debug_assertions),
            explain: false,
        }
    }
}

named! {
    /// Why a method was not compiled. Trying again will not help.
    Bailout {
        NoBytecode = "no bytecode",
        Subroutines = "uses jsr and ret",
        TooLarge = "too large",
    }
}

#[derive(Debug)]
pub struct Compiled {
    pub graph: Graph,
    /// The bytes of bytecode parsed, inlined methods included.
    pub bytecode_size: u32,
    /// In the order of a walk down the tree of calls.
    pub inlining: Vec<InliningDecision>,
    pub escapes: Vec<EscapeDecision>,
}

#[derive(Clone, Debug)]
pub struct InliningDecision {
    /// Zero for a call in the compiled method itself.
    pub depth: u32,
    pub bci: u32,
    pub callee: MethodId,
    pub inlined: bool,
    pub reason: &'static str,
}

#[derive(Clone, Debug)]
pub struct EscapeDecision {
    pub allocation: Site,
    pub class: ClassId,
    /// Where and how the object escapes. Empty if the allocation was removed.
    pub escapes: Vec<(Site, &'static str)>,
}
