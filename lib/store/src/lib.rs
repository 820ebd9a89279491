//! The cache's folder and files. What the files hold is their writers' business.
//!
//! A file is immutable: it is written aside and published by renaming. Any doubt about one is a miss.

mod entry;
mod folder;
mod table;

use std::hash::{Hash, Hasher};

pub use entry::{Builder, Entry, Miss, Piece, append_encoded, decode_next, encode};
pub use folder::{Folder, Listing, SIZE_LIMIT, is_trusted, user_folder};
pub use table::Table;
use xxhash_rust::xxh3::xxh3_128;

/// Names a file, or a row of a table, by the 128-bit hash of what it stands for.
pub type Key = u128;

#[inline]
pub fn key_of_bytes(bytes: &[u8]) -> Key {
    xxh3_128(bytes)
}

/// Values hash alike only within one build, which is all that a cache needs.
pub fn key_of(value: impl Hash) -> Key {
    /// Gathers the bytes, since hashing a short message in one go is several times quicker than streaming it.
    struct Message(Vec<u8>);

    impl Hasher for Message {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_128(&self.0) as u64
        }
    }

    let mut message = Message(Vec::with_capacity(256));
    value.hash(&mut message);
    xxh3_128(&message.0)
}
