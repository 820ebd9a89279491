//! Rules of `docs/compilers.md`, seen through the logs. `-Xbatch` makes every run the same.

use regex::Regex;

use crate::harness::{CLASS_PATH, assert_same_as_hotspot, merapi};
use crate::modes::{DIAGNOSTIC, EAGER};

struct Log(String);

/// Runs a scene of `Tiers`, and checks that its results are those of the interpreter.
fn scene(flags: &str, scene: &str) -> Log {
    let run = |flags: &str| {
        let mut java = merapi();
        java.args(["-cp", &CLASS_PATH, "-Xshare:off", DIAGNOSTIC, "-XX:CompileCommand=quiet"]);
        let output = java.args(flags.split_whitespace()).arg("Tiers").args(scene.split(' ')).assert().success();
        Log(String::from_utf8_lossy(&output.get_output().stdout).into_owned())
    };
    let log = run(&format!("-Xbatch -XX:+VerifyCompilers -XX:+PrintCompilation -XX:+PrintDeoptimization {flags}"));
    assert_eq!(log.results(), run("-Xint").results());
    log
}

impl Log {
    fn results(&self) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix("= ")).collect()
    }

    fn count(&self, pattern: &str) -> usize {
        Regex::new(&format!("(?m){pattern}")).unwrap().find_iter(&self.0).count()
    }

    #[track_caller]
    fn has(&self, pattern: &str) -> &Self {
        assert!(self.count(pattern) > 0, "nothing matches {pattern}:\n{}", self.0);
        self
    }

    #[track_caller]
    fn lacks(&self, pattern: &str) -> &Self {
        assert!(self.count(pattern) == 0, "something matches {pattern}:\n{}", self.0);
        self
    }

    /// The levels at which a whole method of `Tiers` was compiled, in order.
    fn levels(&self, method: &str) -> String {
        let line = Regex::new(&format!(r"(?m) (\d) +Tiers::{method} \(\d+ bytes\)$")).unwrap();
        line.captures_iter(&self.0).map(|found| found[1].to_owned()).collect()
    }
}

#[test]
fn a_hot_method_climbs_to_the_highest_level_allowed() {
    for (flags, levels) in [
        ("", "34"),
        ("-Xint", ""),
        ("-XX:TieredStopAtLevel=0", ""),
        ("-XX:TieredStopAtLevel=1", "21"),
        ("-XX:TieredStopAtLevel=2", "2"),
        ("-XX:TieredStopAtLevel=3", "3"),
        ("-XX:Tier4InvocationThreshold=40000 -XX:Tier4CompileThreshold=40000", "3"),
        ("-XX:CompileCommand=exclude,Tiers::caller", ""),
        ("-XX:CompileCommand=compileonly,Tiers::square", ""),
    ] {
        assert_eq!(scene(flags, "calls 30000").levels("caller"), levels, "{flags}");
    }
}

#[test]
fn thresholds_are_exact() {
    for (calls, levels) in [(49, ""), (50, "3"), (149, "3"), (150, "34")] {
        let log = scene("-XX:Tier3InvocationThreshold=50 -XX:Tier4InvocationThreshold=100", &format!("calls {calls}"));
        assert_eq!(log.levels("caller"), levels, "{calls}");
    }
}

