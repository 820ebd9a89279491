//! Machine code and profiles that outlive the run.
//!
//! The cache gives each class the address that it had before, so optimised code needs only its root slots and stubs
//! filled in. What makes it right is the [transcript] of what the optimiser asked the VM: saved code is installed once
//! the same questions get the same answers, and asking them again registers the same invariants.

mod advice;
pub(crate) mod baseline;
pub(crate) mod code;
pub(crate) mod histories;
pub(crate) mod transcript;

use std::sync::LazyLock;

use merapi_cache::{Builder, Participant};
use merapi_flags::{Agent, ExecutionMode, FlagId, flag, log};
use merapi_runtime::{ClassRef, Thread, hooks, options, shutdown};

use crate::settings::SETTINGS;
use crate::x64;

/// Whether the flags leave compilation alone. One that logs or sets it must show what it would without the cache.
static IS_DEFAULT: LazyLock<bool> = LazyLock::new(|| {
    let options = options();
    let logs: [FlagId; _] = [
        flag::PrintCompilation.into(),
        flag::PrintInlining.into(),
        flag::PrintEscapeAnalysis.into(),
        flag::PrintDeoptimization.into(),
        flag::PrintOptimizerIR.into(),
        flag::PrintAssembly.into(),
        flag::DeoptimizeALot.into(),
    ];
    options.mode == ExecutionMode::Mixed
        && options.compile_commands.is_empty()
        && !options.is_client
        && !logs.iter().any(|&flag| options.flags.is_user_set(flag))
        && !SETTINGS.are_customized
});

/// Java agents only change classes. Native ones, such as a debugger, may need code to be compiled differently.
fn agents_allow_it() -> bool {
    let agents = &options().agents;
    !hooks::has_agents() || !agents.is_empty() && agents.iter().all(|agent| matches!(agent, Agent::Java(_)))
}

#[inline]
fn is_in_use() -> bool {
    merapi_cache::is_active() && *IS_DEFAULT && agents_allow_it()
}

/// Sections that hold code are named for the processor that it is for.
fn section_name(base: &str) -> String {
    format!("{base} for {:x}", merapi_cache::key_of(x64::features()))
}

struct Saver;

impl Participant for Saver {
    fn has_news(&self) -> bool {
        code::has_news() || baseline::has_news()
    }

    fn save(&self, _: &Thread, builder: &mut Builder) {
        baseline::save(builder);
        code::save(builder);
        histories::save(builder);
    }
}

pub(crate) fn forget_unloading(classes: &[ClassRef]) {
    baseline::forget_unloading();
    code::forget_unloading(classes);
}

pub(crate) fn start() {
    if merapi_cache::is_active() {
        merapi_cache::add_participant(&Saver);
        shutdown::at_exit(|_| match (*IS_DEFAULT, agents_allow_it()) {
            (true, true) => {
                baseline::log();
                code::log();
            }
            (true, false) => log::info!([Aot], "Code: not used, since an agent is native or has attached"),
            (false, _) => log::info!([Aot], "Code: not used, since a flag sets or logs compilation"),
        });
    }
}
