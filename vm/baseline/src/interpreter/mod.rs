//! The interpreter (level 0): its handlers, and the routines through which control enters it.

mod copy;
mod forms;
mod handlers;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use copy::{COPY_SCALE, Members, copy_size, translate};
use forms::HANDLERS;
use handlers::{Interpreting, Tables};
use merapi_classfile::{BinaryOp, Kind, MethodAccess, opcode};
use merapi_layout::call::RuntimeCall;
use merapi_layout::method::{BodyHead, MethodHead};
use merapi_layout::thread::UNCHECKED_FRAME_SIZE;
use merapi_runtime::{Body, BodyRef, code_cache};

use crate::assembler::Size::{I32, U16, U32, Word};
use crate::assembler::{Assembler, Label, Mem, Operand, Test, offset};
use crate::body_data::BodyData;
use crate::convention;
use crate::frame::{self, TemplateFormat, TemplateFrame};
use crate::stubs::{self, Transparent};
use crate::target::{CALL_SCRATCH, FP, METHOD, Masm, OPERANDS, PC, SCRATCH, SECOND_SCRATCH, SP};
use crate::templates::Generator;

/// Methods with up to this many argument slots have an entry that copies them without a loop.
const UNROLLED_ARGUMENTS: usize = 8;
const MAX_ARGUMENT_SLOTS: u32 = 256;
const RESULT_KINDS: [Kind; 5] = [Kind::Void, Kind::Int, Kind::Long, Kind::Float, Kind::Double];
const CALL_LENGTHS: [u32; 2] = [3, 5];

pub struct Interpreter {
    tables: Tables,
    unrolled_entries: [u32; UNROLLED_ARGUMENTS + 1],
    general_entry: u32,
    /// Starts the method in `METHOD`, in a frame that holds just its arguments.
    pub start_in_frame: u32,
    /// Goes on from the state that the frame has saved.
    pub resume: u32,
    /// Throws the thread's exception from that state.
    pub rethrow: u32,
    after_call: [[u32; RESULT_KINDS.len()]; CALL_LENGTHS.len()],
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub fn interpreter() -> &'static Interpreter {
    INTERPRETER.get_or_init(Interpreter::generate)
}

fn data_field(offset: i32) -> Mem {
    PC.at(offset)
}

/// The routines that start a method. While they run, `PC` is the address of the [`BodyData`] at first, and then the
/// start of the execution copy.
impl Generator<Interpreting> {
    /// Leaves the body in `CALL_SCRATCH`.
    fn find_body(&mut self) {
        self.asm.load(U32, CALL_SCRATCH, METHOD.at(offset!(MethodHead, body)));
        self.asm.load(U32, PC, CALL_SCRATCH.at(offset!(BodyHead, template_data)));
        self.asm.store(U32, frame::BODY, CALL_SCRATCH);
    }

    fn size_frame(&mut self) {
        self.asm.load(U32, SCRATCH, data_field(offset!(BodyData, frame_size)));
        self.asm.binary(BinaryOp::Sub, Word, SP, SCRATCH);
    }

    fn start_at_copy(&mut self) {
        self.asm.load(I32, OPERANDS, data_field(offset!(BodyData, empty_stack)));
        self.asm.binary(BinaryOp::Add, Word, OPERANDS, FP);
        self.asm.binary(BinaryOp::Add, U32, PC, size_of::<BodyData>() as u32);
        // A place just before the copy says that the method is being entered.
        self.tier.offset = -(COPY_SCALE as i32);
    }

    fn count_and_dispatch(&mut self, countdown: i32) {
        let countdown = self.body_field(countdown);
        self.poll_and_count(Some(countdown));
        self.tier.offset = 0;
        self.dispatch_next();
    }

    fn unrolled_entry(&mut self, arguments: usize) -> Label {
        let entry = self.start_routine();
        self.asm.enter_frame(0);
        self.find_body();
        self.size_frame();
        for slot in 0..arguments as u32 {
            self.asm.store(Word, frame::local(slot), OPERANDS.at(-8 - 8 * slot as i32));
        }
        self.start_at_copy();
        self.count_and_dispatch(offset!(BodyHead, invocation_countdown));
        entry
    }

