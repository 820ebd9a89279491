//! The natives of `Object` and `String`.

use std::time::Duration;

use merapi_runtime::{ClassRef, Handle, JavaResult, Thread, exceptions, monitor, objects, strings};

use crate::entry::{Native, Unused};

pub(super) const OBJECT: &[Native] = natives![
    "getClass" => get_class,
    "hashCode" => JVM_IHashCode,
    "clone" => JVM_Clone,
    "wait" => JVM_MonitorWait,
    "wait0" => JVM_MonitorWait,
    "notify" => JVM_MonitorNotify,
    "notifyAll" => JVM_MonitorNotifyAll,
];

pub(super) fn timeout(thread: &mut Thread, count: i64, unit: fn(u64) -> Duration) -> JavaResult<Duration> {
    let negative = |_| exceptions::throw(thread, "java/lang/IllegalArgumentException", "timeout value is negative");
    count.try_into().map(unit).map_err(negative)
}

entries! {
    fn get_class(_, object: Handle) -> ClassRef {
        object.class()
    }
}

exports! {
    fn JVM_IHashCode(thread, object: Option<Handle>) -> i32 {
        object.map_or(0, |object| objects::identity_hash(thread, object))
    }

    fn JVM_Clone(thread, object: Handle) -> JavaResult<Handle> {
        objects::clone(thread, object)
    }

    fn JVM_MonitorWait(thread, object: Handle, timeout: i64) -> JavaResult<()> {
        let timeout = self::timeout(thread, timeout, Duration::from_millis)?;
        monitor::wait(thread, object, Some(timeout).filter(|timeout| !timeout.is_zero()))
    }

    fn JVM_MonitorNotify(thread, object: Handle) -> JavaResult<()> {
        monitor::notify(thread, object)
    }

    fn JVM_MonitorNotifyAll(thread, object: Handle) -> JavaResult<()> {
        monitor::notify_all(thread, object)
    }

    fn JVM_HoldsLock(thread, _class: Unused, object: Handle) -> bool {
        monitor::holds(thread, object)
    }

    fn JVM_InternString(thread, string: Handle) -> JavaResult<Handle> {
        strings::intern(thread, string)
    }
}
