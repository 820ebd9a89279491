//! Tracks whether each live value is in a register, in its home, or in both, and moves it when it must be.
//!
//! A value is stored when a frame state or a call first needs it, and loaded when an instruction next does. No
//! reference stays in a register across a safepoint.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_codegen::packed_option::PackedOption;
use merapi_layout::call::RuntimeCall;
use merapi_optimizer::ir::{Constant, Node, StateId, Type, Value};
use smallvec::SmallVec;

use super::calls::SCRATCH;
use super::{Lowering, Mark, TRUSTED, machine_type};
use crate::tables::StopKind;
use crate::{Referent, Symbol};

/// With more values than this to store, a slow path leaves that to the main path, where later stops share the work.
const SLOW_PATH_STORES: usize = 5;
/// No more references than this stay in registers across a slow path, where each costs a load and a parameter.
const MOST_KEPT: usize = 12;

/// Where a live value is: in at least one of the two.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub register: PackedOption<clif::Value>,
    pub is_stored: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub held: Held,
    /// These two are positions in the current block, and past its end if its successors need the value.
    last_use: u32,
    last_register_use: u32,
}

/// The rarely taken part of an instruction: a runtime call that keeps all registers.
pub(super) struct SlowPath {
    pub block: clif::Block,
    /// Where the fast and the slow path meet.
    join: clif::Block,
    /// The references that stay in registers, which the slow path loads again.
    kept: SmallVec<Value, 8>,
}

impl Lowering<'_, '_> {
    pub(super) fn find_last_uses(&mut self) {
        let (graph, flow, places) = (self.graph, self.flow, &mut self.places);
        flow.for_each_use(graph, self.block, |value, position| {
            let place = &mut places[value.index()];
            place.last_use = position;
            if position % 2 == 0 {
                place.last_register_use = position;
            }
        });
        let past_end = flow.blocks[self.block.index()].end + 1;
        for successor in graph[self.block].terminator.successors() {
            for live in &flow.blocks[successor.index()].live_in {
                places[live.value.index()].last_use = past_end;
            }
        }
        flow.wanted_after(graph, self.block).for_each(|value| places[value.index()].last_register_use = past_end);
    }

    pub(super) fn define(&mut self, value: Value, register: clif::Value) {
        self.activate(value, Held { register: register.into(), is_stored: false });
    }

    pub(super) fn activate(&mut self, value: Value, held: Held) {
        self.places[value.index()].held = held;
        self.active.push(value);
    }

    /// The value, in a register. Call this only on an instruction's main path, which dominates what follows.
    pub(super) fn get(&mut self, value: Value) -> clif::Value {
        if let Some(constant) = self.graph.constant(value) {
            return self.constant(constant);
        }
        let register = self.register_from(value, self.places[value.index()].held);
        self.places[value.index()].held.register = register.into();
        register
    }

    pub(super) fn get_all(&mut self, values: &[Value]) -> SmallVec<clif::Value, 8> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Like [`Self::get`], but it remembers nothing, so it serves on any path.
    pub(super) fn peek(&mut self, value: Value) -> clif::Value {
        match self.graph.constant(value) {
            Some(constant) => self.constant(constant),
            None => self.register_from(value, self.places[value.index()].held),
        }
    }

    pub(super) fn constant(&mut self, constant: Constant) -> clif::Value {
        match constant {
            Constant::Int(int) => self.int(int as u32),
            Constant::Long(long) => self.word(long),
            Constant::Float(bits) => self.ins().f32const(Ieee32::with_bits(bits)),
            Constant::Double(bits) => self.ins().f64const(Ieee64::with_bits(bits)),
            Constant::Null => self.word(0),
            Constant::Class(class) => {
                let address = self.out.recorder.refer_to(Referent::Class(class));
                self.int(address)
            }
            Constant::Object(object) => {
                // Linking turns this into a load. Cranelift leaves it where it is.
                let slot = Symbol::RootSlot(self.out.recorder.refer_to(Referent::Object(object)));
                let slot = self.function(slot, &[], Type::Void);
                self.ins().func_addr(types::I64, slot)
            }
        }
    }

    pub(super) fn address_of(&mut self, referent: Referent) -> clif::Value {
        let address = self.out.recorder.refer_to(referent);
        self.word(address.into())
    }

    pub(super) fn register_from(&mut self, value: Value, held: Held) -> clif::Value {
        held.register.expand().unwrap_or_else(|| {
            debug_assert!(held.is_stored, "{value:?} is nowhere");
            self.load_home(value)
        })
    }

    fn home_address(&mut self, value: Value) -> clif::Value {
        let (homes, home) = (self.out.homes, self.out.recorder.home(self.flow, value));
        self.ins().stack_addr(types::I64, homes, 8 * i32::from(home.0))
    }

    fn load_home(&mut self, value: Value) -> clif::Value {
        let (address, ty) = (self.home_address(value), machine_type(self.graph[value].ty));
        // Cranelift would fold a plain load into its user, and then spend an instruction on the address.
        if ty.is_int() {
            self.ins().atomic_load(ty, TRUSTED, address)
        } else {
            self.ins().load(ty, TRUSTED, address, 0)
        }
    }