#[test]
fn loops_count_towards_each_level() {
    let third = "-XX:Tier3InvocationThreshold=1000 -XX:Tier3BackEdgeThreshold=5000";
    let sum = format!("{third} -XX:Tier3MinInvocationThreshold=10 -XX:Tier3CompileThreshold=500");
    let fourth = "-XX:Tier3InvocationThreshold=1 -XX:Tier4MinInvocationThreshold=20 -XX:Tier4CompileThreshold=3000";
    for (flags, arguments, levels) in [
        (third, "loops 1 4900", ""),
        (third, "loops 1 5100", "3"),
        (&sum, "loops 9 100", ""),
        (&sum, "loops 12 30", ""),
        (&sum, "loops 12 100", "3"),
        (fourth, "loops 18 500", "3"),
        (fourth, "loops 25 100", "3"),
        (fourth, "loops 25 500", "34"),
    ] {
        assert_eq!(scene(flags, arguments).levels("loop"), levels, "{flags} {arguments}");
    }
    let replacing = "-XX:Tier3BackEdgeThreshold=100 -XX:Tier4BackEdgeThreshold=3000";
    scene(replacing, "loops 1 3000").lacks("% .*Tiers::loop");
    scene(replacing, "loops 1 3200").has("% .*Tiers::loop");
}

#[test]
fn compiler_threads_start_as_needed_up_to_their_count() {
    for count in [1, 3] {
        let flags = format!("-XX:+BackgroundCompilation -XX:CompileThresholdScaling=0.002 -XX:CICompilerCount={count}");
        scene(&flags, "threads").has(&format!("^compiler threads: {count}$")).lacks(r"^[ \d]{13}[% ][s ][! ]b");
    }
}

#[test]
fn without_tiers_calls_and_back_edges_count_together() {
    // JDK 25 has no `UseCounterDecay`.
    let flags = "-XX:-TieredCompilation -XX:+IgnoreUnrecognizedVMOptions -XX:-UseCounterDecay -XX:-Inline";
    let untiered = |arguments| scene(flags, arguments);
    untiered("calls 9999").lacks("Tiers::caller");
    untiered("calls 10000").has(r"^ +\d+ +\d+    b {8}Tiers::caller \(7 bytes\)$");
    untiered("loops 800 10").lacks("Tiers::loop");
    untiered("loops 915 10").has(r"Tiers::loop \(");
    untiered("loops 1 10600").lacks("Tiers::loop");
    untiered("loops 1 10800").has("% .*Tiers::loop @ 4 ");
}

#[test]
fn xcomp_compiles_what_runs_once() {
    let log = scene("-Xcomp -XX:CompileCommand=compileonly,Tiers::*", "calls 2");
    assert_eq!((&*log.levels("main"), &*log.levels("caller")), ("3", "34"));
}

#[test]
fn the_log_has_hotspots_columns() {
    scene("", "guarded")
        .has(r"^[ \d]{7} [ \d]{4}  s!b  4       Tiers::guarded \(8 bytes\)$")
        .has(r"^[ \d]{7} [ \d]{4}  s!   3       Tiers::guarded \(8 bytes\)   made not entrant$")
        .has(r"^[ \d]{7} [ \d]{4}     n 0       java.lang.System::arraycopy \(native\)   \(static\)$");
}

#[test]
fn a_running_loop_is_replaced() {
    scene("", "loops 1 500000").has(r"%  b  4       Tiers::loop @ 4 \(");
    scene("-XX:-UseOnStackReplacement", "loops 1 500000").has("Tiers::loop").lacks("%");
}

#[test]
fn small_methods_are_inlined_unless_forbidden() {
    const INLINED: &str = r"@ 1   Tiers::square \(4 bytes\)   [^f]";
    scene("-XX:+PrintInlining", "calls 30000").has(INLINED);
    for flag in [
        "-XX:-Inline",
        "-XX:CompileCommand=dontinline,Tiers::square",
        "-XX:CompileCommand=blackhole,Tiers::square",
        "-XX:DisableOptimizerPasses=inline",
    ] {
        scene(&format!("-XX:+PrintInlining {flag}"), "calls 30000").has("4 +Tiers::caller").lacks(INLINED);
    }
}

