//! The stubs that all generated code shares.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use merapi_classfile::{BinaryOp, InvokeKind, Kind};
use merapi_layout::call::{LeafCall, RuntimeCall};
use merapi_layout::method::MethodHead;
use merapi_layout::thread::{Resume, ThreadHead};
use merapi_runtime::calls::{self, Function};
use merapi_runtime::code_cache;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::{MethodRef, Thread};

use crate::assembler::Size::{U32, Word};
use crate::assembler::{Assembler, FloatReg, Label, Mem, offset};
use crate::convention::{Location, place_integers};
use crate::target::{
    ARGUMENTS, CALL_SCRATCH, FLOAT_ARGUMENTS, FP, LINK, METHOD, Masm, RESULT, SCRATCH, SP, STACK_ARGUMENTS_OFFSET,
    THREAD, stubs as port,
};
use crate::templates::{self, heap, select_by_link};
use crate::{frame, profile, symbols, tiering};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum StubKind {
    /// Called in the Java convention.
    Plain,
    /// Restores every register, and so returns no value.
    PreserveAll,
}

/// Frameless routines that templates call. Each keeps the allocatable registers.
#[derive(Hash)]
pub struct Helpers {
    /// Fails unless the class in the first scratch register is a subtype of that in the second.
    pub subtype: u32,
    /// These two keep the object in the first scratch register, and fail when the runtime has to do the work.
    pub lock: u32,
    pub unlock: u32,
    /// Given a class in the first scratch register and a selector in `METHOD`, leaves the selected method in the upper
    /// half of `METHOD`. Keeps only the argument registers and those that calls into Rust preserve.
    pub select_interface_method: u32,
}

#[derive(Hash)]
pub struct Stubs {
    pub helpers: Helpers,
    follow_resume: u32,
    runtime: Vec<u32>,
    /// Resolves the link of the instruction that calls it.
    pub resolve_current: u32,
    pub poll_or_countdown: u32,
    /// Throws unless the stack has room for the whole frame of the method that is being entered.
    pub check_large_frame: u32,
    call_by_link: [u32; 3],
    /// The entries of [`profile::record_class`].
    pub record_receiver: u32,
    pub record_class: u32,
    /// They jump to functions whose addresses differ from run to run.
    pub float_remainder: u32,
    pub double_remainder: u32,
}

static STUBS: OnceLock<Stubs> = OnceLock::new();

pub fn stubs() -> &'static Stubs {
    STUBS.get_or_init(Stubs::generate)
}

/// Code whose frames, if it has any, hold no reference and stand for no method.
pub struct Transparent;

impl FrameFormat for Transparent {
    fn visit_roots(&self, _: &Frame, _: &mut dyn FnMut(*mut usize)) {}

    fn visit_activations(&self, _: &Frame, _: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn is_movable(&self) -> bool {
        true
    }

    fn has_fixed_roots(&self, _: &Frame) -> bool {
        true
    }

    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }
}

/// Writes finished code to memory.
///
/// # Safety
/// `address` starts `asm.size()` executable bytes that the caller owns and no thread runs yet.
pub unsafe fn write_code(asm: &Masm, address: usize) {
    // SAFETY: the caller's contract.
    asm.finish(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, asm.size()) }, address as u32);
}

/// Puts code in the code cache for good, and returns its address.
pub fn install(asm: &Masm, format: &'static dyn FrameFormat, name: impl FnOnce() -> String) -> u32 {
    let start = code_cache::allocate_stub(asm.size(), format).start();
    // SAFETY: the blob is new and large enough.
    unsafe { write_code(asm, start) };
    code_cache::name_for_profilers(start, asm.size(), name);
    start as u32
}

/// Installs frameless code that belongs to `method`, and is freed with its class.
pub fn install_with_class(asm: &Masm, method: MethodRef) -> u32 {
    let start = method.class().arena().stub_bytes(asm.size());
    // SAFETY: the arena has just handed out the bytes.
    unsafe { write_code(asm, start as usize) };
    code_cache::name_for_profilers(start as usize, asm.size(), || format!("stub {}", *method));
    start
}

/// Generates and installs one stub.
pub fn stub(name: &str, format: &'static dyn FrameFormat, emit: impl FnOnce(&mut Masm)) -> u32 {
    let mut asm = Masm::with_capacity(256);
    emit(&mut asm);
    install(&asm, format, || format!("stub {name}"))
}

/// The room that [`save_arguments`] needs, with a word to spare at the top.
pub const SAVED_ARGUMENTS_SIZE: u32 = (8 * (1 + ARGUMENTS.len() as u32 + FLOAT_ARGUMENTS as u32)).next_multiple_of(16);

/// Where an argument is in a frame that has called [`save_arguments`].
pub fn saved_argument(location: Location) -> Mem {
    match location {
        Location::Reg(reg) => FP.at(-16 - 8 * ARGUMENTS.iter().take_while(|&&other| other != reg).count() as i32),
        Location::Float(reg) => FP.at(-16 - 8 * (ARGUMENTS.len() as i32 + i32::from(reg.0))),
        Location::Stack(offset) => FP.at(STACK_ARGUMENTS_OFFSET + offset),
    }
}

