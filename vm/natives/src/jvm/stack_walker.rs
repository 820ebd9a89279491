//! `StackWalker`, which fetches frames in batches from a callback that runs on top of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use merapi_flags::flag;
use merapi_runtime::frames::Activation;
use merapi_runtime::metadata::Annotations;
use merapi_runtime::{Handle, JavaResult, MethodRef, Reference, Thread, Value, exceptions, invoke, known};

use super::stack_traces;
use crate::entry::Unused;
use crate::invoke::member_name;

known! {
    WALKER = "java/lang/StackWalker" {}
    TRAVERSER = "java/lang/StackStreamFactory$AbstractStackWalker" {}
    FRAME_INFO = "java/lang/StackFrameInfo" { MEMBER: Reference = "memberName", BCI: i32 = "bci" }
}

const CLASSES_ONLY: i64 = 0x2;
const FINDS_CALLER: i64 = 0x4;
const SHOWS_HIDDEN: i64 = 0x20;
const FIRST_READ_AHEAD: usize = 12;

/// The part of the stack that the library has yet to see. Its frames outlive the walk, though their code may change.
struct Walk {
    read: VecDeque<Activation>,
    /// The frame pointer of the last physical frame in `read`.
    position: usize,
    /// This doubles, since finding the position again costs as much as reading up to it.
    read_ahead: usize,
}

impl Walk {
    fn peek(&mut self, thread: &Thread) -> Option<Activation> {
        if self.read.is_empty() {
            let position = self.position;
            for frame in thread.frames().skip_while(|frame| frame.fp <= position) {
                let _ = frame.format().visit_activations(&frame, &mut |activation| {
                    self.read.push_back(activation);
                    ControlFlow::Continue(())
                });
                self.position = frame.fp;
                if self.read.len() >= self.read_ahead {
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

/// Fills up to `count` places of `buffer` from `start` on, and returns where they end.
fn fill(
    thread: &mut Thread,
    walk: &RefCell<Walk>,
    mode: i64,
    count: i32,
    start: i32,
    buffer: Handle,
) -> JavaResult<i32> {
    let shows_hidden = mode & (SHOWS_HIDDEN | FINDS_CALLER) == SHOWS_HIDDEN
        || merapi_runtime::options().flags.get(flag::ShowHiddenFrames);
    let (start, mut end) = (start as usize, start as usize);
    while end < buffer.length().min(start + count as usize) {
        let Some(Activation { method, bci, .. }) = walk.borrow_mut().next(thread) else { break };
        if method.is_hidden() && !shows_hidden {
            continue;
        }
        if mode & FINDS_CALLER != 0 && end == start && method.annotations().contains(Annotations::CALLER_SENSITIVE) {
            let message =
                format!("StackWalker::getCallerClass called from @CallerSensitive {} method", method.external_name());
            return Err(exceptions::throw(thread, "java/lang/UnsupportedOperationException", message));
        }
        thread.scope(|thread| {
            if mode & CLASSES_ONLY != 0 {
                buffer.set_element(end, method.class().mirror(thread));
            } else {
                let info = buffer.element(thread, end).expect("the library fills the buffer");
                member_name::set_exact_method(thread, member_of(thread, info), method);
                info.write(&BCI, bci as i32);
            }
        });
        end += 1;
    }
    Ok(end as i32)
}

fn member_of(thread: &Thread, info: Handle) -> Handle {
    info.reference(thread, &MEMBER).expect("a StackFrameInfo is made with its member")
}

fn is_walking(method: MethodRef) -> bool {
    WALKER.is(method.class()) || TRAVERSER.is_supertype_of(method.class())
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
        let mut walk = Walk { read: VecDeque::new(), position: 0, read_ahead: FIRST_READ_AHEAD };
        while walk.peek(thread).is_some_and(|activation| is_walking(activation.method)) {
            walk.next(thread);
        }
        for _ in 0..skipped {
            walk.next(thread);
        }
        let walk = RefCell::new(walk);
        let end = fill(thread, &walk, mode, count, start, buffer)?;
        let anchor = std::ptr::from_ref(&walk) as i64;
        let arguments = [traverser.into(), anchor.into(), skipped.into(), count.into(), start.into(), end.into()];
        invoke::call_named(thread, TRAVERSER.get(), "doStackWalk", "(JIIII)Ljava/lang/Object;", &arguments).map(Value::object)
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
        // SAFETY: the library uses an anchor only on the thread that got it, and only until `doStackWalk` returns.
        fill(thread, unsafe { &*(anchor as *const RefCell<Walk>) }, mode, count, start, buffer)
    }

    fn JVM_InitStackTraceElement(thread, element: Handle, info: Handle) -> JavaResult<()> {
        let method = member_name::method_of(member_of(thread, info)).expect("the walk set the member");
        let activation = Activation { method, body: method.existing_body(), bci: info.read(&BCI) as u32 };
        stack_traces::describe(thread, element, activation)
    }
}
