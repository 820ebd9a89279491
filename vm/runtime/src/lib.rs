//! Classes, linking, threads, monitors, frames and the code cache.
//!
//! The runtime never knows how code is generated. What sits above it implements [`hooks`] and
//! [`frames::FrameFormat`].
//!
//! Two rules hold throughout. Whatever takes `&mut Thread` may stop for a safepoint, so objects cross it only as
//! [`Handle`]s. And no Rust lock is held across such a call, which is why a running thread may block on one.

pub mod backtrace;
pub mod calls;
pub mod code_cache;
pub mod debugging;
pub mod exceptions;
pub mod frames;
pub mod gc;
mod handle;
pub mod hooks;
pub mod invoke;
pub mod known;
pub mod linking;
pub mod loading;
pub mod metadata;
pub mod mirror;
pub mod objects;
mod release;
pub mod shutdown;
pub mod signals;
pub mod strings;
pub mod threading;

use std::sync::OnceLock;

pub use exceptions::{JavaResult, Thrown};
pub use handle::{GlobalHandle, Handle, Object, Offset, Primitive, Reference, ReferenceField};
pub use invoke::Value;
pub use known::{KnownClass, KnownField};
pub use loading::loader::Loader;
use merapi_flags::VmOptions;
pub use merapi_layout::meta::Meta;
pub use metadata::{Body, BodyRef, Class, ClassRef, Field, FieldRef, Method, MethodRef};
pub use release::Release;
pub use threading::thread::{JavaThread, Thread};
pub use threading::{monitor, safepoint};

static OPTIONS: OnceLock<VmOptions> = OnceLock::new();

/// The options that the VM was started with.
#[inline]
pub fn options() -> &'static VmOptions {
    OPTIONS.get().expect("the runtime has started")
}

static RELEASE: OnceLock<&'static Release> = OnceLock::new();

/// What is particular to the JDK that the VM runs.
#[inline]
pub fn release() -> &'static Release {
    RELEASE.get().expect("the runtime has started")
}

/// Reserves the VM's memory and opens the boot class path. No class is loaded yet.
pub fn start(options: VmOptions) -> Result<(), String> {
    let release = Release::of(options.jdk.feature)?;
    RELEASE.get_or_init(|| release);
    OPTIONS.set(options).map_err(|_| "A Java VM was already created in this process")?;
    threading::barrier::prepare();
    signals::survive_failed_writes();
    metadata::metaspace::start()?;
    code_cache::start()?;
    gc::start(self::options())?;
    loading::boot_path::open()
}

/// Whether code at this address is the VM's own, and not a library's or generated.
pub fn is_in_vm(address: usize) -> bool {
    unsafe extern "C" {
        /// The linker's names for the start of the file that holds the VM, and for the end of its code.
        static __ehdr_start: u8;
        static etext: u8;
    }
    (&raw const __ehdr_start as usize..&raw const etext as usize).contains(&address)
}

/// Ends the process when the VM cannot go on and no Java error can say so.
#[track_caller]
pub fn fatal(message: &str) -> ! {
    panic!("{message}")
}
