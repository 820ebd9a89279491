//! The library's hooks for an archive of classes and objects. The cache serves lambda classes and the boot layer.

use merapi_cache::{boot_layer, generated};
use merapi_runtime::{ClassRef, JavaResult};

use crate::entry::Unused;

const IS_USING_ARCHIVE: i32 = 1 << 4;

exports! {
    fn JVM_IsSharingEnabled(_) -> bool {
        generated::are_kept()
    }

    fn JVM_IsCDSDumpingEnabled(_) -> bool {
        false
    }

    fn JVM_IsDumpingClassList(_) -> bool {
        false
    }

    /// A bit for each of those three answers, and more.
    fn JVM_GetCDSConfigStatus([_]) -> i32 {
        if generated::are_kept() { IS_USING_ARCHIVE } else { 0 }
    }

    fn JVM_NeedsClassInitBarrierForCDS(_, _class: Unused) -> bool {
        false
    }

    /// Where nothing is restored, the class's fields stay null and it builds their values itself.
    fn JVM_InitializeFromArchive(thread, class: ClassRef) -> JavaResult<()> {
        boot_layer::restore_statics(thread, class)
    }

    fn JVM_DefineArchivedModules(thread, _platform_loader: Unused, _application_loader: Unused) -> JavaResult<()> {
        boot_layer::adjust_modules(thread)
    }

    /// Zero asks the library to choose its own seed.
    fn JVM_GetRandomSeedForDumping([_]) -> i64 {
        0
    }
}
