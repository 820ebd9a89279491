//! Decides what to compile and when, runs the optimiser and the back end, and looks after the code that they make:
//! installing it, walking its frames, deoptimising it and freeing it.

mod code;
mod compiler;
mod counters;
mod deoptimization;
mod frames;
mod install;
mod invariants;
mod materialization;
mod pages;
mod policy;
mod query;
mod queue;
mod registry;
mod report;
mod routines;
mod saved;
mod settings;
mod stubs;
mod sweeper;
mod x64;

use merapi_flags::ExecutionMode;
use merapi_runtime::{hooks, options, shutdown};
pub use queue::waiting;
pub use registry::name_all_for_profilers;
pub use report::{latest, setbacks, totals};

/// Puts the tiering policy in charge. Compiler threads start when there is work for them.
pub fn start() {
    shutdown::at_exit(|_| report::print_summaries());
    saved::start();
    if options().mode != ExecutionMode::Interpreted {
        merapi_baseline::set_tiering(&policy::Policy);
        hooks::add_listener(&invariants::Watcher);
    }
}
