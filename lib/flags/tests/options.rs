//! What options come to, without a VM. `tests/compat/launcher` compares the messages with HotSpot's.

use std::ffi::OsString;
use std::fs;

use merapi_flags::log::{Level, Tag};
use merapi_flags::{Console, ExecutionMode, FlagId, Host, Origin, SetError, Stop, Stream, VmOptions, flag};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn machine() -> Host {
    Host { memory: 16 * GIB, processors: 4, ..Host::default() }
}

/// The line may start with a release other than 17, as in `21: -Xint`.
fn parse_on(mut host: Host, line: &str) -> Result<VmOptions, (Stop, String)> {
    let home = tempfile::tempdir().unwrap();
    let (release, line) = line.split_once(": ").unwrap_or(("17", line));
    fs::write(home.path().join("release"), format!("JAVA_VERSION=\"{release}.0.2\"\n")).unwrap();
    host.java_home = Some(home.path().to_owned());
    let (options, mut console) = (line.split_whitespace().map(OsString::from).collect::<Vec<_>>(), Console::default());
    VmOptions::parse(&options, &host, &mut console)
        .map_err(|stop| (stop, console.text(Stream::Out) + &console.text(Stream::Err)))
}

fn parse(line: &str) -> VmOptions {
    parse_on(machine(), line).unwrap()
}

fn heap(host: Host, line: &str) -> (u64, u64) {
    let flags = parse_on(host, line).unwrap().flags;
    (flags.get(flag::InitialHeapSize), flags.get(flag::MaxHeapSize))
}

#[test]
fn the_default_heap_follows_memory_and_its_limits() {
    let container = || Host { memory_limit: Some(2 * GIB), ..machine() };
    assert_eq!(heap(machine(), ""), (256 * MIB, 4 * GIB));
    assert_eq!(heap(container(), ""), (32 * MIB, 512 * MIB));
    assert_eq!(heap(container(), "-XX:MaxRAMPercentage=75 -XX:InitialRAMPercentage=50.0"), (GIB, 1536 * MIB));
    assert_eq!(heap(container(), "-XX:-UseContainerSupport"), (256 * MIB, 4 * GIB));
    assert_eq!(heap(Host { memory: 128 * MIB, ..machine() }, ""), (8 * MIB, 64 * MIB));
    assert_eq!(heap(Host { memory: 1024 * GIB, ..machine() }, "").1, 30 * GIB);
    assert_eq!(heap(machine(), "-Xms8g"), (8 * GIB, 8 * GIB));
    assert_eq!(heap(machine(), "-Xmx100m"), (100 * MIB, 100 * MIB));
}

#[test]
fn a_quota_limits_the_processors_unless_a_flag_lifts_it() {
    let count = |limit, line| parse_on(Host { processor_limit: Some(limit), ..machine() }, line).unwrap().processors;
    assert_eq!([count(2, ""), count(9, "")], [2, 4]);
    assert_eq!([count(2, "-XX:-UseContainerSupport"), count(2, "-XX:ActiveProcessorCount=6")], [4, 6]);
}

#[test]
fn a_size_that_ergonomics_rounded_is_still_the_users() {
    let flags = parse("-Xmx33m").flags;
    assert_eq!((flags.get(flag::MaxHeapSize), flags.origin(flag::MaxHeapSize)), (34 * MIB, Origin::Ergonomic));
    assert!(flags.is_user_set(flag::MaxHeapSize) && !flags.is_user_set(flag::InitialHeapSize));
}

#[test]
fn a_heap_past_the_limit_is_refused() {
    let (stop, message) = parse_on(machine(), "-Xmx129g").err().unwrap();
    assert!(stop == Stop::Exit(1) && message.contains("128 GiB"), "{message}");
}

#[test]
fn each_release_has_its_own_flags() {
    let accepts =
        |option| ["17", "21", "25"].map(|release| parse_on(machine(), &format!("{release}: {option}")).is_ok());
    assert_eq!(accepts("-XX:+UseBiasedLocking"), [true, false, false]);
    assert_eq!(accepts("-XX:MaxRAMFraction=2"), [true, true, false]);
    assert_eq!(accepts("-XX:+ZGenerational"), [false, true, true]);
    assert_eq!(accepts("-XX:LockingMode=1"), [false, false, true]);
    assert_eq!(accepts("-XX:+UseCompactObjectHeaders"), [false, false, true]);
    assert_eq!(accepts("-XX:-HandlePromotionFailure"), [true; 3]);
}

#[test]
fn thresholds_scale_unless_set() {
    let flags = parse("-XX:CompileThresholdScaling=0.5 -XX:Tier3InvocationThreshold=80").flags;
    assert_eq!([flag::Tier3InvocationThreshold, flag::Tier4InvocationThreshold].map(|it| flags.get(it)), [80, 2500]);
    assert_eq!(parse("-XX:TieredStopAtLevel=0").mode, ExecutionMode::Interpreted);
}

