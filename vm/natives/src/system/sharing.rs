//! The library's hooks for an archive of classes and objects. The VM has none, and says so.

use crate::entry::Unused;

exports! {
    fn JVM_IsSharingEnabled(_) -> bool {
        false
    }

    fn JVM_IsCDSDumpingEnabled(_) -> bool {
        false
    }

    fn JVM_IsDumpingClassList(_) -> bool {
        false
    }

    /// A bit for each of those three answers, and more.
    fn JVM_GetCDSConfigStatus([_]) -> i32 {
        0
    }

    fn JVM_NeedsClassInitBarrierForCDS(_, _class: Unused) -> bool {
        false
    }

    /// With nothing to restore, the class's fields stay null and it builds their values itself.
    fn JVM_InitializeFromArchive(_, _class: Unused) {}

    /// Zero asks the library to choose its own seed.
    fn JVM_GetRandomSeedForDumping([_]) -> i64 {
        0
    }
}
