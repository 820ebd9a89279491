//! Native wrappers: from the Java convention to a JNI function and back.
//!
//! Methods of one shape share a wrapper. A bound method's entry names it in `METHOD`, its function in `LINK`, and a
//! static method's class in `CALL_SCRATCH`. The frame holds no reference, since the arguments become handles at once.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use merapi_classfile::{BinaryOp, Kind};
use merapi_layout::call::{LeafCall, RuntimeCall};
use merapi_layout::thread::{POLL_ARMED, Resume, ThreadHead, state};
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::hooks::NativeKind;
use merapi_runtime::{JavaResult, Method, MethodRef, Thread};

use crate::adapters::{Shape, SharedStubs};
use crate::assembler::Size::{U8, U32, Word};
use crate::assembler::{Assembler, Label, Mem, Operand, Reg, Section, Size, Test, offset};
use crate::convention::{self, Location, Locations, arguments_as_slots, place_arguments, place_integers};
use crate::frame::TemplateFrame;
use crate::stubs::{self, stub, stubs};
use crate::target::{CALL_SCRATCH, FLOAT_RESULT, FP, LINK, METHOD, Masm, OPERANDS, PC, RESULT, SCRATCH, THREAD};
use crate::tiering::TIERING;
use crate::{continuations, method_handles, shortcuts, symbols};

/// Calls into Rust preserve these.
const HANDLES: Reg = OPERANDS;
const FUNCTION: Reg = LINK;
const SAVED_RESULT: Reg = PC;

const CALLED_METHOD: Mem = FP.at(-8);
const HANDLE_TOP: Mem = THREAD.at(offset!(ThreadHead, handle_top));
const STATE: Mem = THREAD.at(offset!(ThreadHead, state));

#[derive(PartialEq, Eq, Hash)]
struct Wrapper {
    /// With any receiver.
    arguments: Shape,
    result: Kind,
    is_static: bool,
    is_synchronized: bool,
    changes_state: bool,
}

/// Emits a slow path that `check` may jump to.
fn detour(asm: &mut Masm, check: impl FnOnce(&mut Masm, Label), path: impl FnOnce(&mut Masm)) {
    let (slow, done) = (asm.label(), asm.label());
    check(asm, slow);
    asm.bind(done);
    asm.switch_to(Section::Cold);
    asm.bind(slow);
    path(asm);
    asm.jump(done);
    asm.switch_to(Section::Hot);
}

/// Locks or unlocks the object of the first handle.
fn synchronize(asm: &mut Masm, helper: u32, call: RuntimeCall) {
    asm.copy(SCRATCH, HANDLES.at(0));
    detour(
        asm,
        |asm, slow| asm.call_helper(helper, slow),
        |asm| {
            place_integers(asm, &[SCRATCH.into()]);
            asm.call(stubs().runtime(call));
        },
    );
}

impl Wrapper {
    /// Turns the references into handles, and gives every argument of the C function.
    fn make_handles(&self, asm: &mut Masm) -> Vec<(Kind, Operand)> {
        let mut arguments = vec![(Kind::Reference, THREAD.into())];
        let mut next = HANDLES.at(0);
        asm.copy(HANDLES, HANDLE_TOP);
        if self.is_static {
            asm.store(Word, next, CALL_SCRATCH);
            arguments.push((Kind::Reference, HANDLES.into()));
            next = next.plus(8);
        }
        for (kind, location, _) in arguments_as_slots(self.arguments.iter().copied()) {
            if kind.is_reference() {
                let reference = if let Location::Reg(reg) = location { reg } else { SCRATCH };
                let null = asm.near_label();
                asm.copy(reference, location.incoming());
                asm.store(Word, next, reference);
                asm.branch(Word, reference, Test::Equal, 0, null);
                asm.load_address(reference, next);
                if let Operand::Mem(on_stack) = location.incoming() {
                    asm.store(Word, on_stack, reference);
                }
                asm.bind(null);
                next = next.plus(8);
            }
            arguments.push((kind, location.incoming()));
        }
        asm.load_address(SCRATCH, next);
        asm.store(Word, HANDLE_TOP, SCRATCH);
        arguments
    }

    fn emit(&self, asm: &mut Masm) {
        let hidden = std::iter::repeat_n(Kind::Reference, 1 + usize::from(self.is_static));
        let outgoing = Locations::stack_size_for(hidden.chain(self.arguments.iter().copied()));
        let saved = 8 * (3 + self.arguments.len() as u32);
        asm.enter_frame(saved.next_multiple_of(16) + outgoing);
        let inside = asm.here();
        asm.store(U32, CALLED_METHOD, METHOD);
        let mut arguments = self.make_handles(asm);
        // Locking and copies within memory both use argument registers.
        if self.is_synchronized || outgoing != 0 {
            for (index, (_, value)) in arguments.iter_mut().enumerate() {
                if !matches!(value, Operand::Mem(_)) {
                    let place = CALLED_METHOD.plus(-8 - 8 * index as i32);
                    asm.store(Word, place, std::mem::replace(value, place.into()));
                }
            }
        }
        if self.is_synchronized {
            synchronize(asm, stubs().helpers.lock, RuntimeCall::MonitorEnter);
        }
        let mut locations = Locations::default();
        place_arguments(asm, &arguments.iter().map(|&(kind, value)| (value, locations.next(kind))).collect::<Vec<_>>());
        asm.load_label(SCRATCH, inside);
        asm.store(Word, THREAD.at(offset!(ThreadHead, last_pc)), SCRATCH);
        asm.store(Word, THREAD.at(offset!(ThreadHead, last_frame)), FP);
        if self.changes_state {
            asm.store(U32, STATE, state::NATIVE);
        }
        asm.call(FUNCTION);
        self.emit_return(asm);
    }

