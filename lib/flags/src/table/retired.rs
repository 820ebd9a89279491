//! Flags that HotSpot warns about.

pub(crate) enum Retirement {
    /// Still works, perhaps as an alias of `successor`.
    Deprecated { since: &'static str, successor: Option<&'static str> },
    /// Is ignored.
    Obsolete { since: &'static str },
}

pub(crate) fn retirement(name: &str, release: u32) -> Option<Retirement> {
    let deprecated = |since| Retirement::Deprecated { since, successor: None };
    let renamed = |since, successor| Retirement::Deprecated { since, successor: Some(successor) };
    let obsolete = |since| Retirement::Obsolete { since };
    Some(match (release, name) {
        (..=21, "MaxGCMinorPauseMillis") => deprecated("8.0"),
        (..=21, "DefaultMaxRAMFraction") => renamed("8.0", "MaxRAMFraction"),
        (_, "CreateMinidumpOnCrash") => renamed("9.0", "CreateCoredumpOnCrash"),
        (..=21, "MaxRAMFraction" | "MinRAMFraction" | "InitialRAMFraction") => deprecated("10.0"),
        (..=21, "TLABStats") => deprecated("12.0"),
        (_, "AllowRedefinitionToAddDeleteMethods" | "FlightRecorder") => deprecated("13.0"),
        (17, "UseBiasedLocking" | "BiasedLockingStartupDelay" | "BiasedLockingDecayTime" | "UseOptoBiasInlining")
        | (17, "BiasedLockingBulkRebiasThreshold" | "BiasedLockingBulkRevokeThreshold")
        | (17, "PrintBiasedLockingStatistics" | "PrintPreciseBiasedLockingStatistics") => deprecated("15.0"),
        (17, "CriticalJNINatives") => deprecated("16.0"),
        (17, "AlwaysLockClassLoader") => deprecated("17.0"),
        (25, "LockingMode") => deprecated("24.0"),
        (25, "ShenandoahPacing" | "UseCompressedClassPointers" | "UseOprofile") => deprecated("25.0"),

        (17, "AssertOnSuspendWaitFailure" | "SuspendRetryCount" | "SuspendRetryDelay" | "TraceSuspendWaitFailures") => {
            obsolete("17.0")
        }
        (21.., "DumpSharedSpaces" | "DynamicDumpSharedSpaces" | "RequireSharedSpaces" | "UseSharedSpaces") => {
            obsolete("19.0")
        }
        (21, "G1ConcRefinementGreenZone" | "G1ConcRefinementYellowZone" | "G1ConcRefinementRedZone")
        | (21, "G1ConcRefinementServiceIntervalMillis" | "G1ConcRefinementThresholdStep")
        | (21, "G1UseAdaptiveConcRefinement") => obsolete("20.0"),
        (21, "EnableWaitForParallelLoad" | "G1ConcRSHotCardLimit" | "G1ConcRSLogCacheSize")
        | (21, "G1UsePreventiveGC" | "RefDiscoveryPolicy")
        | (21.., "MetaspaceReclaimPolicy") => obsolete("21.0"),
        (25, "ZGenerational") => obsolete("24.0"),
        (25, "PerfDataSamplingInterval" | "UseLinuxPosixThreadCPUClocks" | "ZMarkStackSpaceLimit") => obsolete("25.0"),
        _ => return None,
    })
}
