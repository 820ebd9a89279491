//! Soft, weak, final and phantom references, and weak roots.

use std::sync::atomic::Ordering::Relaxed;

use merapi_heap::barrier::Field;
use merapi_heap::roots::{self, Owner};
use merapi_heap::{Config, Goal};
use merapi_layout::class::Shape::{self, FinalReference, PhantomReference, SoftReference, WeakReference};
use merapi_layout::object::ObjectRef;

use crate::vm::{Kind, MIB, REFERENCE, Vm, exact, id_of};

fn field(reference: ObjectRef, offset: u32) -> Field {
    // SAFETY: callers pass references, and the offsets of their fields.
    unsafe { Field::new(reference, offset as usize) }
}

/// A new reference to the object in register 0.
fn refer(vm: &Vm, shape: Shape) -> ObjectRef {
    let reference = vm.allocate(Kind::Reference(shape));
    field(reference, REFERENCE.referent).store(vm.get(0), Relaxed);
    reference
}

fn referent(vm: &Vm, register: usize) -> Option<ObjectRef> {
    field(vm.get(register).unwrap(), REFERENCE.referent).load(Relaxed)
}

fn take_pending(vm: &Vm) -> Vec<ObjectRef> {
    let head = vm.heap.pending_references().object();
    roots::set(vm.heap.pending_references(), None);
    std::iter::successors(head, |&reference| field(reference, REFERENCE.discovered).swap(None)).collect()
}

#[test]
fn weak_final_and_phantom_references_are_notified_in_that_order() {
    for goal in [Goal::Young, Goal::Full] {
        let vm = Vm::new(exact(20 * MIB, MIB));
        vm.set(0, vm.allocate(Kind::Pair));
        let id = id_of(vm.get(0).unwrap());
        let weak_root = roots::add(Owner::Weak, vm.get(0));
        (1..)
            .zip([WeakReference, FinalReference, PhantomReference])
            .for_each(|(to, shape)| vm.set(to, refer(&vm, shape)));

        vm.collect(goal);
        assert!((1..4).all(|register| referent(&vm, register) == vm.get(0)));
        assert_eq!(take_pending(&vm), []);

        vm.set(0, None);
        vm.collect(goal);
        assert_eq!(take_pending(&vm), [vm.get(2).unwrap(), vm.get(1).unwrap()]);
        assert_eq!([1, 2, 3].map(|register| referent(&vm, register).map(id_of)), [None, Some(id), Some(id)]);
        assert_eq!(weak_root.object().map(id_of), Some(id));

        // The object lives until its finaliser has run, and is not notified twice.
        vm.collect(goal);
        assert_eq!(take_pending(&vm), []);
        field(vm.get(2).unwrap(), REFERENCE.referent).store(None, Relaxed);
        vm.collect(goal);
        assert_eq!(take_pending(&vm), [vm.get(3).unwrap()]);
        assert_eq!((referent(&vm, 3), weak_root.object()), (None, None));
    }
}

#[test]
fn a_soft_reference_lasts_a_second_for_each_free_mebibyte() {
    for (clock, goal, kept) in [(19_000, Goal::Full, true), (21_000, Goal::Full, false), (0, Goal::LastDitch, false)] {
        let vm = Vm::new(exact(20 * MIB, MIB));
        vm.set(0, vm.allocate(Kind::Pair));
        vm.set(0, refer(&vm, SoftReference));
        vm.clock.set(clock);
        vm.collect(goal);
        assert_eq!(referent(&vm, 0).is_some(), kept);
    }
}

#[test]
fn many_threads_notify_each_dead_reference_once() {
    const COUNT: usize = 60_000;
    const TABLE: Kind = Kind::Array(2 * COUNT);
    for goal in [Goal::Young, Goal::Full] {
        let vm = Vm::new(Config { workers: 4, ..exact(40 * MIB, MIB) });
        let table = vm.allocate(TABLE);
        vm.set(1, table);
        for index in 0..COUNT {
            vm.set(0, vm.allocate(Kind::Pair));
            TABLE.field(table, 2 * index).store(Some(refer(&vm, WeakReference)), Relaxed);
            TABLE.field(table, 2 * index + 1).store(vm.get(0).filter(|_| index % 3 != 0), Relaxed);
        }
        vm.collect(goal);
        assert_eq!(take_pending(&vm).len(), COUNT / 3);
        for index in 0..COUNT {
            let [reference, kept] = [0, 1].map(|half| TABLE.field(vm.get(1).unwrap(), 2 * index + half).load(Relaxed));
            assert_eq!(field(reference.unwrap(), REFERENCE.referent).load(Relaxed), kept);
        }
    }
}
