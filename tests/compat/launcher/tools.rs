//! Our tools on both VMs, and the JDK's on Merapi.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use predicates::prelude::*;
use predicates::str::{contains, is_match};
use zip::CompressionMethod::Deflated;

use super::{PROBE, VISUALVM};
use crate::harness::{JDK, MANIFEST, command, compile_c, hotspot, merapi, write_jar};

/// A JVM that waits for its standard input to close.
struct Waiting(Child);

impl Waiting {
    fn start(java: &assert_cmd::Command, options: &[&str]) -> Waiting {
        let mut process = Command::new(java.get_program());
        process.envs(java.get_envs().filter_map(|(key, value)| Some((key, value?))));
        process.args(options).arg("-cp").arg(&*PROBE).args(["Subject", "wait"]);
        let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Waiting(child)
    }

    /// HotSpot has few figures before its first collection.
    fn collect(&self) {
        command(&own_tools().join("jcmd")).args([&self.pid(), "GC.run"]).assert().success();
    }

    fn signal(&self, name: &str) {
        command("sh".as_ref()).args(["-c", r#"kill -s "$0" "$1""#, name, &self.pid()]).assert().success();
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
    let vm = Waiting::start(java, &["-Xmx64m", "-Dcity=Köln", "-XX:NativeMemoryTracking=summary"]);
    let pid = &vm.pid();
    let run = |tool, arguments: &[&str]| command(&folder.join(tool)).args(arguments).assert();
    run("jps", &["-mv"]).success().stdout(contains(format!("{pid} Subject wait -Xmx64m -Dcity=")));
    run("jinfo", &["-flag", "HeapDumpPath=dumps", pid]).success().stdout("");
    run("jinfo", &["-flag", "HeapDumpPath", pid]).success().stdout("-XX:HeapDumpPath=dumps\n");
    run("jinfo", &["-flag", "NewRatio=3", pid]).code(1).stderr(contains("flag 'NewRatio' cannot be changed"));
    let everything = "(?s)^Java System Properties:\n.*\ncity=.*\n\nVM Flags:\n.*-XX:MaxHeapSize=67108864 .*\n\n\
                      VM Arguments:\njvm_args: -Xmx64m .*\njava_command: Subject wait\n";
    run("jinfo", &[pid]).success().stdout(is_match(everything).unwrap());

    let deadlock = [
        r#"\n"main" #.*\n.*RUNNABLE\n(\t.*\n)*\tat Subject.main\(Subject.java:"#,
        r#"\n"second" #.*\n.*BLOCKED.*\n\tat .*\n\t- waiting to lock <0x\w+> \(a java.lang.Object\)\n"#,
        r#"\n"first" #.*\n.*WAITING \(parking\)\n(\t.*\n)*\t- locked <0x\w+> \(a java.lang.Object\)\n"#,
        r"synchronizers:\n\t- <0x\w+> \(a java.util.concurrent.locks.ReentrantLock\$NonfairSync\)",
        r"\nFound 1 deadlock.\n",
    ];
    deadlock.iter().fold(run("jstack", &["-l", pid]).success(), |run, line| run.stdout(is_match(line).unwrap()));

    let scratch = tempfile::tempdir().unwrap();
    let place = |name| scratch.path().join(name).display().to_string();
    let commands = [
        ("help".to_owned(), "\nVM.uptime\n"),
        ("VM.version".to_owned(), r"VM version \d.*\nJDK \d"),
        ("VM.set_flag HeapDumpPath elsewhere".to_owned(), ""),
        ("VM.flags".to_owned(), "-XX:HeapDumpPath=elsewhere "),
        ("VM.command_line".to_owned(), "\njava_command: Subject wait\n"),
        ("VM.system_properties".to_owned(), "\ncity=K"),
        ("VM.uptime".to_owned(), r"\n\d+\.\d{3} s\n"),
        ("VM.metaspace".to_owned(), r"Total Usage - \d+ loaders, \d{3,} classes"),
        ("VM.native_memory summary".to_owned(), r"Java Heap \(reserved=6\d{4}KB, committed=\d+KB\)"),
        ("VM.log what=gc=error output=stderr".to_owned(), ""),
        ("VM.log list".to_owned(), "#1: stderr .*gc=error"),
        ("Thread.print".to_owned(), "Found 1 deadlock"),
        ("GC.heap_info".to_owned(), r"total \w* ?\d+K,.* used \d+K"),
        ("GC.class_histogram".to_owned(), r" 778 +\d+  Subject\$Planted\n"),
        (format!("GC.heap_dump '{}'", place("by jcmd")), "Heap dump file created"),
        ("Compiler.codecache".to_owned(), r"size=\d+Kb used=\d+Kb"),
        ("Compiler.queue".to_owned(), "ompile queue:"),
        ("Compiler.perfmap".to_owned(), ""),
    ];
    fs::write(place("script"), commands.iter().map(|(line, _)| format!("{line}\n")).collect::<String>()).unwrap();
    let output = run("jcmd", &[pid, "-f", &place("script")]).success().stdout(contains("Exception:").not());
    commands.iter().fold(output, |output, (_, pattern)| output.stdout(is_match(pattern).unwrap()));
    let perf_map = format!("/tmp/perf-{pid}.map");
    assert!(fs::read_to_string(&perf_map).unwrap().contains("java.lang.String"));
    fs::remove_file(perf_map).unwrap();

    run("jcmd", &[pid, "GC.run"]).success().stdout(contains("Command executed successfully"));
    run("jmap", &["-histo:live", pid]).success().stdout(is_match(r" 778 +\d+  Subject\$Planted\n").unwrap());
    let dump = format!("-dump:live,file={}", place("by jmap"));
    run("jmap", &[&dump, pid]).success().stdout(is_match("^Dumping heap to .*\nHeap dump file created").unwrap());
    run("jmap", &[&dump, pid]).stdout(contains("File exists"));
    for name in ["by jcmd", "by jmap"] {
        assert!(fs::read(place(name)).unwrap().starts_with(b"JAVA PROFILE 1.0.2\0"));
    }

    run("jstat", &["-gcutil", pid, "1ms", "2"])
        .success()
        .stdout(is_match(r"^  S0 .*\n(.* \d+\.\d\d .*\n){2}$").unwrap());
}

/// Each heading of a view of `jstat`, with its value.
fn figures(folder: &Path, view: &str, pid: &str) -> Vec<(String, String)> {
    let output = command(&folder.join("jstat")).args([view, pid]).env("LC_ALL", "C").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let (headings, values) = text.split_once('\n').unwrap();
    headings.split_whitespace().zip(values.split_whitespace()).map(|(name, it)| (name.into(), it.into())).collect()
}

fn eventually(mut holds: impl FnMut() -> Result<(), String>) {
    let start = Instant::now();
    while let Err(complaint) = holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "{complaint}");
        std::thread::sleep(Duration::from_millis(50));
    }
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
    for java in [merapi(), hotspot()] {
        let vm = Waiting::start(&java, &["-XX:+UseParallelGC"]);
        vm.collect();
        for view in ["-gc", "-gccause", "-gccapacity", "-gcnew", "-gcold", "-class", "-compiler", "-printcompilation"] {
            // The VM may still be compiling.
            eventually(|| {
                let [ours, theirs] = [own_tools(), &JDK.join("bin")].map(|folder| figures(folder, view, &vm.pid()));
                // The Parallel collector has no concurrent cycles.
                let is_known = |(heading, value): &(String, String)| value != "-" || heading.starts_with("CGC");
                let is_good = ours == theirs && ours.len() >= 4 && ours.iter().all(is_known);
                if is_good { Ok(()) } else { Err(format!("{view}: {ours:?}, where the JDK's has {theirs:?}")) }
            });
        }
    }
}

#[test]
fn watch_redraws_a_terminal_until_the_vm_ends() {
    for java in [merapi(), hotspot()] {
        let (vm, folder) = (Waiting::start(&java, &[]), tempfile::tempdir().unwrap());
        let pid = vm.pid();
        vm.collect();
        let tmux = |arguments: &[&str]| {
            let mut tmux = command("tmux".as_ref());
            tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(folder.path().join("socket")).env("LC_ALL", "C.UTF-8");
            String::from_utf8(tmux.args(arguments).assert().success().get_output().stdout.clone()).unwrap()
        };
        let await_screen = |pattern: &str| {
            eventually(|| {
                let screen = tmux(&["capture-pane", "-p"]);
                if is_match(pattern).unwrap().eval(&screen) { Ok(()) } else { Err(screen) }
            });
        };
        let session = [r#""$0" watch "$1"; timeout 60 head -1 </dev/tty"#, env!("CARGO_BIN_EXE_merapi"), &pid];
        tmux(&[&["new-session", "-d", "-x", "60", "-y", "20", "sh", "-c"], &session[..]].concat());
        await_screen(&format!(r"^{pid} Subject wait\n.*\n\nEden {{8}}[█░]{{22}} .*\n(.*\n){{5}}Heap +[▁-█]{{2}}"));
        tmux(&["resize-window", "-x", "100"]);
        await_screen(r"\nEden {8}[█░]{62} .*\nSurvivor 0");
        drop(vm);
        await_screen(&format!("threads\nProcess {pid} has ended."));
        tmux(&["kill-session"]);
    }
}

#[test]
fn visualvm_finds_what_was_planted() {
    let (vm, folder) = (Waiting::start(&merapi(), &["-Dcity=Solo"]), tempfile::tempdir().unwrap());
    let file = folder.path().join("dump.hprof");
    command(&own_tools().join("jcmd")).args([&vm.pid(), "GC.heap_dump"]).arg(&file).assert().success();
    let mut analyser = hotspot();
    analyser.args(["-cp", &format!("{}:{VISUALVM}", PROBE.display()), "Analyser"]).arg(file);
    analyser
        .assert()
        .success()
        .stdout("778 planted in Solo\n[] true\ntrue\n[-500, 1099511627776] false\ntrue\n777\n1\n");
}

#[test]
fn a_remote_console_reads_every_attribute() {
    let read = |java| {
        let vm = Waiting::start(&java, &["-XX:+UseParallelGC", "-Djava.rmi.server.hostname=127.0.0.1"]);
        let jcmd = |words: &[&str]| {
            let run = command(&own_tools().join("jcmd")).arg(vm.pid()).args(words).assert().success();
            String::from_utf8_lossy(&run.get_output().stdout).into_owned()
        };
        let settings =
            ["port=0", "host=127.0.0.1", "ssl=false", "authenticate=false"].map(|it| format!("jmxremote.{it}"));
        vm.collect();
        jcmd(&["ManagementAgent.start", &settings.join(" ")]);
        let status = jcmd(&["ManagementAgent.status"]);
        let address = status.split_whitespace().find(|word| word.starts_with("service:jmx:rmi:")).expect(&status);
        let run = hotspot().arg("-cp").arg(&*PROBE).args(["Console", address]).assert().success();
        jcmd(&["ManagementAgent.stop"]);
        assert!(!jcmd(&["ManagementAgent.status"]).contains(address));
        let text = String::from_utf8_lossy(&run.get_output().stdout).into_owned();
        let entries = text.lines().map(|line| line.rsplit_once(": ").unwrap());
        entries.map(|(name, kind)| (name.to_owned(), kind.to_owned())).collect::<BTreeMap<_, _>>()
    };
    let (ours, theirs) = (read(merapi()), read(hotspot()));
    assert!(theirs.len() > 200);
    // HotSpot splits its code cache and its metaspace into more pools, has a flight recorder, and collects the young
    // generation ahead of a full collection.
    let is_hotspots = |name: &str| {
        ["CodeHeap", "Compressed Class", "jdk.management.jfr"].iter().any(|part| name.contains(part))
            || name.contains("PS Scavenge") && name.ends_with("LastGcInfo")
    };
    let differs = |(name, kind): &(&String, &String)| ours.get(*name) != Some(kind) && !is_hotspots(name);
    let wrong: Vec<_> = theirs.iter().filter(differs).map(|(name, kind)| (name, kind, ours.get(name))).collect();
    assert_eq!(wrong, []);
}

#[test]
fn damaged_counters_are_named() {
    let vm = Waiting::start(&merapi(), &[]);
    let user = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let path = format!("/tmp/hsperfdata_{}/{}", user.trim(), vm.pid());
    fs::File::options().write(true).open(path).unwrap().write_all(&[0xff; 64]).unwrap();
    for (tool, word) in [("jstat", "-gc"), ("merapi", "watch")] {
        command(&own_tools().join(tool)).args([word, &vm.pid()]).assert().code(1).stderr(contains("is damaged"));
    }
    command(&own_tools().join("jstack")).arg(vm.pid()).assert().success();
}

#[test]
fn a_wrong_or_stopped_process_is_named() {
    let vm = Waiting::start(&merapi(), &[]);
    let run = |tool, arguments: &[&str]| command(&own_tools().join(tool)).args(arguments).assert();
    run("jstack", &["2147483647"]).code(1).stderr(contains("No such process"));
    run("jstat", &["-gc", &std::process::id().to_string()]).code(1).stderr(contains("has no readable counters"));
    vm.signal("STOP");
    while !fs::read_to_string(format!("/proc/{}/stat", vm.pid())).unwrap().contains(") T ") {}
    let stopped = run("jstack", &[&vm.pid()]);
    vm.signal("CONT");
    stopped.code(1).stderr(contains("is stopped"));
}

#[test]
fn sigquit_adds_a_histogram_to_the_threads_if_asked() {
    for java in [merapi(), hotspot()] {
        let mut vm = Waiting::start(&java, &["-XX:+PrintClassHistogram"]);
        let lines = BufReader::new(vm.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, dump) = mpsc::channel();
        std::thread::spawn(move || sender.send(Vec::from_iter(lines.take_while(|line| !line.starts_with("Total ")))));
        vm.signal("QUIT");
        let dump = dump.recv_timeout(Duration::from_secs(60)).unwrap().join("\n");
        assert!(is_match(r"(?s)Found 1 deadlock.* 778 +\d+  Subject\$Planted\n").unwrap().eval(&dump), "{dump}");
    }
}

#[test]
fn jcmd_loads_agents_with_their_options() {
    let folder = tempfile::tempdir().unwrap();
    let [jar, library, absent] = ["agent.jar", "attached.so", "absent.so"].map(|name| folder.path().join(name));
    write_jar(&jar, Deflated, &[(MANIFEST, b"Agent-Class: Probe\n")]);
    compile_c("launcher/attached.c", "-shared", &library);
    let load = |vm: &Waiting, agent: &Path| {
        let mut jcmd = command(&own_tools().join("jcmd"));
        jcmd.args([&vm.pid(), "JVMTI.agent_load"]).arg(agent).args(["two", "words"]).assert()
    };
    let vm = Waiting::start(&merapi(), &["-XX:+EnableDynamicAgentLoading"]);
    load(&vm, &jar).stdout(contains("return code: 0\n"));
    command(&own_tools().join("jinfo")).args(["-sysprops", &vm.pid()]).assert().stdout(contains("\nagent=two words\n"));
    load(&vm, &library).stdout(contains("return code: 9\n"));
    load(&vm, &absent).stdout(contains("absent.so was not loaded"));
    load(&Waiting::start(&merapi(), &["-XX:-EnableDynamicAgentLoading"]), &jar).stdout(contains("is not enabled"));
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