#[test]
fn each_limit_of_inlining_acts_and_is_named() {
    for (flags, callee, verdict) in [
        ("", "medium", r"inline \(hot\)"),
        ("-XX:FreqInlineSize=40", "medium", "failed to inline: hot method too big"),
        ("-XX:FreqInlineSize=40 -XX:MaxInlineSize=70", "medium", "inline$"),
        ("-XX:FreqInlineSize=40 -XX:MaxTrivialSize=70", "medium", r"inline \(trivial\)"),
        ("-XX:FreqInlineSize=40 -XX:CompileCommand=inline,Tiers::medium", "medium", "force inline"),
        ("-XX:InlineSmallCode=10", "medium", "failed to inline: already compiled into a big method"),
        ("-XX:MaxInlineLevel=1", "square", "failed to inline: inlining too deep"),
    ] {
        scene(&format!("-XX:+PrintInlining {flags}"), "nested")
            .has(&format!(r"Tiers::{callee} \(\d+ bytes\)   {verdict}"));
    }
}

#[test]
fn only_an_exception_that_nothing_looks_at_is_left_out() {
    const THROWS: &str = "runtime ThrowDivisionByZero";
    let form = |method| scene("-XX:+PrintOptimizerIR -XX:CompileCommand=compileonly,Tiers::*", method);
    let in_caller = |method| format!(r"{THROWS}.*; Tiers.{method} ");
    form("ignores").has("return -1").lacks(&in_caller("ignores"));
    form("inspects").has(&in_caller("inspects"));
}

#[test]
fn hot_exceptions_lose_their_message_and_trace_only_on_request() {
    for (flags, are_kept) in [("", true), ("-XX:+OmitStackTraceInFastThrow", false)] {
        let kinds = ["Arithmetic", "ArrayIndexOutOfBounds", "ClassCast", "NullPointer"];
        scene(&format!("{flags} -XX:CompileCommand=dontinline,Tiers::caught"), "caught")
            .has(&kinds.map(|kind| format!("{kind}Exception {are_kept} {are_kept}")).join(", "));
    }
}

#[test]
fn reflection_knows_a_bad_argument_even_when_traces_are_omitted() {
    scene("-XX:+OmitStackTraceInFastThrow", "misreflects").has("^= 30000$");
}

#[test]
fn strings_are_ordered_by_their_first_words_without_a_call() {
    let flags = "-XX:+PrintOptimizerIR -XX:CompileCommand=compileonly,java.lang.String::compareTo";
    scene(flags, "orders").has("(?i)trailing_?zeros");
    scene(&format!("{flags} -XX:DisableOptimizerPasses=intrinsics"), "orders").lacks("(?i)trailing_?zeros");
}

#[test]
fn a_return_does_not_wait_for_the_frame_pointer() {
    scene("-XX:CompileCommand=print,Tiers::caller", "calls 30000").has(r"pop rbp\n.*: ret$").lacks("mov rsp, rbp");
}

#[test]
fn the_reports_tell_of_each_level_and_of_escapes() {
    scene("-XX:+CITime", "calls 30000").has(r"^ +3 +[1-9]\d* +\d+( +[\d.]+){5}$").has(r"^ +4 +[1-9]\d* ");
    scene("-XX:+PrintEscapeAnalysis -XX:CompileCommand=dontinline,Tiers::rare", "rare")
        .has(r"new Tiers\$Point in Tiers::rare @ 0   escapes: .* in Tiers::rare @ \d+");
}

#[test]
fn a_failed_speculation_rebuilds_objects_and_locks_and_is_not_repeated() {
    let log = scene("-XX:+PrintEscapeAnalysis -XX:+CITime -XX:CompileCommand=dontinline,Tiers::rare", "rare");
    log.has(r"new Tiers\$Point in Tiers::rare @ 0   removed").has("deoptimized for unreached: ");
    assert_eq!(log.results()[1], "-42 Point[x=-21, y=-42]");
    assert_eq!(log.count(r"Tiers::rare \(\d+ bytes\)   deoptimized: unreached in Tiers::rare"), 1);
    assert_eq!(log.levels("rare"), "3434");
}

