//! Another processor, JDK or build.

use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;

use super::{Run, Site, expected};
use crate::harness::{JAVA, JDK, command};

fn position(bytes: &[u8], wanted: &[u8]) -> usize {
    regex::bytes::Regex::new(&regex::escape(str::from_utf8(wanted).unwrap())).unwrap().find(bytes).unwrap().start()
}

#[test]
fn code_for_a_newer_processor_is_not_used() {
    let site = Site::warm();
    let mut emulator = command(Path::new("qemu-x86_64"));
    emulator.args(["-cpu", "Westmere", JAVA]);
    let run = Run::of(site.complete(emulator, &[], &[]));
    assert_eq!(run.stdout, expected(4, 3, 100));
    assert!(run.installed() == 0 && run.unread() == 1, "{}", run.log);
}

#[test]
fn another_build_uses_nothing() {
    let site = Site::warm();
    // Only a process that this one did not fork can write a file that is then run without ETXTBSY.
    command(Path::new("cp")).arg(JAVA).arg(site.path("java")).assert().success();
    let build_id = position(&fs::read(JAVA).unwrap(), b"\x03\0\0\0GNU\0") + 8;
    let mut patch = command(Path::new("dd"));
    patch.arg(format!("of={}", site.path("java").display())).arg(format!("seek={build_id}"));
    patch.args(["bs=1", "conv=notrunc"]).write_stdin("another").assert().success();
    let mut java = site.complete(command(&site.path("java")), &[], &[]);
    java.env("XDG_CACHE_HOME", site.path("homes"));
    let run = Run::of(java);
    assert_eq!(run.stdout, expected(4, 3, 100));
    assert!(run.is_cold(), "{}", run.log);
}

#[test]
fn a_jdk_changed_in_place_is_read_again() {
    let site = Site::new();
    fs::create_dir_all(site.path("jdk/lib")).unwrap();
    for folder in ["", "lib"] {
        for file in JDK.join(folder).read_dir().unwrap().map(Result::unwrap) {
            if !["lib", "modules"].iter().any(|own| file.file_name() == *own) {
                symlink(file.path(), site.path("jdk").join(folder).join(file.file_name())).unwrap();
            }
        }
    }
    let image = site.path("jdk/lib/modules");
    fs::copy(JDK.join("lib/modules"), &image).unwrap();
    let run = || {
        let mut java = site.java(&[], &["Absent"]);
        java.env("MERAPI_JDK", site.path("jdk")).env("XDG_CACHE_HOME", site.path("homes"));
        let log = String::from_utf8(java.assert().failure().get_output().stderr.clone()).unwrap();
        Run { stdout: String::new(), log }
    };
    assert!((0..5).map(|_| run()).any(|run| run.has_boot_image() && run.log.contains("Exception in thread \"")));

    let (file, before) = (fs::File::options().write(true).open(&image).unwrap(), image.metadata().unwrap());
    let bytes = fs::read(&image).unwrap();
    for found in regex::bytes::Regex::new("Exception in thread \"").unwrap().find_iter(&bytes) {
        file.write_all_at(b"Deception", found.start() as u64).unwrap();
    }
    file.set_modified(before.modified().unwrap()).unwrap();
    let run = run();
    assert!(run.is_cold() && run.log.contains("Deception in thread \""), "{}", run.log);
}
