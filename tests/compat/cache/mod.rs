//! The cache is used, and never changes a result.

mod interruptions;
mod surroundings;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use assert_cmd::Command;
use regex::Regex;
use tempfile::TempDir;
use zip::CompressionMethod::{Deflated, Stored};

use crate::harness::{MANIFEST, command, compile_java, merapi, write_jar};

const SECRET: &str = "never-write-this-to-disk";
const COMMON_OPTIONS: [&str; 3] = ["-Xlog:aot:stderr", "-cp", "main:extra:a.jar:b.jar"];
/// Longer than the time for which the cache distrusts a changed jar.
const SETTLING_TIME: Duration = Duration::from_millis(2200);

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    compile_java("cache", &["Subject.java", "Opener.java", "Library.java", "Swapper.java", "Restless.java"])
});

fn class(name: &str) -> Vec<u8> {
    fs::read(CLASSES.join(format!("{name}.class"))).unwrap()
}

/// `Library`, with another value and the same size.
fn library(value: u8) -> Vec<u8> {
    let mut bytes = class("Library");
    let push_and_return = bytes.windows(3).position(|code| code == [0x10, 100, 0xac]).unwrap();
    bytes[push_and_return + 1] = value;
    bytes
}

fn expected(sides: u64, factor: u64, value: u64) -> String {
    format!("{} {}\n", 1_000_000 * (sides * factor + value) + 500_000, SECRET.len())
}

struct Site(TempDir);

struct Run {
    stdout: String,
    log: String,
}

impl Run {
    fn of(mut java: Command) -> Self {
        let output = java.assert().success().get_output().clone();
        Self { stdout: String::from_utf8(output.stdout).unwrap(), log: String::from_utf8(output.stderr).unwrap() }
    }

    fn count(&self, pattern: &str) -> u32 {
        let found = Regex::new(pattern).unwrap().captures(&self.log);
        found.unwrap_or_else(|| panic!("no {pattern} in {}", self.log))[1].parse().unwrap()
    }

    fn installed(&self) -> u32 {
        self.count(r"Code: (\d+) of")
    }

    fn restored_baseline(&self) -> u32 {
        self.count(r"Baseline code: (\d+) of")
    }

    fn has_boot_image(&self) -> bool {
        self.log.contains("Using a boot image")
    }

    fn has_boot_layer(&self) -> bool {
        self.log.contains("Using a boot layer")
    }

    /// Whether nothing at all came from the cache.
    fn is_cold(&self) -> bool {
        self.count(r"Classes: (\d+) of") == 0
            && self.installed() == 0
            && self.restored_baseline() == 0
            && !self.has_boot_image()
            && !self.has_boot_layer()
    }

    fn unread(&self) -> u32 {
        self.count(r"(\d+) not read from their jars")
    }
}

impl Site {
    /// A folder `main` with the program, an empty one `extra`, and `a.jar` and `b.jar` with different libraries.
    fn new() -> Self {
        let site = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        ["main", "extra"].into_iter().for_each(|folder| fs::create_dir(site.path(folder)).unwrap());
        for name in ["Subject", "Subject$Shape", "Subject$Triangle"] {
            fs::write(site.path(&format!("main/{name}.class")), class(name)).unwrap();
        }
        site.write_jar("a.jar", 100);
        site.write_jar("b.jar", 7);
        site
    }

