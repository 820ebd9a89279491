//! Which calls to inline, and entering and leaving methods.

use std::rc::Rc;

use merapi_classfile::{Kind, MethodDescriptor};

use super::frames::{Outcome, Replay, Scope};
use super::shape::Shape;
use super::{Parser, argument_descriptors};
use crate::emit::Ended;
use crate::ir::*;
use crate::vm::{MethodId, MethodInfo};
use crate::{InliningDecision, Level, Pass};

/// Graph sizes, in instructions. As a graph grows past the first, calls must be ever hotter to be inlined. Past the
/// second only trivial and forced methods are, and past the third none.
const COMFORTABLE_SIZE: usize = 1500;
const LARGE_SIZE: usize = 8000;
const LARGEST_SIZE: usize = 30_000;
/// Bounds the compiler's own recursion, adapters included.
const DEEPEST: usize = 64;
const DEEPEST_WHEN_QUICK: u32 = 6;
const COMFORTABLE_WHEN_QUICK: usize = 600;
/// Calls for each entry into the compiled method, below which a small method, or any other, is not inlined.
const WARM: f32 = 0.01;
const HOT: f32 = 0.1;

impl<'a> Parser<'a> {
    pub(super) fn explain(&mut self, callee: MethodId, inlined: bool, reason: &'static str) {
        if self.options.explain {
            let (depth, bci) = (self.callers.len() as u32, self.scope.at.bci);
            self.decisions.push(InliningDecision { depth, bci, callee, inlined, reason });
        }
    }

    pub(super) fn is_small(&self, method: MethodId) -> bool {
        let info = self.vm.method(method);
        info.intrinsic.is_some()
            || info.code.is_some_and(|code| code.bytecode().len() as u32 <= self.options.max_inline_size)
    }

    /// The reason to inline the call, or not to.
    fn judge(&self, method: MethodId, info: &MethodInfo<'_>, args: &[Value]) -> Result<&'static str, &'static str> {
        let refuse_if = |condition: bool, reason| if condition { Err(reason) } else { Ok(()) };
        let (options, nodes) = (self.options, self.out.graph.nodes.len());
        refuse_if(info.access.is_native(), "native method")?;
        let size = info.code.ok_or("no bytecode")?.bytecode().len() as u32;
        refuse_if(!options.runs(Pass::Inline), "inlining is off")?;
        refuse_if(info.dont_inline, "don't inline by annotation or command")?;
        refuse_if(self.callers.len() >= DEEPEST, "inlining too deep")?;
        refuse_if(nodes > LARGEST_SIZE, "caller is too large")?;
        if info.force_inline || info.is_lambda_form {
            return Ok("force inline by annotation or command");
        }
        let activations =
            self.callers.iter().chain([&self.scope]).filter(|scope| scope.method == method).count() as u32;
        refuse_if(activations > options.max_recursive_inline_level, "recursive inlining is too deep")?;
        refuse_if(self.scope.level >= options.max_inline_level, "inlining too deep")?;
        if size <= options.max_trivial_size && self.out.frequency() > 0.001 {
            return Ok("inline (trivial)");
        }
        refuse_if(nodes > LARGE_SIZE, "caller is too large")?;
        let comfortable = if self.level == Level::Quick { COMFORTABLE_WHEN_QUICK } else { COMFORTABLE_SIZE };
        let crowding = (nodes as f32 / comfortable as f32).max(1.0).powi(2);
        let frequency = self.out.frequency() / crowding;
        if self.level == Level::Quick {
            refuse_if(self.scope.level >= DEEPEST_WHEN_QUICK || activations > 0, "inlining too deep")?;
            refuse_if(size > options.max_inline_size * (10 - self.scope.level) / 10, "callee is too large")?;
            refuse_if(frequency < WARM, "call site is cold")?;
            return Ok("inline");
        }
        // Inlining may let escape analysis remove an object that was made here.
        let takes_new_object = args.iter().any(|&arg| matches!(self.out.graph[arg].op, Op::New { .. } | Op::Box(..)));
        let frequency = if takes_new_object { frequency * 2.0 } else { frequency };
        refuse_if(frequency < WARM, "call site is cold")?;
        let was_compiled_large = info.compiled_size > options.inline_small_code;
        if size <= options.max_inline_size {
            refuse_if(
                was_compiled_large && frequency < 4.0 * HOT && !takes_new_object,
                "already compiled into a big method",
            )?;
            return Ok("inline");
        }
        refuse_if(size > options.freq_inline_size, "hot method too big")?;
        refuse_if(frequency < HOT * (size as f32 / 100.0).max(0.5), "callee is too large")?;
        refuse_if(was_compiled_large, "already compiled into a big method")?;
        Ok("inline (hot)")
    }

