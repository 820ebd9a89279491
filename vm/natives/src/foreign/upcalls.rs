//! Calls from native code to a method handle.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use merapi_classfile::{InvokeKind, Kind, MethodDescriptor};
use merapi_layout::thread::Resume;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::linking::{self, members::MemberQuery};
use merapi_runtime::{GlobalHandle, Handle, JavaResult, JavaThread, MethodRef, Reference, Thread, exceptions, known};

use super::{Storage, abi, install, storages};
use crate::entry::Unused;
use crate::invoke::descriptor_of;
use crate::jni::java_vm::java_vm;

known! {
    CONVENTION = "jdk/internal/foreign/abi/UpcallLinker$CallRegs" { ARGUMENTS: Reference = "argRegs", RESULTS: Reference = "retRegs" }
}

pub(super) struct Upcall {
    pub target: GlobalHandle,
    pub invoke_basic: MethodRef,
    pub arguments: Vec<(Kind, Storage)>,
    pub results: Vec<Storage>,
}

/// Detaches a thread that an upcall attached, when it ends.
struct Attachment;

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: the VM's table has the function, and the thread is in native code.
        unsafe { ((**java_vm()).v1_1.DetachCurrentThread)(java_vm()) };
    }
}

#[cold]
fn attach() -> &'static JavaThread {
    thread_local!(static ATTACHMENT: OnceCell<Attachment> = const { OnceCell::new() });
    let mut env = std::ptr::null_mut();
    // SAFETY: the VM's table has the function, which takes null for its arguments.
    unsafe { ((**java_vm()).v1_4.AttachCurrentThreadAsDaemon)(java_vm(), &raw mut env, std::ptr::null_mut()) };
    // An upcall from a destructor of the thread's comes too late to add one, and the thread stays attached.
    let _ = ATTACHMENT.try_with(|attachment| _ = attachment.get_or_init(|| Attachment));
    JavaThread::current().unwrap_or_else(|| merapi_runtime::fatal("a thread that made an upcall cannot be attached"))
}

/// The thread, and the state to which it goes back after the upcall.
#[repr(C)]
pub struct Entered(&'static JavaThread, u32);

/// Takes the thread out of native code for an upcall's stub.
pub extern "C" fn enter() -> Entered {
    let thread = JavaThread::current().unwrap_or_else(attach);
    let outer = thread.state();
    // SAFETY: the thread is current, and native code has called the stub.
    Entered(unsafe { Thread::from_native(thread) }.shared(), outer)
}

/// The frame through which native code calls a method handle.
struct UpcallFormat;

impl FrameFormat for UpcallFormat {
    fn visit_roots(&self, _: &Frame, _: &mut dyn FnMut(*mut usize)) {}

    fn visit_activations(&self, _: &Frame, _: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The library ends the VM for what its target throws. Only an error in the library's own frames comes here.
    fn catch(&self, thread: &mut Thread, _: &Frame) -> Option<Resume> {
        thread.take_exception().into_iter().for_each(|exception| exceptions::print(thread, exception));
        merapi_runtime::fatal("an upcall threw an exception, which native code cannot receive")
    }

    fn caller(&self, frame: &Frame) -> Option<Frame> {
        let saved = |offset: i32| frame.fp.wrapping_add_signed(offset as isize) as *const usize;
        // SAFETY: the frame saved the thread's anchor, whose frames lie further up the same stack.
        unsafe { Frame::at_anchor(*saved(abi::OUTER_LAST_FRAME), *saved(abi::OUTER_LAST_PC)) }
    }
}

entries! {
    pub fn make(thread, _class: Unused, target: Handle, _abi: Unused, convention: Handle) -> JavaResult<usize> {
        let part = |field| convention.reference(thread, field).into_iter().flat_map(|array| storages(thread, array)).flatten();
        let (places, results) = (Vec::from_iter(part(&ARGUMENTS)), part(&RESULTS).collect());
        let descriptor = target.reference(thread, &known::METHOD_HANDLE_TYPE).and_then(|it| descriptor_of(thread, it));
        let descriptor = descriptor.expect("a method handle has a type");
        let query = MemberQuery { from: None, class: known::METHOD_HANDLE.get(), name: b"invokeBasic", descriptor: &descriptor };
        let invoke_basic = linking::resolve_method(thread, query, InvokeKind::Virtual)?;
        let arguments = MethodDescriptor::new(&descriptor).parameter_kinds().zip(places).collect();
        let upcall = Upcall { target: GlobalHandle::new(target), invoke_basic, arguments, results };
        Ok(install(&abi::upcall(&upcall), &UpcallFormat, Some(upcall.target)))
    }
}
