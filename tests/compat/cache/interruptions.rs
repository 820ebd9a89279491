//! Saving that fails, is cut short, or races with the program.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use zip::CompressionMethod::Stored;

use super::{CLASSES, COMMON_OPTIONS, Run, SECRET, Site, expected};
use crate::harness::{JAVA, JDK, command, merapi, write_jar};

const PATIENCE: Duration = Duration::from_secs(120);

fn is_finished(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "merapi")
}

impl Site {
    fn spawn(&self, flags: &[&str]) -> Child {
        let mut java = std::process::Command::new(JAVA);
        java.current_dir(self.0.path()).env("MERAPI_CACHE", self.path("cache")).env("SECRET", SECRET);
        java.env("MERAPI_JDK", &*JDK).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        // A killed VM cannot remove its counters' file.
        java.arg("-XX:-UsePerfData").args(COMMON_OPTIONS).args(flags).arg("Subject");
        java.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Kills `java` as soon as the cache has such a file, unless it has ended before.
    fn kill_on_sight(&self, mut java: Child, is_wanted: fn(&Path) -> bool, pause: Duration) {
        let start = Instant::now();
        while !self.entries().iter().any(|file| is_wanted(file))
            && java.try_wait().unwrap().is_none()
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(pause);
        }
        java.kill().unwrap();
        java.wait().unwrap();
    }
}

#[test]
fn a_server_that_is_killed_has_saved() {
    let site = Site::new();
    site.kill_on_sight(site.spawn(&["-Dlinger=1000000"]), is_finished, Duration::from_millis(100));
    let run = site.run(&[], &[]);
    assert_eq!(run.stdout, expected(4, 3, 100));
    assert!(run.installed() > 0, "{}", run.log);
}

#[test]
fn a_kill_while_saving_leaves_nothing_that_is_used() {
    let is_cut_short = |site: &Site| {
        site.kill_on_sight(site.spawn(&[]), |file| !is_finished(file), Duration::from_micros(50));
        !site.entries().is_empty() && !site.entries().iter().any(|file| is_finished(file))
    };
    let site = std::iter::repeat_with(Site::new).take(200).find(is_cut_short).expect("some kill comes in time");
    let runs = [(); 3].map(|()| site.run(&[], &[]));
    assert!(runs.iter().all(|run| run.stdout == expected(4, 3, 100)));
    assert!(runs[0].is_cold() && runs[2].has_boot_image());
}

/// A limit on the size of files makes writes fail part of the way, as a full disk does.
#[test]
fn a_full_disk_loses_only_what_could_not_be_saved() {
    let site = Site::new();
    let run_within = |blocks: u32, flags: &[&str]| {
        let mut shell = command(Path::new("sh"));
        shell.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" \"$@\""), JAVA]);
        let run = Run::of(site.complete(shell, flags, &[]));
        assert_eq!(run.stdout, expected(4, 3, 100));
        run
    };
    site.run(&["-Xshare:off"], &[]);
    assert_eq!(run_within(4, &["-Xlog:disable", "-XX:-UsePerfData"]).log, "");
    assert!(run_within(4, &[]).log.contains("Could not write") && site.entries().is_empty());
    // Now the entry fits, but not the boot image.
    let runs = [(); 3].map(|()| run_within(1000, &[]));
    assert!(runs[2].log.contains("Could not write") && !runs[2].is_cold() && !runs[2].has_boot_image());
    assert!(site.entries().iter().all(|file| is_finished(file)));
}

#[test]
fn code_of_a_class_that_was_loaded_during_saving_is_not_given_to_another() {
    let site = Site::new();
    // Reading this jar makes saving take a while.
    let names: Vec<_> = (0..20_000).map(|number| number.to_string()).collect();
    write_jar(&site.path("long.jar"), Stored, &names.iter().map(|name| (&**name, &b""[..])).collect::<Vec<_>>());
    let class_path = std::env::join_paths([&*CLASSES, &site.path("long.jar")]).unwrap();
    for round in 1..=5 {
        let mut java = merapi();
        java.env("MERAPI_CACHE", site.path("cache")).arg("-cp").arg(&class_path).args(["Restless", &round.to_string()]);
        assert_eq!(Run::of(java).stdout, "done\n", "in round {round}");
    }
}