    /// Ends the current path if it inlines the call.
    pub(super) fn try_to_inline(
        &mut self,
        method: MethodId,
        info: MethodInfo<'a>,
        args: &[Value],
        outcomes: &mut Vec<Outcome>,
    ) -> bool {
        let verdict = self.judge(method, &info, args).and_then(|reason| {
            let code = info.code.ok_or("no bytecode")?;
            let shape = self.shapes.entry(method).or_insert_with(|| Shape::new(code, None).map(Rc::new));
            let shape = shape.clone().filter(|shape| !shape.is_irreducible).ok_or("unstructured control flow")?;
            Ok((reason, Scope::new(method, info, code, shape)))
        });
        match verdict {
            Ok((reason, callee)) => {
                self.explain(method, true, reason);
                self.inline(callee, args, outcomes);
                true
            }
            Err(reason) => {
                self.explain(method, false, reason);
                false
            }
        }
    }

    fn inline(&mut self, mut callee: Scope<'a>, args: &[Value], outcomes: &mut Vec<Outcome>) {
        callee.caller_catches = self.scope.catches();
        let is_adapter = callee.info.is_lambda_form || callee.info.is_hidden || callee.info.force_inline;
        callee.level = self.scope.level + u32::from(!is_adapter);
        self.bytecode_size += callee.code.bytecode().len() as u32;
        if self.scope.info.is_lambda_form {
            // Adapters have erased the types, but the handle's type has checked them.
            for (&arg, descriptor) in args.iter().zip(argument_descriptors(&callee.info)) {
                self.out.learn(arg, self.declared_stamp(callee.method, descriptor));
            }
        }
        self.callers.push(std::mem::replace(&mut self.scope, callee));
        self.enter_method(args);
        self.parse_scope();
        let Some(caller) = self.callers.pop() else { return };
        let Scope { mut returns, throws, .. } = std::mem::replace(&mut self.scope, caller);
        if let Ok([exception]) = self.join(throws) {
            self.replay = Replay::Impossible;
            self.throw(exception);
        }
        for outcome in &mut returns {
            if outcome.replay == Replay::From(self.callers.len() + 1) {
                outcome.replay = Replay::Impossible;
            }
        }
        outcomes.append(&mut returns);
    }

    /// Puts the arguments in the current scope's locals, and takes its lock.
    pub(super) fn enter_method(&mut self, args: &[Value]) {
        let mut local = 0;
        for &arg in args {
            self.scope.slots[local] = arg;
            local += 1 + usize::from(self.out.ty(arg).is_wide());
        }
        let MethodInfo { access, holder, .. } = self.scope.info;
        if access.is_synchronized() {
            self.scope.lock = if access.is_static() { self.out.object(self.vm.mirror(holder)) } else { args[0] };
            let state = self.state_here();
            self.out.append(Op::MonitorEnter, Type::Void, &[self.scope.lock], Some(state));
        } else {
            self.move_to(0);
        }
    }

    pub(super) fn unlock_method(&mut self) {
        if self.scope.lock != Value::NONE {
            self.out.append(Op::MonitorExit, Type::Void, &[self.scope.lock], None);
            self.replay = Replay::Impossible;
        }
    }

    pub(super) fn parse_return(&mut self, kind: Kind) -> Ended {
        let result = (kind != Kind::Void).then(|| {
            let value = self.pop(kind);
            self.out.narrow(value, MethodDescriptor::new(self.scope.info.descriptor).return_kind())
        });
        let is_root = self.callers.is_empty();
        let has_merges = self.scope.shape.flow.blocks.len() > 1;
        if result.is_some_and(|result| self.may_be_virtual(result)) || !is_root && has_merges {
            self.checkpoint();
        }
        self.unlock_method();
        if is_root {
            return self.out.end(Terminator::Return(result));
        }
        let outcome = self.wait([result.unwrap_or(Value::NONE)]);
        self.scope.returns.push(outcome);
        Ended
    }
}
