//! A `jvmtiEnv`: one agent's capabilities and settings. Also the phase of the VM's life, as agents know it.

use std::ffi::{CString, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use bitflags::bitflags;
use merapi_runtime::debugging;
use merapi_runtime::loading::redefinition;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::events::{self, Subscriptions};
use super::interface::{Error, Out, Outcome, TABLE, in_vm, require};
use super::tags::Tags;
use super::{breakpoints, watchpoints};

const VERSION_BASE: i32 = 0x3000_0000;
const VERSION_MAJOR_SHIFT: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub enum Phase {
    OnLoad = 1,
    Primordial = 2,
    Start = 6,
    Live = 4,
    Dead = 8,
}

static PHASE: RwLock<Phase> = RwLock::new(Phase::OnLoad);

pub fn phase() -> Phase {
    *PHASE.read()
}

pub fn set_phase(phase: Phase) {
    *PHASE.write() = phase;
}

pub fn require_on_load_or_live() -> Outcome {
    require(matches!(phase(), Phase::OnLoad | Phase::Live), Error::WRONG_PHASE)
}

bitflags! {
    /// The capabilities that Merapi offers, at their places in `jvmtiCapabilities`.
    #[derive(Clone, Copy)]
    pub struct Capabilities: u64 {
        const BYTECODES = 1 << 3;
        const SYNTHETIC_ATTRIBUTE = 1 << 4;
        const REDEFINE = 1 << 9;
        const SOURCE_FILE_NAME = 1 << 11;
        const LINE_NUMBERS = 1 << 12;
        const SOURCE_DEBUG_EXTENSION = 1 << 13;
        const ORIGINAL_METHOD_ORDER = 1 << 15;
        const REDEFINE_ANY = 1 << 21;
        const ALL_CLASS_HOOK_EVENTS = 1 << 26;
        const COLLECTION_EVENTS = 1 << 31;
        const NATIVE_METHOD_PREFIX = 1 << 36;
        const RETRANSFORM = 1 << 37;
        const RETRANSFORM_ANY = 1 << 38;
        const HEAP_EXHAUSTION_EVENTS = 1 << 39;

        const TAGS = 1;
        const FIELD_WRITE_EVENTS = 1 << 1;
        const FIELD_READ_EVENTS = 1 << 2;
        const OWNED_MONITORS = 1 << 5;
        const CONTENDED_MONITOR = 1 << 6;
        const SIGNAL = 1 << 10;
        const LOCALS = 1 << 14;
        const STEP_EVENTS = 1 << 16;
        const EXCEPTION_EVENTS = 1 << 17;
        const FRAME_POP_EVENTS = 1 << 18;
        const BREAKPOINT_EVENTS = 1 << 19;
        const SUSPEND = 1 << 20;
        const METHOD_ENTRY_EVENTS = 1 << 24;
        const METHOD_EXIT_EVENTS = 1 << 25;
        const MONITOR_EVENTS = 1 << 28;
        const OBJECT_FREE_EVENTS = 1 << 32;
        const VIRTUAL_THREADS = 1 << 44;
    }
}

impl Capabilities {
    /// The JDK's debugger agent insists on some that Merapi has only in part, so only a debuggable VM offers them.
    fn potential() -> Self {
        let events = Self::STEP_EVENTS | Self::EXCEPTION_EVENTS | Self::FRAME_POP_EVENTS | Self::BREAKPOINT_EVENTS;
        let members =
            Self::METHOD_ENTRY_EVENTS | Self::METHOD_EXIT_EVENTS | Self::FIELD_READ_EVENTS | Self::FIELD_WRITE_EVENTS;
        let partial = Self::TAGS | Self::OBJECT_FREE_EVENTS | Self::MONITOR_EVENTS | Self::VIRTUAL_THREADS;
        if debugging::is_possible() { Self::all() } else { Self::all() - events - members - partial - Self::LOCALS }
    }
}

/// `jvmtiCapabilities`, a set of 128 bits.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct CapabilitySet(u64, u64);

/// Never freed, since an event may be on its way when the agent disposes of it.
#[repr(C)]
#[derive(Default)]
pub struct Environment {
    table: usize,
    capabilities: AtomicU64,
    is_disposed: AtomicBool,
    storage: AtomicUsize,
    /// By the address of the thread.
    pub thread_storage: Mutex<FxHashMap<usize, usize>>,
    pub subscriptions: Mutex<Subscriptions>,
    pub tags: Mutex<Tags>,
    pub native_method_prefixes: Mutex<Vec<CString>>,
}

static ENVIRONMENTS: RwLock<Vec<&'static Environment>> = RwLock::new(Vec::new());

/// In the order of their creation.
pub fn environments() -> Vec<&'static Environment> {
    ENVIRONMENTS.read().clone()
}

