//! The events of running code: breakpoints, steps, calls, returns and exceptions.

use std::sync::atomic::Ordering::Relaxed;

use merapi_classfile::Instruction;
use merapi_runtime::debugging::{self, Debugger, Operands, SWITCHES};
use merapi_runtime::frames::Activation;
use merapi_runtime::hooks::Listener;
use merapi_runtime::safepoint::Stopped;
use merapi_runtime::{BodyRef, ClassRef, Handle, MethodRef, Thread};
use parking_lot::Mutex;

use super::classes::prepared;
use super::environment::{Capabilities, Environment};
use super::events::{Event, call_agent, is_any_enabled, subscribers};
use super::interface::{Error, Outcome, ThreadObject, require};
use super::threads::{FrameInfo, alive, count_of, stack_of};
use super::watchpoints;
use crate::entry::{Env, JniRef};

pub const EVENTS: [Event; 9] = [
    Event::Exception,
    Event::ExceptionCatch,
    Event::SingleStep,
    Event::FramePop,
    Event::Breakpoint,
    Event::FieldAccess,
    Event::FieldModification,
    Event::MethodEntry,
    Event::MethodExit,
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Point {
    Instruction(u32),
    /// The end of the activation that has this many below it, on the thread at this address.
    FramePop {
        thread: usize,
        height: usize,
    },
}

/// Each is counted among its body's watchers.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Watch {
    environment: usize,
    body: BodyRef,
    point: Point,
}

static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

fn add(watch: Watch) -> Outcome {
    let mut all = WATCHES.lock();
    require(!all.contains(&watch), Error::DUPLICATE)?;
    watch.body.watchers.fetch_add(1, Relaxed);
    all.push(watch);
    Ok(())
}

fn remove(is_done: impl Fn(&Watch) -> bool) -> Vec<Watch> {
    let mut all = WATCHES.lock();
    all.extract_if(.., |watch| is_done(watch)).inspect(|watch| _ = watch.body.watchers.fetch_sub(1, Relaxed)).collect()
}

impl Watch {
    fn breakpoint(own: &Environment, method: MethodRef, location: i64) -> Outcome<Watch> {
        own.require(Capabilities::BREAKPOINT_EVENTS)?;
        prepared(method.class())?;
        let body = method.has_code().then(|| method.body()).ok_or(Error::INVALID_LOCATION)?;
        require(body.code().instructions().any(|(bci, _)| i64::from(bci) == location), Error::INVALID_LOCATION)?;
        Ok(Watch { environment: own.address(), body, point: Point::Instruction(location as u32) })
    }

    fn is_frame_pop_on(&self, owner: usize) -> bool {
        matches!(self.point, Point::FramePop { thread, .. } if thread == owner)
    }
}

pub fn forget_frame_pops(thread: usize) {
    remove(|watch| watch.is_frame_pop_on(thread));
}

pub fn forget_environment(environment: &Environment) {
    remove(|watch| watch.environment == environment.address());
}

/// Drops what was set in code that no longer runs.
pub struct Obsolescence;

impl Listener for Obsolescence {
    fn classes_redefined(&self, _: &Stopped, classes: &[ClassRef]) {
        remove(|watch| matches!(watch.point, Point::Instruction(_)) && classes.contains(&watch.body.class()));
    }

    fn classes_unloading(&self, _: &Stopped, _: &[ClassRef]) {
        remove(|watch| watch.body.class().is_unloading());
        watchpoints::forget_unloading();
    }
}

/// Makes running code report what agents have enabled.
pub fn follow_subscriptions(thread: &mut Thread) {
    static ORDER: Mutex<()> = Mutex::new(());
    if !debugging::is_possible() {
        return;
    }
    let _order = thread.blocked(|| ORDER.lock());
    if is_any_enabled(&EVENTS) {
        debugging::engage(thread, &Events)
    } else {
        debugging::disengage()
    }
    SWITCHES.steps.store(is_any_enabled(&[Event::SingleStep]).into(), Relaxed);
    SWITCHES.calls.store(is_any_enabled(&[Event::MethodEntry, Event::MethodExit]).into(), Relaxed);
    SWITCHES.fields.store(is_any_enabled(&[Event::FieldAccess, Event::FieldModification]).into(), Relaxed);
}

/// Calls the subscribers that `is_wanted` accepts. After the thread and the method, each of these callbacks takes at
/// most six words, which `rest` makes given references to `objects`.
pub fn post_with<const WORDS: usize>(
    thread: &mut Thread,
    event: Event,
    method: MethodRef,
    [first, second, third]: [Option<Handle>; 3],
    is_wanted: impl Fn(usize) -> bool,
    rest: impl Fn([usize; 3]) -> [usize; WORDS],
) {
    type Callback = unsafe extern "C" fn(&Environment, Env, JniRef, usize, usize, usize, usize, usize, usize, usize);
    let Some(own) = thread.object() else { return };
    for (environment, callback) in
        subscribers(event, thread.address()).into_iter().filter(|it| is_wanted(it.0.address()))
    {
        call_agent(thread, [Some(own), first, second, third], |env, [own, objects @ ..]| {
            let (words, method) = (rest(objects.map(JniRef::slot)), method.address() as usize);
            let [a, b, c, d, e, f] = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
            // SAFETY: the callback takes a prefix of these arguments, and the C convention lets it ignore the rest.
            unsafe {
                std::mem::transmute::<usize, Callback>(callback)(environment, env, own, method, a, b, c, d, e, f)
            };
        });
    }
}

