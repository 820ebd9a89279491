//! `StackWalker`, which fetches frames in batches from a callback that runs on top of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use merapi_flags::flag;
use merapi_runtime::frames::Activation;
use merapi_runtime::known::hidden;
use merapi_runtime::metadata::Annotations;
use merapi_runtime::threading::continuation;
use merapi_runtime::{
    Handle, JavaResult, Method, MethodRef, Reference, Thread, Value, exceptions, invoke, known, objects, release,
    strings,
};

use super::stack_traces;
use crate::entry::{Native, Unused};
use crate::invoke::member_name;

known! {
    WALKER = "java/lang/StackWalker" {}
    TRAVERSER = "java/lang/StackStreamFactory$AbstractStackWalker" {}
    FRAME_INFO = "java/lang/StackFrameInfo" {
        MEMBER: Reference = "memberName",
        BCI: i32 = "bci",
        NAME: Reference = "name",
        TYPE: Reference = "type",
    }
    CLASS_FRAME_INFO = "java/lang/ClassFrameInfo" { SUBJECT: Reference = "classOrMemberName", FLAGS: i32 = "flags" }
    RESOLVED_METHOD = "java/lang/invoke/ResolvedMethodName" { HOLDER: Reference = "vmholder" }
}

const CLASSES_ONLY: i32 = 0x2;
const FINDS_CALLER: i32 = 0x4;
const SHOWS_HIDDEN: i32 = 0x20;
/// The flags of a `ClassFrameInfo` that a `MemberName` lacks.
const IS_HIDDEN: i32 = 1 << 22;
const RETAINS_CLASS: i32 = 1 << 27;
const FIRST_READ_AHEAD: usize = 12;
/// The position of a walk that needs no more of the thread's frames.
const ENDED: usize = usize::MAX;

/// The part of the stack that the library has yet to see. Its frames outlive the walk, though their code may change.
struct Walk {
    read: VecDeque<Activation>,
    /// The frame pointer of the last physical frame in `read`.
    position: usize,
    /// This doubles, since finding the position again costs as much as reading up to it.
    read_ahead: usize,
}

impl Walk {
    fn of_current_thread() -> Self {
        Self { read: VecDeque::new(), position: 0, read_ahead: FIRST_READ_AHEAD }
    }

    /// The library keeps the continuation from running during the walk.
    fn of_yielded(thread: &Thread, continuation: Handle) -> Self {
        let mut read = VecDeque::new();
        continuation::for_each_frozen_frame(thread, continuation, |frame| {
            frame.for_each_activation(|it| read.push_back(it))
        });
        Self { read, position: ENDED, read_ahead: 0 }
    }

    fn peek(&mut self, thread: &Thread) -> Option<Activation> {
        if self.read.is_empty() && self.position != ENDED {
            let position = self.position;
            for frame in thread.frames().skip_while(|frame| frame.fp <= position) {
                let flow = frame.format().visit_activations(&frame, &mut |activation| {
                    self.read.push_back(activation);
                    ControlFlow::Continue(())
                });
                self.position = if flow.is_break() { ENDED } else { frame.fp };
                if flow.is_break() || self.read.len() >= self.read_ahead {
                    break;
                }
            }
            self.read_ahead *= 2;
        }
        self.read.front().copied()
    }

    fn next(&mut self, thread: &Thread) -> Option<Activation> {
        self.peek(thread);
        self.read.pop_front()
    }
}

/// The places of `buffer` from `start` on, of which at most `count` are filled.
#[derive(Clone, Copy)]
struct Batch {
    buffer: Handle,
    start: i32,
    count: i32,
}

/// Returns where the frames end.
fn fill(
    thread: &mut Thread,
    walk: &RefCell<Walk>,
    mode: i32,
    Batch { buffer, start, count }: Batch,
) -> JavaResult<i32> {
    let shows_hidden = mode & (SHOWS_HIDDEN | FINDS_CALLER) == SHOWS_HIDDEN
        || merapi_runtime::options().flags.get(flag::ShowHiddenFrames);
    let (start, mut end) = (start as usize, start as usize);
    while end < buffer.length().min(start + count as usize) {
        let Some(activation @ Activation { method, .. }) = walk.borrow_mut().next(thread) else { break };
        if method.is_hidden() && !shows_hidden {
            continue;
        }
        if mode & FINDS_CALLER != 0 && end == start && method.annotations().contains(Annotations::CALLER_SENSITIVE) {
            let message =
                format!("StackWalker::getCallerClass called from @CallerSensitive {} method", method.external_name());
            return Err(exceptions::throw(thread, "java/lang/UnsupportedOperationException", message));
        }
        thread.scope(|thread| store(thread, buffer, end, activation, mode & CLASSES_ONLY != 0))?;
        end += 1;
    }
    Ok(end as i32)
}

fn store(
    thread: &mut Thread,
    buffer: Handle,
    index: usize,
    activation: Activation,
    is_class_only: bool,
) -> JavaResult<()> {
    let Activation { method, bci, .. } = activation;
    if is_class_only && !release().has_class_frame_infos {
        buffer.set_element(index, method.class().mirror(thread));
        return Ok(());
    }
    let info = buffer.element(thread, index).expect("the library fills the buffer");
    if !is_class_only {
        info.write(&BCI, bci as i32);
    }
    if !release().has_class_frame_infos {
        member_name::set_exact_method(thread, member_of(thread, info), method);
        return Ok(());
    }
    let hiddenness = if method.is_hidden() { IS_HIDDEN } else { 0 };
    info.write(&FLAGS, info.read(&FLAGS) & RETAINS_CLASS | member_name::flags_of(method) | hiddenness);
    let mut subject = method.class().mirror(thread);
    if !is_class_only {
        let class = RESOLVED_METHOD.load(thread)?;
        let resolved = objects::new_instance(thread, class)?;
        resolved.set_reference(&HOLDER, subject);
        resolved.write(hidden::RESOLVED_METHOD, method.address());
        subject = resolved;
    }
    info.set_reference(&SUBJECT, subject);
    Ok(())
}

