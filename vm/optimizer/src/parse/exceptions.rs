//! Checks that can throw, calls that can throw, and the search for handlers.

use merapi_classfile::{Instruction, Kind};
use merapi_layout::call::RuntimeCall;

use super::Parser;
use super::control::UNLIKELY;
use super::frames::Replay;
use crate::emit::{Ended, Flow};
use crate::ir::*;
use crate::vm::{ClassId, Site};

/// What a failed check throws, for the checks that programs let fail in place of a test.
fn exception_name(reason: Reason) -> Option<&'static [u8]> {
    match reason {
        Reason::NullCheck => Some(b"java/lang/NullPointerException"),
        Reason::RangeCheck => Some(b"java/lang/ArrayIndexOutOfBoundsException"),
        Reason::ClassCast => Some(b"java/lang/ClassCastException"),
        Reason::DivisionByZero => Some(b"java/lang/ArithmeticException"),
        _ => None,
    }
}

impl Parser<'_> {
    /// Goes on where `condition` holds. Until it has been seen to fail, failing is left to the interpreter.
    pub(super) fn check(&mut self, condition: Condition, reason: Reason, throw: RuntimeCall, args: &[Value]) -> Flow {
        if matches!(self.out.decide(condition), crate::emit::Verdict::Always(true)) {
            return Ok(());
        }
        if !self.has_failed(reason) {
            return self.guard(condition, reason);
        }
        self.divert(!condition, UNLIKELY, |parser| parser.fail(reason, throw, args))
    }

    /// Throws for a check that has failed, as cheaply as what can be seen of the exception allows.
    fn fail(&mut self, reason: Reason, throw: RuntimeCall, args: &[Value]) {
        let Some(class) = exception_name(reason).and_then(|name| self.vm.boot_class(name)) else {
            _ = self.call_to_throw(throw, args);
            return;
        };
        match self.ignoring_handler(class) {
            Some((depth, handler)) if depth == self.callers.len() => {
                let (at, slots, null) = (self.scope.at, self.scope.slots.clone(), self.out.null());
                self.enter_handler(handler, null);
                (self.scope.at, self.scope.slots) = (at, slots);
            }
            // Only its class matters, so its constructor need not run.
            ignoring if (ignoring.is_some() || self.may_omit_stack_trace()) && self.vm.class(class).is_initialized => {
                let state = self.allocation_state();
                let exception = self.out.new_instance(class, self.vm.class(class).instance_size, state);
                self.throw(exception);
            }
            _ => _ = self.call_to_throw(throw, args),
        }
    }

    /// Reflection reads the trace to tell a bad argument from an exception of the method that it calls.
    fn may_omit_stack_trace(&self) -> bool {
        self.options.omits_stack_traces && !self.vm.class(self.scope.info.holder).name.starts_with(b"sun/invoke/")
    }

    /// The handler that catches the exception, if it is compiled here and never looks at it, after its method's depth.
    fn ignoring_handler(&self, thrown: ClassId) -> Option<(usize, u32)> {
        for depth in (0..=self.callers.len()).rev() {
            let scope = self.callers.get(depth).unwrap_or(&self.scope);
            for handler in scope.code.handlers().filter(|handler| handler.covers(scope.at.bci)) {
                if handler.catch_type == 0
                    || self.vm.is_subtype(thrown, self.vm.resolve_class(scope.method, handler.catch_type)?)
                {
                    let (first, next) = Instruction::decode(scope.code.bytecode(), handler.target);
                    let mut is_ignored = false;
                    if let Instruction::Store(_, local) = first {
                        scope.shape.with_live_locals(next, |live| is_ignored = !live.contains(local.into()));
                    }
                    return is_ignored.then_some((depth, handler.target));
                }
            }
        }
        None
    }

    pub(super) fn call_to_throw(&mut self, throw: RuntimeCall, args: &[Value]) -> Ended {
        self.call_with_edge(Callee::Runtime(throw), Type::Void, args, self.scope.catches());
        self.out.end(Terminator::Unreachable)
    }

    pub(super) fn check_non_null(&mut self, object: Value) -> Flow {
        if self.out.stamp(object).is_non_null {
            return Ok(());
        }
        let is_null = self.out.equals_null(object);
        self.check(!is_null, Reason::NullCheck, RuntimeCall::ThrowNullPointer, &[])
    }

    pub(super) fn pop_non_null(&mut self) -> Flow<Value> {
        let object = self.pop(Kind::Reference);
        self.check_non_null(object)?;
        Ok(object)
    }

    /// Makes the call that is the current instruction's effect.
    pub(super) fn call(&mut self, callee: Callee, result: Type, args: &[Value]) -> Value {
        let has_edge = self.scope.catches() && (self.has_failed(Reason::Exception) || self.is_under_entered_handler());
        self.call_with_edge(callee, result, args, has_edge)
    }

    fn is_under_entered_handler(&self) -> bool {
        self.callers.iter().chain([&self.scope]).any(|scope| {
            let mut covering = scope.code.handlers().filter(|handler| handler.covers(scope.at.bci));
            covering.any(|handler| self.vm.was_handler_entered(Site { method: scope.method, bci: handler.target }))
        })
    }

    fn call_with_edge(&mut self, callee: Callee, result: Type, args: &[Value], has_edge: bool) -> Value {
        if args.iter().any(|&arg| self.may_be_virtual(arg)) {
            self.checkpoint();
        }
        let state = self.state_after();
        let value = self.out.append(Op::Call(callee), result, args, Some(state));
        if has_edge {
            let (normal, handler) = (self.out.successor(1.0), self.out.successor(UNLIKELY));
            self.out.end(Terminator::Try { normal: normal.block, handler: handler.block });
            self.out.resume(handler);
            let exception = self.out.append(Op::CaughtException, Type::Reference, &[], None);
            self.out.declare(exception, Stamp::NON_NULL);
            self.throw(exception);
            self.resume(normal, Replay::Impossible);
        }
        value
    }

    /// Whether escape analysis might find that this is an object that it has not allocated.
    pub(super) fn may_be_virtual(&self, value: Value) -> bool {
        let node = &self.out.graph[value];
        node.ty == Type::Reference && !matches!(node.op, Op::Constant(_) | Op::Call(_))
    }

    /// Sends an exception from the current instruction to its handler. The slots and position stay as they are.
    pub(super) fn throw(&mut self, exception: Value) -> Ended {
        let (at, slots) = (self.scope.at, self.scope.slots.clone());
        if self.search_handlers(exception).is_ok() {
            self.unlock_method();
            if self.scope.caller_catches {
                let outcome = self.wait([exception]);
                self.scope.throws.push(outcome);
            } else {
                self.out.end(Terminator::Throw(exception));
            }
        }
        (self.scope.at, self.scope.slots) = (at, slots);
        Ended
    }

    /// Goes on where no handler of the current method catches the exception.
    fn search_handlers(&mut self, exception: Value) -> Flow {
        let (method, at) = (self.scope.method, self.scope.at);
        for handler in self.scope.code.handlers().filter(|handler| handler.covers(at.bci)) {
            let catches = match handler.catch_type {
                0 => Condition::equal(exception, exception),
                index => match self.vm.resolve_class(method, index) {
                    Some(class) => self.out.is_instance(exception, class),
                    None => {
                        // Only the runtime's own search can load the class.
                        self.scope.at.top = self.scope.code.max_locals().into();
                        self.replay = Replay::Impossible;
                        self.call_with_edge(Callee::Runtime(RuntimeCall::Throw), Type::Void, &[exception], false);
                        return Err(self.out.end(Terminator::Unreachable));
                    }
                },
            };
            self.divert(catches, 0.5, |parser| parser.enter_handler(handler.target, exception))?;
            self.scope.at = at;
        }
        Ok(())
    }

    fn enter_handler(&mut self, bci: u32, exception: Value) {
        let handler = Site { method: self.scope.method, bci };
        self.scope.at.top = self.scope.code.max_locals().into();
        self.push(exception);
        self.replay = Replay::Impossible;
        if self.vm.was_handler_entered(handler) || self.vm.has_failed(handler, Reason::Unreached) {
            self.go_to(bci);
        } else {
            self.move_to(bci);
            self.deoptimize(Reason::Unreached);
        }
    }
}
