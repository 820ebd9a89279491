//! Where objects are allocated, when they are promoted, and what happens as the heap fills.

use merapi_heap::Collector::{Full, Young};
use merapi_heap::{Config, Exhausted, Goal};

use crate::vm::{KIB, Kind, MIB, Vm, exact};

/// One kibibyte, with a reference.
const BLOCK: Kind = Kind::Array(252);

#[test]
fn an_object_is_promoted_after_surviving_the_threshold() {
    let vm = Vm::new(Config { max_tenuring_threshold: 3, ..exact(20 * MIB, MIB) });
    vm.set(0, vm.allocate(Kind::Pair));
    let ages = [(); 4].map(|()| {
        vm.collect(Goal::Young);
        vm.is_old(0)
    });
    assert_eq!(ages, [false, false, false, true]);
}

#[test]
fn a_crowded_survivor_space_promotes_early() {
    for (kibibytes, promoted) in [(500, false), (520, true)] {
        let vm = Vm::new(exact(20 * MIB, MIB));
        vm.extend_list(0, BLOCK, kibibytes).unwrap();
        vm.collect(Goal::Young);
        assert!(!vm.is_old(0));
        vm.collect(Goal::Young);
        assert_eq!(vm.is_old(0), promoted);
    }
}

#[test]
fn large_objects_skip_eden() {
    for (pretenure_threshold, largest_young) in [(None, 4 * MIB), (Some(KIB), KIB)] {
        let vm = Vm::new(Config { pretenure_threshold, ..exact(20 * MIB, MIB) });
        vm.set(0, vm.allocate(Kind::Bytes(largest_young - 16)));
        vm.set(1, vm.allocate(Kind::Bytes(largest_young)));
        assert_eq!((vm.is_old(0), vm.is_old(1)), (false, true));
    }
}

#[test]
fn the_promotion_guarantee_is_strict_unless_failure_is_handled() {
    for (handle_promotion_failure, expected) in [(true, Young), (false, Full)] {
        let vm = Vm::new(Config { handle_promotion_failure, ..exact(20 * MIB, MIB) });
        vm.set(0, vm.allocate(Kind::Bytes(6 * MIB)));
        vm.extend_list(1, BLOCK, 5000).unwrap();
        vm.set(1, None);
        vm.collect(Goal::Young);
        assert_eq!(vm.collectors(), [expected]);
    }
}

#[test]
fn a_failed_promotion_loses_nothing() {
    let vm = Vm::new(Config { workers: 3, ..exact(20 * MIB, MIB) });
    vm.allocate(Kind::Bytes(8 * MIB));
    (0..8).for_each(|register| vm.extend_list(register, Kind::Pair, 50_000).unwrap());
    vm.collect(Goal::Young);
    assert!(vm.reports.borrow()[0].tenuring.unwrap().promotion_failed);
    assert_eq!(vm.collectors(), [Young, Full]);
    assert!((0..8).all(|register| vm.list_length(register, Kind::Pair) == 50_000));
}

#[test]
fn nearly_the_whole_heap_can_be_live_and_it_recovers_from_exhaustion() {
    for config in [exact(20 * MIB, MIB), Config::new(20 * MIB)] {
        let vm = Vm::new(Config { overhead_limit: None, ..config });
        assert_eq!(vm.extend_list(0, BLOCK, 21 * KIB), Err(Exhausted::Space));
        assert!((18 * KIB..=20 * KIB).contains(&vm.list_length(0, BLOCK)));
        vm.set(0, None);
        assert_eq!(vm.extend_list(0, BLOCK, 15 * KIB), Ok(()));
    }
}

#[test]
fn shrinking_returns_memory() {
    let vm = Vm::new(Config::new(512 * MIB));
    vm.extend_list(0, BLOCK, 100 * KIB).unwrap();
    assert!(vm.heap.footprint() > 100 * MIB);
    vm.set(0, None);
    vm.collect(Goal::Shrink);
    assert!(vm.heap.footprint() <= 8 * MIB);
}

#[test]
fn verification_finds_a_store_without_a_barrier() {
    let vm = Vm::new(exact(20 * MIB, MIB));
    vm.set(0, vm.allocate(Kind::Pair));
    vm.collect(Goal::Full);
    let young = merapi_layout::object::ObjectRef::narrow(Some(vm.allocate(Kind::Pair)));
    crate::vm::write(vm.get(0).unwrap(), 8, young);
    assert!(vm.heap.verify(&vm).unwrap_err().contains("without a barrier"));
}
