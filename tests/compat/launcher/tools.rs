//! Our `jps` and `jinfo` on both VMs, and the JDK's tools on Merapi.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use predicates::prelude::*;
use predicates::str::{contains, is_match};

use super::PROBE;
use crate::harness::{JDK, command, hotspot, merapi};

/// A JVM that waits for its standard input to close.
struct Waiting(Child);

impl Waiting {
    fn start(java: &assert_cmd::Command, options: &[&str]) -> Waiting {
        let mut process = Command::new(java.get_program());
        process.envs(java.get_envs().filter_map(|(key, value)| Some((key, value?))));
        process.args(options).arg("-cp").arg(&*PROBE).args(["Probe", "wait"]);
        let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Waiting(child)
    }

    fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn check_tools(folder: &Path, java: &assert_cmd::Command) {
    let vm = Waiting::start(java, &["-Xmx64m", "-Dcity=Köln"]);
    let pid = &vm.pid();
    let run = |tool, arguments: &[&str]| command(&folder.join(tool)).args(arguments).assert();
    run("jps", &["-mv"]).success().stdout(contains(format!("{pid} Probe wait -Xmx64m -Dcity=")));
    run("jinfo", &["-flag", "HeapDumpPath=dumps", pid]).success().stdout("");
    run("jinfo", &["-flag", "HeapDumpPath", pid]).success().stdout("-XX:HeapDumpPath=dumps\n");
    run("jinfo", &["-flag", "NewRatio=3", pid]).code(1).stderr(contains("flag 'NewRatio' cannot be changed"));
    let everything = "(?s)^Java System Properties:\n.*\ncity=.*\n\nVM Flags:\n.*-XX:MaxHeapSize=67108864 .*\n\n\
                      VM Arguments:\njvm_args: -Xmx64m .*\njava_command: Probe wait\n";
    run("jinfo", &[pid]).success().stdout(is_match(everything).unwrap());
}

fn own_tools() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_jps")).parent().unwrap()
}

#[test]
fn our_tools_work_on_merapi() {
    check_tools(own_tools(), &merapi());
}

#[test]
fn our_tools_work_on_hotspot() {
    check_tools(own_tools(), &hotspot());
}

#[test]
fn the_jdks_tools_work_on_merapi() {
    check_tools(&JDK.join("bin"), &merapi());
    let vm = Waiting::start(&merapi(), &[]);
    let run = |tool, arguments: &[&str]| command(&JDK.join("bin").join(tool)).args(arguments).assert().success();
    run("jstack", &[&vm.pid()]).stdout(contains("\"main\" #1 ").and(contains("\tat Probe.main(Probe.java:")));
    run("jcmd", &[&vm.pid(), "GC.run"]);
    run("jstat", &["-gcutil", &vm.pid()]).stdout(is_match(r"\n( +\d+[.,]\d\d){4} ").unwrap());
}

#[test]
fn attaching_can_be_forbidden() {
    let vm = Waiting::start(&merapi(), &["-XX:+DisableAttachMechanism"]);
    command(&own_tools().join("jinfo"))
        .args(["-flags", &vm.pid()])
        .assert()
        .code(1)
        .stderr(contains("does not support"));
}

#[test]
fn no_files_outlive_the_vm() {
    let vm = Waiting::start(&merapi(), &["-XX:+StartAttachListener"]);
    let pid = vm.pid();
    command(&own_tools().join("jinfo")).args(["-flags", &pid]).assert().success();
    let count = || {
        let folders = Path::new("/tmp").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let counters = folders
            .filter(|folder| folder.to_string_lossy().starts_with("/tmp/hsperfdata_"))
            .map(|folder| folder.join(&pid));
        counters.chain([format!("/tmp/.java_pid{pid}").into()]).filter(|file| file.exists()).count()
    };
    assert_eq!(count(), 2);
    drop(vm);
    assert_eq!(count(), 0);
}
