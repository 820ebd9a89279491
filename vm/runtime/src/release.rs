//! What differs between the JDK releases that Merapi runs. Native methods that differ only in name or descriptor are
//! not here, since binding tells them apart.

use std::time::Duration;

pub struct Release {
    pub feature: u32,
    pub jni_version: i32,
    pub management_version: i32,
    /// Whether a thread's status, priority and the like are in `Thread.holder`.
    pub threads_have_holders: bool,
    /// Whether a `ThreadGroup` keeps its own list of threads.
    pub groups_list_threads: bool,
    /// The id of the thread after the main one, where the VM keeps the counter.
    pub second_thread_id: i64,
    /// What `JVM_Sleep` counts in.
    pub sleep_unit: fn(u64) -> Duration,
    pub has_security_manager: bool,
    /// Whether `Class` has fields for its modifiers, its protection domain and being primitive.
    pub mirrors_describe_classes: bool,
    /// Whether `linkCallSite` and `linkDynamicConstant` are told the constant's index.
    pub linking_takes_pool_index: bool,
    /// Whether `ClassLoader.findNative` is told the method's class and name, to check native access.
    pub native_search_takes_method: bool,
    /// Whether the capacity that JNI gives a `DirectByteBuffer` is a `long`.
    pub buffer_capacity_is_long: bool,
    /// Whether `StackWalker` describes frames with `ClassFrameInfo`s, and not with classes or `MemberName`s.
    pub has_class_frame_infos: bool,
    /// Whether a virtual thread can leave its carrier while it holds or awaits a monitor.
    pub unmounts_in_monitors: bool,
    /// Whether the error for a sealed supertype says which check failed.
    pub explains_sealing: bool,
    /// Whether `NoSuchFieldError` names the class and the type, and not only the field.
    pub describes_missing_fields: bool,
    /// Whether reflection is built on method handles, and so waits for them to be initialised.
    pub reflection_uses_handles: bool,
    /// Whether a thread dump gives the kernel's id of each thread twice in decimal, and not once in hexadecimal.
    pub dumps_decimal_thread_ids: bool,
    /// What is said of an agent's library whose `Agent_OnLoad` fails.
    pub agent_failure: &'static str,
}

const JDK_17: Release = Release {
    feature: 17,
    jni_version: 0x000a_0000,
    management_version: 0x2003_0000,
    threads_have_holders: false,
    groups_list_threads: true,
    second_thread_id: 2,
    sleep_unit: Duration::from_millis,
    has_security_manager: true,
    mirrors_describe_classes: false,
    linking_takes_pool_index: true,
    native_search_takes_method: false,
    buffer_capacity_is_long: false,
    has_class_frame_infos: false,
    unmounts_in_monitors: false,
    explains_sealing: false,
    describes_missing_fields: false,
    reflection_uses_handles: false,
    dumps_decimal_thread_ids: false,
    agent_failure: "failed to init",
};

const JDK_21: Release = Release {
    feature: 21,
    jni_version: 0x0015_0000,
    management_version: 0x2004_0000,
    threads_have_holders: true,
    groups_list_threads: false,
    sleep_unit: Duration::from_nanos,
    linking_takes_pool_index: false,
    buffer_capacity_is_long: true,
    describes_missing_fields: true,
    reflection_uses_handles: true,
    dumps_decimal_thread_ids: true,
    agent_failure: "failed Agent_OnLoad",
    ..JDK_17
};

const JDK_25: Release = Release {
    feature: 25,
    jni_version: 0x0018_0000,
    second_thread_id: 4,
    has_security_manager: false,
    mirrors_describe_classes: true,
    native_search_takes_method: true,
    has_class_frame_infos: true,
    unmounts_in_monitors: true,
    explains_sealing: true,
    ..JDK_21
};

static RELEASES: [Release; 3] = [JDK_17, JDK_21, JDK_25];

impl Release {
    pub(crate) fn of(feature: u32) -> Result<&'static Self, String> {
        let found = RELEASES.iter().find(|release| release.feature == feature);
        found.ok_or_else(|| format!("Merapi runs JDK 17, 21 or 25, and this is JDK {feature}"))
    }
}