fn own_version() -> i32 {
    VERSION_BASE | (merapi_runtime::options().jdk.feature as i32) << VERSION_MAJOR_SHIFT
}

/// What `GetEnv` gives for `version`, if that is a version of JVMTI that the JDK has.
pub fn new_environment(version: i32) -> Option<*mut c_void> {
    static HOOKED: Once = Once::new();
    let major = |version| (version - VERSION_BASE) >> VERSION_MAJOR_SHIFT;
    if version < VERSION_BASE || !(1..=major(own_version())).contains(&major(version)) {
        return None;
    }
    HOOKED.call_once(events::install_hooks);
    let environment: &'static _ =
        Box::leak(Box::new(Environment { table: TABLE.as_ptr() as usize, ..Default::default() }));
    ENVIRONMENTS.write().push(environment);
    Some(std::ptr::from_ref(environment).cast_mut().cast())
}

impl Environment {
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    pub fn is_disposed(&self) -> bool {
        self.is_disposed.load(Acquire)
    }

    fn retire(&self) {
        self.is_disposed.store(true, Release);
        ENVIRONMENTS.write().retain(|other| other.address() != self.address());
    }

    pub fn can(&self, capabilities: Capabilities) -> bool {
        Capabilities::from_bits_retain(self.capabilities.load(Acquire)).contains(capabilities)
    }

    pub fn require(&self, capabilities: Capabilities) -> Outcome {
        require(self.can(capabilities), Error::MUST_POSSESS_CAPABILITY)
    }
}

functions! {
    88 GetVersionNumber => |_, _, version: Out<i32>| { version.set(own_version()) }
    133 GetPhase => |_, _, current: Out<i32>| { current.set(phase() as i32) }
    140 GetPotentialCapabilities => |_, _, set: Out<CapabilitySet>| { set.set(CapabilitySet(Capabilities::potential().bits(), 0)) }
    89 GetCapabilities => |own, _, set: Out<CapabilitySet>| { set.set(CapabilitySet(own.capabilities.load(Acquire), 0)) }
    142 AddCapabilities => |own, _, set: Option<&CapabilitySet>| {
        require_on_load_or_live()?;
        let wanted = Capabilities::from_bits_retain(set.ok_or(Error::NULL_POINTER)?.0);
        require(Capabilities::potential().contains(wanted), Error::NOT_AVAILABLE)?;
        if wanted.intersects(Capabilities::REDEFINE | Capabilities::RETRANSFORM) {
            redefinition::expect();
        }
        own.capabilities.fetch_or(wanted.bits(), Release);
        Ok(())
    }
    143 RelinquishCapabilities => |own, _, set: Option<&CapabilitySet>| {
        own.capabilities.fetch_and(!set.ok_or(Error::NULL_POINTER)?.0, Release);
        Ok(())
    }
    147 GetEnvironmentLocalStorage => |own, _, data: Out<usize>| { data.set(own.storage.load(Relaxed)) }
    148 SetEnvironmentLocalStorage => |own, _, data: usize| {
        own.storage.store(data, Relaxed);
        Ok(())
    }
    127 DisposeEnvironment => |own, _| {
        // Before the VM starts an agent can have set nothing in it, and after its death nothing runs.
        if !matches!(phase(), Phase::Start | Phase::Live) {
            own.retire();
            return Ok(());
        }
        in_vm(|thread, _| {
            own.retire();
            own.tags.lock().clear();
            watchpoints::forget_environment(own);
            breakpoints::forget_environment(own);
            breakpoints::follow_subscriptions(thread);
            Ok(())
        })
    }
}
