//! The natives behind `Object`, `Thread`, `System`, `Runtime` and their helpers.

mod array_copy;
mod features;
mod memory;
mod objects;
mod perf;
mod process;
mod sharing;
mod threads;
mod virtual_threads;

use crate::entry::Native;

pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"java/lang/Object" => objects::OBJECT,
        b"jdk/internal/perf/Perf" => perf::NATIVES,
        _ => &[],
    }
}