/// For an event that all subscribers get.
fn post<const WORDS: usize>(
    thread: &mut Thread,
    event: Event,
    method: MethodRef,
    object: Option<Handle>,
    rest: impl Fn(usize) -> [usize; WORDS],
) {
    post_with(thread, event, method, [object, None, None], |_| true, |[object, ..]| rest(object));
}

/// A method that an exception ends has no operands.
fn post_exit(thread: &mut Thread, body: BodyRef, depth: usize, operands: Option<Operands<'_>>) {
    let (method, by_exception) = (body.method(), usize::from(operands.is_none()));
    let (bits, is_reference) = (operands.map_or(0, |read| read(0)), method.result_kind().is_reference());
    // SAFETY: the word is the reference that the method is about to return, or zero.
    let object = is_reference.then(|| unsafe { thread.handle_address(bits) }).flatten();
    post(thread, Event::MethodExit, method, object, |it| [by_exception, if is_reference { it } else { bits as usize }]);
    if WATCHES.lock().iter().any(|watch| watch.body == body && watch.is_frame_pop_on(thread.address())) {
        let mut count = 0;
        thread.for_each_activation(|_| count += 1);
        let point = Point::FramePop { thread: thread.address(), height: count - depth - 1 };
        let due = remove(|watch| watch.point == point);
        let is_due = |environment| due.iter().any(|watch| watch.environment == environment);
        post_with(thread, Event::FramePop, method, [None; 3], is_due, |_| [by_exception]);
    }
}

struct Events;

impl Debugger for Events {
    fn method_entered(&self, thread: &mut Thread, body: BodyRef) {
        post(thread, Event::MethodEntry, body.method(), None, |_| []);
    }

    fn instruction_reached(&self, thread: &mut Thread, body: BodyRef, bci: u32, operands: Operands<'_>, catches: bool) {
        let (method, here) = (body.method(), |object| [bci as usize, object]);
        // A step that starts at this instruction, in a callback below, ends at the next.
        let is_stepping =
            SWITCHES.steps.load(Relaxed) != 0 && !subscribers(Event::SingleStep, thread.address()).is_empty();
        if catches {
            // SAFETY: a handler starts with its exception on the stack.
            let exception = unsafe { thread.handle_address(operands(0)) };
            post(thread, Event::ExceptionCatch, method, exception, here);
        }
        if is_stepping {
            post(thread, Event::SingleStep, method, None, here);
        }
        let point = Point::Instruction(bci);
        if WATCHES.lock().iter().any(|watch| (watch.body, watch.point) == (body, point)) {
            let has_set_it = |environment| WATCHES.lock().contains(&Watch { environment, body, point });
            post_with(thread, Event::Breakpoint, method, [None; 3], has_set_it, |_| [bci as usize]);
        }
        match body.instruction_at(bci) {
            Instruction::Return(_) => post_exit(thread, body, 0, Some(operands)),
            other => watchpoints::post_access(thread, body, bci, other, operands),
        }
    }

    fn exception_thrown(&self, thread: &mut Thread, place: Activation, handler: Option<Activation>) {
        let handler = handler.as_ref().map_or(FrameInfo { method: 0, location: 0 }, FrameInfo::from);
        let location = FrameInfo::from(&place).location as usize;
        let rest = |exception| [location, exception, handler.method, handler.location as usize];
        post(thread, Event::Exception, place.method, thread.pending_exception(), rest);
    }

    fn unwinding(&self, thread: &mut Thread, activation: Activation, depth: usize) {
        activation.body.inspect(|&body| post_exit(thread, body, depth, None));
    }
}

functions! {
    38 SetBreakpoint => |own, (_, _), method: MethodRef, location: i64| { add(Watch::breakpoint(own, method, location)?) }
    39 ClearBreakpoint => |own, (_, _), method: MethodRef, location: i64| {
        let breakpoint = Watch::breakpoint(own, method, location)?;
        require(!remove(|watch| *watch == breakpoint).is_empty(), Error::NOT_FOUND)
    }
    20 NotifyFramePop => |own, (thread, _), owner: ThreadObject, depth: i32| {
        own.require(Capabilities::FRAME_POP_EVENTS)?;
        let (stack, depth) = (stack_of(thread, &owner, usize::MAX)?, count_of(depth)?);
        let body = stack.get(depth).ok_or(Error::NO_MORE_FRAMES)?.body.ok_or(Error::OPAQUE_FRAME)?;
        let point = Point::FramePop { thread: alive(&owner)?.address(), height: stack.len() - depth - 1 };
        add(Watch { environment: own.address(), body, point })
    }
    67 ClearAllFramePops => |own, (_, _), owner: ThreadObject| {
        own.require(Capabilities::FRAME_POP_EVENTS)?;
        let owner = alive(&owner)?.address();
        remove(|watch| watch.environment == own.address() && watch.is_frame_pop_on(owner));
        Ok(())
    }
}