    /// A site whose cache holds the jar's classes and the program's code.
    fn warm() -> Self {
        let site = Self::new();
        std::thread::sleep(SETTLING_TIME);
        let is_warm = |_| {
            let run = site.run(&["-Dlinger=500"], &[]);
            assert_eq!(run.stdout, expected(4, 3, 100));
            run.installed() > 0
                && run.restored_baseline() > 0
                && run.unread() == 1
                && run.has_boot_image()
                && run.has_boot_layer()
        };
        assert!((0..20).any(is_warm), "the cache is never used");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_jar(&self, name: &str, value: u8) {
        write_jar(&self.path(name), Stored, &[("Opener.class", &class("Opener")), ("Library.class", &library(value))]);
    }

    fn java(&self, flags: &[&str], arguments: &[&str]) -> Command {
        self.complete(merapi(), flags, arguments)
    }

    /// Makes a command that starts some `java` run the program.
    fn complete(&self, mut java: Command, flags: &[&str], arguments: &[&str]) -> Command {
        java.current_dir(self.0.path()).env("MERAPI_CACHE", self.path("cache")).env("SECRET", SECRET);
        java.args(COMMON_OPTIONS).args(flags).arg("Subject").args(arguments);
        java
    }

    fn run(&self, flags: &[&str], arguments: &[&str]) -> Run {
        Run::of(self.java(flags, arguments))
    }

    fn entries(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("cache")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn saved_code_follows_what_differs_between_runs() {
    let site = Site::warm();
    assert_eq!(site.run(&["-Dfactor=5"], &[]).stdout, expected(4, 5, 100), "a static final");
    assert_eq!(site.run(&[], &["Subject$Triangle"]).stdout, expected(3, 3, 100), "a new subclass");
    for flag in ["-Xmx64m", "-Xmx40g", "-Duser.language=tr", "-Xint", "-XX:+ScavengeALot"] {
        assert_eq!(site.run(&[flag], &[]).stdout, expected(4, 3, 100), "{flag}");
    }
    assert!(site.run(&["-XX:Tier4InvocationThreshold=900"], &[]).log.contains("a flag sets or logs compilation"));
}

#[test]
fn the_diagnostic_mode_derives_the_boot_image_and_code_again() {
    let run = Site::warm().run(&["-XX:+VerifyAOTCache"], &[]);
    assert_eq!(run.stdout, expected(4, 3, 100));
    assert!(run.log.contains("Verified a boot image") && run.log.contains("verified and installed"), "{}", run.log);
    assert!(run.installed() > 0 && run.log.contains("Verified a boot layer"), "{}", run.log);
    assert!(run.restored_baseline() > 0, "{}", run.log);
}

#[test]
fn a_new_program_starts_from_the_boot_of_another() {
    let site = Site::new();
    assert!(site.run(&[], &[]).is_cold());
    // Each has another list of jars, and so is another program. The first makes the image.
    let [_, third] = ["main:a.jar", "main:b.jar"].map(|class_path| site.run(&["-cp", class_path], &[]));
    assert_eq!(third.stdout, expected(4, 3, 7));
    assert!(third.has_boot_image(), "{}", third.log);
}

#[test]
fn lambdas_and_their_forms_are_generated_once() {
    let site = Site::new();
    let generated = |flags: &[&str]| {
        let run = site.run(&[&["-Dlambdas", "-Xlog:class+load:stderr"], flags].concat(), &[]);
        assert_eq!(run.stdout, format!("1.5 2 c\n{}", expected(4, 3, 100)));
        [r"Subject\$\$Lambda", r"LambdaForm\$DMH"].map(|name| {
            let loads = Regex::new(&format!(r"{name}.* source: (.*)")).unwrap();
            loads.captures_iter(&run.log).filter(|load| &load[1] != "the cache").count()
        })
    };
    assert!(generated(&[]).iter().all(|&count| count > 0));
    assert_eq!(generated(&[]), [0, 0]);
    assert!(generated(&["-XX:+VerifyAOTCache"]).iter().all(|&count| count > 0));
}

#[test]
fn a_saved_boot_layer_follows_the_command_line() {
    let site = Site::warm();
    let describe = |flags: &[&str]| {
        let [warm, off] =
            [&[][..], &["-Xshare:off"]].map(|mode| site.run(&[&["-Dmodules"], mode, flags].concat(), &[]));
        assert_eq!(warm.stdout, off.stdout, "{flags:?}");
        warm
    };
    let plain = describe(&[]);
    let opened = describe(&["--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-reads=java.xml=java.sql"]);
    assert!(plain.has_boot_layer() && opened.has_boot_layer());
    assert_ne!(plain.stdout, opened.stdout);
    assert_eq!(describe(&[]).stdout, plain.stdout);
    for option in ["--add-modules=java.se", "--limit-modules=java.sql"] {
        (0..2).for_each(|_| assert_ne!(describe(&[option]).stdout, plain.stdout));
    }
}

#[test]
fn a_patch_to_java_base_is_seen() {
    let site = Site::warm();
    fs::create_dir_all(site.path("patch/java/lang")).unwrap();
    fs::write(site.path("patch/java/lang/Integer.class"), "no class").unwrap();
    let run = site.java(&["--patch-module", "java.base=patch"], &[]).assert().failure();
    let said = String::from_utf8_lossy_owned([&run.get_output().stdout[..], &run.get_output().stderr].concat());
    assert!(said.contains("java/lang/Integer"), "{said}");
}

#[test]
fn saved_code_follows_what_an_agent_does() {
    let site = Site::new();
    let manifest = b"Premain-Class: Swapper\nCan-Redefine-Classes: true\n";
    write_jar(&site.path("agent.jar"), Deflated, &[(MANIFEST, manifest), ("Swapper.class", &class("Swapper"))]);
    for value in [31, 32] {
        fs::write(site.path(&value.to_string()), library(value)).unwrap();
    }
    let run = |action: &str, value| {
        let run = site.run(&[&format!("-javaagent:agent.jar={action}"), "-Dlinger=500"], &[]);
        assert_eq!(run.stdout, expected(4, 3, value), "{action}");
        run
    };
    assert!((0..20).any(|_| run("transform,31", 31).installed() > 0), "code is never used");
    for (action, value) in [("transform,32", 32), ("redefine,31", 31), ("nothing", 100), ("redefine,32", 32)] {
        (0..2).for_each(|_| drop(run(action, value)));
    }
    run("nothing", 100);
}

#[test]
fn a_jar_rebuilt_with_the_same_size_and_time_is_read_again() {
    let site = Site::warm();
    let before = fs::metadata(site.path("a.jar")).unwrap();
    site.write_jar("a.jar", 55);
    let jar = fs::File::open(site.path("a.jar")).unwrap();
    jar.set_modified(before.modified().unwrap()).unwrap();
    assert_eq!(jar.metadata().unwrap().len(), before.len());
    assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, 55));
}

#[test]
fn shadowing_editing_and_reordering_are_seen() {
    let site = Site::warm();
    for value in [21, 22] {
        fs::write(site.path("extra/Library.class"), library(value)).unwrap();
        assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, value.into()));
    }
    fs::remove_file(site.path("extra/Library.class")).unwrap();
    assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, 100));
    assert_eq!(site.run(&["-cp", "main:extra:b.jar:a.jar"], &[]).stdout, expected(4, 3, 7));
    fs::remove_file(site.path("a.jar")).unwrap();
    assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, 7));
}

