//! Random programs change an object graph and a model of it, which must agree after every collection.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use merapi_heap::{Config, Exhausted, Goal, object_size};
use merapi_layout::object::ObjectRef;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::vm::{KIB, Kind, MIB, REGISTERS, Vm, exact, id_of, write};

#[derive(Clone, Debug)]
enum Step {
    /// Allocates objects, each of which refers to what registers hold and then replaces one of them.
    Grow {
        kind: Kind,
        count: usize,
        stride: usize,
    },
    /// Fills an object's references with new objects.
    Fill {
        holder: usize,
        kind: Kind,
    },
    Store {
        holder: usize,
        index: usize,
        value: usize,
    },
    Load {
        holder: usize,
        index: usize,
        to: usize,
    },
    Clear(usize),
    Collect(Goal),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let register = || 0..REGISTERS;
    let small = || {
        prop_oneof![
            4 => Just(Kind::Pair),
            1 => Just(Kind::Wide),
            1 => (0..100usize).prop_map(Kind::Bytes),
            2 => (0..40usize).prop_map(Kind::Array),
            1 => (0..9usize).prop_map(Kind::Mirror),
        ]
    };
    let large = prop_oneof![(KIB..600 * KIB).prop_map(Kind::Bytes), (200..80_000usize).prop_map(Kind::Array)];
    let goal = prop_oneof![6 => Just(Goal::Young), 1 => Just(Goal::Full), 1 => Just(Goal::Shrink)];
    let step = prop_oneof![
        4 => (small(), 1..8000usize, register()).prop_map(|(kind, count, stride)| Step::Grow { kind, count, stride }),
        3 => (large, 1..3usize, register()).prop_map(|(kind, count, stride)| Step::Grow { kind, count, stride }),
        4 => (register(), small()).prop_map(|(holder, kind)| Step::Fill { holder, kind }),
        6 => (register(), any::<usize>(), register()).prop_map(|(holder, index, value)| Step::Store { holder, index, value }),
        4 => (register(), any::<usize>(), register()).prop_map(|(holder, index, to)| Step::Load { holder, index, to }),
        3 => register().prop_map(Step::Clear),
        2 => goal.prop_map(Step::Collect),
    ];
    proptest::collection::vec(step, 1..80)
}

fn configs() -> impl Strategy<Value = Config> {
    let sizes = prop_oneof![
        Just(exact(3 * MIB, 64 * KIB)),
        Just(exact(4 * MIB, 256 * KIB)),
        Just(Config::new(6 * MIB)),
        // These shift references by 3 and by 4.
        Just(exact(4096 * MIB, 256 * KIB)),
        Just(Config::new(40960 * MIB)),
    ];
    (sizes, 1..5usize, 0..4u32, any::<bool>()).prop_map(|(sizes, workers, max_tenuring_threshold, use_buffers)| {
        Config { workers, max_tenuring_threshold, use_buffers, overhead_limit: None, ..sizes }
    })
}

/// The graph by identities, where zero is null.
struct Model {
    vm: Vm,
    nodes: Vec<(Kind, Vec<u32>)>,
    registers: [u32; REGISTERS],
}

impl Model {
    fn allocate(&mut self, kind: Kind) -> Result<ObjectRef, Exhausted> {
        let object = self.vm.try_allocate(kind)?;
        if let Kind::Bytes(length @ 1..) = kind {
            write(object, 16 + length as u32 - 1, id_of(object) as u8);
        }
        self.nodes.push((kind, vec![0; kind.field_count()]));
        Ok(object)
    }

    fn set(&mut self, register: usize, object: Option<ObjectRef>) {
        self.vm.set(register, object);
        self.registers[register] = object.map_or(0, id_of);
    }

    fn store(&mut self, holder: Option<ObjectRef>, index: usize, value: Option<ObjectRef>) {
        let Some(holder) = holder else { return };
        let (kind, fields) = &mut self.nodes[id_of(holder) as usize];
        if let Some(index) = index.checked_rem(fields.len()) {
            fields[index] = value.map_or(0, id_of);
            kind.field(holder, index).store(value, Relaxed);
        }
    }

    fn run(&mut self, step: &Step) -> Result<(), Exhausted> {
        match *step {
            Step::Grow { kind, count, stride } => {
                for turn in 1..=count {
                    let object = Some(self.allocate(kind)?);
                    for index in 0..3 {
                        self.store(object, index, self.vm.get((turn * stride + index * turn) % REGISTERS));
                    }
                    self.set(turn * stride % REGISTERS, object);
                }
            }
            Step::Fill { holder, kind } => {
                for index in 0..self.nodes[self.registers[holder] as usize].1.len().min(30_000) {
                    let object = self.allocate(kind)?;
                    self.store(Some(object), 0, self.vm.get(index % REGISTERS));
                    self.store(self.vm.get(holder), index * 7, Some(object));
                }
            }
            Step::Store { holder, index, value } => self.store(self.vm.get(holder), index, self.vm.get(value)),
            Step::Load { holder, index, to } => {
                let kind = self.nodes[self.registers[holder] as usize].0;
                if let Some(index) = index.checked_rem(kind.field_count()) {
                    self.set(to, kind.field(self.vm.get(holder).unwrap(), index).load(Relaxed));
                }
            }
            Step::Clear(register) => self.set(register, None),
            Step::Collect(goal) => self.vm.collect(goal),
        }
        Ok(())
    }

    /// Checks that the heap holds the model's graph, with one copy of each object. Returns the graph's size.
    fn check(&self) -> usize {
        let mut seen = HashMap::new();
        let mut size = 0;
        let mut pending: Vec<_> =
            (0..REGISTERS).map(|register| (self.vm.get(register), self.registers[register])).collect();
        while let Some((object, id)) = pending.pop() {
            assert_eq!(object.map_or(0, id_of), id);
            let Some(object) = object else { continue };
            if let Some(earlier) = seen.insert(id, object) {
                assert_eq!(earlier, object);
                continue;
            }
            let (kind, fields) = &self.nodes[id as usize];
            assert_eq!(object_size(object), kind.size());
            size += kind.size();
            if let Kind::Bytes(length @ 1..) = kind {
                // SAFETY: that is the array's last element.
                assert_eq!(unsafe { *((object.address() + 16 + length - 1) as *const u8) }, id as u8);
            }
            pending.extend(fields.iter().enumerate().map(|(index, &id)| (kind.field(object, index).load(Relaxed), id)));
        }
        size
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn collections_keep_exactly_the_reachable_graph(config in configs(), steps in steps()) {
        let mut model = Model { vm: Vm::new(config), nodes: vec![(Kind::Bytes(0), Vec::new())], registers: [0; REGISTERS] };
        for step in &steps {
            let outcome = model.run(step);
            if !model.vm.collectors().is_empty() {
                model.check();
            }
            if outcome.is_err() {
                (0..REGISTERS).for_each(|register| model.set(register, None));
            }
        }
        model.vm.collect(Goal::Full);
        prop_assert_eq!(model.vm.heap.usage().used(), model.check());
    }
}