    fn emit_return(&self, asm: &mut Masm) {
        asm.copy(SAVED_RESULT, convention::result(self.result));
        if self.changes_state {
            asm.store(U32, STATE, state::RUNNING);
            if !merapi_runtime::threading::barrier::is_available() {
                asm.fence();
            }
            let poll = THREAD.at(offset!(ThreadHead, poll));
            detour(
                asm,
                |asm, slow| asm.branch(Word, poll, Test::Equal, POLL_ARMED as i64, slow),
                |asm| {
                    place_integers(asm, &[THREAD.into()]);
                    asm.call(symbols::leaf(LeafCall::YieldToSafepoint));
                },
            );
        }
        if self.is_synchronized {
            synchronize(asm, stubs().helpers.unlock, RuntimeCall::MonitorExit);
        }
        asm.store(Word, HANDLE_TOP, HANDLES);
        detour(
            asm,
            |asm, thrown| asm.branch(Word, THREAD.at(offset!(ThreadHead, exception)), Test::NotEqual, 0, thrown),
            |asm| asm.call(stubs().runtime(RuntimeCall::ThrowPending)),
        );
        match self.result {
            Kind::Void => {}
            Kind::Boolean => asm.test_to_boolean(U8, RESULT, SAVED_RESULT, Test::NotEqual, 0.into()),
            Kind::Float | Kind::Double => asm.load_float(self.result, FLOAT_RESULT, SAVED_RESULT),
            Kind::Reference => {
                let null = asm.near_label();
                asm.copy(RESULT, SAVED_RESULT);
                asm.binary(BinaryOp::And, Word, RESULT, !3);
                asm.branch(Word, RESULT, Test::Equal, 0, null);
                asm.copy(RESULT, RESULT.at(0));
                asm.bind(null);
            }
            integer => asm.load(Size::in_heap(integer), RESULT, SAVED_RESULT),
        }
        asm.leave_frame();
        asm.return_to_caller();
    }
}

/// Finds a native method's function and makes the method's entry call it.
pub fn bind(thread: &mut Thread, method: MethodRef) -> JavaResult<()> {
    static WRAPPERS: SharedStubs<Wrapper> = SharedStubs::new();
    let stub_of_its_own = continuations::entry_of(method).or_else(|| method_handles::native_linker(method));
    if let Some(entry) = stub_of_its_own.map(|stub| stub as usize).or_else(|| TIERING.get()?.substitute(method)) {
        method.head.entry.store(entry, SeqCst);
        return Ok(());
    }
    let binding = method.bind_native(thread)?;
    let as_passed = |kind: Kind| if kind == Kind::Long { Kind::Int } else { kind.widened() };
    let wrapper = Wrapper {
        arguments: method.argument_kinds().map(as_passed).collect(),
        result: method.result_kind(),
        is_static: method.is_static(),
        is_synchronized: method.access().is_synchronized(),
        changes_state: binding.kind == NativeKind::Jni,
    };
    let wrapper = WRAPPERS.get(wrapper, |wrapper| stub("native wrapper", &WrapperFormat, |asm| wrapper.emit(asm)));

    let mut asm = Masm::with_capacity(64);
    shortcuts::before_wrapper(&mut asm, method);
    asm.copy(METHOD, symbols::metadata(method));
    asm.copy(FUNCTION, binding.address as i64);
    if method.is_static() {
        asm.copy(CALL_SCRATCH, symbols::root(method.class().mirror_slot().address()));
    }
    asm.jump_to(wrapper);
    method.head.entry.store(stubs::install_with_class(&asm, method) as usize, SeqCst);
    TIERING.get().inspect(|tiering| tiering.on_wrapper(method));
    if method.native_binding() != Some(binding) {
        unbind(method);
    }
    Ok(())
}

pub fn unbind(method: MethodRef) {
    method.head.entry.store(method.head.entry_stub.load(Relaxed) as usize, SeqCst);
}

struct WrapperFormat;

impl FrameFormat for WrapperFormat {
    fn visit_roots(&self, _: &Frame, _: &mut dyn FnMut(*mut usize)) {}

    fn visit_activations(
        &self,
        frame: &Frame,
        visit: &mut dyn FnMut(Activation) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // SAFETY: the wrapper stores the method first.
        visit(Activation::native(unsafe { Method::at(*TemplateFrame::word(frame.fp, CALLED_METHOD)) }))
    }

    /// A wrapper unlocks before it throws.
    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }
}
