//! Address space, whatever the system and the program have done to it.

use merapi_heap::memory::{self, Mapping, PAGE_SIZE};

#[test]
fn releasing_zeroes_locked_pages_too() {
    const SIZE: usize = 4 * PAGE_SIZE;
    let mapping = Mapping::anywhere(SIZE).unwrap();
    let start = mapping.start();
    // SAFETY: the mapping is ours, and outlives the slice.
    let bytes = unsafe {
        std::ptr::write_bytes(start as *mut u8, 1, SIZE);
        assert_eq!(libc::mlock(start as *const _, SIZE), 0);
        memory::release(start + 1..start + SIZE);
        std::slice::from_raw_parts(start as *const u8, SIZE)
    };
    assert_eq!(bytes.iter().rposition(|&byte| byte != 0), Some(0));
}
