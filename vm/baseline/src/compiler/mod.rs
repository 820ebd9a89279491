//! The baseline compiler (levels 2 and 3): one pass of the templates over a method, with its operands known.

mod blocks;
mod code;
mod facts;
pub mod saved;
mod switch;
mod trivial;

use std::sync::atomic::AtomicU32;

use blocks::Blocks;
pub use code::CompiledCode;
use code::{ENTERING, Entry, Site};
use facts::{Fact, Facts};
use merapi_classfile::{BinaryOp, Constant, Instruction, Kind, Literal};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::meta::Meta;
use merapi_layout::thread::UNCHECKED_FRAME_SIZE;
use merapi_runtime::code_cache::CodeBlob;
use merapi_runtime::{BodyRef, ClassRef, MethodRef, Thread, debugging};
use parking_lot::Mutex;

use crate::assembler::Size::{U8, U32, Word};
use crate::assembler::{Assembler, Label, Mem, Operand, Reg};
use crate::body_data::BodyData;
use crate::convention::store_arguments;
use crate::interpreter::Members;
use crate::profile::{Profile, TYPE_RECORD, TypeRecord};
use crate::stubs::stubs;
use crate::target::{Masm, OPERANDS, SCRATCH, SECOND_SCRATCH, SP};
use crate::templates::stack::OperandStack;
use crate::templates::{self, Comparison, Generator, Tier};
use crate::{Level, frame, symbols};

/// The last compilation's buffer, which is large enough for most and already in the processor's cache.
static SPARE_BUFFER: Mutex<Option<Masm>> = Mutex::new(None);

struct Compiling<'t> {
    thread: &'t Thread,
    body: BodyRef,
    profile: Option<Meta<Profile>>,
    blocks: Blocks,
    /// None in the prologue.
    bci: Option<u32>,
    instruction: Instruction<'static>,
    members: Members,
    /// For each section. Until the code is finished, each offset here is a label's number.
    sites: [Vec<Site>; 2],
    entries: Vec<Entry>,
    facts: Facts<'t>,
}

/// Finished code that has no address yet.
struct Assembled<'t> {
    asm: Masm,
    sites: Vec<Site>,
    entries: Vec<Entry>,
    facts: Facts<'t>,
}

impl Assembled<'_> {
    fn install(mut self, body: BodyRef, level: Level) -> Option<&'static CodeBlob> {
        let (sites, entries) = (bytemuck::cast_slice(&self.sites), bytemuck::cast_slice(&self.entries));
        let write = |code: &mut [u8], address| self.asm.finish(code, address);
        // SAFETY: the code and the tables are one compilation's.
        let blob = unsafe { CompiledCode::install(body, level, self.asm.size(), write, sites, entries) };
        self.asm.clear();
        *SPARE_BUFFER.lock() = Some(self.asm);
        blob
    }
}

/// Compiles a body at level 2 or 3, unless the code cache is full. The code starts the blob, and is not yet any
/// method's entry. Only the first redefinition of any class can outdate it.
pub fn compile(thread: &Thread, body: BodyRef, level: Level) -> Option<&'static CodeBlob> {
    assemble(thread, body, level, Facts::Ignoring).install(body, level)
}

/// Threads contend for counters, so a method that stays at this level for good does without them.
fn can_rise(body: BodyRef) -> bool {
    !body.method().needs_template_frame()
}

