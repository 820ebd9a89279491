//! What each optimisation must and must not do. `INSTA_UPDATE=always` refreshes the snapshots.

mod classes;
mod pretend;

use merapi_optimizer::ir::{Reason, VectorUnit};
use merapi_optimizer::vm::{Site, Vm};
use merapi_optimizer::{Level, Options, Pass, Request, compile};

use crate::pretend::{History, Pretend};

/// One history for every site.
#[derive(Default)]
struct Case {
    /// How often each branch was taken, and not taken.
    branches: [u32; 2],
    receivers: &'static [(&'static str, u32)],
    catches: bool,
    failed: &'static [Reason],
    without: &'static [Pass],
    with_states: bool,
}

impl History for &Case {
    fn branch_counts(&self, _site: Site) -> [u32; 2] {
        self.branches
    }

    fn receivers(&self) -> &[(&'static str, u32)] {
        self.receivers
    }

    fn was_handler_entered(&self, _handler: Site) -> bool {
        self.catches
    }

    fn has_failed(&self, _site: Site, reason: Reason) -> bool {
        self.failed.contains(&reason)
    }
}

impl Case {
    fn optimize(&self, sample: &str) -> String {
        let vm = Pretend::new(self);
        let mut methods = vm.methods_of(vm.load(b"Samples").unwrap()).iter().copied();
        let method = methods.find(|&method| vm.method(method).name == sample.as_bytes()).unwrap();
        let vector_unit = Some(VectorUnit { size: 64, granule: |_| Some(1) });
        let options = Options { disabled: self.without.to_vec(), vector_unit, verify: true, ..Options::default() };
        let graph = compile(&vm, Request { method, osr_bci: None, level: Level::Full }, &options).unwrap().graph;
        if self.with_states { graph.display(&vm).to_string() } else { graph.outline(&vm).to_string() }
    }
}

macro_rules! snapshots {
    ($($claim:ident: $sample:literal $({ $($field:ident: $value:expr),* })?,)*) => {$(
        #[test]
        fn $claim() {
            let case = Case { $($($field: $value,)*)? ..Case::default() };
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(case.optimize($sample));
            });
        }
    )*};
}

snapshots! {
    constants_and_ranges_fold: "folds",
    division_by_a_constant_multiplies: "dividesByConstant",
    division_by_a_variable_is_guarded: "divides",
    adding_a_floating_zero_stays: "addsZero",
    a_second_load_goes: "loadsTwice",
    a_load_after_a_store_that_may_alias_stays: "loadsAroundStore",
    a_load_after_a_volatile_read_stays: "loadsAroundVolatile",
    guards_share_a_state: "element" { with_states: true },
    a_check_that_has_failed_throws: "element" { failed: &[Reason::RangeCheck] },
    a_cast_after_its_test_goes: "testsThenCasts",
    a_branch_never_taken_becomes_a_guard: "branches" { branches: [1000, 0] },
    a_branch_that_has_failed_stays: "branches" { branches: [1000, 0], failed: &[Reason::Unreached] },
    an_inlined_test_branches_once: "branchesOnInlinedTest",
    an_unpredictable_diamond_selects: "chooses" { branches: [500, 500] },
    a_predictable_diamond_branches: "chooses" { branches: [10, 990] },
    one_receiver_is_guarded: "sides" { receivers: &[("Samples$Square", 100)] },
    two_receivers_are_inlined: "sides" { receivers: &[("Samples$Square", 5), ("Samples$Triangle", 95)] },
    a_wrong_guess_keeps_the_call: "sides" { receivers: &[("Samples$Square", 100)], failed: &[Reason::TypeProfile] },
    a_handler_never_entered_is_left_out: "catches",
    an_entered_handler_gets_an_edge: "catches" { catches: true },
    an_unloaded_class_deoptimizes: "usesUnloaded",
    a_class_is_initialized_once: "usesUninitialized",
    a_local_object_and_its_locks_go: "keepsLocal" { with_states: true },
    a_local_object_stays_without_escape_analysis: "keepsLocal" { without: &[Pass::EscapeAnalysis] },
    an_object_is_allocated_only_where_it_escapes: "escapesRarely" { branches: [999, 1] },
    alike_objects_merge: "mergesObjects",
    an_object_with_another_use_keeps_its_identity: "mergesWithItself",
    only_a_fresh_object_needs_no_card_mark: "escapes",
    a_finalizable_object_stays: "finalizes",
    a_field_written_in_a_loop_becomes_a_parameter: "accumulates",
    only_a_short_unused_array_goes: "wastesArrays",
    a_box_goes: "unboxes",
    a_box_is_compared_by_its_cached_twin: "comparesBox",
    a_box_that_escapes_uses_the_cache: "returnsBox",
    adjacent_locks_merge: "locksTwice",
    a_loop_over_an_array_has_no_checks_or_poll: "sums",
    a_loop_that_has_run_long_keeps_a_poll: "sums" { branches: [10, 10_000], failed: &[Reason::LongLoop], without: &[Pass::Vectorize] },
    a_long_loop_is_unrolled: "sums" { branches: [10, 10_000], without: &[Pass::Vectorize] },
    distinct_arrays_are_vectorized: "addsScaled" { branches: [10, 10_000] },
    an_integer_sum_is_vectorized: "multipliesAndSums" { branches: [10, 10_000] },
    bytes_stay_in_narrow_lanes: "halves" { branches: [10, 10_000] },
    a_branch_in_a_loop_becomes_a_selection_of_lanes: "counts" { branches: [10, 10_000] },
    a_floating_sum_keeps_its_order: "sumsDoubles" { branches: [10, 10_000], without: &[Pass::Unroll] },
    dependent_iterations_stay_scalar: "accumulatesInPlace" { branches: [10, 10_000], without: &[Pass::Unroll] },
    invariants_and_range_checks_leave_a_loop: "scales",
    checks_that_failed_before_a_loop_stay_in_it: "scales" { failed: &[Reason::HoistedCheck, Reason::LoopBounds], without: &[Pass::Peel] },
    a_check_of_a_loaded_index_stays: "gathers",
    a_load_stays_behind_its_null_test: "loadsIfPresent" { without: &[Pass::Unswitch] },
    a_loop_with_an_exit_is_unrolled: "searches" { branches: [10, 10_000] },
    a_short_loop_is_peeled_whole_and_its_array_goes: "sumsSmallArray",
    a_short_loop_stays_without_peeling: "sumsSmallArray" { without: &[Pass::Peel] },
    an_invariant_branch_splits_a_loop: "clearsOrCounts" { without: &[Pass::Peel] },
    an_invariant_branch_splits_a_nest_of_loops: "countsOrSumsAll" { without: &[Pass::Peel] },
    a_check_that_must_stay_is_peeled: "countsUp" { failed: &[Reason::HoistedCheck] },
    an_object_that_a_loop_replaces_goes: "replacesInLoop",
    an_object_that_a_loop_publishes_stays: "publishesInLoop",
    a_boxed_sum_is_boxed_once_and_keeps_its_first_identity: "sumsBoxed",
    loops_that_only_count_go: "countsNested",
    an_unrolled_loop_locks_once: "locksInLoop" { branches: [10, 10_000] },
    a_remainder_that_is_compared_with_zero_masks: "isEven",
    a_builder_chain_fills_one_array: "concatenates" { with_states: true },
    a_builder_that_is_kept_stays: "keepsBuilder" { without: &[Pass::Inline] },
    a_loop_that_waits_keeps_its_poll: "waits",
}
