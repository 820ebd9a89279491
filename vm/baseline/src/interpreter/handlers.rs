//! Runs the templates with operands that are read from the execution copy.
//!
//! Between handlers `OPERANDS` points to the home of the top slot, whose value is either there or cached in `TOP`.
//! Each of the two states has a dispatch table. A handler is generated for the state that suits it, and one
//! instruction in front of it converts from the other.

use merapi_classfile::{BinaryOp, Instruction, Kind, Literal, StackOp, opcode};
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::method::BodyHead;
use merapi_runtime::Body;

use super::copy::{self, COPY_SCALE, OPERAND, SECOND_OPERAND, SMALL_OPERAND, SWITCH_CASES};
use super::forms::{self, Form};
use crate::assembler::Size::{I8, I16, I32, U8, U32, Word};
use crate::assembler::{Assembler, Label, Mem, Operand, Reg, Size, Test, offset};
use crate::frame;
use crate::stubs::stubs;
use crate::target::{FP, Masm, OPERANDS, PC, SCRATCH, SECOND_SCRATCH, TOP};
use crate::templates::stack::OperandStack;
use crate::templates::{Comparison, Generator, Tier};

/// More slots than any handler pops.
const REACH: usize = 6;

/// The addresses of tables that handlers read.
#[derive(Clone, Copy)]
pub struct Tables {
    /// The handlers for a top slot that is at home, and for one that is cached.
    pub dispatch: [u32; 2],
    pub array_classes: u32,
}

pub struct Interpreting {
    tables: Tables,
    form: Form,
    length: u8,
    /// How far the current instruction is from `PC`, which stays at the start of a sequence.
    pub offset: i32,
    /// Takes the target of a backward branch in the first scratch register.
    pub back_edge: Label,
}

/// The entries of a handler, in the order of the dispatch tables.
pub type Entries = [Label; 2];

impl Generator<Interpreting> {
    pub fn new(tables: Tables) -> Self {
        let mut asm = Masm::with_capacity(48 << 10);
        let form = Form { opcode: opcode::NOP, detail: Kind::Void };
        let tier = Interpreting { tables, form, length: 1, offset: 0, back_edge: asm.label() };
        Self { asm, stack: OperandStack::new(OPERANDS.at(8 * (REACH as i32 - 1))), stubs: stubs(), tier }
    }

    /// Starts a piece of code that is entered with the whole stack at home.
    pub fn start_routine(&mut self) -> Label {
        self.tier.offset = 0;
        self.stack.reset(REACH, 0);
        self.asm.align_entry();
        self.asm.here()
    }

    pub fn handler(&mut self, forms: &[Form]) -> Entries {
        use Instruction::*;
        let converting = self.start_routine();
        let wants_cached_top = !matches!(
            forms[0].instruction().map(|(instruction, _)| instruction),
            Some(Nop | Const(_) | Ldc(_) | Ldc2(_) | Load(..) | Increment(..) | Goto(_) | GetStatic(_) | New(_))
                | Some(Invoke(..) | NewMultiArray(..) | Return(Kind::Void) | Stack(StackOp::Pop | StackOp::Pop2))
        );
        if wants_cached_top {
            self.asm.copy(TOP, OPERANDS.at(0));
            self.stack.drop_slots(1);
            self.push(Kind::Int, TOP);
        } else {
            self.asm.store(Word, OPERANDS.at(0), TOP);
        }
        let direct = self.asm.here();
        if forms.iter().all(|&form| self.form(form)) {
            self.dispatch_next();
        }
        if wants_cached_top { [converting, direct] } else { [direct, converting] }
    }

    /// Returns whether the next instruction can follow.
    fn form(&mut self, form: Form) -> bool {
        self.watch_instruction(form.instruction().map_or(Instruction::Nop, |(instruction, _)| instruction));
        let Some((instruction, length)) = form.instruction() else {
            self.switch(form.opcode == opcode::TABLESWITCH);
            return false;
        };
        (self.tier.form, self.tier.length) = (form, length);
        match form.opcode {
            forms::UNLOCKING_RETURN => self.unlock_method(),
            forms::FINALIZING_RETURN => {
                // No instruction of `Object.<init>` loads the receiver, so no collection may come before this one.
                self.asm.copy(SECOND_SCRATCH, frame::local(0));
                self.register_if_finalizable(SECOND_SCRATCH);
            }
            _ => {}
        }
        self.instruction(instruction, form.detail);
        self.tier.offset += (COPY_SCALE * u32::from(length)) as i32;
        instruction.falls_through()
    }