#[test]
fn a_new_subclass_invalidates_a_frame_that_is_in_a_call() {
    let log = scene("-XX:CompileCommand=exclude,Tiers::maybeReplace -XX:+CITime", "subclass");
    log.has(r"4 +Tiers::sides \(\d+ bytes\)   made not entrant").lacks("deoptimized: .* in Tiers::sides");
    assert_eq!(log.results()[1], "4");
}

#[test]
fn a_counted_loop_that_runs_long_lets_collections_in() {
    let log = scene("", "long");
    log.has("deoptimized: long_loop in Tiers::compute");
    assert_eq!(log.results()[1], "true");
}

#[test]
fn a_new_call_site_target_invalidates_code() {
    let log = scene("", "site");
    log.has(r"4 +Tiers::dynamic \(\d+ bytes\)   made not entrant");
    assert_eq!(log.results()[1], "2");
}

#[test]
fn code_that_inlined_a_class_does_not_keep_it_loaded() {
    let log = scene("-XX:+PrintInlining", "unload");
    log.has(r"Tiers\$Plugin/\S+::applyAsInt \(\d+ bytes\)   [^fm]").has(r"4 +Tiers::apply \(\d+ bytes\)   made zombie");
    assert_eq!(log.results()[1], "null");
}

#[test]
fn discarded_code_does_not_keep_a_call_sites_old_target() {
    scene("", "retarget").has(r"4 +Tiers::dynamic \(\d+ bytes\)   made zombie").has("^= null$");
}

#[test]
fn a_full_code_cache_is_emptied_and_reused() {
    let log = scene("-Xcomp -XX:InitialCodeCacheSize=512k -XX:ReservedCodeCacheSize=1m -XX:+PrintCodeCache", "site");
    log.has("made zombie").has("^CodeCache: size=1024Kb used=").has("full_count=[1-9]");
}

#[test]
fn the_optimisers_form_and_machine_code_can_be_printed() {
    scene("-XX:CompileCommand=print,Tiers::square", "calls 30000")
        .has(r"^Machine code of Tiers::square \[level 4\]:\n(.*\n)*.*imul")
        .lacks("Machine code of Tiers::caller");
    scene("-XX:+PrintOptimizerIR -XX:CompileCommand=compileonly,Tiers::square", "calls 30000").has(r"(?i)\bmul\b");
}

#[test]
fn optimised_methods_pass_each_other_more_arguments_than_there_are_registers() {
    assert_same_as_hotspot(&[EAGER[0], EAGER[1], "-XX:-Inline"], &["Arithmetic"], 0);
}

#[test]
fn narrower_vectors_give_the_same_results() {
    const AVX2: &str = "-XX:UseAVX=2";
    let with_routines =
        [AVX2, "-XX:UseAVX=0"].into_iter().flat_map(|width| [(width, &["Intrinsics"]), (width, &["Routines"])]);
    for (width, program) in with_routines.chain([(AVX2, &["ArrayLoops"])]) {
        let flags = [EAGER[0], EAGER[1], width];
        assert_same_as_hotspot(&flags, program, 0);
    }
}

#[test]
fn a_thread_dump_shows_an_elided_lock_beside_a_real_one() {
    scene("-XX:CompileCommand=dontinline,Tiers::threads", "elided").has(concat!(
        r"^\tat Tiers.underLocks\(.*\n\t- locked <0x\w+> \(a java.lang.invoke.MutableCallSite\)\n",
        r"\t- eliminated <owner is scalar replaced> \(a Tiers\$Point\)\n",
    ));
}

#[test]
fn the_code_caches_initial_size_is_committed() {
    let flags = "-XX:NativeMemoryTracking=summary -XX:+PrintNMTStatistics";
    scene(&format!("{flags} -XX:InitialCodeCacheSize=16m"), "calls 10")
        .has(r"Code \(reserved=\d+KB, committed=16384KB");
    scene(flags, "calls 10").has(r"Code \(reserved=\d+KB, committed=\d{3}KB");
}
