//! How the flags of each later release differ from those of the one before. The other files describe JDK 17's.

/// Lists are names separated by white space.
pub(crate) struct Changes {
    pub release: u32,
    /// The flags that the release adds, or declares anew with another default or audience.
    pub added: std::ops::Range<usize>,
    pub removed: &'static str,
    /// Flags whose type has gone from 64 to 32 bits.
    pub narrowed: &'static str,
}

pub(crate) const LATER: [Changes; 2] = [
    Changes {
        release: 21,
        added: super::accepted_locked::END..super::since_21::END,
        removed: "
            AliasLevel AlwaysLockClassLoader BiasedLockingBulkRebiasThreshold BiasedLockingBulkRevokeThreshold
            BiasedLockingDecayTime BiasedLockingStartupDelay CriticalJNINatives DumpSharedSpaces
            DynamicDumpSharedSpaces DynamicallyResizeSystemDictionaries ExtendedDTraceProbes FilterSpuriousWakeups
            G1ConcRSHotCardLimit G1ConcRSLogCacheSize G1ConcRefinementGreenZone G1ConcRefinementRedZone
            G1ConcRefinementServiceIntervalMillis G1ConcRefinementThresholdStep G1ConcRefinementYellowZone
            G1EagerReclaimHumongousObjects G1EagerReclaimHumongousObjectsWithStaleRefs G1RSetRegionEntries
            G1RSetSparseRegionEntries G1UseAdaptiveConcRefinement G1UsePreventiveGC G1VerifyRSetsDuringFullGC
            GCParallelVerificationEnabled HotMethodDetectionLimit InlineFrequencyCount InlineNIOCheckIndex
            LogTouchedMethods MallocMaxTestWords MetaspaceGuardAllocations MetaspaceHandleDeallocations
            MetaspaceReclaimPolicy MinInliningThreshold NmethodSweepActivity PreferContainerQuotaForCPUCount
            PrefetchFieldsAhead PrintBiasedLockingStatistics PrintPreciseBiasedLockingStatistics PrintSharedDictionary
            PrintTouchedMethodsAtExit RefDiscoveryPolicy RequireSharedSpaces SelfDestructTimer ShenandoahElasticTLAB
            ShenandoahLoopOptsAfterExpansion ShenandoahNMethodBarrier ShenandoahParallelRegionStride
            ShenandoahSelfFixing ShenandoahSuspendibleWorkers ShenandoahUnloadClassesFrequency StressCodeAging
            SweeperThreshold UseBiasedLocking UseCodeAging UseContainerCpuShares UseDilithiumIntrinsics
            UseHeavyMonitors UseKyberIntrinsics UseOptoBiasInlining UseSharedSpaces ZFragmentationLimit",
        narrowed: "
            ArchiveRelocationMode CompilerThreadPriority DiagnoseSyncOnValueBasedClasses JavaPriority10_To_OSPriority
            JavaPriority1_To_OSPriority JavaPriority2_To_OSPriority JavaPriority3_To_OSPriority
            JavaPriority4_To_OSPriority JavaPriority5_To_OSPriority JavaPriority6_To_OSPriority
            JavaPriority7_To_OSPriority JavaPriority8_To_OSPriority JavaPriority9_To_OSPriority ObjectAlignmentInBytes
            PerfDataMemorySize PerfMaxStringConstLength SharedSymbolTableBucketSize ThreadPriorityPolicy
            TypeProfileLevel UnguardOnExecutionViolation UseAVX UseSSE VMThreadPriority",
    },
    Changes {
        release: 25,
        added: super::since_21::END..super::since_25::END,
        removed: "
            AdaptiveSizePolicyCollectionCostMargin ArrayAllocatorMallocLimit BaseFootPrintEstimate
            DoReserveCopyInSuperWord DontYieldALot ExpandSubTypeCheckAtParseTime G1ExpandByPercentOfAvailable
            G1RSetUpdatingPauseTimePercent G1SummarizeRSetStatsPeriod GCLockerEdenExpansionPercent
            GCLockerRetryAllocationCount GuaranteedSafepointInterval HeapFirstMaximumCompactionCount
            InitialRAMFraction InlineCacheBufferSize JVMCINativeLibraryThreadFraction LockingMode
            LogEventsBufferEntries MaxGCMinorPauseMillis MaxRAMFraction MinRAMFraction NUMAPageScanRate OldSize
            ParallelOldDeadWoodLimiterMean ParallelOldDeadWoodLimiterStdDev PerfDataSamplingInterval
            PostLoopMultiversioning PreserveAllAnnotations PrintMethodFlushingStatistics
            PrintPreciseRTMLockingStatistics ProcessDistributionStride RTMAbortRatio RTMAbortThreshold
            RTMLockingCalculationDelay RTMLockingThreshold RTMRetryCount RTMSpinLoopCount RTMTotalCountIncrRate
            RegisterFinalizersAtInit SafepointTimeoutDelay ScavengeBeforeFullGC ShenandoahHumongousThreshold
            ShenandoahIUBarrier ShenandoahImmediateThreshold TLABStats TimeLinearScan UseCounterDecay
            UseEmptySlotsInSupers UseHugeTLBFS UseLinuxPosixThreadCPUClocks UseNotificationThread UseRTMDeopt
            UseRTMForStackLocks UseRTMLocking UseRTMXendForLockBusy UseSHM UseVtableBasedCHA VerifyGCLevel
            VerifyObjectStartArray VerifyRememberedSets ZAsyncUnmappingLimit ZFragmentationLimit ZGenerational
            ZMarkStackSpaceLimit ZVerifyViews",
        narrowed: "
            AdaptiveSizePolicyWeight AdaptiveSizeThroughPutPolicy AdaptiveTimeWeight AllocateInstancePrefetchLines
            AllocatePrefetchDistance AllocatePrefetchLines AllocatePrefetchStepSize AllocatePrefetchStyle
            ContendedPaddingWidth G1ConfidencePercent G1HeapWastePercent G1MaxNewSizePercent
            G1MixedGCLiveThresholdPercent G1NewSizePercent G1OldCSetRegionThresholdPercent G1ReservePercent
            G1SATBBufferEnqueueingThresholdPercent GCDrainStackTargetSize GCHeapFreeLimit GCTimeLimit GCTimeRatio
            HeapDumpGzipLevel InitialTenuringThreshold InitiatingHeapOccupancyPercent MarkSweepDeadRatio
            MaxJavaStackTraceDepth MaxMetaspaceFreeRatio MaxTenuringThreshold MinMetaspaceFreeRatio
            MonitorUsedDeflationThreshold PLABWeight ParallelGCBufferWastePct PausePadding PromotedPadding
            SpecTrapLimitExtraEntries SurvivorPadding TargetPLABWastePct TargetSurvivorRatio
            TenuredGenerationSizeIncrement TenuredGenerationSizeSupplement ThresholdTolerance TypeProfileArgsLimit
            TypeProfileParmsLimit YoungGenerationSizeIncrement YoungGenerationSizeSupplement",
    },
];
