//! Builds Cranelift's form of a method in one pass over its blocks.

mod arguments;
mod arithmetic;
mod calls;
mod control;
mod memory;
mod objects;
mod places;
mod vectors;

use std::mem::offset_of;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::CallConv;
use merapi_layout::thread::ThreadHead;
use merapi_optimizer::ir::{BlockId, Graph, Op, Terminator, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::control::BlockState;
use self::places::Place;
use crate::flow::Flow;
use crate::record::Recorder;
use crate::tables::StopKind;
use crate::{Environment, Symbol};

/// Each takes a register.
const CONSTANT_BASES: usize = 3;
/// No access by compiled code can fault.
const TRUSTED: MemFlagsData = MemFlagsData::new().with_notrap();

/// What a source location in Cranelift's form stands for. Location `n` is mark `n`.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// A call that returns to this stop.
    Call(u32),
    /// The same, for a call of a [`Symbol::EntryOf`], with a breakpoint before it that makes room for an indirect one.
    CallThroughEntry(u32),
    /// A conditional trap, to be redirected to this stop.
    Guard(u32),
    Return,
}

/// What linking needs beside Cranelift's code.
pub(crate) struct Lowered<'a> {
    pub recorder: Recorder<'a>,
    pub marks: Vec<Mark>,
    /// By the index of Cranelift's name for each.
    pub symbols: Vec<Symbol>,
    pub homes: clif::StackSlot,
    /// Whether the method can be part of a recursion.
    pub calls_java: bool,
}

struct Lowering<'a, 'e> {
    graph: &'a Graph,
    flow: &'a Flow,
    environment: &'a dyn Environment,
    cursor: FuncCursor<'a>,
    out: Lowered<'e>,
    /// The lowest slot, which keeps the bottom of the frame free for a call's arguments.
    outgoing: clif::StackSlot,
    blocks: Vec<BlockState>,
    block: BlockId,
    /// The position of the instruction being lowered.
    position: u32,
    /// By value. Only the entries of `active` values mean anything.
    places: Vec<Place>,
    /// What was live at the start of the block or has been defined since, less some that have died.
    active: Vec<Value>,
    signatures: FxHashMap<(CallConv, SmallVec<clif::Type, 8>, Type), clif::SigRef>,
    functions: FxHashMap<(Symbol, clif::SigRef), clif::FuncRef>,
    /// The stops of conditional traps, by frame state and blame.
    exits: FxHashMap<(u32, StopKind), u32>,
    /// The block's last `int` that was widened for an address, and the result.
    last_index: Option<(clif::Value, clif::Value)>,
    /// The first constant objects that the block has accessed since they could last have moved.
    constant_bases: SmallVec<(Value, clif::Value), CONSTANT_BASES>,
}

pub(crate) fn lower<'e>(graph: &Graph, function: &mut clif::Function, environment: &'e dyn Environment) -> Lowered<'e> {
    let flow = Flow::new(graph);
    let result = graph.order.iter().find_map(|&id| match graph[id].terminator {
        Terminator::Return(value) => value,
        _ => None,
    });
    function.signature.call_conv = CallConv::Winch;
    function.signature.returns.extend(result.map(|value| AbiParam::new(machine_type(graph[value].ty))));
    let [outgoing, homes] =
        [(); 2].map(|()| function.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 3)));

    let mut lowering = Lowering {
        graph,
        flow: &flow,
        environment,
        cursor: FuncCursor::new(function),
        out: Lowered {
            recorder: Recorder::new(graph, environment),
            marks: Vec::new(),
            symbols: Vec::new(),
            homes,
            calls_java: false,
        },
        outgoing,
        blocks: std::iter::repeat_with(BlockState::default).take(graph.blocks.len()).collect(),
        block: graph.entry(),
        position: 0,
        places: vec![Place::default(); graph.nodes.len()],
        active: Vec::new(),
        signatures: FxHashMap::default(),
        functions: FxHashMap::default(),
        exits: FxHashMap::default(),
        last_index: None,
        constant_bases: SmallVec::new(),
    };
    for &id in &graph.order {
        lowering.enter_block(id);
        for &value in &graph[id].nodes {
            lowering.position += 2;
            if let Some(result) = lowering.instruction(value) {
                lowering.define(value, result);
            }
            if graph[value].state.is_some() && !matches!(graph[value].op, Op::Guard(..)) {
                lowering.constant_bases.clear();
            }
        }
        lowering.position += 2;
        lowering.terminator();
    }
    let lowered = lowering.out;
    function.sized_stack_slots[homes].size = 8 * lowered.recorder.home_count() as u32;
    lowered
}

fn machine_type(ty: Type) -> clif::Type {
    match ty {
        Type::Void => types::INVALID,
        Type::Int => types::I32,
        Type::Long | Type::Reference => types::I64,
        Type::Float => types::F32,
        Type::Double => types::F64,
    }
}

