//! Test suites that others wrote for the class library.

use crate::harness::{compile_java, hotspot, merapi};

const JARS: &str = "/usr/share/java/guava.jar:/usr/share/java/guava-testlib.jar:/usr/share/java/junit4.jar";

#[test]
fn guavas_collection_suites_give_hotspots_results() {
    let classes = compile_java("outside", &["-cp", JARS, "Suites.java"]);
    let results = |java: &mut assert_cmd::Command| {
        java.args(["-cp", &format!("{}:{JARS}", classes.display()), "Suites"]);
        for kind in ["Lists", "Maps", "Queues", "Sets"] {
            java.arg(format!("com.google.common.collect.testing.TestsFor{kind}InJavaUtil"));
        }
        String::from_utf8_lossy(&java.assert().success().get_output().stdout).into_owned()
    };
    let expected = results(hotspot().args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]));
    assert_eq!(expected.matches(" tests\n").count(), 4, "{expected}");
    assert_eq!(results(&mut merapi()), expected);
}