    fn operand(&self, at: i32) -> Mem {
        PC.at(self.tier.offset + at)
    }

    /// Loads the main operand, extended to a whole word.
    fn load_signed_operand(&mut self, destination: Reg) {
        let (at, size) = copy::main_operand(self.tier.length);
        self.asm.load(size, destination, self.operand(at));
    }

    /// Sends the stack home and points `OPERANDS` at its top.
    fn settle(&mut self) {
        self.flush();
        self.asm.load_address(OPERANDS, self.stack.top());
        self.stack.reset(REACH, 0);
    }

    pub fn dispatch_next(&mut self) {
        let is_cached = self.stack.top_is_cached();
        if is_cached {
            let top = self.stack.pop_slot();
            self.flush();
            self.asm.copy(TOP, top);
            self.push(Kind::Int, TOP);
        } else {
            self.flush();
        }
        self.asm.load(U8, SCRATCH, self.operand(0));
        self.asm.load_address(OPERANDS, self.stack.top());
        self.asm.load_address(PC, self.operand(0));
        self.asm.jump_to(Mem::absolute(self.tier.tables.dispatch[usize::from(is_cached)]).indexed(SCRATCH, 3));
    }

    /// Goes to the address in the first scratch register. The stack has settled.
    fn dispatch_at_scratch(&mut self) {
        self.asm.branch(U32, SCRATCH, Test::BelowOrEqual, PC, self.tier.back_edge);
        self.asm.copy(PC, SCRATCH);
        self.tier.offset = 0;
        self.dispatch_next();
    }

    fn switch(&mut self, is_table: bool) {
        let key = self.pop_register(Kind::Int);
        let (low, high) = (self.temporary(), self.temporary());
        self.settle();
        let (cases, done) = (self.operand(SWITCH_CASES), self.asm.near_label());
        self.asm.load(U32, SCRATCH, self.operand(OPERAND));
        self.asm.load(U32, high, self.operand(SECOND_OPERAND));
        if is_table {
            self.asm.binary(BinaryOp::Sub, U32, key, cases);
            self.asm.branch(U32, key, Test::AboveOrEqual, high, done);
            self.asm.load(U32, SCRATCH, cases.plus(4).indexed(key, 2));
        } else {
            let (middle, upper_half, found) = (SECOND_SCRATCH, self.asm.near_label(), self.asm.near_label());
            self.asm.copy(low, 0);
            let search = self.asm.here();
            self.asm.branch(U32, low, Test::AboveOrEqual, high, done);
            self.asm.load_address(middle, low.at(0).indexed(high, 0));
            self.asm.binary(BinaryOp::Ushr, U32, middle, 1);
            self.asm.branch(U32, key, Test::Equal, cases.indexed(middle, 3), found);
            self.asm.branch(U32, key, Test::Greater, cases.indexed(middle, 3), upper_half);
            self.asm.copy(high, middle);
            self.asm.jump(search);
            self.asm.bind(upper_half);
            self.asm.load_address(low, middle.at(1));
            self.asm.jump(search);
            self.asm.bind(found);
            self.asm.load(U32, SCRATCH, cases.plus(4).indexed(middle, 3));
        }
        self.asm.bind(done);
        self.dispatch_at_scratch();
    }

    fn save_pc(&mut self) {
        if self.tier.offset == 0 {
            return self.asm.store(U32, frame::SAVED_PC, PC);
        }
        self.asm.load_address(SCRATCH, self.operand(0));
        self.asm.store(U32, frame::SAVED_PC, SCRATCH);
    }

    fn save_state(&mut self) {
        self.save_pc();
        self.asm.load_address(SCRATCH, self.stack.top());
        self.asm.binary(BinaryOp::Sub, U32, SCRATCH, FP);
        self.asm.store(U32, frame::SAVED_OPERANDS, SCRATCH);
    }

