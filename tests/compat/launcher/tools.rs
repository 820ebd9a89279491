//! Our tools on both VMs, and the JDK's on Merapi.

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

    run("jstack", &["-l", pid]).success().stdout(contains("\"main\" #").and(contains("\tat Probe.main(Probe.java:")));
    run("jcmd", &[pid, "GC.run"]).success().stdout(format!("{pid}:\nCommand executed successfully\n"));
    run("jcmd", &[pid, "VM.log", "what=gc=error", "output=stderr"]).success();
    run("jcmd", &[pid, "VM.log", "list"]).success().stdout(is_match("#1: stderr .*gc=error").unwrap());
    run("jcmd", &[pid, "Compiler.queue"]).success().stdout(is_match("ompile queue:").unwrap());
    run("jmap", &["-histo:live", pid]).success().stdout(is_match(r"\d+: +[1-9]\d* +\d+  java.lang.String\b").unwrap());
    run("jstat", &["-gcutil", pid, "1ms", "2"])
        .success()
        .stdout(is_match(r"^  S0 .*\n(.* \d+\.\d\d .*\n){2}$").unwrap());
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
}

#[test]
fn our_jstat_prints_what_the_jdks_does() {
    let vm = Waiting::start(&hotspot(), &["-XX:+UseParallelGC", "-Xint"]);
    for view in ["-gc", "-gccause", "-gccapacity", "-gcnew", "-gcold", "-compiler"] {
        let words = |folder: &Path| {
            let output = command(&folder.join("jstat")).args([view, &vm.pid()]).env("LC_ALL", "C").output().unwrap();
            String::from_utf8(output.stdout).unwrap().split_whitespace().map(str::to_owned).collect::<Vec<_>>()
        };
        let expected = words(&JDK.join("bin"));
        assert!(expected.len() > 10);
        assert_eq!(words(own_tools()), expected, "{view}");
    }
}

#[test]
fn watch_redraws_a_terminal_until_the_vm_ends() {
    for java in [merapi(), hotspot()] {
        let vm = Waiting::start(&java, &[]);
        let pid = vm.pid();
        // `script` runs its command on a pseudo-terminal.
        let mut script = Command::new("script");
        script.args([
            "--quiet",
            "--return",
            "--command",
            r#"stty cols 60 rows 20; exec "$MERAPI" watch "$PID""#,
            "/dev/null",
        ]);
        script.envs([("MERAPI", env!("CARGO_BIN_EXE_merapi")), ("PID", &pid), ("SHELL", "/bin/sh")]);
        let mut watch = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
        let bars: Vec<_> = lines.by_ref().filter(|line| line.starts_with("Eden")).take(2).collect();
        assert!(bars.len() == 2 && bars.iter().all(|bar| bar.contains('░') && bar.chars().count() < 64), "{bars:?}");
        drop(vm);
        assert!(lines.any(|line| line.contains(&format!("Process {pid} has ended."))));
        assert!(watch.wait().unwrap().success());
    }
}

#[test]
fn a_wrong_or_stopped_process_is_named() {
    let vm = Waiting::start(&merapi(), &[]);
    let signal = |name| {
        assert!(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &vm.pid()]).status().unwrap().success())
    };
    let run = |tool, arguments: &[&str]| command(&own_tools().join(tool)).args(arguments).assert();
    run("jstack", &["2147483647"]).code(1).stderr(contains("No such process"));
    run("jstat", &["-gc", &std::process::id().to_string()]).code(1).stderr(contains("has no readable counters"));
    signal("STOP");
    while !std::fs::read_to_string(format!("/proc/{}/stat", vm.pid())).unwrap().contains(") T ") {}
    let stopped = run("jstack", &[&vm.pid()]);
    signal("CONT");
    stopped.code(1).stderr(contains("is stopped"));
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
