//! Java agents and native agents, beside HotSpot.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;

use assert_cmd::Command;
use tempfile::TempDir;
use zip::CompressionMethod::Deflated;

use crate::harness::{MANIFEST, compile_c, compile_java, hotspot, merapi, write_jar};
use crate::modes::EAGER;

const MOCKITO: &str = "/usr/share/java/mockito-core.jar:/usr/share/java/byte-buddy.jar:\
                       /usr/share/java/byte-buddy-agent.jar:/usr/share/java/objenesis.jar";
const JACOCO: &str = "/usr/share/java/org.jacoco.agent.jar";
/// In JaCoCo's file: the header, and a session named `s` with its two times.
const JACOCO_SESSION_END: usize = 25;
const MODES: [&[&str]; 4] = [&[], &["-Xint"], &["-XX:TieredStopAtLevel=3"], &EAGER];

/// The folder of the classes and the agents, in which the programs run.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = compile_java("agents", &["Changes.java", "../../programs/support/Check.java"]);
    compile_java("agents", &["-g", "Debugger.java", "Debuggee.java"]);
    // Debian's JaCoCo and Mockito read no newer class files.
    compile_java("agents", &["--release", "8", "-cp", MOCKITO, "Mocks.java", "Probed.java"]);
    compile_c("agents/probe.c", "-shared", &built.join("libprobe.so"));
    compile_c("agents/disposer.c", "-shared", &built.join("libdisposer.so"));
    write_jar(&built.join("agent.jar"), Deflated, &[(MANIFEST, include_bytes!("agent.mf"))]);
    let mut jacoco = zip::ZipArchive::new(File::open(JACOCO).unwrap()).unwrap();
    std::io::copy(
        &mut jacoco.by_name("jacocoagent.jar").unwrap(),
        &mut File::create(built.join("jacoco.jar")).unwrap(),
    )
    .unwrap();
    fs::create_dir_all(built.join("mockito-extensions")).unwrap();
    fs::write(built.join("mockito-extensions/org.mockito.plugins.MockMaker"), "mock-maker-inline").unwrap();
    built
});

fn run(mut java: Command, mode: &[&str], program: &[&str], code: i32) -> String {
    let run = java.current_dir(&*BUILT).arg("-Xlog:disable").args(mode).args(program).assert().code(code);
    String::from_utf8_lossy(&run.get_output().stdout).into_owned()
}

/// HotSpot only interprets, since its compiled code may call a method's old version through a method handle.
fn assert_same(modes: &[&[&str]], program: &[&str], code: i32) {
    let expected = run(hotspot(), &["-Xint"], program, code);
    assert!(!expected.is_empty());
    modes.iter().for_each(|mode| assert_eq!(run(merapi(), mode, program, code), expected, "under {mode:?}"));
}

#[test]
fn a_java_agent_changes_classes() {
    assert_same(&MODES, &["-javaagent:agent.jar=early", "Changes"], 0);
}

#[test]
fn an_attached_agent_changes_compiled_classes() {
    assert_same(&MODES, &["-Djdk.attach.allowAttachSelf", "Changes", "agent.jar"], 0);
}

#[test]
fn a_native_agent_sees_events_classes_and_stacks() {
    assert_same(&MODES, &["-Xmx64m", "-agentpath:./libprobe.so=hello", "Probed", "all"], 0);
}

#[test]
fn code_is_optimised_again_once_an_environment_is_disposed_of() {
    let debugger = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0";
    let log = run(merapi(), &EAGER, &[debugger, "-agentpath:./libdisposer.so", "-XX:+PrintCompilation", "Probed"], 0);
    let (_, afterwards) = log.split_once("disposed: 0\n").expect(&log);
    assert!(!afterwards.contains("disposed") && afterwards.contains(" 4       Probed::steps "), "{afterwards}");
}

#[test]
fn an_agent_that_cannot_start_stops_the_vm() {
    for agent in ["-agentpath:./libprobe.so=fail", "-agentpath:./absent.so", "-javaagent:absent.jar"] {
        assert_same(&[&[]], &[agent, "Probed"], 1);
    }
}

#[test]
fn mockito_mocks_a_final_class() {
    // Debian's Byte Buddy otherwise refuses the class files of JDK 21 and later.
    assert_same(&[&[], &[]], &["-Dnet.bytebuddy.experimental=true", "-cp", &format!(".:{MOCKITO}"), "Mocks"], 0);
}

#[test]
fn jacoco_records_the_same_coverage() {
    let coverage = |java| {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("coverage");
        let agent = format!("-javaagent:jacoco.jar=destfile={},sessionid=s,includes=Probed*", file.display());
        run(java, &[], &[&agent, "Probed"], 0);
        fs::read(file).unwrap().split_off(JACOCO_SESSION_END)
    };
    let expected = coverage(hotspot());
    assert!(!expected.is_empty());
    assert_eq!([coverage(merapi()), coverage(merapi())], [expected.clone(), expected]);
}

#[test]
fn a_debugger_sees_what_it_sees_on_hotspot() {
    let debug = |java: Command, mode: &[&str]| {
        run(
            hotspot(),
            &["-XX:TieredStopAtLevel=1"],
            &[&["Debugger", java.get_program().to_str().unwrap()], mode].concat(),
            0,
        )
    };
    let expected = debug(hotspot(), &[]);
    assert!(
        expected.contains("1099511627878 deep\n") && expected.contains("NullPointerException is caught at none"),
        "{expected}"
    );
    for mode in MODES {
        let actual = debug(merapi(), mode);
        assert!(
            actual == expected,
            "under {mode:?}: {}",
            similar::TextDiff::from_lines(&expected, &actual).unified_diff()
        );
    }
}
