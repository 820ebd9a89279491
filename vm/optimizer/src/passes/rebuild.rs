//! Copies a reducible graph through the emitter, which folds whatever earlier passes have exposed. On the way it
//! leaves out the allocations that escape analysis has chosen.

use super::escape::{Escapes, Heap};
use crate::Options;
use crate::emit::{Emitter, Ended, Flow, Path, Verdict};
use crate::ir::*;
use crate::vm::Vm;

/// A path that waits at the start of a block.
pub(super) struct Arrival {
    pub path: Path,
    pub heap: Heap,
    pub args: Values,
}

pub(super) struct Rebuilder<'a> {
    pub old: &'a Graph,
    pub out: Emitter<'a>,
    /// What each old value, state and loop header has become.
    values: Vec<Value>,
    states: Vec<Option<StateId>>,
    headers: Vec<Option<BlockId>>,
    arrivals: Vec<Vec<Arrival>>,
    /// The old block being copied.
    pub block: BlockId,
    pub heap: Heap,
    pub escapes: Escapes<'a>,
}

pub(super) fn rebuild<'a>(
    vm: &'a dyn Vm,
    options: &Options,
    old: &'a Graph,
    escapes: Escapes<'a>,
) -> (Graph, Escapes<'a>) {
    let mut rebuilder = Rebuilder {
        old,
        out: Emitter::new(vm, options, old.nodes.len()),
        values: vec![Value::NONE; old.nodes.len()],
        states: vec![None; old.states.len()],
        headers: vec![None; old.blocks.len()],
        arrivals: old.blocks.iter().map(|_| Vec::new()).collect(),
        block: old.entry(),
        heap: Heap::default(),
        escapes,
    };
    rebuilder.out.graph.kernels.clone_from(&old.kernels);
    for &block in &old.order {
        rebuilder.block = block;
        // Each block ends its path one way or another.
        _ = rebuilder.copy_block();
    }
    (rebuilder.out.graph, rebuilder.escapes)
}

