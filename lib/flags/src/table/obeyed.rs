//! Flags that act.

declare! {
    Obeyed, from 0;

    // Heap
    MaxHeapSize: size_t = 130_862_280, "product" => "Largest size of the heap (-Xmx); by default a quarter of memory.";
    InitialHeapSize: size_t = 0, "product" => "Size of the heap at start (-Xms); by default at most a 64th of memory.";
    MinHeapSize: size_t = 0, "product" => "Size below which the heap does not shrink (-Xms); by default 8 MiB.";
    NewSize: size_t = 1_363_144, "product"
        => "Size of the young generation at start (-Xmn); by default it follows NewRatio.";
    MaxNewSize: size_t = u64::MAX, "product"
        => "Largest size of the young generation (-Xmn); by default it follows NewRatio.";
    NewRatio: uintx = 2, "product", [0, u64::MAX - 1]
        => "How many times larger the old generation is than the young one.";
    SurvivorRatio: uintx = 8, "product", [1, u64::MAX - 2] => "How many times larger eden is than one survivor space.";
    UseAdaptiveSizePolicy: bool = true, "product" => "Resize the generations as the program runs.";
    MaxTenuringThreshold: uintx = 15, "product", [0, 16]
        => "Young collections that an object survives before it is promoted.";
    TargetSurvivorRatio: uintx = 50, "product", [0, 100]
        => "Percentage of a survivor space above which objects are promoted early.";
    PretenureSizeThreshold: size_t = 0, "product"
        => "Objects of more bytes than this start in the old generation; 0 sets no such size.";
    HandlePromotionFailure: bool = true, "product"
        => "Risk a young collection when the old generation has room for an average promotion.";
    UseTLAB: bool = true, "product" => "Give each thread a private piece of eden to allocate from.";
    TLABSize: size_t = 0, "product" => "Bytes in a thread's piece of eden; 0 adapts it.";
    TLABWasteTargetPercent: uintx = 1, "product", [1, 100]
        => "Percentage of eden that threads' unused pieces may take.";
    MetaspaceSize: size_t = 21 << 20, "product" => "Class metadata size at which classes are first unloaded.";
    MaxMetaspaceSize: size_t = u64::MAX, "product" => "Limit on class metadata.";
    MaxDirectMemorySize: uint64_t = 0, "product", [0, 9_223_372_036_854_775_807]
        => "Limit on direct buffers; by default the heap's limit.";
    MaxRAM: uint64_t = 128 << 30, "pd product"
        => "Memory to size the heap from; by default the machine's or the container's.";
    MaxRAMPercentage: double = 25.0, "product", [0.0, 100.0] => "Default heap limit, as a percentage of memory.";
    MinRAMPercentage: double = 50.0, "product", [0.0, 100.0]
        => "Default heap limit on machines with very little memory, as a percentage.";
    InitialRAMPercentage: double = 1.5625, "product", [0.0, 100.0]
        => "Default initial heap, as a percentage of memory.";
    MaxRAMFraction: uintx = 4, "product", [1, u64::MAX] => "Sets MaxRAMPercentage to 100 divided by this.";
    MinRAMFraction: uintx = 2, "product", [1, u64::MAX] => "Sets MinRAMPercentage to 100 divided by this.";
    InitialRAMFraction: uintx = 64, "product", [1, u64::MAX] => "Sets InitialRAMPercentage to 100 divided by this.";
    ErgoHeapSizeLimit: size_t = 0, "product" => "Cap on the default heap limit; 0 sets none.";
    AlwaysPreTouch: bool = false, "product" => "Touch heap pages as soon as they are committed.";
    DisableExplicitGC: bool = false, "product" => "Make System.gc() do nothing.";
    ParallelGCThreads: uint = 0, "product"
        => "Threads that collect; by default one for each processor, and fewer past eight.";
    UseSerialGC: bool = false, "product" => "Collect with one thread.";
    UseParallelGC: bool = false, "product" => "Word the error of UseGCOverheadLimit as the Parallel collector does.";
    SoftRefLRUPolicyMSPerMB: intx = 1000, "product", [0, i64::MAX]
        => "Milliseconds that an unused soft reference is kept for each free MiB.";
    ClassUnloading: bool = true, "product" => "Unload the classes of unreachable loaders.";
    ExitOnOutOfMemoryError: bool = false, "product" => "Exit with status 3 at the first OutOfMemoryError.";
    CrashOnOutOfMemoryError: bool = false, "product" => "Abort at the first OutOfMemoryError.";
    OnOutOfMemoryError: ccstrlist = "", "product"
        => "Shell commands, separated by semicolons, to run at the first OutOfMemoryError.";
    HeapDumpOnOutOfMemoryError: bool = false, "manageable" => "Dump the heap in HPROF at the first OutOfMemoryError.";
    HeapDumpBeforeFullGC: bool = false, "manageable" => "Dump it before each full collection, unless a promotion has just failed.";
    HeapDumpAfterFullGC: bool = false, "manageable" => "Dump it after each full collection.";
    HeapDumpPath: ccstr = "", "manageable" => "The file or folder for those dumps, instead of java_pidPID.hprof.";
    HeapDumpGzipLevel: intx = 0, "manageable", [0, 9] => "Compress those dumps with gzip at this level, unless it is 0.";
    NativeMemoryTracking: ccstr = "off", "product" => "With summary or detail, jcmd's VM.native_memory gives a summary.";
    PrintNMTStatistics: bool = false, "diagnostic" => "Print that summary at exit.";
    PrintGC: bool = false, "product" => "Same as -Xlog:gc.";
    PrintGCDetails: bool = false, "product" => "Same as -Xlog:gc*.";
    GCTimeRatio: uintx = 99, "product", [0, 4_294_967_295]
        => "If set, eden grows until the program runs this many times longer than young collections.";
    MinHeapFreeRatio: uintx = 40, "manageable", [0, 100]
        => "If set, the least percentage of the old generation that a full collection leaves free.";
    MaxHeapFreeRatio: uintx = 70, "manageable", [0, 100]
        => "If set, the largest percentage of the old generation that a full collection leaves free.";
    AlwaysTenure: bool = false, "product" => "Promote every survivor at once.";
    NeverTenure: bool = false, "product" => "Promote only what does not fit in a survivor space.";
    UseGCOverheadLimit: bool = true, "product" => "Throw OutOfMemoryError when collecting no longer helps.";
    GCTimeLimit: uintx = 98, "product", [0, 100]
        => "Percentage of time in collection above which it may no longer help.";
    GCHeapFreeLimit: uintx = 2, "product", [0, 100]
        => "Percentage of free heap below which collecting may no longer help.";
    UseTransparentHugePages: bool = true, "product" => "Ask for huge pages for the heap, code and metadata.";

    // Compilers
    UseCompiler: bool = true, "product" => "Compile hot methods (off with -Xint).";
    UseInterpreter: bool = true, "product" => "Interpret methods until they are hot (off with -Xcomp).";
    TieredCompilation: bool = true, "pd product"
        => "Pass methods through profiling baseline code before optimising them.";
    TieredStopAtLevel: intx = 4, "product", [0, 4]
        => "Highest level to compile at: 0 interpreter, 1 quick, 2 and 3 baseline, 4 optimised.";
    CompileThreshold: intx = 10000, "pd product"
        => "Calls plus loop iterations before a method is compiled, when tiering is off.";
    CompileThresholdScaling: double = 1.0, "product", [0.0, f64::MAX]
        => "Factor applied to every compile threshold that is not set explicitly.";
    OnStackReplacePercentage: intx = 140, "pd product"
        => "With tiering off, scales CompileThreshold for running loops.";
    InterpreterProfilePercentage: intx = 33, "product", [0, 100]
        => "With tiering off, subtracted from OnStackReplacePercentage.";
    UseOnStackReplacement: bool = true, "pd product" => "Move a running loop into compiled code.";
    UseCounterDecay: bool = true, "product" => "With tiering off, let call counts fade with time.";
    Tier3InvocationThreshold: intx = 100, "product", [0, 2_147_483_647]
        => "Calls before a method gets profiling baseline code.";
    Tier3MinInvocationThreshold: intx = 2, "product", [0, 2_147_483_647]
        => "Calls needed before Tier3CompileThreshold applies.";
    Tier3CompileThreshold: intx = 500, "product", [0, 2_147_483_647]
        => "Calls plus loop iterations before a method gets profiling baseline code.";
    Tier3BackEdgeThreshold: intx = 700, "product", [0, 2_147_483_647]
        => "Loop iterations before a running method gets profiling baseline code.";
    Tier4InvocationThreshold: intx = 5000, "product", [0, 2_147_483_647] => "Calls before a method is optimised.";
    Tier4MinInvocationThreshold: intx = 600, "product", [0, 2_147_483_647]
        => "Calls needed before Tier4CompileThreshold applies.";
    Tier4CompileThreshold: intx = 15000, "product", [0, 2_147_483_647]
        => "Calls plus loop iterations before a method is optimised.";
    Tier4BackEdgeThreshold: intx = 40000, "product", [0, 2_147_483_647]
        => "Loop iterations before a running method is optimised.";
    BackgroundCompilation: bool = true, "pd product"
        => "Keep running a method while it is compiled (off with -Xbatch).";
    CICompilerCount: intx = 2, "product", [0, 2_147_483_647] => "Threads that compile; by default half the processors.";
    InitialCodeCacheSize: uintx = 2_555_904, "pd product", [4096, u64::MAX]
        => "If set, the code cache committed at start.";
    ReservedCodeCacheSize: uintx = 48 << 20, "pd product", [4096, u64::MAX]
        => "Limit on the code cache; by default 240 MiB.";
    Inline: bool = true, "product" => "Inline calls.";
    MaxTrivialSize: intx = 6, "C2 product", [0, 2_147_483_647]
        => "Bytecode size up to which a method is always inlined.";
    MaxInlineSize: intx = 35, "C2 product", [0, 2_147_483_647]
        => "Bytecode size up to which a method is inlined at a lukewarm call.";
    FreqInlineSize: intx = 325, "C2 pd product", [0, 2_147_483_647]
        => "Bytecode size up to which a method is inlined at a hot call.";
    InlineSmallCode: intx = 1000, "C2 pd product", [0, 2_147_483_647]
        => "Machine code size above which a compiled method is not inlined; by default 2500.";
    MaxInlineLevel: intx = 15, "C2 product", [0, 2_147_483_647] => "Deepest nesting of inlined calls.";
    MaxRecursiveInlineLevel: intx = 1, "C2 product", [0, 2_147_483_647]
        => "How often a method may be inlined into itself.";
    RangeCheckElimination: bool = true, "product"
        => "Take array bounds checks out of counted loops.";
    UseSuperWord: bool = true, "C2 product"
        => "Vectorise simple loops.";
    MaxVectorSize: intx = 64, "C2 product", [0, 2_147_483_647]
        => "Widest vectors, in bytes, for loops and library routines. Below 32, no loop is vectorised.";
    UseAVX: intx = 3, "ARCH product", [0, 99] => "Widest vectors: 3 for AVX-512, 2 for AVX2, less for neither.";
    TieredCompileTaskTimeout: intx = 50, "product", [0, i64::MAX]
        => "Milliseconds without a call after which a method loses its place in the compile queue.";
    UseCodeCacheFlushing: bool = true, "product"
        => "Evict older code when the code cache is full.";
    DoEscapeAnalysis: bool = true, "C2 product" => "Find objects that never leave compiled code.";
    EliminateAllocations: bool = true, "C2 product" => "Replace such objects by their fields.";
    EliminateLocks: bool = true, "C2 product" => "Drop locking of such objects, and merge adjacent locks.";
    OmitStackTraceInFastThrow: bool = false, "product"
        => "In optimised code, a failed null, range, cast or division check throws with no message or trace.";
    CompileCommand: ccstrlist = "", "product"
        => "A command for chosen methods: exclude, compileonly, inline, dontinline or print.";
    CompileCommandFile: ccstr = "", "product" => "File with one CompileCommand on each line.";
    CompileOnly: ccstrlist = "", "product" => "Comma-separated methods; no others are compiled.";
    PrintCompilation: bool = false, "product" => "Print a line for each compiled method.";
    PrintInlining: bool = false, "diagnostic" => "Print each inlining decision with its reason.";
    PrintEscapeAnalysis: bool = false, "product"
        => "Print, for each allocation, whether it was removed or where it escapes.";
    PrintCodeCache: bool = false, "product" => "Print the code cache's use at exit.";
    CITime: bool = false, "product" => "Print each level's compile time at exit.";

    // Runtime
    ThreadStackSize: intx = 1024, "pd product", [0, 1 << 20] => "Stack of a Java thread, in KiB (-Xss).";
    ActiveProcessorCount: int = -1, "product" => "Processors to assume; -1 asks the system.";
    UseContainerSupport: bool = true, "product" => "Respect the memory and processor limits of the control group.";
    BytecodeVerificationLocal: bool = false, "diagnostic" => "Verify classes of the boot loader.";
    BytecodeVerificationRemote: bool = true, "diagnostic" => "Verify classes of all other loaders.";
    MaxJavaStackTraceDepth: intx = 1024, "product", [0, 1_073_741_823] => "Frames kept in a stack trace; 0 keeps all.";
    StackTraceInThrowable: bool = true, "product" => "Record stack traces in exceptions.";
    ShowCodeDetailsInExceptionMessages: bool = true, "manageable" => "Say in a NullPointerException what was null.";
    ShowHiddenFrames: bool = false, "diagnostic" => "Keep lambda and method handle frames in stack traces.";
    AutoBoxCacheMax: intx = 128, "C2 product", [0, 2_147_483_647] => "Largest Integer that boxing shares.";
    MaxFDLimit: bool = true, "product" => "Raise the limit on open files to its maximum.";
    CheckJNICalls: bool = false, "product" => "Look for mistakes in native code's use of JNI (-Xcheck:jni).";
    CreateCoredumpOnCrash: bool = true, "product"
        => "After a crash, abort so that the system may dump core; otherwise exit with status 1.";
    ErrorFile: ccstr = "", "product" => "Where a crash report goes; %p is the process id.";
    ErrorFileToStderr: bool = false, "product" => "Write a crash report to standard error.";
    ErrorFileToStdout: bool = false, "product" => "Write a crash report to standard output.";
    ErrorLogTimeout: uint64_t = 120, "product", [0, 9_223_372_036_854_775]
        => "Seconds after which an unfinished crash report is given up.";
    OnError: ccstrlist = "", "product" => "Shell commands, separated by semicolons, to run after a crash.";
    SuppressFatalErrorMessage: bool = false, "product" => "Write no crash report.";
    ReduceSignalUsage: bool = false, "product" => "Leave SIGINT, SIGTERM, SIGHUP and SIGQUIT alone (-Xrs).";
    UsePerfData: bool = true, "product" => "Publish counters for jps and jstat.";
    PerfDisableSharedMem: bool = false, "product" => "Keep those counters out of the temporary directory.";
    DisableAttachMechanism: bool = false, "product" => "Let no tool attach.";
    EnableDynamicAgentLoading: bool = true, "product" => "Let tools load agents into the running VM.";
    StartAttachListener: bool = false, "product" => "Listen for tools from the start.";
    PerfDataMemorySize: intx = 32768, "product", [128, 2 << 20] => "Size of the counters' file.";
    PerfDataSamplingInterval: intx = 50, "product", [10, 2_147_483_647]
        => "Milliseconds between two updates of the counters.";
    PerfMaxStringConstLength: intx = 1024, "product", [32, 32768]
        => "Longest text among the counters, such as the command line.";
    PrintConcurrentLocks: bool = false, "manageable" => "List each thread's synchronizers in the dump on SIGQUIT.";
    PrintHeapAtSIGBREAK: bool = true, "product" => "Describe the heap after that dump.";
    PrintClassHistogram: bool = false, "manageable" => "Count live objects by class after that dump.";
    ManagementServer: bool = false, "product" => "Start the JMX agent, as any com.sun.management property does.";

    // Options
    IgnoreUnrecognizedVMOptions: bool = false, "product" => "Skip unknown options.";
    UnlockDiagnosticVMOptions: bool = false, "diagnostic" => "Allow the diagnostic flags that follow.";
    UnlockExperimentalVMOptions: bool = false, "experimental" => "Allow the experimental flags that follow.";
    PrintCommandLineFlags: bool = false, "product" => "Print the flags that options or ergonomics set.";
    PrintFlagsFinal: bool = false, "product" => "Print every flag after ergonomics.";
    PrintFlagsInitial: bool = false, "product" => "Print every flag's default and exit.";
    PrintFlagsRanges: bool = false, "product" => "Print every numeric flag's range.";
    PrintVMOptions: bool = false, "product" => "Print each -XX option.";
    PrintWarnings: bool = true, "product" => "Print warnings about options.";
    DisplayVMOutputToStderr: bool = false, "product" => "Send the VM's own reports to standard error.";

    // Debugging the VM
    ScavengeALot: bool = false, "product" => "Run a young collection far more often than needed.";
    ScavengeALotInterval: uintx = 100, "product", [1, 4_294_967_295]
        => "Chances to collect between two collections of ScavengeALot.";
    DeoptimizeALot: bool = false, "product" => "Discard optimised frames far more often than needed.";
    DeoptimizeALotInterval: uintx = 1000, "product", [1, 4_294_967_295]
        => "Microseconds between two deoptimisations of DeoptimizeALot.";
    VerifyAfterGC: bool = false, "product" => "Check the heap after collections.";
    VerifyAfterGCInterval: uintx = 1, "product", [1, 4_294_967_295]
        => "Collections between two checks; by default checks take a quarter of the time.";
    DisableOptimizerPasses: ccstrlist = "", "product" => "Comma-separated passes that the optimiser leaves out.";
    VerifyCompilers: bool = false, "product" => "Check the optimiser's and Cranelift's forms after every pass.";
    PrintDeoptimization: bool = false, "product" => "Print each failed speculation with its reason and place.";
    PrintOptimizerIR: bool = false, "product" => "Print the optimiser's form of each method that it compiles.";
    PrintAssembly: bool = false, "product" => "Print the machine code of each compiled method.";
    WritePerfMap: bool = false, "product" => "Name compiled code in /tmp/perf-PID.map as it is made, for perf.";
    DumpPerfMapAtExit: bool = false, "product" => "Write that file at exit.";
    AOTCache: ccstr = "", "product" => "Use this ahead-of-time file, read-only, instead of the automatic cache.";
    AOTCacheOutput: ccstr = "", "product" => "Write an ahead-of-time file from this run.";
    SharedArchiveFile: ccstr = "", "product" => "The same as AOTCache.";
    ArchiveClassesAtExit: ccstr = "", "product" => "The same as AOTCacheOutput.";
    VerifyAOTCache: bool = false, "product" => "Derive afresh what the cache holds, and stop if it differs.";
    VerifyBeforeGC: bool = false, "diagnostic" => "Check the heap before collections.";
}