#[test]
fn a_damaged_entry_is_a_miss_and_holds_no_secret() {
    let site = Site::warm();
    let saved: Vec<_> = site.entries().into_iter().map(|entry| (fs::read(&entry).unwrap(), entry)).collect();
    for (whole, entry) in &saved {
        assert!(!whole.windows(SECRET.len()).any(|window| window == SECRET.as_bytes()));
        let flipped = |stride: usize| {
            (0..).zip(whole).map(|(index, byte)| byte ^ u8::from(index % stride == stride / 2)).collect()
        };
        let damaged: [Vec<u8>; 6] = [
            vec![],
            b"junk".to_vec(),
            whole[..whole.len() / 2].to_vec(),
            flipped(97),
            flipped(1009),
            flipped(whole.len()),
        ];
        for bytes in damaged {
            saved.iter().for_each(|(whole, entry)| fs::write(entry, whole).unwrap());
            fs::write(entry, bytes).unwrap();
            assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, 100));
        }
    }
}

#[test]
fn racing_processes_leave_one_whole_entry() {
    let site = Site::new();
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| assert_eq!(site.run(&[], &[]).stdout, expected(4, 3, 100)));
        }
    });
    assert!(site.entries().iter().all(|entry| entry.extension().is_some_and(|it| it == "merapi")));
    assert!(site.run(&[], &[]).count(r"Classes: (\d+) of") > 400);
}

#[test]
fn a_folder_that_others_can_write_or_that_cannot_be_made_is_not_used() {
    let site = Site::new();
    fs::create_dir(site.path("cache")).unwrap();
    fs::set_permissions(site.path("cache"), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(site.run(&[], &[]).log.contains("another user can write to it"));
    assert!(site.entries().is_empty());
    let mut java = site.java(&["-Xlog:disable"], &[]);
    java.env("MERAPI_CACHE", site.path("a.jar/cache")).assert().success().stdout(expected(4, 3, 100)).stderr("");
}

#[test]
fn an_ahead_of_time_file_works_elsewhere_and_replaces_no_other_file() {
    let (site, elsewhere) = (Site::new(), Site::new());
    site.run(&["-XX:AOTCacheOutput=app.aot", "-Dlinger=3000"], &[]);
    fs::copy(site.path("app.aot"), elsewhere.path("app.aot")).unwrap();
    let run = elsewhere.run(&["-XX:AOTCache=app.aot"], &[]);
    assert_eq!(run.stdout, expected(4, 3, 100));
    assert!(
        run.installed() > 0 && run.has_boot_image() && run.has_boot_layer() && !elsewhere.path("cache").exists(),
        "{}",
        run.log
    );

    fs::write(site.path("other.jsa"), "another VM's archive").unwrap();
    let run = site.run(&["-XX:SharedArchiveFile=other.jsa", "-XX:ArchiveClassesAtExit=other.jsa"], &[]);
    assert!(run.log.contains("is not a Merapi cache"), "{}", run.log);
    assert_eq!(fs::read_to_string(site.path("other.jsa")).unwrap(), "another VM's archive");
    let [_, second] = [(); 2].map(|()| site.run(&["-XX:SharedArchiveFile=other.jsa"], &[]));
    assert!(!second.is_cold(), "the automatic cache serves instead: {}", second.log);
}

#[test]
fn a_jar_named_after_the_time_is_the_same_program() {
    let site = Site::new();
    let [_, second] = ["20270102120000", "20270102120001"].map(|time| {
        fs::copy(site.path("a.jar"), site.path(&format!("tests-{time}.jar"))).unwrap();
        site.run(&["-cp", &format!("main:tests-{time}.jar")], &[])
    });
    assert!(!second.log.contains("Not using"), "{}", second.log);
}

#[test]
fn the_cache_can_be_listed_cleared_and_turned_off() {
    let site = Site::new();
    assert!(site.run(&["-Xshare:off"], &[]).log.contains("The cache is off"));
    assert!(!site.path("cache").exists());
    site.run(&[], &[]);
    let tool = |action| {
        let mut tool = command(Path::new(env!("CARGO_BIN_EXE_merapi")));
        tool.env("MERAPI_CACHE", site.path("cache")).args(["cache", action]).assert().success()
    };
    tool("list").stdout(predicates::str::contains("Subject"));
    tool("clear");
    assert!(site.entries().is_empty());
}