impl Rebuilder<'_> {
    /// The new value, which may be the name of a virtual object.
    fn value(&mut self, old: Value) -> Value {
        if let (Value::NONE, Some(constant)) = (self.values[old.index()], self.old.constant(old)) {
            self.values[old.index()] = self.out.constant(constant);
        }
        self.values[old.index()]
    }

    fn copy_state(&mut self, old: StateId) -> StateId {
        self.states[old.index()].unwrap_or_else(|| {
            let mut state = self.old[old].clone();
            state.outer = state.outer.map(|outer| self.copy_state(outer));
            // Objects that an earlier pass removed keep their place.
            for object in &mut state.objects {
                object.name = self.name_again(object.name);
            }
            for value in state.values_mut() {
                *value = if self.old[*value].op == Op::Virtual { self.name_again(*value) } else { self.value(*value) };
            }
            *self.states[old.index()].insert(self.out.graph.add_state(state))
        })
    }

    fn name_again(&mut self, name: Value) -> Value {
        if self.values[name.index()] == Value::NONE {
            self.values[name.index()] = self.out.graph.add(Op::Virtual, Type::Reference, &[], None);
        }
        self.values[name.index()]
    }

    /// The state as it is at this point of this path. `None` only for a checkpoint that names a forgotten object.
    pub fn try_state(&mut self, old: StateId) -> Option<StateId> {
        let state = self.copy_state(old);
        self.describe_objects(state)
    }

    fn state(&mut self, old: StateId) -> StateId {
        self.try_state(old).expect("an object that a frame state names is live")
    }

    fn define(&mut self, old: Value, new: Value) {
        self.values[old.index()] = new;
        self.note_alias(old, new);
    }

    fn copy_block(&mut self) -> Flow {
        let (old, id) = (self.old, self.block);
        let block = &old[id];
        let mut args = if id == old.entry() {
            block.parameters.iter().map(|&each| self.out.graph.add_parameter(self.out.block, old[each].ty)).collect()
        } else {
            let arrivals = std::mem::take(&mut self.arrivals[id.index()]);
            self.merge(arrivals)?
        };
        if let Some(site) = block.loop_site {
            self.enter_loop(&mut args);
            args = self.out.open_loop(site, args, 1.0, None);
            self.headers[id.index()] = Some(self.out.block);
            self.adopt_loop_parameters(&mut args);
        }
        self.out.graph.blocks[self.out.block.index()].frequency = block.frequency;
        for (&parameter, &arg) in block.parameters.iter().zip(&args) {
            self.out.learn(arg, old.stamps[parameter.index()]);
            if block.loop_site.is_some() || id == old.entry() {
                self.out.declare(arg, old.stamps[parameter.index()]);
            }
            self.define(parameter, arg);
        }
        for &value in &block.nodes {
            let args: Values = old[value].args.iter().map(|&arg| self.value(arg)).collect();
            let new = match self.virtualize(value, &args) {
                Some(new) => new,
                None => self.copy_node(value, args)?,
            };
            self.define(value, new);
        }
        Err(self.copy_terminator(&block.terminator))
    }

    fn copy_node(&mut self, value: Value, mut args: Values) -> Flow<Value> {
        let (&Node { op, ty, state, .. }, stamp) = (&self.old[value], self.old.stamps[value.index()]);
        self.prepare_arguments(op, &mut args);
        let new = match op {
            Op::Binary(binary) => self.out.binary(binary, args[0], args[1]),
            Op::Unary(unary) => self.out.unary_to(unary, ty, args[0]),
            Op::Test(test) => self.out.test(Condition::of(test, &args)),
            Op::Select(test) => self.out.select(Condition::of(test, &args), args[2], args[3]),
            Op::Box(class, cache) if !self.escapes.is_pending => {
                let state = state.map(|state| self.state(state));
                self.make_box(class, cache, args[0], state)?
            }
            Op::ClassOf => self.out.class_of(args[0]),
            Op::MirrorOf => self.out.mirror_of(args[0]),
            Op::Load(access) => self.out.load(access, &args, stamp),
            Op::Store(access) => {
                self.out.store(access, &args[..args.len() - 1], args[args.len() - 1]);
                Value::NONE
            }
            Op::Guard(test, failure) => {
                match (self.out.decide(Condition::of(test, &args)), state) {
                    (Verdict::Open(condition), Some(state)) => {
                        let state = self.state(state);
                        self.out.guard(condition, failure, state);
                    }
                    (Verdict::Always(false), Some(state)) => {
                        return Err(self.copy_terminator(&Terminator::Deoptimize(failure, state)));
                    }
                    _ => {}
                }
                Value::NONE
            }
            _ if op.is_pure() => self.out.pure(op, ty, &args, stamp),
            _ => {
                let state = state.map(|state| self.state(state));
                let new = self.out.append(op, ty, &args, state);
                self.out.declare(new, stamp)
            }
        };
        Ok(new)
    }

    fn send(&mut self, path: Path, target: BlockId, args: Values) {
        self.arrivals[target.index()].push(Arrival { path, heap: self.heap.clone(), args });
    }

    fn escaping(&mut self, old: Value, how: &'static str) -> Value {
        let value = self.value(old);
        self.materialize(value, how)
    }

    fn copy_terminator(&mut self, terminator: &Terminator) -> Ended {
        let copy = match *terminator {
            Terminator::Jump(target, ref args) => {
                let mut args = args.iter().map(|&arg| self.value(arg)).collect();
                let Some(header) = self.headers[target.index()] else {
                    let path = self.out.suspend();
                    self.send(path, target, args);
                    return Ended;
                };
                self.repeat_loop(target, &mut args);
                Terminator::Jump(header, args)
            }
            Terminator::Branch(Condition { test, left, right }, targets) => {
                let mut operands = [left, right].map(|old| self.value(old));
                self.prepare_comparison(&mut operands);
                for (path, target) in self.out.branch(Condition::of(test, &operands), 0.5).into_iter().zip(targets) {
                    path.into_iter().for_each(|path| self.send(path, target, Values::new()));
                }
                return Ended;
            }
            Terminator::Switch { key, ref cases, default } => {
                let (key, mut blocks) = (self.value(key), rustc_hash::FxHashMap::default());
                if let Some(known) = self.out.graph.integer(key) {
                    let case = cases.iter().find(|case| i64::from(case.0) == known);
                    return self.copy_terminator(&Terminator::Jump(case.map_or(default, |case| case.1), Values::new()));
                }
                let mut block_for = |target| *blocks.entry(target).or_insert_with(|| self.successor(target));
                let cases = cases.iter().map(|&(case, target)| (case, block_for(target))).collect();
                Terminator::Switch { key, cases, default: block_for(default) }
            }
            Terminator::Try { normal, handler } => {
                Terminator::Try { normal: self.successor(normal), handler: self.successor(handler) }
            }
            Terminator::Return(value) => Terminator::Return(value.map(|value| self.escaping(value, "returned"))),
            Terminator::Throw(value) => Terminator::Throw(self.escaping(value, "thrown")),
            Terminator::Deoptimize(failure, state) => Terminator::Deoptimize(failure, self.state(state)),
            Terminator::Unreachable => Terminator::Unreachable,
        };
        self.out.end(copy)
    }

    fn successor(&mut self, target: BlockId) -> BlockId {
        let path = self.out.successor(1.0);
        let block = path.block;
        self.send(path, target, Values::new());
        block
    }
}