fn assemble<'t>(thread: &'t Thread, body: BodyRef, level: Level, facts: Facts<'t>) -> Assembled<'t> {
    let mut asm = SPARE_BUFFER.lock().take().unwrap_or_else(|| Masm::with_capacity(8 << 10));
    let tier = Compiling {
        thread,
        body,
        profile: (level == Level::Profiled && can_rise(body)).then(|| Profile::ensure(body)),
        blocks: Blocks::find(body, &mut asm),
        bci: None,
        instruction: Instruction::Nop,
        members: BodyData::members(body),
        sites: [2, 4].map(|bytes_per_site| Vec::with_capacity(2 + body.bytecode().len() / bytes_per_site)),
        entries: Vec::new(),
        facts,
    };
    let stack = OperandStack::new(frame::local(body.head.max_locals.into()));
    let mut g = Generator { asm, stack, stubs: stubs(), tier };
    g.prologue();
    g.handler_entries();
    g.stack.reset(0, g.tier.blocks.never_null);
    g.run_from(0, true);
    while let Some(bci) = g.tier.blocks.next_pending() {
        g.run_from(bci, false);
    }

    let Compiling { sites: [mut sites, cold_sites], mut entries, facts, .. } = g.tier;
    sites.extend(cold_sites);
    let offsets =
        sites.iter_mut().map(|site| &mut site.offset).chain(entries.iter_mut().map(|entry| &mut entry.offset));
    offsets.for_each(|offset| *offset = g.asm.offset_of(Label(*offset)));
    Assembled { asm: g.asm, sites, entries, facts }
}

