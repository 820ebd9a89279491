//! Each program in each mode. `cargo test --test compat threads::interpreter` runs one.

use crate::modes::in_every_mode;

macro_rules! programs {
    (since $since:literal; $($name:ident: $program:expr => $code:expr,)*) => {
        $(mod $name {
            fn check(mode: &[&str]) {
                if *crate::harness::RELEASE < $since {
                    return eprintln!("left out: this program needs JDK {}", $since);
                }
                match mode {
                    [] => crate::harness::assert_same_through_cache(&$program, $code),
                    _ => crate::harness::assert_same_as_hotspot(mode, &$program, $code),
                }
            }

            super::in_every_mode!(check);
        })*
    };
}

programs! {
    since 17;
    arithmetic: ["Arithmetic"] => 0,
    array_loops: ["ArrayLoops"] => 0,
    assembled: ["Assembled"] => 0,
    bad_classes: ["BadClasses"] => 0,
    class_versions: ["ClassVersions"] => 0,
    compression: ["Compression"] => 0,
    dispatch: ["Dispatch"] => 0,
    elementary: ["Elementary"] => 0,
    exhaustion: ["-Xmx32m", "Exhaustion"] => 0,
    extremes: ["Extremes"] => 0,
    exit_by_call: ["Exits", "exit"] => 44,
    exit_by_exception: ["Exits", "throw"] => 1,
    exit_by_halt: ["Exits", "halt"] => 7,
    exit_by_return: ["Exits", "return"] => 0,
    exit_by_signal: ["Exits", "signal"] => 143,
    graphics: ["Graphics"] => 0,
    handles: ["Handles"] => 0,
    heap_dump: ["HeapDump"] => 0,
    initialization: ["Initialization"] => 0,
    intrinsics: ["Intrinsics"] => 0,
    linkage: ["linkage.Linkage"] => 0,
    memory_model: ["MemoryModel"] => 0,
    modules: ["Modules"] => 0,
    mutants: ["Mutants"] => 0,
    native_access: ["NativeAccess"] => 0,
    null_messages: ["NullMessages"] => 0,
    objects_and_arrays: ["ObjectsAndArrays"] => 0,
    platform: ["Platform"] => 0,
    random_code: ["RandomCode"] => 0,
    references: ["-Xmx160m", "References"] => 0,
    reflection: ["Reflection"] => 0,
    optimizations: ["Optimizations"] => 0,
    routines: ["Routines"] => 0,
    speculation: ["Speculation"] => 0,
    stack_walking: ["StackWalking"] => 0,
    starved: ["-Xmx16m", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Starved::fillIf", "Starved"] => 0,
    threads: ["Threads"] => 0,
    unsafe_access: ["UnsafeAccess"] => 0,
}

programs! {
    since 21;
    continuations: ["Continuations"] => 0,
    foreign: ["--enable-preview", "--enable-native-access=ALL-UNNAMED", "Foreign"] => 0,
    segments: ["--enable-preview", "Segments"] => 0,
    virtual_threads: ["VirtualThreads"] => 0,
}

programs! {
    since 25;
    language: ["--enable-preview", "Language"] => 0,
}