    /// The `stack_entry` that suits any method, and the place in it where the arguments have become locals.
    fn general_entry(&mut self) -> (Label, Label) {
        let (entry, in_frame) = (self.start_routine(), self.asm.label());
        self.asm.enter_frame(frame::size_for(MAX_ARGUMENT_SLOTS));
        self.asm.load(U16, SECOND_SCRATCH, METHOD.at(offset!(MethodHead, argument_slots)));
        self.asm.negate(Word, SECOND_SCRATCH);
        let next = self.asm.here();
        self.asm.branch(Word, SECOND_SCRATCH, Test::Equal, 0, in_frame);
        self.asm.store(
            Word,
            frame::local(0).plus(8).indexed(SECOND_SCRATCH, 3),
            OPERANDS.at(0).indexed(SECOND_SCRATCH, 3),
        );
        self.asm.binary(BinaryOp::Add, Word, SECOND_SCRATCH, 1);
        self.asm.jump(next);

        self.asm.bind(in_frame);
        let (special, count) = (self.asm.label(), self.asm.label());
        self.find_body();
        self.start_at_copy();
        let data = |field| data_field(field - size_of::<BodyData>() as i32);
        let grow_frame = |g: &mut Self| {
            g.asm.load(U32, SECOND_SCRATCH, data(offset!(BodyData, frame_size)));
            g.asm.negate(Word, SECOND_SCRATCH);
            g.asm.load_address(SP, FP.at(0).indexed(SECOND_SCRATCH, 0));
        };
        self.asm.branch(U32, data(offset!(BodyData, is_plain)), Test::Equal, 0, special);
        grow_frame(self);
        self.asm.bind(count);
        self.count_and_dispatch(offset!(BodyHead, invocation_countdown));

        self.asm.bind(special);
        self.tier.offset = -(COPY_SCALE as i32);
        self.asm.store(Word, frame::LOCK, 0);
        let limit = UNCHECKED_FRAME_SIZE as u32;
        self.detour(
            |g, large| g.asm.branch(U32, data(offset!(BodyData, frame_size)), Test::Above, limit, large),
            |g| g.call_runtime(g.stubs.check_large_frame, &[], None),
        );
        grow_frame(self);
        let load_method = |asm: &mut Masm| {
            asm.load(U32, SCRATCH, frame::BODY);
            asm.load(U32, SCRATCH, SCRATCH.at(offset!(BodyHead, method)));
        };
        let (access, is_static) = (SCRATCH.at(offset!(MethodHead, access)), self.asm.label());
        load_method(&mut self.asm);
        self.asm.load(U16, SCRATCH, access);
        self.asm.branch(U32, SCRATCH, Test::NoBits, u32::from(MethodAccess::SYNCHRONIZED.bits()), count);
        self.asm.branch(U32, SCRATCH, Test::AnyBits, u32::from(MethodAccess::STATIC.bits()), is_static);
        self.lock_method(None);
        self.asm.jump(count);
        self.asm.bind(is_static);
        self.lock_method(Some(&|asm| {
            load_method(asm);
            asm.load(U32, SCRATCH, SCRATCH.at(offset!(MethodHead, class)));
            Operand::Reg(SCRATCH)
        }));
        self.asm.jump(count);
        (entry, in_frame)
    }

    fn back_edge(&mut self) {
        self.start_routine();
        self.asm.bind(self.tier.back_edge);
        self.asm.copy(PC, SCRATCH);
        self.count_and_dispatch(offset!(BodyHead, back_edge_countdown));
    }

    /// Goes on `length` bytes of bytecode after the saved instruction, with a call's result.
    fn resume_after(&mut self, length: u32, result: Kind) -> Label {
        let entry = self.start_routine();
        self.restore_state();
        if result != Kind::Void {
            self.push(result, convention::result(result));
        }
        self.tier.offset = (COPY_SCALE * length) as i32;
        self.dispatch_next();
        entry
    }
}