    /// Makes sure that the value is in its home on this path, and remembers nothing.
    pub(super) fn store_from(&mut self, value: Value, held: Held) {
        if !held.is_stored {
            let (address, register) = (self.home_address(value), self.register_from(value, held));
            self.ins().store(TRUSTED, register, address, 0);
        }
    }

    fn store_on_this_path(&mut self, value: Value) {
        self.store_from(value, self.places[value.index()].held);
    }

    fn store(&mut self, value: Value) {
        self.store_on_this_path(value);
        self.places[value.index()].held.is_stored = true;
    }

    fn is_stored(&self, value: Value) -> bool {
        self.places[value.index()].held.is_stored
    }

    pub(super) fn is_state_stored(&self, state: StateId) -> bool {
        self.flow.values_of(state).iter().all(|&value| self.is_stored(value))
    }

    pub(super) fn store_state(&mut self, state: StateId) {
        self.flow.values_of(state).iter().for_each(|&value| self.store(value));
    }

    pub(super) fn store_state_on_this_path(&mut self, state: StateId) {
        self.flow.values_of(state).iter().for_each(|&value| self.store_on_this_path(value));
    }

    pub(super) fn in_tight_loop(&self) -> bool {
        self.flow.blocks[self.block.index()].in_tight_loop && !self.graph[self.block].is_cold
    }

    /// Forgets the values that neither the current instruction's frame state nor anything later needs.
    fn drop_dead_values(&mut self) {
        self.active.retain(|value| self.places[value.index()].last_use > self.position);
    }

    fn active_references(&self) -> SmallVec<Value, 16> {
        self.active.iter().copied().filter(|&value| self.graph[value].ty == Type::Reference).collect()
    }

    /// Describes the frame at a call, once every live reference is in its home.
    pub(super) fn record_stop(&mut self, kind: StopKind, state: StateId) -> u32 {
        let references = self.active_references();
        let recorder = &mut self.out.recorder;
        let roots: SmallVec<u16, 16> = references.iter().map(|&value| recorder.home(self.flow, value).0).collect();
        recorder.stop(self.graph, self.flow, kind, state, &roots)
    }

    /// Stores all that outlives a call. Its arguments can still be read until [`Self::forget_registers`].
    pub(super) fn store_live_values(&mut self) {
        self.drop_dead_values();
        (0..self.active.len()).for_each(|index| self.store(self.active[index]));
    }

    pub(super) fn forget_registers(&mut self) {
        self.active.iter().for_each(|value| self.places[value.index()].held.register = None.into());
    }

    /// Starts an instruction that may call the runtime. Read its arguments first.
    pub(super) fn slow_path(&mut self) -> SlowPath {
        self.drop_dead_values();
        let mut kept = SmallVec::<Value, 8>::new();
        for value in self.active_references() {
            let Place { held, last_register_use, .. } = self.places[value.index()];
            if held.register.is_some() && (!held.is_stored || last_register_use > self.position) {
                kept.push(value);
            }
        }
        if kept.len() > MOST_KEPT {
            kept.drain(..kept.len() - MOST_KEPT).for_each(|value| self.store(value));
        }
        SlowPath { block: self.new_cold_block(), join: self.new_block(), kept }
    }

    /// Like [`Self::slow_path`], for instructions of which a method may hold many.
    pub(super) fn compact_slow_path(&mut self) -> SlowPath {
        self.drop_dead_values();
        let unstored = self.active.iter().filter(|&&value| !self.is_stored(value)).count();
        if unstored > SLOW_PATH_STORES && !self.in_tight_loop() {
            self.store_live_values();
        }
        self.slow_path()
    }

    /// Ends the fast path, which has made `result`, and emits the slow one. `arguments` runs in the slow path.
    pub(super) fn join_slow_path(
        &mut self,
        path: SlowPath,
        node: &Node,
        call: RuntimeCall,
        arguments: impl FnOnce(&mut Self) -> SmallVec<clif::Value, 8>,
        result: Option<clif::Value>,
    ) -> Option<clif::Value> {
        let mut passed: SmallVec<_, 8> = path.kept.iter().map(|&value| self.peek(value)).chain(result).collect();
        self.jump(path.join, &passed);

        self.cursor.goto_bottom(path.block);
        let state = Self::state_of(node);
        self.store_state_on_this_path(state);
        for &value in &path.kept {
            if !self.flow.values_of(state).contains(&value) {
                self.store_on_this_path(value);
            }
        }
        let arguments = arguments(self);
        let instruction = self.call_preserving(Symbol::Preserving(call), &arguments);
        let kind = match result {
            Some(_) => StopKind::Allocation,
            None => StopKind::Call { result: Type::Void, is_speculative: false, handler: None },
        };
        let stop = self.record_stop(kind, state);
        self.mark(&[instruction], Mark::Call(stop));
        passed = path.kept.iter().map(|&value| self.load_home(value)).collect();
        passed.extend(result.map(|_| self.load_thread(SCRATCH)));
        self.jump(path.join, &passed);

        self.cursor.goto_bottom(path.join);
        for value in self.active_references() {
            self.places[value.index()].held.register = None.into();
        }
        for value in path.kept {
            self.places[value.index()].held.register = self.add_parameter(path.join, types::I64).into();
        }
        result.map(|_| self.add_parameter(path.join, types::I64))
    }

    pub(super) fn state_of(node: &Node) -> StateId {
        node.state.expect("the optimiser gives guards and safepoints a frame state")
    }
}
