//! Calls from native code to a method handle.

use std::cell::OnceCell;

use merapi_classfile::{InvokeKind, Kind, MethodDescriptor};
use merapi_runtime::linking::{self, members::MemberQuery};
use merapi_runtime::{
    GlobalHandle, Handle, JavaResult, JavaThread, MethodRef, Reference, Thread, Value, exceptions, invoke, known,
};
use smallvec::SmallVec;

use super::abi::{self, Registers};
use super::{Storage, in_return_buffer, install, storages};
use crate::entry::Unused;
use crate::invoke::descriptor_of;
use crate::jni::java_vm::java_vm;

known! {
    CONVENTION = "jdk/internal/foreign/abi/UpcallLinker$CallRegs" { ARGUMENTS: Reference = "argRegs", RESULTS: Reference = "retRegs" }
}

pub struct Upcall {
    target: GlobalHandle,
    invoke_basic: MethodRef,
    arguments: Vec<(Kind, Storage)>,
    results: Vec<Storage>,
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

impl Upcall {
    fn call(&self, thread: &mut Thread, registers: &mut Registers) {
        let mut buffer = [0u64; 4];
        let mut arguments = SmallVec::<[Value; 8]>::new();
        arguments.push(self.target.local(thread).into());
        for &(kind, storage) in &self.arguments {
            let bits =
                if storage == Storage::ReturnBuffer { buffer.as_mut_ptr() as u64 } else { registers.argument(storage) };
            arguments.push(Value::primitive(kind, bits));
        }
        let result = invoke::call(thread, self.invoke_basic, &arguments).unwrap_or_else(|thrown| {
            let exception = thread.catch(thrown);
            exceptions::print(thread, exception);
            merapi_runtime::fatal("an upcall threw an exception, which native code cannot receive")
        });
        match self.results[..] {
            [only] => registers.set_result(only, result.to_bits()),
            _ => in_return_buffer(&self.results)
                .for_each(|(storage, offset)| registers.set_result(storage, buffer[offset / 8])),
        }
    }
}

/// What an upcall's stub calls.
pub extern "C" fn enter(upcall: &Upcall, registers: &mut Registers) {
    let thread = JavaThread::current().unwrap_or_else(attach);
    // SAFETY: the thread is current, and in native code.
    unsafe { thread.enter_vm(|thread| thread.scope(|thread| upcall.call(thread, registers))) }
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
        let upcall = Box::new(Upcall { target: GlobalHandle::new(target), invoke_basic, arguments, results });
        Ok(install(&abi::upcall(&upcall), Some(upcall)))
    }
}