impl Interpreter {
    fn generate() -> Self {
        const TABLE_SIZE: u32 = 256 * size_of::<usize>() as u32;
        let size = 2 * TABLE_SIZE as usize + size_of::<[u32; Kind::ALL.len()]>();
        let first = code_cache::allocate_stub(size, &Transparent).start() as u32;
        let tables = Tables { dispatch: [first, first + TABLE_SIZE], array_classes: first + 2 * TABLE_SIZE };

        let mut g = Generator::new(tables);
        let unrolled_entries = std::array::from_fn(|arguments| g.unrolled_entry(arguments));
        let (general_entry, start_in_frame) = g.general_entry();
        g.back_edge();
        let resume = g.resume_after(0, Kind::Void);
        let after_call = CALL_LENGTHS.map(|length| RESULT_KINDS.map(|kind| g.resume_after(length, kind)));
        let rethrow = g.start_routine();
        g.asm.call(g.stubs.runtime(RuntimeCall::ThrowPending));
        let handlers: Vec<_> = HANDLERS.iter().map(|forms| g.handler(forms)).collect();

        let start = stubs::install(&g.asm, &TemplateFormat, || "interpreter".to_owned());
        let address = |label| start + g.asm.offset_of(label);
        for (number, entries) in handlers.iter().enumerate() {
            for (table, &entry) in tables.dispatch.iter().zip(entries) {
                // SAFETY: the table has a word for each number, and nothing runs yet.
                unsafe { (*table as usize as *mut usize).add(number).write(address(entry) as usize) };
            }
        }
        Self {
            tables,
            unrolled_entries: unrolled_entries.map(address),
            general_entry: address(general_entry),
            start_in_frame: address(start_in_frame),
            resume: address(resume),
            rethrow: address(rethrow),
            after_call: after_call.map(|entries| entries.map(address)),
        }
    }

    /// Readies a body to run here, and gives the `stack_entry` that runs it.
    pub fn stack_entry(&self, body: BodyRef) -> u32 {
        let is_plain = BodyData::of(body).is_plain != 0;
        let unrolled = self.unrolled_entries.get(usize::from(body.method().head.argument_slots));
        *unrolled.filter(|_| is_plain).unwrap_or(&self.general_entry)
    }

    /// A return address for a frame that has saved its state at the call at `bci`.
    pub fn after_call(&self, body: BodyRef, bci: u32, result: Kind) -> u32 {
        let is_long = matches!(body.bytecode()[bci as usize], opcode::INVOKEINTERFACE | opcode::INVOKEDYNAMIC);
        let result = if result.is_reference() { Kind::Int } else { result.widened() };
        self.after_call[usize::from(is_long)][RESULT_KINDS.iter().take_while(|&&kind| kind != result).count()]
    }
}

/// Fills the interpreter's table of the classes of primitive arrays, which is indexed by the elements' kind.
pub fn note_primitive_arrays() {
    for element in Kind::ALL.into_iter().filter(|kind| !matches!(kind, Kind::Void | Kind::Reference)) {
        let place = interpreter().tables.array_classes as usize + element as usize * size_of::<u32>();
        // SAFETY: the table has a word for each kind, and lives for good.
        unsafe { AtomicU32::from_ptr(place as *mut u32) }
            .store(crate::array_class(element).address(), Ordering::Release);
    }
}

/// What an interpreter frame holds in `SAVED_PC` and `SAVED_OPERANDS` at `bci`, with `depth` operands.
pub fn saved_state(body: BodyRef, bci: u32, depth: u32) -> (u32, i32) {
    (BodyData::copy_start(body) + COPY_SCALE * bci, BodyData::of(body).empty_stack - 8 * depth as i32)
}

/// Reads the state of the interpreter frame at `fp`.
#[inline]
pub fn frame(fp: usize) -> TemplateFrame {
    // SAFETY: the interpreter stores all three before any call, and a frame keeps its class loaded.
    let (body, pc, operands) = unsafe {
        let body = Body::at(*TemplateFrame::word(fp, frame::BODY));
        (body, *TemplateFrame::word::<u32>(fp, frame::SAVED_PC), *TemplateFrame::word::<i32>(fp, frame::SAVED_OPERANDS))
    };
    let (start, empty) = saved_state(body, 0, 0);
    let bci = pc.checked_sub(start).map(|offset| offset / COPY_SCALE);
    TemplateFrame { fp, body, bci, depth: (empty - operands).max(0) as u32 / 8, code: None }
}

/// Makes an interpreter frame go on at a handler, and returns the address to resume it at.
pub fn move_to(frame: &TemplateFrame, handler: u32) -> usize {
    let (pc, operands) = saved_state(frame.body, handler, 1);
    // SAFETY: the frame is live, and its thread is the one that is unwinding.
    unsafe {
        *TemplateFrame::word(frame.fp, frame::SAVED_PC) = pc;
        *TemplateFrame::word(frame.fp, frame::SAVED_OPERANDS) = operands;
    }
    interpreter().resume as usize
}
