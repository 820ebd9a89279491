//! The foreign linker's stubs. The library decides which register or stack slot each value goes in; the VM moves it.

mod upcalls;
#[cfg(target_arch = "x86_64")]
mod x64;

use std::ops::ControlFlow;
use std::sync::LazyLock;

use merapi_classfile::{Kind, MethodDescriptor};
use merapi_layout::thread::Resume;
use merapi_runtime::frames::{Activation, Frame, FrameFormat};
use merapi_runtime::{GlobalHandle, Handle, Thread, code_cache, known};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
#[cfg(target_arch = "x86_64")]
use x64 as abi;

use crate::entry::{Native, Unused};
use crate::invoke::descriptor_of;

known! {
    STORAGE = "jdk/internal/foreign/abi/VMStorage" { STORAGE_TYPE: u8 = "type", STORAGE_INDEX: u32 = "indexOrOffset" }
}

pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"jdk/internal/foreign/abi/NativeEntryPoint" => {
            natives!["makeDowncallStub" => make_downcall, "freeDowncallStub0" => free]
        }
        b"jdk/internal/foreign/abi/UpcallLinker" => natives!["makeUpcallStub" => upcalls::make],
        b"jdk/internal/foreign/abi/UpcallStubs" => natives!["freeUpcallStub0" => free],
        _ => &[],
    }
}

/// Where native code has a value, or what the stub itself does with it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Storage {
    /// A register, by its number in instructions.
    Integer(u8),
    Vector(u8),
    /// An offset from the stack pointer at the call.
    Stack(u32),
    Target,
    /// The address of memory for a result that comes in more than one register.
    ReturnBuffer,
    /// The address of memory for `errno`.
    CapturedState,
}

/// A `VMStorage[]`. The offset that follows the base of a heap segment has no storage of its own.
fn storages(thread: &Thread, array: Handle) -> Vec<Option<Storage>> {
    let read =
        |index| array.element(thread, index).map(|it| abi::storage(it.read(&STORAGE_TYPE), it.read(&STORAGE_INDEX)));
    (0..array.length()).map(read).collect()
}

/// Each result register, with its offset in the return buffer.
fn in_return_buffer(results: &[Storage]) -> impl Iterator<Item = (Storage, usize)> {
    results.iter().scan(0, |end, &storage| Some((storage, std::mem::replace(end, *end + abi::buffered_size(storage)))))
}

struct Downcall {
    arguments: Vec<(Kind, Option<Storage>)>,
    result: Kind,
    results: Vec<Storage>,
    /// A critical function runs as if it were part of the VM, so safepoints wait for it.
    changes_state: bool,
}

/// A downcall's frame stands for no method. It keeps its entry point, whose cleaner would free the stub.
struct DowncallFormat;

impl FrameFormat for DowncallFormat {
    fn visit_roots(&self, frame: &Frame, visit: &mut dyn FnMut(*mut usize)) {
        visit(frame.fp.wrapping_add_signed(abi::ENTRY_POINT as isize) as *mut usize);
    }

    fn visit_activations(&self, _: &Frame, _: &mut dyn FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn catch(&self, _: &mut Thread, _: &Frame) -> Option<Resume> {
        None
    }
}

/// Each stub, by its address, with the method handle that an upcall's calls.
static STUBS: LazyLock<Mutex<FxHashMap<usize, Option<GlobalHandle>>>> = LazyLock::new(Mutex::default);

/// Zero, for which the library throws `OutOfMemoryError`, if there is no room.
fn install(code: &[u8], format: &'static dyn FrameFormat, target: Option<GlobalHandle>) -> usize {
    let Some(blob) = code_cache::try_allocate_stub(code.len(), format) else { return 0 };
    blob.write(code);
    let name = if target.is_some() { "stub upcall" } else { "stub downcall" };
    code_cache::name_for_profilers(blob.start(), code.len(), || name.to_owned());
    STUBS.lock().insert(blob.start(), target);
    blob.start()
}

entries! {
    fn make_downcall(
        thread,
        _class: Unused,
        method_type: Handle,
        _abi: Unused,
        arguments: Handle,
        results: Handle,
        _needs_return_buffer: bool,
        _captured_state: i32,
        changes_state: bool,
    ) -> usize {
        let descriptor = descriptor_of(thread, method_type).expect("the library passes a MethodType");
        let signature = MethodDescriptor::new(&descriptor);
        let arguments = signature.parameter_kinds().zip(storages(thread, arguments)).collect();
        let results = storages(thread, results).into_iter().flatten().collect();
        install(&abi::downcall(&Downcall { arguments, result: signature.return_kind(), results, changes_state }), &DowncallFormat, None)
    }

    fn free(_, _class: Unused, address: usize) -> bool {
        let stub = STUBS.lock().remove(&address);
        // SAFETY: the library frees a stub once nothing can call it.
        stub.map(|_| unsafe { code_cache::free(code_cache::blob_at(address + 1)) }).is_some()
    }
}
