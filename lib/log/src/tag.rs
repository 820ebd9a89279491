//! Tags and levels.

use std::fmt;

macro_rules! tags {
    ($($tag:ident)*) => {
        /// What a message is about. These are all of HotSpot's, so that any selection written for it is valid.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Tag { $($tag),* }

        impl Tag {
            pub(crate) const ALL: &[Tag] = &[$(Tag::$tag),*];
            const NAMES: &str = concat!($(stringify!($tag), " "),*);
        }
    };
}

tags! {
    Add Age Alloc Annotation Aot Arguments Array Attach Barrier Biasedlocking Blocks Bot Breakpoint Bytecode Cause
    Cds Census Class Classhisto Cleanup Codecache Compaction Compilation Condy Constantpool Constraints Container
    Continuations Coops Cpu Cset Data Datacreation Dcmd Decoder Defaultmethods Deoptimization Dependencies Director
    Dump Dynamic Ergo Event Exceptions Exit Fastlock Finalizer Fingerprint Free Freelist Gc Handshake Hashtables
    Heap Heapdump Humongous Ihop Iklass Indy Init Inlinecache Inlining Install Interpreter Itables Jfr Jit Jmethod
    Jni Jvmci Jvmti Lambda Library Link Liveness Load Loader Logging Malloc Map Mark Marking Membername Memops
    Metadata Metaspace Methodcomparator Methodhandles Methodtrace Mirror Mmu Module Monitorinflation Monitormismatch
    Monitortable Native Nestmates Nmethod Nmt Normalize Numa Objecttagging Obsolete Oldobject Oom Oopmap Oops
    Oopstorage Os Owner Page Pagesize Parser Patch Path Perf Periodic Phases Plab Placeholders Preempt Preorder
    Preview Promotion Protectiondomain Ptrqueue Purge Record Redefine Ref Refine Region Reloc Remset Resolve
    Safepoint Sampling Scavenge Sealed Setting Smr Stackbarrier Stackmap Stacktrace Stackwalk Start Startup
    Startuptime State Stats Streaming Stringdedup Stringtable Stubs Subclass Survivor Suspend Sweep Symboltable
    System Table Task Thread Throttle Time Timer Tlab Tracking Training Trimnative Unload Unmap Unshareable Update
    Valuebasedclasses Verification Verify Vmmutex Vmoperation Vmthread Vtables Vtablestubs Workgang
}

impl Tag {
    pub(crate) fn parse(name: &str) -> Option<Tag> {
        Self::NAMES.split_whitespace().position(|own| own.eq_ignore_ascii_case(name)).map(|index| Self::ALL[index])
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}

/// An output set to a level takes the messages of that level and of later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Off,
}

impl Level {
    pub(crate) const ALL: [Level; 6] =
        [Level::Off, Level::Trace, Level::Debug, Level::Info, Level::Warning, Level::Error];

    pub(crate) fn name(self) -> &'static str {
        ["trace", "debug", "info", "warning", "error", "off"][self as usize]
    }

    pub(crate) fn parse(name: &str) -> Option<Level> {
        Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name))
    }
}