impl Generator<Compiling<'_>> {
    fn bci(&self) -> u32 {
        self.tier.bci.expect("the prologue is over")
    }

    /// Whether the code may take for granted something that is true now.
    #[inline]
    fn may_rely_on(&mut self, fact: impl FnOnce() -> Fact) -> bool {
        let bci = self.bci();
        self.tier.facts.allow(bci, fact)
    }

    fn add_entry(&mut self, bci: u16, is_handler: bool) {
        let offset = self.asm.here().0;
        self.tier.entries.push(Entry { offset, bci, is_handler: is_handler.into() });
    }

    fn add_site(&mut self, depth: usize) {
        let bci = self.tier.bci.map_or(ENTERING, |bci| bci as u16);
        let offset = self.asm.here().0;
        self.tier.sites[self.asm.section() as usize].push(Site { offset, bci, depth: depth as u16 });
    }

    fn count(&mut self, counter: Option<&AtomicU32>) {
        if let Some(counter) = counter {
            self.asm.add_to_memory(U32, symbols::metadata_word(counter), 1);
        }
    }

    /// The current instruction's counters; none at level 2.
    fn counters(&self) -> &'static [AtomicU32] {
        self.tier.profile.map_or(&[], |profile| profile.counters_at(self.bci()))
    }

    fn type_record(&self) -> Option<&'static TypeRecord> {
        self.tier.profile?.record_at(self.bci())
    }

    fn point_to_type_record(&mut self) {
        let record = self.type_record().expect("the instruction has a type record");
        self.asm.load_address(TYPE_RECORD, symbols::metadata_word(record));
    }

    fn prologue(&mut self) {
        let (body, method) = (self.tier.body, self.tier.body.method());
        let size = frame::size_of(body);
        let first_part = if size as usize > UNCHECKED_FRAME_SIZE {
            frame::size_for(method.head.argument_slots.into())
        } else {
            size
        };
        self.asm.enter_frame(first_part);
        store_arguments(&mut self.asm, method.argument_kinds(), frame::local);
        if method.access().is_synchronized() {
            self.asm.store(Word, frame::LOCK, 0);
        }
        if first_part != size {
            self.call_runtime(self.stubs.check_large_frame, &[], None);
            self.asm.binary(BinaryOp::Sub, Word, SP, size - first_part);
        }
        if method.access().is_synchronized() {
            self.lock_method(method.is_static().then_some(&|_| symbols::metadata(method.class())));
        }
        self.poll_and_count(can_rise(body).then(|| symbols::metadata_word(&body.head.invocation_countdown)));
        self.add_entry(ENTERING, false);
    }

    fn handler_entries(&mut self) {
        for handler in self.tier.body.code().handlers() {
            if self.tier.blocks.at(handler.target).is_some_and(|block| block.depth.is_some()) {
                continue;
            }
            let block = self.tier.blocks.arrive(handler.target, 1, 0).label;
            self.cold(|g| {
                g.add_entry(handler.target as u16, true);
                if let Some(entered) = g.tier.profile.and_then(|profile| profile.handler_flag(handler.target)) {
                    g.asm.store(U8, symbols::metadata_word(entered), 1);
                }
                g.asm.jump(block);
            });
        }
    }

    /// Flushes the stack for a jump to `target`.
    fn edge_to(&mut self, target: u32) -> &mut blocks::Block {
        self.flush();
        self.tier.blocks.arrive(target, self.stack.depth(), self.stack.non_null_locals)
    }

    /// Compiles until control leaves or meets code that is compiled already.
    fn run_from(&mut self, mut bci: u32, mut falls_in: bool) {
        let bytecode = self.tier.body.bytecode();
        loop {
            self.tier.bci = Some(bci);
            if self.tier.blocks.at(bci).is_some() && !self.start_block(bci, falls_in) {
                return;
            }
            let (instruction, next) = Instruction::decode(bytecode, bci);
            self.tier.instruction = instruction;
            self.watch_instruction(instruction);
            self.compile_instruction(instruction, bci);
            if !instruction.falls_through() {
                return;
            }
            (bci, falls_in) = (next, true);
        }
    }

    #[inline]
    fn compile_instruction(&mut self, instruction: Instruction<'static>, bci: u32) {
        use Instruction::*;
        let (body, members) = (self.tier.body, self.tier.members);
        let detail = match instruction {
            Switch(switch) => return self.switch(switch),
            Ldc(index) | Ldc2(index) => match literal_of(body.pool().get(index)) {
                Some(number) => return self.instruction(Const(number), Kind::Void),
                None => templates::constant_detail(body.pool(), index),
            },
            GetField(_) | PutField(_) | GetStatic(_) | PutStatic(_) => members.field_kind(bci),
            Invoke(..) => members.call_result(bci),
            Return(_) => {
                self.epilogue(body.method());
                body.method().result_kind()
            }
            _ => Kind::Void,
        };
        self.instruction(instruction, detail);
    }

    /// Returns whether the block is still to be compiled.
    fn start_block(&mut self, bci: u32, falls_in: bool) -> bool {
        if falls_in {
            self.edge_to(bci);
        }
        let place = self.tier.blocks.at(bci).expect("a block starts there");
        let block = *place;
        place.is_compiled = true;
        if block.is_compiled {
            self.asm.jump(block.label);
            return false;
        }
        self.asm.bind(block.label);
        self.stack.reset(block.depth.unwrap_or(0).into(), self.tier.blocks.non_null_in(&block));
        self.count(block.counter);
        if block.is_loop_header {
            self.poll_and_count(Some(symbols::metadata_word(&self.tier.body.head.back_edge_countdown)));
            self.add_entry(bci as u16, false);
        }
        true
    }

    fn epilogue(&mut self, method: MethodRef) {
        if method.access().is_synchronized() {
            self.unlock_method();
        } else if method.intrinsic() == Some(Intrinsic::ObjectInit) {
            self.asm.copy(SECOND_SCRATCH, frame::local(0));
            self.register_if_finalizable(SECOND_SCRATCH);
        }
    }
}

fn literal_of(constant: Constant<'_>) -> Option<Literal> {
    match constant {
        Constant::Integer(value) => Some(Literal::Int(value)),
        Constant::Long(value) => Some(Literal::Long(value)),
        Constant::Float(value) => Some(Literal::Float(value)),
        Constant::Double(value) => Some(Literal::Double(value)),
        _ => None,
    }
}

