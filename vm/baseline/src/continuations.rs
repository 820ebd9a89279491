//! The natives that switch between continuations. No wrapper or Rust frame may lie between them and their callers,
//! since the frames are copied from the runtime stub's upwards.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use merapi_classfile::{BinaryOp, Kind};
use merapi_layout::call::RuntimeCall;
use merapi_layout::method::MethodHead;
use merapi_layout::thread::{Resume, ThreadHead};
use merapi_runtime::calls::{self, Function};
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::threading::continuation::{self, ENTRY_FORMAT, entry_frame};
use merapi_runtime::{JavaThread, MethodRef, Thread};

use crate::assembler::Size::{U32, Word};
use crate::assembler::{Assembler, Mem, Test, offset};
use crate::stubs::{StubKind, Transparent, make_stub, stub, stubs};
use crate::symbols;
use crate::target::{
    ARGUMENTS, CALL_SCRATCH, FLOAT_RESULT, FP, LINK, METHOD, OPERANDS, PC, RESULT, SCRATCH, SP, THREAD,
};
use crate::target::{ENTRY_SP_OFFSET, STACK_ARGUMENTS_OFFSET};

const FROZEN_SIZE: Mem = FP.at(entry_frame::FROZEN_SIZE);
const PINS: Mem = THREAD.at(offset!(ThreadHead, pins));

/// The stub for a runtime call that does this work.
macro_rules! runtime_stub {
    (|$thread:ident, $first:pat_param, $second:pat_param| $work:expr) => {{
        unsafe extern "C" fn function($first: u64, $second: u64, _: u64, thread: &'static JavaThread) -> u64 {
            let work = |$thread: &mut Thread| $work;
            // SAFETY: only a runtime stub calls this.
            unsafe { calls::enter(thread, work) }
        }
        make_stub(function as Function, StubKind::Plain) as u32
    }};
}

/// The code of `method`, if it is one of these natives.
pub fn entry_of(method: MethodRef) -> Option<u32> {
    if !method.class().loader().is_boot() {
        return None;
    }
    let count_pins = |step: i32| {
        stub("pin", &Transparent, |asm| {
            asm.add_to_memory(U32, PINS, step);
            asm.return_to_caller();
        })
    };
    Some(match (method.class().name(), method.name()) {
        (b"jdk/internal/vm/Continuation", name) => match name {
            b"enterSpecial" => enter(method.class().declared_method(b"enter", b"(Ljdk/internal/vm/Continuation;Z)V")?),
            b"doYield" => runtime_stub!(|thread, _, _| continuation::yield_to_entry(thread)),
            b"isPinned0" => runtime_stub!(|thread, _, _| Ok(continuation::pinned_reason(thread))),
            b"pin" => count_pins(1),
            b"unpin" => count_pins(-1),
            _ => return None,
        },
        (b"java/lang/Object", b"wait0") if merapi_runtime::release().unmounts_in_monitors => wait(method),
        _ => return None,
    })
}

