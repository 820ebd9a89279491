//! One template for each instruction.
//!
//! The baseline compiler runs the templates over a method, knowing every operand. The interpreter's handlers are the
//! same templates run once, with operands that are read at run time. [`Tier`] is all that differs.

mod arithmetic;
mod calls;
pub mod heap;
mod intrinsics;
mod links;
mod objects;
pub mod stack;
mod watching;

pub use calls::{linked_method, select_by_link, select_interface_method};
pub use intrinsics::template_for;
pub use links::Linked;
use merapi_classfile::{Condition, ConstantPool, Instruction, InvokeKind, Kind, Literal, Tag};
use merapi_layout::call::RuntimeCall;
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::thread::ThreadHead;
use merapi_runtime::{ClassRef, MethodRef};
use stack::OperandStack;

use crate::assembler::{Assembler, Label, Mem, Operand, Reg, Section, Size, Test, offset};
use crate::convention::place_integers;
use crate::stubs::Stubs;
use crate::target::{Masm, RESULT, SP, THREAD};

/// What a conditional branch tests.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub size: Size,
    pub left: Operand,
    pub test: Condition,
    pub right: Operand,
}

/// How the interpreter and the compiler find operands, pass control and record where they are. The operands that
/// these methods are given mean nothing to the interpreter. What they return may use the first scratch register.
pub trait Tier: Sized {
    /// Whether compact code matters more than saving a jump on a call whose link is not yet known.
    const SHARES_SELECTION: bool;

    /// The literal's bits.
    fn literal(g: &mut Generator<Self>, literal: Literal) -> Operand;
    /// The word that holds the value of a local.
    fn local(g: &mut Generator<Self>, index: u16, kind: Kind) -> Mem;
    /// Leaves the scratch register alone.
    fn increment(g: &mut Generator<Self>, amount: i16) -> Operand;
    /// Where the instruction's link is, and what it is known to be for this use.
    fn link(g: &mut Generator<Self>, index: u16, usage: LinkFlags) -> (Mem, Link);
    /// Whether the code may leave out the check that the class is initialised.
    fn is_initialized(_: &mut Generator<Self>, _class: ClassRef) -> bool {
        false
    }
    /// The class of arrays of a primitive type, in 32 bits.
    fn array_class(g: &mut Generator<Self>, element: Kind) -> Operand;
    /// The body's count of watchers.
    fn watchers(g: &mut Generator<Self>) -> Mem;
    /// Pops the slots that a call or a `multianewarray` takes from the flushed stack, and points `OPERANDS` above them.
    fn drop_arguments(g: &mut Generator<Self>);

    /// Calls a runtime stub. The stack is at home.
    fn call_stub(g: &mut Generator<Self>, stub: u32);
    /// Calls a stub that can do nothing else with the frame than throw. The stack is then given up.
    fn call_thrower(g: &mut Generator<Self>, stub: u32);
    /// Calls Java code, which preserves no register. The stack is at home.
    fn call_java(g: &mut Generator<Self>, target: Operand);
    /// Does the work of a call to `method` in place, if it can. The arguments are on the stack.
    fn inline(_: &mut Generator<Self>, _method: MethodRef) -> bool {
        false
    }

    fn branch(g: &mut Generator<Self>, comparison: Comparison, target: u32);
    fn jump(g: &mut Generator<Self>, target: u32);

    /// Whether the methods below record anything. Each keeps the allocated registers.
    fn is_profiling(&self) -> bool {
        false
    }
    fn profile_call(_: &mut Generator<Self>) {}
    fn profile_null(_: &mut Generator<Self>) {}
    /// Also loads the object's class into the first scratch register.
    fn profile_class(_: &mut Generator<Self>, _object: Reg) {}
    /// The same for the first argument register, but throws if it is null.
    fn profile_receiver(_: &mut Generator<Self>) {}
}

pub struct Generator<T> {
    pub asm: Masm,
    pub stack: OperandStack,
    pub stubs: &'static Stubs,
    pub tier: T,
}

/// Stands as the detail of an `ldc` of a class, whose link names the class instead of a cell.
pub const CLASS_CONSTANT: Kind = Kind::Void;

pub fn constant_detail(pool: ConstantPool<'_>, index: u16) -> Kind {
    if pool.tag(index) == Tag::Class { CLASS_CONSTANT } else { Kind::Int }
}

