//! Methods' entries, and calls from Rust.
//!
//! Linking a class does the least that it can: both entries of each method lead to stubs that prepare the method when
//! it is first called through them.

use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use merapi_classfile::Kind;
use merapi_layout::call::RuntimeCall;
use merapi_layout::method::MethodHead;
use merapi_layout::thread::Resume;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::hooks::Executor;
use merapi_runtime::{BodyRef, ClassRef, JavaThread, Method, MethodRef, Thread, Value, calls};

use crate::assembler::{Assembler, Mem, Operand, Size, offset};
use crate::body_data::BodyData;
use crate::convention::{arguments_as_slots, place_integers};
use crate::frame::TemplateFrame;
use crate::interpreter::interpreter;
use crate::stubs::{self, StubKind, Transparent, jump_to_stack_entry, save_arguments, saved_argument, stub, stubs};
use crate::target::stubs::{self as port, CallJava, ENTRY_STUB_SIZE};
use crate::target::{ARGUMENTS, FP, LINK, METHOD, Masm, OPERANDS};
use crate::{adapters, math, method_handles, native, shortcuts};

/// What a method's entry stub leads to, and its `stack_entry`.
#[derive(Clone, Copy)]
struct Targets {
    from_registers: u32,
    from_stack: u32,
}

pub struct Entries {
    call_java: CallJava,
    first_call: Targets,
    abstract_method: Targets,
}

pub fn executor() -> &'static Entries {
    static ENTRIES: OnceLock<Entries> = OnceLock::new();
    ENTRIES.get_or_init(|| {
        let call_java = stub("call Java", &EntryFormat, port::call_java) as usize;
        let throw_abstract = |receiver: Operand| {
            stub("abstract method", &Transparent, |asm| {
                place_integers(asm, &[METHOD.into(), receiver]);
                asm.jump_to(stubs().runtime(RuntimeCall::ThrowAbstractMethod));
            })
        };
        Entries {
            // SAFETY: the stub has that signature.
            call_java: unsafe { std::mem::transmute::<usize, CallJava>(call_java) },
            first_call: Targets {
                from_registers: stub("first call", &FirstCallFormat, first_call_from_registers),
                from_stack: stub("first call", &Transparent, first_call_from_stack),
            },
            abstract_method: Targets {
                from_registers: throw_abstract(ARGUMENTS[0].into()),
                from_stack: throw_abstract(OPERANDS.at(-8).into()),
            },
        }
    })
}

/// The most that a descriptor allows.
const MAX_ARGUMENT_SLOTS: usize = 255;
const CALLED_METHOD: Mem = FP.at(-8);

fn first_call_from_registers(asm: &mut Masm) {
    unsafe extern "C" fn prepare(method: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
        // SAFETY: the entry stub named the method.
        let method = unsafe { Method::at(method as u32) };
        if method_handles::is_linker(method) {
            method_handles::link(method);
            return 0;
        }
        if math::is_replaced(&method) {
            set_entry(method, math::function_for(&method));
            return 0;
        }
        if method.has_code() {
            prepare_for_interpreter(method);
            // SAFETY: the stub lives as long as the class.
            unsafe {
                port::retarget_entry_stub(method.head.entry_stub.load(Relaxed), adapters::into_interpreter(method))
            };
            return 0;
        }
        // SAFETY: only a runtime stub calls this.
        unsafe { calls::enter(thread, |thread| native::bind(thread, method).map(|()| 0)) }
    }
    let prepare = stubs::make_stub(prepare, StubKind::Plain) as u32;
    save_arguments(asm, |asm| {
        asm.store(Size::U32, CALLED_METHOD, METHOD);
        place_integers(asm, &[METHOD.into()]);
        asm.call(prepare);
        asm.load(Size::U32, METHOD, CALLED_METHOD);
    });
    asm.jump_to(METHOD.at(offset!(MethodHead, entry)));
}

fn first_call_from_stack(asm: &mut Masm) {
    extern "C" fn prepare(method: MethodRef) {
        if let Some(template) = shortcuts::stack_entry(method) {
            method.head.stack_entry.store(template, Release);
        } else if method_handles::is_linker(method) {
            method_handles::link(method);
        } else if method.has_code() && !math::is_replaced(&method) {
            prepare_for_interpreter(method);
        } else {
            method.head.stack_entry.store(adapters::from_stack(method), Release);
        }
    }
    asm.enter_frame(0);
    asm.copy(LINK, METHOD);
    place_integers(asm, &[METHOD.into()]);
    asm.call(prepare as *const () as i64);
    asm.copy(METHOD, LINK);
    asm.leave_frame();
    jump_to_stack_entry(asm);
}

fn prepare_for_interpreter(method: MethodRef) {
    let (unprepared, entry) = (executor().first_call.from_stack, interpreter().stack_entry(method.body()));
    // The method may have been given compiled code meanwhile.
    let _ = method.head.stack_entry.compare_exchange(unprepared, entry, AcqRel, Acquire);
}

