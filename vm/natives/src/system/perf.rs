//! The natives of `jdk.internal.perf.Perf`: the library's own counters, and the JDK tools' view of a VM's.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use merapi_perfdata::{FOLDER_PREFIX, TEMPORARY_FOLDER};
use merapi_runtime::{Handle, JavaResult, Thread, exceptions, known};
use parking_lot::Mutex;

use super::process::monotonic_nanos;
use crate::entry::{Native, Unused};

pub(super) const NATIVES: &[Native] = natives![
    "attach" => attach,
    "detach" => detach,
    "createLong" => create_long,
    "createByteArray" => create_byte_array,
    "highResCounter" => high_resolution_counter,
    "attach0" => attach_for_reading,
    "highResFrequency" => high_resolution_frequency,
];

known! {
    BUFFER = "java/nio/Buffer" { BUFFER_ADDRESS: u64 = "address" }
}

static ATTACHED: Mutex<Vec<Mmap>> = Mutex::new(Vec::new());

fn buffer(thread: &mut Thread, address: *const u8, length: usize) -> JavaResult<Handle> {
    crate::jni::buffers::wrap(thread, address as i64, length as i32)
}

/// A process's counters, in whichever user's folder they are.
fn map_counters(process: u32) -> Option<Mmap> {
    let folders = Path::new(TEMPORARY_FOLDER).read_dir().ok()?.flatten();
    let mut folders = folders.filter(|entry| entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX));
    let file = folders.find_map(|folder| File::open(folder.path().join(process.to_string())).ok())?;
    // SAFETY: the bytes are only given to Java code, which expects them to change.
    unsafe { Mmap::map(&file) }.ok()
}

entries! {
    fn attach(thread, _perf: Unused, _user: Unused, process: i32, mode: i32) -> JavaResult<Handle> {
        const READ_ONLY: i32 = 0;
        if mode != READ_ONLY {
            return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", "Unsupported access mode"));
        }
        attach_to(thread, process)
    }

    fn attach_for_reading(thread, _perf: Unused, process: i32) -> JavaResult<Handle> {
        attach_to(thread, process)
    }

    fn detach(_, _perf: Unused, buffer: Handle) {
        ATTACHED.lock().retain(|counters| counters.as_ptr() as u64 != buffer.read(&BUFFER_ADDRESS));
    }

    /// Counters last as long as the process.
    fn create_long(thread, _perf: Unused, _name: Unused, _variability: i32, _units: i32, value: i64) -> JavaResult<Handle> {
        buffer(thread, Box::into_raw(Box::new(value)).cast(), size_of::<i64>())
    }

    fn create_byte_array(thread, _perf: Unused, _name: Unused, _variability: i32, _units: i32, value: Handle, capacity: i32) -> JavaResult<Handle> {
        let mut bytes = value.get(thread).elements::<u8>().to_vec();
        bytes.resize(capacity.max(0) as usize, 0);
        let bytes = bytes.leak();
        buffer(thread, bytes.as_mut_ptr(), bytes.len())
    }

    fn high_resolution_counter(_, _perf: Unused) -> i64 {
        monotonic_nanos()
    }

    fn high_resolution_frequency(_, _perf: Unused) -> i64 {
        super::process::NANOS_PER_SECOND
    }
}

fn attach_to(thread: &mut Thread, process: i32) -> JavaResult<Handle> {
    let process = if process == 0 { std::process::id() } else { process as u32 };
    let Some(counters) = thread.blocked(|| map_counters(process)) else {
        return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", "Process not found"));
    };
    let buffer = buffer(thread, counters.as_ptr(), counters.len())?;
    ATTACHED.lock().push(counters);
    Ok(buffer)
}