impl Tier for Compiling<'_> {
    const SHARES_SELECTION: bool = true;

    fn literal(_: &mut Generator<Self>, literal: Literal) -> Operand {
        match literal {
            Literal::Null => 0.into(),
            Literal::Int(value) => value.into(),
            Literal::Long(value) => value.into(),
            Literal::Float(value) => (value.to_bits() as i32).into(),
            Literal::Double(value) => (value.to_bits() as i64).into(),
        }
    }

    fn local(_: &mut Generator<Self>, index: u16, kind: Kind) -> Mem {
        frame::value_of_local(index, kind)
    }

    fn increment(_: &mut Generator<Self>, amount: i16) -> Operand {
        i32::from(amount).into()
    }

    fn link(g: &mut Generator<Self>, index: u16, usage: LinkFlags) -> (Mem, Link) {
        let (body, bci) = (g.tier.body, g.bci());
        let word = facts::link_word(body, bci, g.tier.instruction, index);
        // An instruction that has not run yet may still become hot, and its code is not made again.
        let link = facts::find_link(g.tier.thread, body, bci, word, usage);
        let link = link.filter(|&link| g.may_rely_on(|| Fact::link(None, bci, usage, link)));
        (symbols::metadata_word(word), link.unwrap_or_default())
    }

    fn is_initialized(g: &mut Generator<Self>, class: ClassRef) -> bool {
        class.is_initialized() && g.may_rely_on(|| Fact::Initialized(class.address()))
    }

    fn array_class(_: &mut Generator<Self>, element: Kind) -> Operand {
        symbols::metadata(crate::array_class(element))
    }

    fn watchers(g: &mut Generator<Self>) -> Mem {
        symbols::metadata_word(&g.tier.body.watchers)
    }

    fn drop_arguments(g: &mut Generator<Self>) {
        g.stack.drop_slots(g.tier.members.argument_slots(g.bci()));
        g.asm.load_address(OPERANDS, g.stack.top());
    }

    fn call_stub(g: &mut Generator<Self>, stub: u32) {
        Self::call_java(g, stub.into());
    }

    fn call_thrower(g: &mut Generator<Self>, stub: u32) {
        g.asm.call(stub);
        g.add_site(0);
    }

    fn call_java(g: &mut Generator<Self>, target: Operand) {
        g.asm.call(target);
        g.add_site(g.stack.depth());
    }

    fn inline(g: &mut Generator<Self>, method: MethodRef) -> bool {
        !debugging::is_possible() && g.inline_trivial(method)
    }

    fn branch(g: &mut Generator<Self>, comparison: Comparison, target: u32) {
        let Comparison { size, left, test, right } = comparison;
        let counters = g.counters();
        let (taken, not_taken) = (counters.first(), counters.get(1));
        let block = g.edge_to(target);
        let label = block.label;
        if taken.is_none() || block.has_one_edge() {
            block.counter = taken;
            g.asm.branch(size, left, test.into(), right, label);
        } else {
            let skip = g.asm.near_label();
            g.asm.branch(size, left, test.negated().into(), right, skip);
            g.count(taken);
            g.asm.jump(label);
            g.asm.bind(skip);
        }
        g.count(not_taken);
    }

    fn jump(g: &mut Generator<Self>, target: u32) {
        let label = g.edge_to(target).label;
        g.asm.jump(label);
    }

    fn is_profiling(&self) -> bool {
        self.profile.is_some()
    }

    fn profile_call(g: &mut Generator<Self>) {
        g.count(g.type_record().map(|record| &record.other));
    }

    fn profile_class(g: &mut Generator<Self>, object: Reg) {
        g.asm.copy(SCRATCH, object);
        g.point_to_type_record();
        g.asm.call(g.stubs.record_class);
    }

    fn profile_receiver(g: &mut Generator<Self>) {
        g.point_to_type_record();
        Self::call_thrower(g, g.stubs.record_receiver);
    }

    fn profile_null(g: &mut Generator<Self>) {
        if let Some(record) = g.type_record() {
            g.asm.store(U8, symbols::metadata_word(&record.null_seen), 1);
        }
    }
}