/// Makes a frame, runs `call` with every argument register saved there, and leaves the frame.
pub fn save_arguments(asm: &mut Masm, call: impl FnOnce(&mut Masm)) {
    let floats = || (0..FLOAT_ARGUMENTS).map(FloatReg);
    asm.enter_frame(SAVED_ARGUMENTS_SIZE);
    ARGUMENTS.into_iter().for_each(|reg| asm.store(Word, saved_argument(Location::Reg(reg)), reg));
    floats().for_each(|reg| asm.store(Word, saved_argument(Location::Float(reg)), reg));
    call(asm);
    ARGUMENTS.into_iter().for_each(|reg| asm.copy(reg, saved_argument(Location::Reg(reg))));
    floats().for_each(|reg| asm.load_float(Kind::Double, reg, saved_argument(Location::Float(reg))));
    asm.leave_frame();
}

pub fn jump_to_stack_entry(asm: &mut Masm) {
    asm.load(U32, CALL_SCRATCH, METHOD.at(offset!(MethodHead, stack_entry)));
    asm.jump_to(CALL_SCRATCH);
}

fn select_interface_method(asm: &mut Masm) {
    save_arguments(asm, |asm| {
        // Frameless stubs call this too.
        asm.binary(BinaryOp::And, Word, SP, -16);
        place_integers(asm, &[SCRATCH.into(), METHOD.into()]);
        asm.call(symbols::leaf(LeafCall::SelectInterfaceMethod));
        asm.copy(METHOD, RESULT);
        asm.binary(BinaryOp::Shl, Word, METHOD, 32);
    });
    asm.return_to_caller();
}

impl Stubs {
    fn generate() -> Self {
        let helpers = Helpers {
            subtype: stub("subtype", &Transparent, port::subtype),
            lock: stub("lock", &Transparent, port::lock),
            unlock: stub("unlock", &Transparent, port::unlock),
            select_interface_method: stub("select interface method", &Transparent, select_interface_method),
        };
        let follow_resume = stub("resume", &Transparent, port::follow_resume);
        let call_by_link = [InvokeKind::Static, InvokeKind::Virtual, InvokeKind::Interface].map(|kind| {
            stub("call by link", &Transparent, |asm| {
                select_by_link(asm, &helpers, kind);
                jump_to_stack_entry(asm);
            })
        });

        let mut asm = Masm::with_capacity(2048);
        let mut emit = |function: Function| {
            asm.align_entry();
            let start = asm.here();
            port::runtime_stub(&mut asm, function as usize, StubKind::Plain, follow_resume);
            start
        };
        let runtime: Vec<Label> = RuntimeCall::ALL.iter().map(|&call| emit(calls::function(call))).collect();
        let resolve_current = emit(frame::resolve_current);
        let check_large_frame = emit(frame::check_large_frame);
        let poll_or_countdown = emit(tiering::poll_or_countdown);
        let start = install(&asm, &Transparent, || "stub runtime call".to_owned());
        let address = |label| start + asm.offset_of(label);
        let mut recorder = Masm::with_capacity(128);
        let in_scratch = profile::record_class(&mut recorder, address(runtime[RuntimeCall::ThrowNullPointer as usize]));
        let record_receiver = install(&recorder, &Transparent, || "stub record class".to_owned());
        let jump_to = |call| stub("remainder", &Transparent, |asm| asm.jump_to(symbols::leaf(call)));
        Self {
            float_remainder: jump_to(LeafCall::FloatRemainder),
            double_remainder: jump_to(LeafCall::DoubleRemainder),
            record_receiver,
            record_class: record_receiver + recorder.offset_of(in_scratch),
            helpers,
            follow_resume,
            runtime: runtime.into_iter().map(address).collect(),
            resolve_current: address(resolve_current),
            poll_or_countdown: address(poll_or_countdown),
            check_large_frame: address(check_large_frame),
            call_by_link,
        }
    }

    pub fn runtime(&self, call: RuntimeCall) -> u32 {
        self.runtime[call as usize]
    }

    /// The stub that selects by `LINK` and goes on to the callee's `stack_entry`.
    pub fn call_by_link(&self, kind: InvokeKind) -> u32 {
        match kind {
            InvokeKind::Static | InvokeKind::Special => self.call_by_link[0],
            InvokeKind::Virtual | InvokeKind::Dynamic => self.call_by_link[1],
            InvokeKind::Interface => self.call_by_link[2],
        }
    }
}

/// The address of a runtime call's stub.
pub fn runtime_stub(call: RuntimeCall) -> usize {
    stubs().runtime(call) as usize
}

/// Makes a stub that is called in the place of an interface method, with the selector in the thread's first scratch
/// word. It goes on to the method that the receiver selects.
pub fn interface_miss_stub() -> usize {
    stub("interface miss", &Transparent, |asm| {
        heap::load_class(asm, SCRATCH, ARGUMENTS[0]);
        asm.load(U32, LINK, THREAD.at(offset!(ThreadHead, scratch)));
        templates::select_interface_method(asm, &stubs().helpers, LINK.into());
        asm.jump_to(METHOD.at(offset!(MethodHead, entry)));
    }) as usize
}

/// Makes a stub through which generated code calls `function`, which may collect, throw or set the thread's `resume`.
pub fn make_stub(function: Function, kind: StubKind) -> usize {
    let resume = stubs().follow_resume;
    stub("runtime call", &Transparent, |asm| port::runtime_stub(asm, function as usize, kind, resume)) as usize
}
