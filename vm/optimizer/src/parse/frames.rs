//! The interpreter's frames as the parser tracks them, and the frame states that record them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use merapi_classfile::{Code, Kind};
use rustc_hash::FxHashMap;

use super::Parser;
use super::shape::{Place, Shape};
use crate::emit::Path;
use crate::ir::*;
use crate::vm::{MethodId, MethodInfo, Site};

/// From where the interpreter could run again to get here, no side effect having come between.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    Impossible,
    /// From the current instruction of the scope at this depth.
    From(usize),
    /// From a state that was made in the scope at this depth.
    State(StateId, usize),
}

/// A path that waits to be continued, with the values that it carries.
pub(super) struct Waiting<Row> {
    pub path: Path,
    pub replay: Replay,
    pub row: Row,
}

/// A path that leaves an instruction or method with a result, an exception, or `NONE`.
pub(super) type Outcome = Waiting<[Value; 1]>;

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub place: Place,
    pub bci: u32,
    pub next_bci: u32,
    /// The first free slot, now and when the instruction began. Popping leaves the slots as they were.
    pub top: usize,
    pub first_top: usize,
    /// The state at the instruction's start, once one is made.
    pub state: Option<StateId>,
}

pub(super) struct OpenLoop {
    pub header: BlockId,
    /// The slot of each of the header's parameters.
    pub slots: Vec<usize>,
}

/// One activation of a method.
pub(super) struct Scope<'a> {
    pub method: MethodId,
    pub info: MethodInfo<'a>,
    pub code: Code<'a>,
    pub shape: Rc<Shape<'a>>,
    /// The locals, then room for the operand stack.
    pub slots: Vec<Value>,
    pub at: Position,
    pub lock: Value,
    /// The caller's state at the call, once one is made.
    pub outer: Option<StateId>,
    pub caller_catches: bool,
    /// How many calls deep it is, without counting adapters.
    pub level: u32,
    pub entry_block: BlockId,
    pub arrivals: FxHashMap<Place, Vec<Waiting<Vec<Value>>>>,
    /// The places that have arrivals, by rank.
    pub queue: BinaryHeap<Reverse<(u32, Place)>>,
    pub open_loops: FxHashMap<Place, OpenLoop>,
    pub returns: Vec<Outcome>,
    pub throws: Vec<Outcome>,
}

impl<'a> Scope<'a> {
    pub fn new(method: MethodId, info: MethodInfo<'a>, code: Code<'a>, shape: Rc<Shape<'a>>) -> Self {
        let top = usize::from(code.max_locals());
        Self {
            method,
            info,
            code,
            slots: vec![Value::NONE; top + usize::from(code.max_stack())],
            at: Position { place: shape.entry, top, first_top: top, ..Position::default() },
            shape,
            lock: Value::NONE,
            outer: None,
            caller_catches: false,
            level: 0,
            entry_block: BlockId(0),
            arrivals: FxHashMap::default(),
            queue: BinaryHeap::new(),
            open_loops: FxHashMap::default(),
            returns: Vec::new(),
            throws: Vec::new(),
        }
    }

    /// Whether an exception at the current instruction concerns this frame or a caller's.
    pub fn catches(&self) -> bool {
        self.caller_catches
            || self.lock != Value::NONE
            || self.code.handlers().any(|handler| handler.covers(self.at.bci))
    }

    /// The slots below `top`, without the locals that are dead at `bci`.
    pub fn live_slots(&self, bci: u32, top: usize) -> Vec<Value> {
        let mut slots = self.slots[..top].to_vec();
        self.shape.with_live_locals(bci, |live| {
            let locals = slots[..self.code.max_locals().into()].iter_mut().enumerate();
            locals.filter(|&(local, _)| !live.contains(local)).for_each(|(_, slot)| *slot = Value::NONE);
        });
        slots
    }
}

impl<'a> Parser<'a> {
    pub(super) fn push(&mut self, value: Value) {
        let Scope { slots, at, .. } = &mut self.scope;
        slots[at.top] = value;
        at.top += 1;
        if self.out.ty(value).is_wide() {
            slots[at.top] = Value::NONE;
            at.top += 1;
        }
    }

