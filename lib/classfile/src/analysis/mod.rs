//! Analyses of verified bytecode. All but [`inline_subroutines`] need code without `jsr` and `ret`.

mod bits;
mod flow;
mod liveness;
mod null_pointer;
mod references;
mod structured;
mod subroutines;

pub use bits::Bits;
pub use flow::{Block, BlockId, FlowGraph, StackDepths};
pub use liveness::Liveness;
pub use null_pointer::null_pointer_message;
pub use references::{ReferenceMap, ReferenceMaps};
pub use structured::{locks_in_pairs, open_blocks};
pub use subroutines::{Inlined, SubroutineError, SubroutineStep, count_monitors, inline_subroutines};
