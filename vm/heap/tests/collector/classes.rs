//! What keeps an unloadable class, and its roots, alive.

use merapi_heap::Goal;
use merapi_heap::roots::{self, Owner};
use merapi_layout::class::mirror;

use crate::vm::{Kind, MIB, Vm, exact, id_of, write};

#[test]
fn a_program_that_takes_every_root_leaves_some_for_classes() {
    let vm = Vm::new(exact(20 * MIB, MIB));
    let last = std::iter::from_fn(|| roots::try_add(Owner::Weak, None)).last().unwrap();
    let class = vm.define_class(Kind::Pair, true);
    assert_eq!(roots::owner(roots::add(Owner::Class(class), None)), Some(Owner::Class(class)));
    roots::free_class(class);
    roots::free(last);
    assert_eq!([(); 2].map(|()| roots::try_add(Owner::Weak, None)), [Some(last), None]);
}

#[test]
fn a_class_lives_while_its_mirror_an_instance_or_a_frame_does() {
    let vm = Vm::new(exact(20 * MIB, MIB));
    let class = vm.define_class(Kind::Pair, true);
    let mirror = vm.allocate(Kind::Mirror(0));
    write(mirror, mirror::CLASS_OFFSET, class.address());
    let mirror = roots::add(Owner::Class(class), Some(mirror));
    class.mirror.store(Some(mirror));
    let [freed, constant] = [(); 2].map(|()| roots::add(Owner::Class(class), Some(vm.allocate(Kind::Pair))));
    roots::free(freed);
    let id = constant.object().map(id_of);
    let survives = |goal| {
        vm.collect(goal);
        assert_eq!(constant.object().map(id_of), id.filter(|_| !roots::is_dead(class)));
        !roots::is_dead(class)
    };

    assert!(survives(Goal::Young));
    vm.set(0, mirror.object());
    assert!(survives(Goal::Full));
    vm.set(0, vm.instantiate(Kind::Pair, class).unwrap());
    assert!(survives(Goal::Full));
    vm.set(0, None);
    vm.active_class.set(Some(class));
    assert!(survives(Goal::Full));
    vm.active_class.set(None);
    assert!(!survives(Goal::Full));

    roots::free_class(class);
    assert_eq!([mirror, constant].map(roots::owner), [None, None]);
}