    /// Takes up the instruction and the stack that the frame has saved.
    pub fn restore_state(&mut self) {
        self.asm.load(U32, PC, frame::SAVED_PC);
        self.asm.load(I32, OPERANDS, frame::SAVED_OPERANDS);
        self.asm.binary(BinaryOp::Add, Word, OPERANDS, FP);
        self.tier.offset = 0;
        self.stack.reset(REACH, 0);
    }

    /// The field of the running method's body, through the first scratch register.
    pub fn body_field(&mut self, offset: i32) -> Mem {
        self.asm.load(U32, SCRATCH, frame::BODY);
        SCRATCH.at(offset)
    }
}

impl Tier for Interpreting {
    const SHARES_SELECTION: bool = false;

    fn literal(g: &mut Generator<Self>, literal: Literal) -> Operand {
        match literal {
            Literal::Float(value) => value.to_bits().into(),
            Literal::Double(value) => (value.to_bits() as i64).into(),
            Literal::Null | Literal::Int(_) | Literal::Long(_) => {
                let value = g.temporary();
                g.load_signed_operand(value);
                value.into()
            }
        }
    }

    fn local(g: &mut Generator<Self>, _: u16, _: Kind) -> Mem {
        if g.tier.form.opcode == opcode::ALOAD_0 {
            return frame::local(0);
        }
        g.load_signed_operand(SCRATCH);
        FP.at(0).indexed(SCRATCH, 0)
    }

    fn increment(g: &mut Generator<Self>, _: i16) -> Operand {
        let is_wide = g.tier.form.opcode == forms::WIDE_INCREMENT;
        let (size, at): (Size, _) = if is_wide { (I32, SECOND_OPERAND) } else { (I8, SMALL_OPERAND) };
        g.asm.load(size, SECOND_SCRATCH, g.operand(at));
        SECOND_SCRATCH.into()
    }

    fn link(g: &mut Generator<Self>, _: u16, _: LinkFlags) -> (Mem, Link) {
        if g.tier.form.opcode != opcode::LDC {
            g.asm.load(U32, SCRATCH, g.operand(OPERAND));
            return (SCRATCH.at(0), Link::default());
        }
        // An `ldc` is too short for an address.
        let links = g.body_field(offset!(BodyHead, links));
        g.asm.load(U32, SCRATCH, links);
        g.asm.load(I16, SECOND_SCRATCH, g.operand(OPERAND));
        (SCRATCH.at(0).indexed(SECOND_SCRATCH, 3), Link::default())
    }

    fn array_class(g: &mut Generator<Self>, _: Kind) -> Operand {
        g.load_signed_operand(SCRATCH);
        Mem::absolute(g.tier.tables.array_classes).indexed(SCRATCH, 2).into()
    }

    fn watchers(g: &mut Generator<Self>) -> Mem {
        g.body_field(offset!(Body, watchers))
    }

    fn drop_arguments(g: &mut Generator<Self>) {
        g.asm.load(U8, SCRATCH, g.operand(SMALL_OPERAND));
        g.asm.load_address(OPERANDS, g.stack.top().indexed(SCRATCH, 3));
        g.stack.reset(REACH, 0);
    }

    fn call_stub(g: &mut Generator<Self>, stub: u32) {
        g.save_state();
        g.asm.call(stub);
    }

    fn call_thrower(g: &mut Generator<Self>, stub: u32) {
        g.save_pc();
        g.asm.store(U32, frame::SAVED_OPERANDS, 0);
        g.asm.call(stub);
    }

    fn call_java(g: &mut Generator<Self>, target: Operand) {
        g.save_state();
        g.asm.call(target);
        g.restore_state();
    }

    fn branch(g: &mut Generator<Self>, comparison: Comparison, target: u32) {
        let Comparison { size, left, test, right } = comparison;
        let (not_taken, stack, offset) = (g.asm.near_label(), g.stack.clone(), g.tier.offset);
        g.asm.branch(size, left, test.negated().into(), right, not_taken);
        Self::jump(g, target);
        g.asm.bind(not_taken);
        (g.stack, g.tier.offset) = (stack, offset);
    }

    fn jump(g: &mut Generator<Self>, _: u32) {
        g.settle();
        g.asm.load(U32, SCRATCH, g.operand(OPERAND));
        g.dispatch_at_scratch();
    }
}
