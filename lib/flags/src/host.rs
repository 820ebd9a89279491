//! The facts about the machine and the environment that options depend on.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;

use rustix::thread::sched_getaffinity;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The machine's memory, in bytes.
    pub memory: u64,
    /// The control group's limit on memory.
    pub memory_limit: Option<u64>,
    /// The limit on the process's address space, which `ulimit -v` sets.
    pub address_limit: Option<u64>,
    /// The processors that affinity leaves us.
    pub processors: u32,
    /// The control group's quota of processor time, in whole processors.
    pub processor_limit: Option<u32>,
    /// The home to use when no option names one, as when a program embeds the VM.
    pub java_home: Option<PathBuf>,
    /// Whether the embedding program wants options that the VM does not know to be skipped.
    pub ignores_unrecognized: bool,
    /// `JAVA_TOOL_OPTIONS`
    pub tool_options: Option<OsString>,
    /// `_JAVA_OPTIONS`
    pub overriding_options: Option<OsString>,
    /// `LD_LIBRARY_PATH`
    pub library_path: Option<OsString>,
}

/// Without /proc there is nothing to go by, and a modest machine is assumed.
static MEMORY: LazyLock<(u64, Option<u64>)> = LazyLock::new(|| detect_memory().unwrap_or((4 << 30, None)));

impl Host {
    /// Starts the slowest part of [`Self::detect`] on another thread.
    pub fn anticipate() {
        // Without the thread, `detect` does the work.
        let _ = thread::Builder::new().spawn(|| _ = LazyLock::force(&MEMORY));
    }

    pub fn detect() -> Host {
        let address_limit = detect_address_limit();
        let processors = sched_getaffinity(None).map_or(1, |allowed| allowed.count());
        let processor_limit = crate::quota::processors();
        let (memory, memory_limit) = *MEMORY;
        Host {
            memory,
            memory_limit,
            address_limit,
            processors,
            processor_limit,
            java_home: None,
            ignores_unrecognized: false,
            tool_options: env::var_os("JAVA_TOOL_OPTIONS"),
            overriding_options: env::var_os("_JAVA_OPTIONS"),
            library_path: env::var_os("LD_LIBRARY_PATH"),
        }
    }
}

fn detect_address_limit() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    limits.split_once("Max address space")?.1.split_whitespace().next()?.parse().ok()
}

fn detect_memory() -> Option<(u64, Option<u64>)> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let pid = sysinfo::get_current_pid().ok()?;
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let limit = system.process(pid)?.cgroup_limits().map(|limits| limits.total_memory);
    Some((system.total_memory(), limit))
}