/// Makes all later calls of `method` run the code at `address`, which takes the Java convention.
pub fn set_entry(method: MethodRef, address: usize) {
    method.head.entry.store(address, Release);
    method.head.stack_entry.store(adapters::from_stack(method), Release);
}

/// Makes all later calls of `method` run in the interpreter.
pub fn reset_entry(method: MethodRef) {
    method.head.entry.store(method.head.entry_stub.load(Relaxed) as usize, Release);
    method.head.stack_entry.store(executor().first_call.from_stack, Release);
}

impl Entries {
    /// # Safety
    /// `stub` starts [`ENTRY_STUB_SIZE`] fresh, aligned bytes of the method's arena.
    unsafe fn link(&self, method: MethodRef, stub: u32) {
        let targets = if method.access().is_abstract() { self.abstract_method } else { self.first_call };
        // SAFETY: the caller's contract.
        unsafe { port::write_entry_stub(stub, method.address(), targets.from_registers) };
        method.head.entry_stub.store(stub, Relaxed);
        method.head.entry.store(stub as usize, Release);
        method.head.stack_entry.store(targets.from_stack, Release);
    }
}

impl Executor for Entries {
    fn call(&self, thread: &mut Thread, method: MethodRef, arguments: &[Value]) -> u64 {
        // The first argument is at the highest address, and a wide one is in the lower of its two slots.
        let mut slots = [MaybeUninit::<u64>::uninit(); MAX_ARGUMENT_SLOTS];
        let mut free = slots.len();
        for argument in arguments {
            if matches!(argument, Value::Long(_) | Value::Double(_)) {
                free -= 1;
                slots[free].write(0);
            }
            free -= 1;
            slots[free].write(argument.to_bits());
        }
        assert_eq!(slots.len() - free, method.head.argument_slots.into(), "the arguments fit the method");
        // SAFETY: the slots are the method's arguments, laid out as on the interpreter's stack.
        let results =
            unsafe { (self.call_java)(&raw const thread.head, method.address(), slots.as_ptr_range().end.cast()) };
        match method.result_kind() {
            Kind::Float => u64::from(results.float.to_bits() as u32),
            Kind::Double => results.float.to_bits(),
            _ => results.integer,
        }
    }

    fn link_methods(&self, class: ClassRef) {
        let methods = class.methods();
        if methods.is_empty() {
            return;
        }
        let first = class.arena().stub_bytes(methods.len() * ENTRY_STUB_SIZE);
        for (method, stub) in methods.pointers().zip((first..).step_by(ENTRY_STUB_SIZE)) {
            // SAFETY: each method has its own part of the fresh bytes.
            unsafe { self.link(method, stub) };
        }
    }

    fn link_polymorphic(&self, method: MethodRef) {
        // SAFETY: the bytes are fresh.
        unsafe { self.link(method, method.class().arena().stub_bytes(ENTRY_STUB_SIZE)) };
    }

    fn prepare(&self, body: BodyRef) -> &'static [u8] {
        BodyData::members(body).0
    }

    fn note_primitive_arrays(&self) {
        crate::interpreter::note_primitive_arrays();
    }

    fn relink(&self, method: MethodRef) {
        // SAFETY: the stub is the method's own, and no thread is running it.
        unsafe { self.link(method, method.head.entry_stub.load(Relaxed)) };
    }

    fn unbind_native(&self, method: MethodRef) {
        native::unbind(method);
    }
}

/// The frame through which Rust calls Java.
struct EntryFormat;

impl FrameFormat for EntryFormat {
    fn visit_roots(&self, _: &Frame, _: &mut dyn FnMut(*mut usize)) {}

    fn visit_activations(&self, _: &Frame, _: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn catch(&self, _: &mut Thread, frame: &Frame) -> Option<Resume> {
        Some(Resume { pc: frame.pc, sp: frame.sp, fp: frame.fp, ..Resume::default() })
    }

    fn caller(&self, frame: &Frame) -> Option<Frame> {
        let saved = |offset| frame.fp.wrapping_add_signed(offset) as *const usize;
        // SAFETY: the frame saved the thread's anchor, whose frames lie further up the same stack.
        unsafe { Frame::at_anchor(*saved(port::SAVED_LAST_FRAME), *saved(port::SAVED_LAST_PC)) }
    }
}

/// The frame that keeps the arguments while a native method is bound.
struct FirstCallFormat;

impl FirstCallFormat {
    fn method(frame: &Frame) -> MethodRef {
        // SAFETY: the stub stored the method before its call.
        unsafe { Method::at(*TemplateFrame::word(frame.fp, CALLED_METHOD)) }
    }
}

impl FrameFormat for FirstCallFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        let references =
            arguments_as_slots(Self::method(frame).argument_kinds()).filter(|(kind, ..)| kind.is_reference());
        references.for_each(|(_, location, _)| visit(TemplateFrame::word(frame.fp, saved_argument(location))));
    }

    fn visit_activations(
        &self,
        frame: &Frame,
        visit: &mut dyn FnMut(Activation) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        visit(Activation::native(Self::method(frame)))
    }

    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }
}
