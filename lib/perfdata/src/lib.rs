//! The hsperfdata format: `/tmp/hsperfdata_<user>/<pid>`, a file of named counters that a JVM keeps mapped.
//!
//! A 32-byte prologue is followed by entries. Each has a 20-byte header, a NUL-terminated name, and aligned data:
//! one 64-bit number, or a NUL-terminated string.

mod file;
mod read;
mod write;

pub use file::{FOLDER_PREFIX, PerfFile, TEMPORARY_FOLDER};
pub use read::{Counters, Value};
pub use write::{Counter, PerfWriter, Text, Units, Variability};

const MAGIC: [u8; 4] = [0xCA, 0xFE, 0xC0, 0xC0];
const MAJOR_VERSION: u8 = 2;
const LITTLE_ENDIAN: u8 = 1;

/// Offsets in the prologue.
mod prologue {
    pub const BYTE_ORDER: usize = 4;
    pub const MAJOR_VERSION: usize = 5;
    pub const ACCESSIBLE: usize = 7;
    pub const USED: usize = 8;
    pub const OVERFLOW: usize = 12;
    pub const FIRST_ENTRY: usize = 24;
    pub const ENTRY_COUNT: usize = 28;
    pub const SIZE: usize = 32;
}

/// Offsets in an entry's header.
mod entry {
    pub const LENGTH: usize = 0;
    pub const NAME_OFFSET: usize = 4;
    pub const VECTOR_LENGTH: usize = 8;
    /// Followed by one byte each of flags, units and variability.
    pub const TYPE: usize = 12;
    pub const DATA_OFFSET: usize = 16;
    pub const SIZE: usize = 20;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sample(size: usize) -> Vec<u8> {
        let mut writer = PerfWriter::new(vec![0; size]);
        let ticks = writer.counter("sun.os.hrt.ticks", Units::Ticks, Variability::Monotonic);
        let cause = writer.text("sun.gc.cause", 5, Variability::Variable);
        writer.constant_text("sun.rt.javaCommand", b"Main a b");
        writer.set(ticks, -7);
        writer.set_text(cause, b"Allocation Failure");
        writer.publish();
        writer.bytes().to_vec()
    }

    #[test]
    fn what_is_written_is_read_back() {
        let counters = Counters::parse(&sample(4096)).unwrap();
        assert_eq!(counters.get("sun.os.hrt.ticks"), Some(&Value::Long(-7)));
        assert_eq!(counters.text("sun.gc.cause"), Some("Alloc"));
        assert_eq!(counters.text("sun.rt.javaCommand"), Some("Main a b"));
    }

    #[test]
    fn counters_that_do_not_fit_are_left_out() {
        let counters = Counters::parse(&sample(96)).unwrap();
        assert_eq!(counters.get("sun.os.hrt.ticks"), Some(&Value::Long(-7)));
        assert_eq!(counters.get("sun.gc.cause"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn damage_is_refused_or_read_within_the_file(
            edits in prop::collection::vec((0..200usize, prop_oneof![any::<u8>(), 0..32u8, Just(0xff)]), 1..6),
        ) {
            let mut bytes = sample(200);
            edits.into_iter().for_each(|(at, value)| bytes[at] = value);
            let count = Counters::parse(&bytes).map_or(0, |counters| counters.iter().count());
            prop_assert!(count * entry::SIZE <= bytes.len());
        }
    }

    #[test]
    fn a_file_cut_short_is_refused() {
        let bytes = sample(4096);
        for length in 0..150 {
            assert!(Counters::parse(&bytes[..length]).is_none(), "{length}");
        }
    }
}
