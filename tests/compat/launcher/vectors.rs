//! The incubating Vector API.

use predicates::str::contains;

use crate::harness::{hotspot, merapi};

/// Lucene, for one, keeps to its scalar code when the preferred vectors are under 128 bits.
#[test]
fn the_vector_api_is_right_and_not_preferred() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/compat/launcher/Vectors.java");
    let arguments = ["--add-modules=jdk.incubator.vector", source];
    let expected =
        hotspot().arg("-XX:TieredStopAtLevel=1").args(arguments).assert().success().get_output().stdout.clone();
    merapi().args(arguments).assert().success().stdout(expected).stderr(contains("preferred: 64\n"));
}