impl<T: Tier> Generator<T> {
    /// Emits any instruction but a switch, whose table each tier keeps in its own way. `detail` is the type that the
    /// instruction only names: of a field, of a constant, or of the result of a call or of the method.
    pub fn instruction(&mut self, instruction: Instruction<'_>, detail: Kind) {
        use Instruction::*;
        match instruction {
            Nop => {}
            Const(literal) => {
                let bits = T::literal(self, literal);
                self.push(literal.kind(), bits);
            }
            Ldc(index) => self.load_constant(index, detail),
            Ldc2(index) => self.load_constant(index, Kind::Long),
            Load(kind, index) => {
                let local = T::local(self, index, kind);
                self.push(kind, local);
            }
            Store(kind, index) => {
                let local = T::local(self, index, kind);
                self.pop_into_local(kind, local);
            }
            Increment(index, amount) => {
                let local = T::local(self, index, Kind::Int);
                self.detach_copies_of(local);
                let amount = T::increment(self, amount);
                // A narrower store would stall the next load of the whole word.
                self.asm.add_to_memory(Size::Word, local, amount);
            }
            Stack(op) => self.shuffle(op),
            Binary(op, kind) => self.binary(op, kind),
            Negate(kind) => self.negate(kind),
            Convert(from, to) => self.convert(from, to),
            Compare(comparison) => self.compare(comparison),
            If(test, target) => self.branch(Kind::Int, test, Some(0.into()), target),
            IfInts(test, target) => self.branch(Kind::Int, test, None, target),
            IfNull(test, target) => self.branch(Kind::Reference, test, Some(0.into()), target),
            IfReferences(test, target) => self.branch(Kind::Reference, test, None, target),
            Goto(target) => T::jump(self, target),
            Return(_) => self.return_value(detail),
            GetStatic(index) => self.get_static(index, detail),
            PutStatic(index) => self.put_static(index, detail),
            GetField(index) => self.get_field(index, detail),
            PutField(index) => self.put_field(index, detail),
            Invoke(kind, index) => self.invoke(kind, index, detail),
            ArrayLoad(kind) => self.array_load(kind),
            ArrayStore(kind) => self.array_store(kind),
            ArrayLength => self.array_length(),
            New(index) => self.new_instance(index),
            NewArray(kind) => self.new_primitive_array(kind),
            NewReferenceArray(index) => self.new_reference_array(index),
            NewMultiArray(index, _) => self.new_multi_array(index),
            CheckCast(index) => self.check_cast(index),
            InstanceOf(index) => self.instance_of(index),
            MonitorEnter | MonitorExit => {
                let object = self.pop_object();
                if instruction == MonitorEnter { self.lock(object.into()) } else { self.unlock(object.into(), None) }
            }
            Throw => {
                let exception = self.pop_object();
                self.throw(RuntimeCall::Throw, &[exception.into()]);
            }
            Switch(_) => unreachable!("each tier emits its own switches"),
            Jsr(_) | Ret(_) => unreachable!("the runtime inlines subroutines"),
        }
        self.end_instruction();
    }

    fn branch(&mut self, kind: Kind, test: Condition, right: Option<Operand>, target: u32) {
        let right = right.unwrap_or_else(|| self.pop(kind));
        let left = self.pop(kind);
        T::branch(self, Comparison { size: Size::in_frame(kind), left, test, right }, target);
    }

    /// Emits a slow path, which must not fall off its end, and returns its start.
    pub fn cold(&mut self, path: impl FnOnce(&mut Self)) -> Label {
        debug_assert_eq!(self.asm.section(), Section::Hot, "slow paths do not nest");
        self.asm.switch_to(Section::Cold);
        let start = self.asm.here();
        path(self);
        self.asm.switch_to(Section::Hot);
        start
    }

    /// Emits a slow path that `check` may jump to, and that goes on after what `check` emits.
    pub fn detour(&mut self, check: impl FnOnce(&mut Self, Label), path: impl FnOnce(&mut Self)) {
        let (start, done) = (self.asm.label(), self.asm.label());
        check(self, start);
        self.asm.bind(done);
        self.cold(|g| {
            g.asm.bind(start);
            path(g);
            g.asm.jump(done);
        });
    }

    /// Calls a stub and keeps the stack, but no other allocated register.
    pub fn call_runtime(&mut self, stub: u32, arguments: &[Operand], result: Option<Reg>) {
        self.with_stack_saved(|g| {
            place_integers(&mut g.asm, arguments);
            T::call_stub(g, stub);
            if let Some(result) = result {
                g.asm.copy(result, RESULT);
            }
        });
    }

    fn throw(&mut self, call: RuntimeCall, arguments: &[Operand]) {
        place_integers(&mut self.asm, arguments);
        T::call_thrower(self, self.stubs.runtime(call));
    }

    fn null_check(&mut self, object: Operand) {
        let null = self.cold(|g| g.throw(RuntimeCall::ThrowNullPointer, &[]));
        self.asm.branch(Size::Word, object, Test::Equal, 0, null);
    }

    /// Brings an operand into a register, and throws if it is null.
    pub fn peek_object(&mut self, below: usize) -> Reg {
        let was_checked = self.stack.is_non_null(below);
        self.stack.mark_non_null(below);
        let object = self.peek_register(below);
        if !was_checked {
            self.null_check(object.into());
        }
        object
    }

    pub fn pop_object(&mut self) -> Reg {
        let object = self.peek_object(0);
        self.stack.drop_slots(1);
        object
    }

    /// Polls, counts a call or a turn of a loop, and asks the tiering policy when the countdown runs out.
    pub fn poll_and_count(&mut self, countdown: Option<Mem>) {
        let check = |g: &mut Self, slow| {
            g.asm.branch(Size::Word, SP, Test::Below, THREAD.at(offset!(ThreadHead, poll)), slow);
            g.branch_if_calls_are_watched(slow);
            countdown.into_iter().for_each(|countdown| g.asm.count_down(countdown, slow));
        };
        self.detour(check, |g| {
            g.report_if_entering();
            g.call_runtime(g.stubs.poll_or_countdown, &[], None);
        });
    }
}

/// Whether a call of this kind selects its method by the receiver's class.
pub fn is_dispatched(kind: InvokeKind) -> bool {
    matches!(kind, InvokeKind::Virtual | InvokeKind::Interface)
}
