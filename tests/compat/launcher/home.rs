//! Finding the JDK, Merapi homes, and `jvm.cfg`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

use super::{PROBE, merapi_tool};
use crate::harness::{JAVA, JDK, command, merapi};

fn installed_home() -> TempDir {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    merapi_tool().arg("install").arg(home.path()).assert().success();
    home
}

fn tool(home: &Path, name: &str) -> Command {
    let mut tool = command(&home.join("bin").join(name));
    tool.env_remove("MERAPI_JDK");
    tool
}

fn java_home_of(mut java: Command) -> String {
    let output = java.arg("-cp").arg(&*PROBE).args(["Probe", "prop:java.home"]).assert().success();
    let output = String::from_utf8_lossy(&output.get_output().stdout);
    output.rsplit(['[', ']']).nth(1).unwrap().to_owned()
}

#[test]
fn a_missing_or_unsupported_jdk_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let run = |jdk: &Path| merapi().env("MERAPI_JDK", jdk).arg("-version").assert().code(1);
    run(&folder.path().join("absent")).stderr(contains("absent, the JDK named by MERAPI_JDK, cannot be opened"));
    fs::write(folder.path().join("release"), "JAVA_VERSION=\"1.8.0_402\"\n").unwrap();
    run(folder.path()).stderr(contains("is release 8, which Merapi does not support"));
}

#[test]
fn only_an_executable_in_bin_belongs_to_the_home_above_it() {
    let shared = tempfile::tempdir().unwrap();
    ["lib", "bin", "mine"].iter().for_each(|folder| fs::create_dir(shared.path().join(folder)).unwrap());
    fs::write(shared.path().join("lib/merapi-jdk"), "/absent\n").unwrap();
    let run = |folder: &str| {
        let folder = shared.path().join(folder);
        symlink(JAVA, folder.join("java")).unwrap();
        let mut shell = command(Path::new("sh"));
        shell.current_dir(folder).env_remove("MERAPI_JDK").env("JAVA_HOME", &*JDK);
        shell.args(["-c", "./java -version"]).assert()
    };
    run("mine").success();
    run("bin").code(1).stderr(contains("/absent, the JDK named by this Merapi home"));
}

#[test]
fn forks_of_a_bare_executable_stay_on_merapi() {
    let home = java_home_of(merapi());
    tool(home.as_ref(), "java").arg("-version").assert().success().stderr(contains("Merapi 64-Bit Server VM"));
    assert_eq!(java_home_of(tool(home.as_ref(), "java")), home);
}

#[test]
fn without_a_writable_cache_the_jdk_is_the_home() {
    let mut java = merapi();
    java.env("XDG_CACHE_HOME", "/dev/null");
    assert_eq!(Path::new(&java_home_of(java)), JDK.canonicalize().unwrap());
}

#[test]
fn an_installed_home_runs_the_jdks_tools_on_merapi() {
    let home = installed_home();
    assert_eq!(Path::new(&java_home_of(tool(home.path(), "java"))), home.path().canonicalize().unwrap());
    let mut javac = tool(home.path(), "javac");
    javac.args(["-J-showversion", "-version"]).assert().success().stderr(contains("Merapi")).stdout(contains("javac "));
}

#[test]
fn a_link_of_any_name_runs_the_tool_that_it_leads_to() {
    let (installed, cached) = (installed_home(), java_home_of(merapi()));
    for home in [installed.path(), Path::new(&cached)] {
        let links = tempfile::tempdir().unwrap();
        symlink(home.join("bin/javac"), links.path().join("javac17")).unwrap();
        symlink("javac17", links.path().join("compiler")).unwrap();
        let mut compiler = command(&links.path().join("compiler"));
        compiler.env_remove("MERAPI_JDK").env("JAVA_HOME", "/absent");
        compiler.arg("-version").assert().success().stdout(contains("javac "));
    }
}

#[test]
fn jshell_evaluates_in_a_second_vm() {
    let home = installed_home();
    let mut jshell = tool(home.path(), "jshell");
    jshell.arg(format!("-J-Djava.util.prefs.userRoot={}", home.path().display())).args(["-s", "-R-Dx=6", "-"]);
    jshell
        .write_stdin(
            "System.out.println(Integer.getInteger(\"x\") * 7 + System.getProperty(\"java.vm.name\"))\n/exit\n",
        )
        .assert()
        .success()
        .stdout("42Merapi 64-Bit Server VM\n");
}

#[test]
fn installing_again_keeps_the_users_changes() {
    let home = installed_home();
    let changed = ["lib/jvm.cfg", "lib/extra.so"].map(|file| home.path().join(file));
    changed.iter().for_each(|file| fs::write(file, "-client KNOWN").unwrap());
    tool(home.path(), "merapi").arg("install").arg(home.path()).assert().success();
    changed.iter().for_each(|file| assert_eq!(fs::read_to_string(file).unwrap(), "-client KNOWN"));
    tool(home.path(), "java").arg("-version").assert().success();
}

#[test]
fn installing_for_another_jdk_leaves_nothing_of_the_first() {
    let (home, jdk) = (installed_home(), tempfile::tempdir().unwrap());
    fs::create_dir(jdk.path().join("lib")).unwrap();
    for (file, text) in [("release", "JAVA_VERSION=\"21.0.2\"\n"), ("lib/modules", ""), ("lib/libjava.so", "")] {
        fs::write(jdk.path().join(file), text).unwrap();
    }
    symlink(JDK.join("lib/libzip.so"), home.path().join("lib/mine.so")).unwrap();
    merapi_tool().env("MERAPI_JDK", jdk.path()).arg("install").arg(home.path()).assert().success();
    let names = |folder| {
        let entries = fs::read_dir(home.path().join(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(names(""), ["bin", "lib", "release"]);
    assert_eq!(names("lib"), ["jvm.cfg", "libjava.so", "merapi-jdk", "mine.so", "modules", "server"]);
    assert_eq!(names("bin"), ["java", "jcmd", "jinfo", "jmap", "jps", "jstack", "jstat", "merapi"]);
}

#[test]
fn a_folder_that_holds_something_else_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    merapi_tool().arg("install").arg(folder.path()).assert().code(1).stderr(contains("holds something other"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn jvm_cfg_selects_the_vm() {
    let home = installed_home();
    let version = |arguments: &[&str]| tool(home.path(), "java").args(arguments).arg("-version").assert();
    version(&["-client"]).success().stderr(contains("Server VM"));

    let lines = "\u{FEFF}# Zürich\r\n\r\n-server\tKNOWN\r\n-client KNOWN\r\n-quick ALIASED_TO -client\r\n-old WARN\r\n\
                 -classic ERROR\r\n-loop ALIASED_TO -loop\r\n-odd MAYBE\r\n-other KNOWN";
    fs::write(home.path().join("lib/jvm.cfg"), lines).unwrap();
    version(&[]).success().stderr(contains("Server VM").and(contains("Warning: Unknown VM type on line 9")));
    version(&["-quick", "-XX:+PrintFlagsFinal"])
        .success()
        .stderr(contains("Merapi 64-Bit Client VM"))
        .stdout(predicate::str::is_match(r"(?s) CompileThreshold += 1500 .* TieredStopAtLevel += 1 ").unwrap());
    version(&["-old"]).success().stderr(contains("Warning: old VM not supported; server VM will be used"));
    version(&["-classic"]).code(1).stderr(contains("Error: classic VM not supported"));
    version(&["-loop"]).code(1).stderr(contains("cycle in alias list"));
    version(&["-other"]).code(1).stderr(contains("Error: missing `other' JVM at").and(contains("lib/other/libjvm.so")));
}