    pub(super) fn pop(&mut self, kind: Kind) -> Value {
        self.scope.at.top -= usize::from(kind.slots());
        self.scope.slots[self.scope.at.top]
    }

    /// Starts an instruction, or something that the interpreter does just before one.
    pub(super) fn move_to(&mut self, bci: u32) {
        let (at, depth) = (&mut self.scope.at, self.callers.len());
        (at.bci, at.first_top, at.state) = (bci, at.top, None);
        match self.replay {
            Replay::From(outer) if outer < depth => {}
            Replay::State(_, made_in) if made_in <= depth => {}
            _ => self.replay = Replay::From(depth),
        }
    }

    fn scope_at(&mut self, depth: usize) -> &mut Scope<'a> {
        self.callers.get_mut(depth).unwrap_or(&mut self.scope)
    }

    fn make_state(&mut self, depth: usize, resume: Resume) -> StateId {
        if depth > 0 && self.scope_at(depth).outer.is_none() {
            self.scope_at(depth).outer = Some(self.make_state(depth - 1, Resume::After));
        }
        let scope = self.scope_at(depth);
        let state = FrameState {
            site: Site { method: scope.method, bci: scope.at.bci },
            resume,
            outer: scope.outer,
            catches: scope.catches(),
            local_count: scope.code.max_locals(),
            slots: scope.live_slots(scope.at.bci, if resume == Resume::At { scope.at.first_top } else { scope.at.top }),
            lock: scope.lock,
            objects: Vec::new(),
        };
        self.out.graph.add_state(state)
    }

    fn make_innermost_state(&mut self, depth: usize, resume: Resume) -> StateId {
        let state = self.make_state(depth, resume);
        self.describe_chains(state);
        state
    }

    fn state_at(&mut self, depth: usize) -> StateId {
        let state = self.scope_at(depth).at.state.unwrap_or_else(|| self.make_innermost_state(depth, Resume::At));
        self.scope_at(depth).at.state = Some(state);
        self.replay = Replay::State(state, depth);
        state
    }

    /// The state at the start of the current instruction, which has had no side effect yet.
    pub(super) fn state_here(&mut self) -> StateId {
        self.state_at(self.callers.len())
    }

    /// The state for an instruction that has popped its operands and is having its effect.
    pub(super) fn state_after(&mut self) -> StateId {
        self.replay = Replay::Impossible;
        self.make_innermost_state(self.callers.len(), Resume::After)
    }

    /// A state for a guard, shared with others if possible.
    pub(super) fn replay_state(&mut self) -> StateId {
        match self.replay {
            Replay::State(state, _) => state,
            Replay::From(depth) => self.state_at(depth),
            Replay::Impossible => unreachable!("a guard follows its instruction's side effect"),
        }
    }

    /// Marks a point at which escape analysis may need to allocate.
    pub(super) fn checkpoint(&mut self) {
        if self.wants_checkpoints && self.replay != Replay::Impossible {
            let state = self.replay_state();
            self.out.append(Op::Checkpoint, Type::Void, &[], Some(state));
        }
    }

    pub(super) fn poll(&mut self) {
        let state = self.state_here();
        self.out.append(Op::Poll, Type::Void, &[], Some(state));
    }

    /// Sets the current path aside.
    pub(super) fn wait<Row>(&mut self, row: Row) -> Waiting<Row> {
        Waiting { path: self.out.suspend(), replay: self.replay, row }
    }

    /// Continues on all the paths at once.
    pub(super) fn join<Row: AsMut<[Value]>>(&mut self, paths: Vec<Waiting<Row>>) -> crate::emit::Flow<Row> {
        let agreed =
            paths.first().map(|first| first.replay).filter(|&first| paths.iter().all(|each| each.replay == first));
        self.replay = agreed.unwrap_or(Replay::Impossible);
        self.out.merge(paths.into_iter().map(|waiting| (waiting.path, waiting.row)).collect())
    }
}