impl Lowering<'_, '_> {
    fn instruction(&mut self, value: Value) -> Option<clif::Value> {
        let node = &self.graph[value];
        let args = &node.args[..];
        match node.op {
            Op::Binary(operator) => return Some(self.binary(operator, node)),
            Op::Unary(operator) => return Some(self.unary(operator, node)),
            Op::FusedMultiplyAdd => {
                let operands = self.get_all(args);
                return Some(self.ins().fma(operands[0], operands[1], operands[2]));
            }
            Op::Test(test) => {
                let passes = self.test(test, args[0], args[1]);
                return Some(self.ins().uextend(types::I32, passes));
            }
            Op::Select(test) => {
                let (yes, no) = (self.get(args[2]), self.get(args[3]));
                let passes = self.test(test, args[0], args[1]);
                return Some(self.ins().select(passes, yes, no));
            }
            Op::OsrSlot(index) => {
                // A `long` or `double` is in the second of its two slots.
                let (buffer, index) = (self.get(args[0]), index + u32::from(node.ty.is_wide()));
                return Some(self.ins().load(machine_type(node.ty), TRUSTED, buffer, 8 * index as i32));
            }
            Op::Load(access) => return Some(self.load(access, args)),
            Op::Atomic(operator, access) => return Some(self.atomic(operator, access, args)),
            Op::ClassOf => {
                let object = self.get(args[0]);
                return Some(self.class_of(object));
            }
            Op::MirrorOf => return Some(self.mirror_of(args[0])),
            Op::CurrentThread => return Some(self.load_thread(offset_of!(ThreadHead, current_object))),
            Op::ReadThread(offset) => {
                let thread = self.thread();
                return Some(self.ins().load(machine_type(node.ty), TRUSTED, thread, i32::from(offset)));
            }
            Op::WriteThread(offset) => {
                let value = self.get(args[0]);
                self.store_thread(offset.into(), value);
            }
            Op::CaughtException => {
                let exception = self.load_thread(offset_of!(ThreadHead, exception));
                let null = self.word(0);
                self.store_thread(offset_of!(ThreadHead, exception), null);
                return Some(exception);
            }
            Op::New { class, size } => return Some(self.new_instance(node, class, size)),
            Op::NewArray(element) => return Some(self.new_array(node, element)),
            Op::NewMultiArray => return self.new_multi_array(value),
            Op::Call(callee) => return self.call(value, callee),
            Op::Helper(helper) => return self.call_helper(node, helper),
            Op::Guard(test, failure) => self.guard(node, test, failure),
            Op::Store(access) => self.store_with_barrier(access, args),
            Op::StoreWithoutBarrier(access) => _ = self.store_without_barrier(access, args),
            Op::Fence => self.fence(),
            Op::Kernel { index, .. } => return self.call_kernel(node, index),
            Op::InitializeClass(class) => self.initialize_class(node, class),
            Op::MonitorEnter => self.lock(node),
            Op::MonitorExit => self.unlock(node),
            Op::Poll => self.poll(node),
            Op::CompilerFence
            | Op::KeepAlive
            | Op::Box(..)
            | Op::Checkpoint
            | Op::Constant(_)
            | Op::Parameter
            | Op::Virtual => {}
        }
        None
    }

    fn ins(&mut self) -> impl InstBuilder<'_> {
        self.cursor.ins()
    }

    fn word(&mut self, value: i64) -> clif::Value {
        self.ins().iconst(types::I64, value)
    }

    fn int(&mut self, value: u32) -> clif::Value {
        self.ins().iconst(types::I32, i64::from(value))
    }

    fn thread(&mut self) -> clif::Value {
        self.ins().get_pinned_reg(types::I64)
    }

    /// Each reading of the thread register costs a move, so several accesses in a row share one.
    fn load_field(&mut self, thread: clif::Value, offset: usize) -> clif::Value {
        self.ins().load(types::I64, TRUSTED, thread, offset as i32)
    }

    fn load_thread(&mut self, offset: usize) -> clif::Value {
        let thread = self.thread();
        self.load_field(thread, offset)
    }

    fn store_thread(&mut self, offset: usize, value: clif::Value) {
        let thread = self.thread();
        self.ins().store(TRUSTED, value, thread, offset as i32);
    }

    fn type_of(&self, value: clif::Value) -> clif::Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// Zero-extends an `int`, and leaves a word as it is.
    fn widen(&mut self, value: clif::Value) -> clif::Value {
        if self.type_of(value) == types::I64 { value } else { self.ins().uextend(types::I64, value) }
    }

    /// A block that is as cold as the one being lowered.
    fn new_block(&mut self) -> clif::Block {
        self.block_with_coldness(self.graph[self.block].is_cold)
    }

    fn new_cold_block(&mut self) -> clif::Block {
        self.block_with_coldness(true)
    }

    fn block_with_coldness(&mut self, is_cold: bool) -> clif::Block {
        let function = &mut *self.cursor.func;
        let block = function.dfg.make_block();
        let is_entry = function.layout.entry_block().is_none();
        function.layout.append_block(block);
        if is_cold && !is_entry {
            function.layout.set_cold(block);
        }
        block
    }

    /// Goes on in a new block if the condition holds. Cranelift numbers the second target of a branch first, so the
    /// other block's live ranges stay short.
    fn continue_if(&mut self, condition: clif::Value, otherwise: clif::Block) {
        let next = self.new_block();
        self.ins().brif(condition, next, &[], otherwise, &[]);
        self.cursor.goto_bottom(next);
    }

    fn jump(&mut self, target: clif::Block, arguments: &[clif::Value]) {
        let arguments: SmallVec<clif::BlockArg, 8> = arguments.iter().map(|&value| value.into()).collect();
        self.ins().jump(target, &arguments);
    }

    fn add_parameter(&mut self, block: clif::Block, ty: clif::Type) -> clif::Value {
        self.cursor.func.dfg.append_block_param(block, ty)
    }

    fn mark(&mut self, instructions: &[clif::Inst], mark: Mark) {
        let location = clif::SourceLoc::new(self.out.marks.len() as u32);
        instructions.iter().for_each(|&instruction| self.cursor.func.set_srcloc(instruction, location));
        self.out.marks.push(mark);
    }
}
