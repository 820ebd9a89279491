//! Flags that JDK 17 warns about.

pub(crate) enum Retirement {
    /// Still works, perhaps as an alias of `successor`.
    Deprecated { since: &'static str, successor: Option<&'static str> },
    /// Is ignored.
    Obsolete { since: &'static str },
}

pub(crate) fn retirement(name: &str) -> Option<Retirement> {
    let deprecated = |since| Retirement::Deprecated { since, successor: None };
    let renamed = |since, successor| Retirement::Deprecated { since, successor: Some(successor) };
    Some(match name {
        "MaxGCMinorPauseMillis" => deprecated("8.0"),
        "DefaultMaxRAMFraction" => renamed("8.0", "MaxRAMFraction"),
        "CreateMinidumpOnCrash" => renamed("9.0", "CreateCoredumpOnCrash"),
        "MaxRAMFraction" | "MinRAMFraction" | "InitialRAMFraction" => deprecated("10.0"),
        "TLABStats" => deprecated("12.0"),
        "AllowRedefinitionToAddDeleteMethods" | "FlightRecorder" => deprecated("13.0"),
        "UseBiasedLocking"
        | "BiasedLockingStartupDelay"
        | "BiasedLockingBulkRebiasThreshold"
        | "BiasedLockingBulkRevokeThreshold"
        | "BiasedLockingDecayTime"
        | "PrintBiasedLockingStatistics"
        | "PrintPreciseBiasedLockingStatistics"
        | "UseOptoBiasInlining" => deprecated("15.0"),
        "CriticalJNINatives" => deprecated("16.0"),
        "AlwaysLockClassLoader" => deprecated("17.0"),
        "AssertOnSuspendWaitFailure" | "SuspendRetryCount" | "SuspendRetryDelay" | "TraceSuspendWaitFailures" => {
            Retirement::Obsolete { since: "17.0" }
        }
        _ => return None,
    })
}
