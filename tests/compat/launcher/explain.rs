//! `merapi explain`, and the options in which Merapi departs from HotSpot.

use predicates::str::{contains, is_match};

use super::merapi_tool;
use crate::harness::merapi;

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

#[test]
fn options_whose_purpose_would_be_defeated_are_refused() {
    for (option, cause) in [
        ("-XX:StartFlightRecording", "no flight recorder"),
        ("-XX:StartFlightRecording:filename=run.jfr", "no flight recorder"),
    ] {
        merapi().args([option, "-version"]).assert().code(1).stderr(contains(cause));
    }
}

#[test]
fn two_flags_that_hotspot_refuses_are_accepted() {
    merapi().args(["-XX:-HandlePromotionFailure", "-XX:+PrintEscapeAnalysis", "-version"]).assert().success();
}

#[test]
fn argument_files_can_be_disabled() {
    merapi().args(["--disable-@files", "@absent"]).assert().code(1).stderr(contains("main class @absent"));
}
