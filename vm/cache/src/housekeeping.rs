//! The cache's own thread. It helps the boot along, and then wakes at growing intervals.

use std::ffi::CString;
use std::hint::black_box;
use std::time::Duration;

use merapi_heap::memory;
use merapi_runtime::loading::boot_path;
use merapi_runtime::{gc, options};

use crate::{boot_image, saving};

const STACK_SIZE: usize = 256 << 10;
const FIRST_INTERVAL: Duration = Duration::from_millis(50);
const INTERVAL_GROWTH: u32 = 3;
/// A server may be killed, so from this interval on the entry is saved too.
const SAVING_INTERVAL: Duration = Duration::from_secs(4);
/// About what any program allocates before its `main`.
const BOOT_ALLOCATION: usize = 384 << 10;

/// Without the thread there is no boot image, and the program saves only at exit.
pub(crate) fn start() {
    let restored = boot_image::expect_restored();
    let _ = std::thread::Builder::new().name("Cache Keeper".to_owned()).stack_size(STACK_SIZE).spawn(move || {
        let class_files = boot_image::restore(restored).unwrap_or_default();
        let eden = gc::heap().usage().eden;
        memory::populate(eden.start..eden.start + eden.capacity.min(BOOT_ALLOCATION));
        // The main thread reads these as it initialises the classes, and is spared the page faults.
        class_files.iter().flat_map(|file| [file.first(), file.last()]).for_each(|byte| _ = black_box(byte.copied()));
        open_jar_libraries();
        for interval in std::iter::successors(Some(FIRST_INTERVAL), |interval| interval.checked_mul(INTERVAL_GROWTH)) {
            std::thread::sleep(interval);
            release_pages();
            if interval >= SAVING_INTERVAL {
                saving::save_in_background();
            }
        }
    });
}

/// The library loads these to read its first jar, and then finds them linked already.
fn open_jar_libraries() {
    let has_jar = options().property("java.class.path").is_some_and(|path| path.to_string_lossy().contains(".jar"));
    for name in ["lib/libnio.so", "lib/libzip.so"].into_iter().filter(|_| has_jar) {
        if let Ok(path) = CString::new(options().java_home.join(name).into_os_string().into_encoded_bytes()) {
            // SAFETY: the path is a C string, and these libraries do nothing until they are called.
            unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
        }
    }
}

/// Most of what a warm run maps of its entry and of the JDK's image is read once, or only lies beside what is read.
fn release_pages() {
    if let Some(entry) = crate::entry().filter(|_| !crate::cache().is_first_run) {
        entry.release_pages();
        let image = boot_path::image_bytes();
        // SAFETY: the mapping is of a file that never changes, so its contents stay as they are.
        unsafe { libc::madvise(image.as_ptr() as _, image.len(), libc::MADV_DONTNEED) };
    }
}