#[test]
fn the_most_specific_assertion_directive_wins() {
    let assertions = parse("-ea -da:a... -ea:a.b... -da:a.b.C -da:...").assertions;
    let classes = ["z.Z", "a.A", "a.b.c.B", "a.b.C", "ab.A", "Top"];
    assert_eq!(classes.map(|class| assertions.enabled(class, false)), [true, false, true, false, true, false]);
    assert!(!assertions.enabled("java.lang.String", true));
}

#[test]
fn compile_commands_match_methods() {
    let commands =
        parse("-XX:CompileCommand=compileonly,java.util.*::* -XX:CompileCommand=exclude,*Map.get(Ljava/lang/Object;)")
            .compile_commands;
    assert!(!commands.is_excluded("java/util/HashMap", "get", "(I)I"));
    assert!(commands.is_excluded("java/util/HashMap", "get", "(Ljava/lang/Object;)Ljava/lang/Object;"));
    assert!(commands.is_excluded("java/lang/String", "length", "()I"));
}

#[test]
fn later_log_selections_win() {
    let log = parse("-Xlog:gc*=debug,gc+heap=off").log;
    assert!(log.prints_to_stdout(&[Tag::Gc, Tag::Age], Level::Debug));
    assert!(!log.prints_to_stdout(&[Tag::Gc, Tag::Age], Level::Trace));
    assert!(!log.prints_to_stdout(&[Tag::Gc, Tag::Heap], Level::Error));
    assert!(!log.prints_to_stdout(&[Tag::Class], Level::Info));
}

#[test]
fn the_old_log_option_takes_a_stream_too() {
    let prints = |line| parse(line).log.prints_to_stdout(&[Tag::Gc], Level::Info);
    assert_eq!(["-Xloggc:stdout", "-Xloggc:stdout.log"].map(prints), [true, false]);
}

#[test]
fn the_tenuring_threshold_follows_its_switches() {
    let threshold = |line| parse(line).flags.get(flag::MaxTenuringThreshold);
    assert_eq!(["", "-XX:+AlwaysTenure", "-XX:+NeverTenure"].map(threshold), [15, 0, 16]);
}

#[test]
fn only_manageable_flags_change_later() {
    let flags = parse("").flags;
    assert_eq!(flags.manage("MaxHeapFreeRatio", "90", Origin::Attach), Ok(()));
    assert_eq!(flags.get(flag::MaxHeapFreeRatio), 90);
    std::assert_matches!(flags.manage("MinHeapFreeRatio", "91", Origin::Attach), Err(SetError::OutOfRange(_)));
    assert!(parse_on(machine(), "-XX:MinHeapFreeRatio=50 -XX:MaxHeapFreeRatio=49").is_err());
    assert_eq!(flags.manage("NewRatio", "3", Origin::Attach), Err(SetError::NotWriteable));
    assert_eq!(flags.manage("PrintInlining", "1", Origin::Attach), Err(SetError::Unknown));
}

const STARTS: &str = "- -X -XX: -XX:+ -XX:- -Xmx -Xms -Xmn -Xss -Xminf -Xlog -Xlog: -Xlog:gc -Xlog:gc:x:time:filesize= \
    -Xloggc: -D -ea -da: -verbose -Xverify -Xshare: -Xbootclasspath/a: -agentlib: -agentpath: -javaagent: -Xrun \
    --add-opens= --patch-module= -XX:CompileCommand= -XX:CompileCommand=exclude, -XX:CompileOnly= -XX:MaxRAMPercentage=";
const ENDS: &str = r#"([0-9]{1,21}|[kmgé\u{1F600}]|[-+:=,.*/(%"]|::|\.\.\.|gc|file=|debug|NewRatio|NaN|1e999){0,6}"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn any_words_are_applied_or_refused_with_a_message(
        words in prop::collection::vec((prop::sample::select(STARTS.split(' ').collect::<Vec<_>>()), ENDS), 1..4),
    ) {
        let line: String = words.iter().map(|(start, end)| format!(" {start}{}", end.replace(' ', ""))).collect();
        if let Err((stop, message)) = parse_on(machine(), &format!("17: {line}")) {
            prop_assert!(!message.is_empty(), "{stop:?}");
        }
    }

    #[test]
    fn any_setting_is_applied_or_refused_with_a_message(
        ids in prop::collection::vec(prop::sample::select(FlagId::all().take(130).collect::<Vec<_>>()), 1..3),
        value in "-?[0-9]{1,20}[kmgt]?|[0-9]|0x[0-9a-f]{1,16}|[0-9]\\.[0-9]|\\PC{0,3}",
    ) {
        let line: String = ids.iter().map(|id| format!(" -XX:{}={value}", id.spec().name)).collect();
        match parse_on(machine(), &line) {
            Ok(VmOptions { flags, .. }) => {
                let sizes = [flag::MinHeapSize, flag::InitialHeapSize, flag::MaxHeapSize].map(|size| flags.get(size));
                prop_assert!(sizes.is_sorted() && sizes[0] > 0, "{sizes:?}");
            }
            Err((_, message)) => prop_assert!(!message.is_empty()),
        }
    }
}
