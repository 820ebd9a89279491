//! The `JVM_*` functions on threads, time, memory and the process.

use crate::entry::Native;

pub(crate) fn natives_of(_class_name: &[u8]) -> &'static [Native] {
    &[]
}