/// Takes the continuation, whether it has run before, and whether it is a virtual thread's.
fn enter(first_method: MethodRef) -> u32 {
    let resume = runtime_stub!(|thread, _, _| continuation::resume(thread));
    stub("enter continuation", &ENTRY_FORMAT, |asm| {
        let (again, thaw, go_on) = (asm.label(), asm.label(), asm.label());
        asm.enter_frame(entry_frame::SIZE);
        asm.store(Word, FP.at(entry_frame::CONTINUATION), ARGUMENTS[0]);
        asm.store(U32, FP.at(entry_frame::IS_VIRTUAL_THREAD), ARGUMENTS[2]);
        asm.copy(SCRATCH, THREAD.at(offset!(ThreadHead, lock_top)));
        asm.store(Word, FP.at(entry_frame::LOCK_TOP), SCRATCH);
        asm.load(U32, SCRATCH, PINS);
        asm.store(U32, FP.at(entry_frame::PINS), SCRATCH);
        asm.store(Word, FROZEN_SIZE, 0);
        asm.branch(U32, ARGUMENTS[1], Test::NotEqual, 0, again);
        asm.copy(METHOD, symbols::metadata(first_method));
        asm.copy(CALL_SCRATCH, METHOD.at(offset!(MethodHead, entry)));
        // A thawed frame is entered through this call too, so that the processor foresees its return.
        let call = asm.here();
        asm.call(CALL_SCRATCH);
        let returned = asm.here();
        asm.branch(Word, FROZEN_SIZE, Test::NotEqual, 0, thaw);
        asm.leave_frame();
        asm.return_to_caller();

        asm.bind(again);
        asm.call(resume);
        asm.jump(returned);

        // Below the frame that is thawed lie its return address, its frame pointer and both result registers.
        asm.bind(thaw);
        asm.load_address(SCRATCH, FP.at(-32 - entry_frame::SIZE as i32));
        asm.binary(BinaryOp::Sub, Word, SCRATCH, FROZEN_SIZE);
        asm.copy(SP, SCRATCH);
        asm.store(Word, SP.at(0), RESULT);
        asm.store(Word, SP.at(8), FLOAT_RESULT);
        asm.copy(ARGUMENTS[0], FP);
        asm.load_label(ARGUMENTS[1], returned);
        asm.call(continuation::thaw as *const () as i64);
        asm.copy(RESULT, SP.at(0));
        asm.load_float(Kind::Double, FLOAT_RESULT, SP.at(8));
        asm.copy(FP, SP.at(16));
        asm.copy(SCRATCH, SP.at(24));
        asm.load_label(CALL_SCRATCH, go_on);
        asm.jump(call);
        asm.bind(go_on);
        asm.load_address(SP, SP.at(32 + (STACK_ARGUMENTS_OFFSET - ENTRY_SP_OFFSET as i32)));
        asm.jump_to(SCRATCH);
    })
}

static WAIT_METHOD: OnceLock<MethodRef> = OnceLock::new();

fn wait(method: MethodRef) -> u32 {
    WAIT_METHOD.get_or_init(|| method);
    let wait = runtime_stub!(|thread, object, millis| {
        // SAFETY: the receiver has only just been passed.
        let object = unsafe { thread.handle_address(object) }.expect("callers check for null");
        continuation::wait(thread, object, millis as i64)
    });
    let finish = runtime_stub!(|thread, _, _| continuation::finish_wait(thread).map(|()| 0));
    stub("wait", &WaitFormat, |asm| {
        let done = asm.near_label();
        asm.enter_frame(0);
        asm.call(wait);
        asm.branch(U32, RESULT, Test::Equal, 0, done);
        asm.call(finish);
        asm.bind(done);
        asm.leave_frame();
        asm.return_to_caller();
    })
}

struct WaitFormat;

impl FrameFormat for WaitFormat {
    fn visit_roots(&self, _: &Frame, _: &mut dyn FnMut(*mut usize)) {}

    fn visit_activations(&self, _: &Frame, visit: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        visit(Activation::native(*WAIT_METHOD.get().expect("the stub has been made")))
    }

    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }

    fn is_movable(&self) -> bool {
        true
    }
}

/// What templates call for a contended monitor. They count on a runtime call to keep three registers, which this also
/// does when the call returns on another stack.
pub fn monitor_enter_stub() -> u32 {
    static STUB: OnceLock<u32> = OnceLock::new();
    *STUB.get_or_init(|| {
        stub("enter monitor", &Transparent, |asm| {
            let kept = || [OPERANDS, PC, LINK].into_iter().zip([-8, -16, -24].map(|offset| FP.at(offset)));
            asm.enter_frame(32);
            asm.binary(BinaryOp::Sub, Word, OPERANDS, FP);
            kept().for_each(|(reg, place)| asm.store(Word, place, reg));
            asm.call(stubs().runtime(RuntimeCall::MonitorEnter));
            kept().for_each(|(reg, place)| asm.copy(reg, place));
            asm.binary(BinaryOp::Add, Word, OPERANDS, FP);
            asm.leave_frame();
            asm.return_to_caller();
        })
    })
}
