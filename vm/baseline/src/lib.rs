//! The interpreter (level 0), the baseline compiler (levels 2 and 3), and the stubs that all generated code shares.
//!
//! Both tiers come from one set of templates and have one frame layout, so a running method moves from the interpreter
//! to baseline code with a jump. The crate never knows the optimiser: it asks a [`Tiering`] policy what to do with hot
//! code, and rebuilds interpreter frames for whoever deoptimises.

mod adapters;
mod assembler;
mod body_data;
mod compiler;
mod continuations;
mod convention;
mod deoptimization;
mod entries;
mod frame;
mod interpreter;
pub mod math;
mod method_handles;
mod native;
pub mod profile;
mod scan;
mod shortcuts;
mod stubs;
mod symbols;
mod templates;
mod tiering;
mod x64;

pub use compiler::{compile, saved};
pub use deoptimization::{Continuation, FrameImage, can_rebuild, rebuild_frames};
pub use entries::{reset_entry, set_entry};
use merapi_classfile::Kind;
use merapi_runtime::ClassRef;
pub use stubs::{StubKind, interface_miss_stub, make_stub, runtime_stub};
pub use tiering::{Decision, Level, Tiering, set_tiering};
use x64 as target;

/// Generates the stubs and the interpreter, and makes them the runtime's executor. The runtime has started.
pub fn start() {
    interpreter::interpreter();
    merapi_runtime::hooks::set_executor(entries::executor());
}

fn array_class(element: Kind) -> ClassRef {
    merapi_runtime::loading::arrays::primitive_array(element)
}
