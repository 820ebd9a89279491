//! What the library asks to learn which of its features it can use.

use std::ffi::c_void;

use merapi_flags::flag;
use merapi_runtime::options;

use crate::library::Library;

macro_rules! answers {
    ($($(#[$doc:meta])* $name:ident => $answer:expr,)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> bool {
            $answer
        }
    )*};
}

answers! {
    JVM_IsPreviewEnabled => options().enable_preview,
    JVM_IsForeignLinkerSupported => true,
    JVM_IsContinuationsSupported => true,
    JVM_IsStaticallyLinked => false,
    JVM_IsFinalizationEnabled => !options().skips_finalizers,
    JVM_IsContainerized => options().flags.get(flag::UseContainerSupport) && is_in_container(),
    JVM_PrintWarningAtDynamicAgentLoad => !options().flags.is_user_set(flag::EnableDynamicAgentLoading),
}

/// Container engines mount the control groups read-only.
fn is_in_container() -> bool {
    let mounts = std::fs::read("/proc/self/mounts").unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|mount| {
        let mut fields = mount.split(' ').skip(2);
        fields.next().is_some_and(|kind| kind.starts_with("cgroup"))
            && fields.next().is_some_and(|it| it.starts_with("ro"))
    })
}

/// For `libjimage`, which inflates compressed resources with it.
#[unsafe(no_mangle)]
extern "C" fn JVM_LoadZipLibrary() -> *mut c_void {
    Library::open_path(&options().java_home.join("lib/libzip.so")).map_or(std::ptr::null_mut(), Library::handle)
}
