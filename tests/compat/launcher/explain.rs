//! `merapi explain`.

use predicates::str::{contains, is_match};

use super::merapi_tool;

#[test]
fn each_option_has_its_source_and_fate() {
    let mut explain = merapi_tool();
    explain.env("JAVA_TOOL_OPTIONS", "-Xmx1g").args([
        "explain",
        "-Xmx300m",
        "-XX:+UseG1GC",
        "-XX:TieredStopAtLevel=1",
        "Main",
    ]);
    explain
        .assert()
        .success()
        .stdout(is_match(r"-Xmx1g +JAVA_TOOL_OPTIONS +overridden by -Xmx300m \(command line\)").unwrap())
        .stdout(is_match(r"-Xmx300m +command line +obeyed").unwrap())
        .stdout(is_match(r"UseG1GC +command line +without effect").unwrap())
        .stdout(contains("100 MiB: eden 80 MiB, two survivor spaces of 10 MiB"))
        .stdout(is_match("Level 1 +quick optimised code").unwrap());
}

#[test]
fn a_bad_option_is_explained_too() {
    merapi_tool().args(["explain", "-XX:+UseTLAb"]).assert().code(1).stderr(contains("Did you mean '(+/-)UseTLAB'?"));
}
