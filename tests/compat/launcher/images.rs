//! Runtime images that `jlink` makes.

use super::PROBE;
use crate::harness::{JDK, command, merapi};

#[test]
fn a_compressed_image_serves_as_the_jdk() {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("image");
    let mut jlink = command(&JDK.join("bin/jlink"));
    jlink.args(["-J-XX:TieredStopAtLevel=1", "--compress=2", "--add-modules=java.logging", "--output"]);
    jlink.arg(&image).assert().success();
    for arguments in [&["--list-modules"][..], &["-cp", PROBE.to_str().unwrap(), "Probe", "prop:java.version"]] {
        let expected = command(&image.join("bin/java")).args(arguments).assert().success().get_output().stdout.clone();
        // The second run has the cache.
        for _ in 0..2 {
            merapi().env("MERAPI_JDK", &image).args(arguments).assert().success().stdout(expected.clone());
        }
    }
}
