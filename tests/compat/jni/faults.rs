//! What native code's faults and fatal errors leave behind.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use predicates::str::contains;
use tempfile::TempDir;

use super::paths;
use crate::harness::merapi;
use crate::modes::EAGER;

fn faults(folder: &TempDir, flags: &[&str], kind: &str) -> assert_cmd::assert::Assert {
    merapi().current_dir(folder).args(paths()).args(flags).args(["Faults", kind]).assert()
}

#[test]
fn a_fault_leaves_a_report_that_names_both_frames() {
    let folder = TempDir::new().unwrap();
    let flags = [EAGER[0], EAGER[1], "-XX:ErrorFile=report.log", "-XX:OnError=cp report.log copy.log"];
    let run = faults(&folder, &flags, "fault").stdout(contains("SIGSEGV")).stdout(contains("report.log"));
    assert_eq!(run.get_output().status.signal(), Some(libc::SIGABRT));
    let report = fs::read_to_string(folder.path().join("copy.log")).unwrap();
    for expected in ["]  Java_Faults_fault+", "j  Faults.faultAtLast(", "j  Faults.main(", "-Xbatch", "\nEND."] {
        assert!(report.contains(expected), "no {expected} in {report}");
    }
}

#[test]
fn a_report_can_go_to_standard_error_without_a_core_dump() {
    let folder = TempDir::new().unwrap();
    for destination in ["-XX:+ErrorFileToStderr", "-XX:ErrorFile=/dev/stderr"] {
        faults(&folder, &[destination, "-XX:-CreateCoredumpOnCrash"], "fault").code(1).stderr(contains("END."));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_fatal_error_names_its_caller() {
    let expected = "FATAL ERROR in native method: giving up\n\tat Faults.giveUp(Native Method)\n";
    faults(&TempDir::new().unwrap(), &[], "fatal").failure().stdout(contains(expected));
}

#[test]
fn a_truncated_mapped_file_throws() {
    for mode in ["-Xint", "-Xcomp", "-Xbatch"] {
        faults(&TempDir::new().unwrap(), &[mode], "truncate").success().stdout("true\ntrue\ntrue\n");
    }
}
