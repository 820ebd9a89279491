//! The options in which Merapi departs from HotSpot.

use predicates::str::contains;

use crate::harness::merapi;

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
