//! Rules of `docs/memory.md`, seen through the log and the beans. Sizes are in KiB.

mod probe;

use probe::probe;

/// Eden has 32 MiB, each survivor space 4 and the old generation 40.
const EXACT: &str = "-Xms80m -Xmx80m -Xmn40m -XX:-UseAdaptiveSizePolicy";
const YOUNG: &str = "Young (Allocation Failure)";
const HEAP_SPACE: &str = "java.lang.OutOfMemoryError: Java heap space";
const MIB: u64 = 1024;

#[test]
fn flags_size_the_spaces_exactly() {
    for (flags, mebibytes) in [
        ("-Xmx120m", [32, 4, 80]),
        ("-Xmx120m -XX:NewRatio=3 -XX:SurvivorRatio=3", [18, 6, 90]),
        ("-Xmx120m -Xmn10m", [8, 1, 110]),
        ("-Xmx120m -XX:MaxNewSize=20m", [16, 2, 100]),
        ("-Xmx120m -XX:NewSize=60m", [48, 6, 60]),
        ("-Xms30m -Xmx120m", [8, 1, 20]),
    ] {
        let run = probe(&format!("-XX:-UseAdaptiveSizePolicy {flags}"), "young:3");
        assert_eq!(run.capacities(), mebibytes.map(|size| size * MIB), "{flags}");
    }
}

#[test]
fn the_heap_starts_small_and_grows_with_what_is_live() {
    assert!(probe("-Xmx1g", "").capacities().iter().sum::<u64>() < 48 * MIB);
    let [eden, survivor, old] = probe("-Xmx1g", "keep:200000").capacities();
    assert!(eden > 8 * MIB && old > 100 * MIB && eden + 2 * survivor + old < 512 * MIB);
}

#[test]
fn stated_ratios_and_bounds_hold_while_the_heap_grows() {
    let [eden, survivor, old] = probe("-Xmx1g -XX:NewRatio=4 -XX:SurvivorRatio=2", "keep:200000").capacities();
    assert_eq!(old, 4 * (eden + 2 * survivor));
    assert!(eden.abs_diff(2 * survivor) <= 256 && old > 100 * MIB);

    let [eden, survivor, _] = probe("-Xmx1g -XX:MaxNewSize=12m", "keep:200000").capacities();
    assert!(eden + 2 * survivor <= 12 * MIB);
}

#[test]
fn large_objects_go_straight_to_the_old_generation() {
    for (flags, kibibytes, is_old) in [
        ("", 16 * MIB - 1, false),
        ("", 16 * MIB, true),
        ("-XX:PretenureSizeThreshold=1m", MIB - 1, false),
        ("-XX:PretenureSizeThreshold=1m", MIB, true),
    ] {
        let run = probe(&format!("{EXACT} {flags}"), &format!("array:{kibibytes}"));
        assert_eq!(run.old_used_at_exit(), if is_old { kibibytes } else { 0 }, "{flags} {kibibytes}");
    }
}

#[test]
fn buffer_flags_decide_how_much_of_eden_a_thread_takes() {
    let eden_used = |flags| probe(&format!("{EXACT} {flags}"), "").numbers(r"PSYoungGen +total \d+K, used (\d+)K")[0];
    let (unbuffered, large) = (eden_used("-XX:-UseTLAB"), eden_used("-XX:TLABSize=4m"));
    assert!(unbuffered < 4 * MIB && large >= 4 * MIB, "{unbuffered} {large}");
}

#[test]
fn the_waste_target_shrinks_the_buffers_of_many_threads() {
    let [thrifty, lavish] = [1, 100].map(|percent| {
        let run = probe(&format!("{EXACT} -XX:TLABWasteTargetPercent={percent}"), "idlers:300");
        run.numbers(r"PSYoungGen +total \d+K, used (\d+)K")[0]
    });
    assert!(lavish > thrifty + 4 * MIB, "{thrifty} {lavish}");
}

#[test]
fn objects_are_promoted_at_the_tenuring_threshold() {
    for threshold in [0, 1, 4] {
        let run = probe(&format!("{EXACT} -XX:MaxTenuringThreshold={threshold}"), "keep:512 young:6");
        assert_eq!(run.after("ParOldGen").iter().position(|old| old.used >= 512), Some(threshold));
    }
}

#[test]
fn a_crowded_survivor_space_promotes_early() {
    for (percent, threshold) in [(50, 1), (95, 15)] {
        let run = probe(&format!("{EXACT} -XX:TargetSurvivorRatio={percent}"), "keep:2200 young:2");
        assert_eq!(run.numbers(r"new threshold (\d+)")[0], threshold);
        assert!(run.numbers(r"- age   1: +(\d+) bytes")[0] > 2200 * 1024);
        assert_eq!(run.after("ParOldGen")[1].used > 2200, threshold == 1);
    }
}

#[test]
fn what_overflows_the_survivor_space_is_promoted_without_another_collection() {
    let run = probe(EXACT, "keep:10000 young:1");
    assert_eq!(run.pauses(), [YOUNG]);
    assert!(run.after("From")[0].used > 4000 && run.after("ParOldGen")[0].used > 5900);
}

#[test]
fn the_promotion_guarantee_is_strict_unless_failure_is_handled() {
    for (flag, pause) in [("-XX:+HandlePromotionFailure", YOUNG), ("-XX:-HandlePromotionFailure", "Full (Ergonomics)")]
    {
        assert_eq!(probe(&format!("{EXACT} {flag}"), "array:20000 young:1").pauses(), [pause]);
    }
}

