//! The `JVM_*` functions on classes, reflection, stack walking, modules and management.

use crate::entry::Native;

pub(crate) fn natives_of(_class_name: &[u8]) -> &'static [Native] {
    &[]
}