fn member_of(thread: &Thread, info: Handle) -> Handle {
    info.reference(thread, &MEMBER).expect("a StackFrameInfo is made with its member")
}

fn method_of(thread: &Thread, info: Handle) -> MethodRef {
    if !release().has_class_frame_infos {
        return member_name::method_of(member_of(thread, info)).expect("the walk set the member");
    }
    let resolved = info.reference(thread, &SUBJECT).expect("the walk set the method");
    // SAFETY: only `store` makes these, and the holder keeps the method loaded.
    unsafe { Method::at(resolved.read(hidden::RESOLVED_METHOD)) }
}

fn is_walking(method: MethodRef) -> bool {
    WALKER.is(method.class()) || TRAVERSER.is_supertype_of(method.class())
}

fn begin(
    thread: &mut Thread,
    mut walk: Walk,
    traverser: Handle,
    mode: i32,
    skipped: i32,
    batch: Batch,
) -> JavaResult<Option<Handle>> {
    while walk.peek(thread).is_some_and(|activation| is_walking(activation.method)) {
        walk.next(thread);
    }
    for _ in 0..skipped {
        walk.next(thread);
    }
    let walk = RefCell::new(walk);
    let (anchor, end) = (std::ptr::from_ref(&walk) as i64, fill(thread, &walk, mode, batch)?);
    let count = if release().has_class_frame_infos { end - batch.start } else { batch.count };
    let arguments = [traverser.into(), anchor.into(), skipped.into(), count.into(), batch.start.into(), end.into()];
    invoke::call_named(thread, TRAVERSER.get(), "doStackWalk", "(JIIII)Ljava/lang/Object;", &arguments)
        .map(Value::object)
}

fn resume(thread: &mut Thread, anchor: i64, mode: i32, batch: Batch) -> JavaResult<i32> {
    // SAFETY: the library uses an anchor only on the thread that got it, and only until `doStackWalk` returns.
    fill(thread, unsafe { &*(anchor as *const RefCell<Walk>) }, mode, batch)
}

/// A mode that is a `long` is passed in the same register, and has the same bits.
pub(super) const NATIVES: &[Native] = natives![
    "callStackWalk(JILjdk/internal/vm/ContinuationScope;Ljdk/internal/vm/Continuation;II[Ljava/lang/Object;)Ljava/lang/Object;" => begin_in_scope,
    "callStackWalk(IILjdk/internal/vm/ContinuationScope;Ljdk/internal/vm/Continuation;II[Ljava/lang/Object;)Ljava/lang/Object;" => begin_in_scope,
    "fetchStackFrames(IJIII[Ljava/lang/Object;)I" => resume_counting,
];

entries! {
    fn begin_in_scope(
        thread,
        traverser: Handle,
        mode: i32,
        skipped: i32,
        _scope: Unused,
        yielded: Option<Handle>,
        count: i32,
        start: i32,
        buffer: Handle,
    ) -> JavaResult<Option<Handle>> {
        let count = if release().has_class_frame_infos { count - start } else { count };
        let walk = yielded.map_or_else(Walk::of_current_thread, |yielded| Walk::of_yielded(thread, yielded));
        begin(thread, walk, traverser, mode, skipped, Batch { buffer, start, count })
    }

    /// Takes the buffer's size, and returns the number of frames.
    fn resume_counting(
        thread,
        _traverser: Unused,
        mode: i32,
        anchor: i64,
        _last_count: i32,
        size: i32,
        start: i32,
        buffer: Handle,
    ) -> JavaResult<i32> {
        resume(thread, anchor, mode, Batch { buffer, start, count: size - start }).map(|end| end - start)
    }
}

exports! {
    fn JVM_CallStackWalk(
        thread,
        traverser: Handle,
        mode: i64,
        skipped: i32,
        count: i32,
        start: i32,
        buffer: Handle,
    ) -> JavaResult<Option<Handle>> {
        begin(thread, Walk::of_current_thread(), traverser, mode as i32, skipped, Batch { buffer, start, count })
    }

    fn JVM_MoreStackWalk(
        thread,
        _traverser: Unused,
        mode: i64,
        anchor: i64,
        count: i32,
        start: i32,
        buffer: Handle,
    ) -> JavaResult<i32> {
        resume(thread, anchor, mode as i32, Batch { buffer, start, count })
    }

    fn JVM_SetStackWalkContinuation(thread, _traverser: Unused, anchor: i64, _buffer: Unused, yielded: Handle) {
        // SAFETY: as in `resume`.
        unsafe { &*(anchor as *const RefCell<Walk>) }.replace(Walk::of_yielded(thread, yielded));
    }

    fn JVM_InitStackTraceElement(thread, element: Handle, info: Handle) -> JavaResult<()> {
        let method = method_of(thread, info);
        let activation = Activation { method, body: method.has_code().then(|| method.body()), bci: info.read(&BCI) as u32 };
        stack_traces::describe(thread, element, activation)
    }

    fn JVM_ExpandStackFrameInfo(thread, info: Handle) -> JavaResult<()> {
        let method = method_of(thread, info);
        info.set_reference(&NAME, strings::interned(thread, method.name())?);
        if info.reference(thread, &TYPE).is_none() {
            info.set_reference(&TYPE, strings::from_modified_utf8(thread, method.descriptor())?);
        }
        Ok(())
    }
}