#[test]
fn a_failed_promotion_loses_nothing() {
    let run = probe(&format!("{EXACT} -XX:+VerifyAfterGC"), "array:36000 drop keep:20000 waste:20000 count");
    assert!(run.0.contains("GC(0) Promotion failed"));
    assert_eq!((run.pauses(), run.printed()), (vec![YOUNG, "Full (Ergonomics)"], vec!["kept 20000"]));
}

#[test]
fn system_gc_collects_unless_it_is_disabled() {
    assert_eq!(probe("", "gc").pauses(), ["Full (System.gc())"]);
    assert!(probe("-XX:+DisableExplicitGC", "gc").pauses().is_empty());
}

#[test]
fn soft_references_are_cleared_before_memory_runs_out() {
    let run = probe("-Xmx64m", "soft:20000 gc isSoft keep:45000 isSoft count keep:30000 count");
    assert_eq!(run.printed(), ["soft true", "soft false", "kept 45000", HEAP_SPACE, "kept 0"]);
}

#[test]
fn one_array_can_take_most_of_the_heap() {
    assert_eq!(probe("-Xmx128m", "array:110000 count array:110000").printed(), ["kept 1", HEAP_SPACE]);
}

#[test]
fn memory_runs_out_once_collecting_no_longer_helps() {
    let limit = "-Xmx16m -XX:GCTimeLimit=0 -XX:GCHeapFreeLimit=10";
    assert_eq!(probe(limit, "leak count").printed(), [HEAP_SPACE, "kept 0"]);
    let printed = ["java.lang.OutOfMemoryError: GC overhead limit exceeded"];
    assert_eq!(probe(&format!("{limit} -XX:+UseParallelGC"), "leak").printed(), printed);
}

#[test]
fn interned_strings_are_weak() {
    assert_eq!(probe("-Xmx16m", "intern:100000 count").printed(), ["kept 0"]);
}

#[test]
fn dead_interned_strings_give_way_before_eden_is_full() {
    let run = probe("-Xmx1g -Xmn800m", "internShort:8000000 count");
    assert_eq!((run.pauses(), run.printed()), (vec!["Full (Ergonomics)"], vec!["kept 0"]));
}

#[test]
fn dropped_loaders_leave_the_metaspace_flat() {
    let run = probe("-XX:MetaspaceSize=12m", "loaders:3000 gc loaders:20000 gc");
    assert!(run.pauses().contains(&"Full (Metadata GC Threshold)"));
    let explicit = run.pauses().into_iter().zip(run.after("Metaspace")).filter(|(pause, _)| pause.contains("System"));
    let [first, last] = explicit.map(|(_, metaspace)| metaspace).collect::<Vec<_>>()[..] else { panic!("{}", run.0) };
    assert!(last.used < first.used + MIB && last.capacity < first.capacity + MIB, "{first:?} {last:?}");
}

#[test]
fn loaders_that_die_young_leave_nothing_behind() {
    let run = probe("-Xmn16m", "emptyLoaders:50000 rss emptyLoaders:200000 rss");
    assert!(!run.pauses().iter().any(|pause| pause.starts_with("Full")), "{}", run.0);
    let sizes = run.numbers(r"rss (\d+)");
    assert!(sizes[1] < sizes[0] + 30 * MIB, "{sizes:?}");
}

#[test]
fn the_metaspace_limit_is_enforced() {
    let run = probe("-XX:MaxMetaspaceSize=16m", "keepLoaders:1000000 loaders:100 count");
    assert_eq!(run.printed(), ["java.lang.OutOfMemoryError: Metaspace", "kept 0"]);
}

#[test]
fn any_number_of_threads_can_collect() {
    for (flag, workers) in [("-XX:+UseSerialGC", 1), ("-XX:ParallelGCThreads=6", 6)] {
        let run = probe(&format!("{flag} -XX:+VerifyAfterGC"), "keep:50000 threads:500");
        assert_eq!((run.numbers(r"Parallel Workers: (\d+)"), run.printed()), (vec![workers], vec!["intact 500"]));
    }
}

#[test]
fn critical_regions_neither_see_objects_move_nor_starve_allocation() {
    let flags = "-Xmx16m -Djava.util.concurrent.ForkJoinPool.common.parallelism=6";
    assert_eq!(probe(flags, "deflate:500").printed(), ["sizes 1"]);
}

#[test]
fn memory_goes_back_after_a_full_collection() {
    let [before, after] = probe("-Xmx1g", "keep:400000 rss drop gc rss").numbers(r"rss (\d+)")[..] else { panic!() };
    assert!(before > 400_000 && after < before / 2, "{before} {after}");
}

#[test]
fn memory_goes_back_when_the_process_idles() {
    assert_eq!(probe("-Xmx1g", "keep:120000 drop awaitRss:100000").pauses().last(), Some(&"Full (Idle)"));
}

#[test]
fn a_heap_of_forty_gibibytes_works() {
    assert_eq!(probe("-Xmx40g -XX:+VerifyAfterGC", "keep:30000 gc young:2 count").printed(), ["kept 30000"]);
}

#[test]
fn the_beans_name_and_measure_the_pools_and_collectors() {
    let run = probe(EXACT, "young:2 gc pools");
    let mut printed = run.printed();
    printed.sort_unstable();
    assert_eq!(
        printed,
        ["PS Eden Space 32768", "PS MarkSweep 1", "PS Old Gen 40960", "PS Scavenge 2", "PS Survivor Space 4096"]
    );

    let run = probe(EXACT, "array:20480 notification");
    assert_eq!(run.printed()[0], "PS MarkSweep, end of major GC, System.gc()");
    assert!((16..=20).contains(&run.numbers(r"freed (\d+)")[0]));
}
