//! Turns bytecode into a graph in one walk, inlining as it goes.

mod calls;
mod concatenation;
mod control;
mod exceptions;
mod fields;
mod frames;
mod inlining;
mod instructions;
mod intrinsics;
mod objects;
mod shape;

use std::rc::Rc;

use merapi_classfile::{Kind, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;
use rustc_hash::FxHashMap;

use self::frames::{Replay, Scope};
use self::shape::Shape;
use crate::emit::{Emitter, Flow, Verdict};
use crate::ir::*;
use crate::vm::{MethodId, MethodInfo, Site, Vm};
use crate::{Bailout, Compiled, InliningDecision, Level, Options, Pass, Request};

/// Past this many instructions the compilation is abandoned.
const MOST_NODES: usize = 150_000;

struct Parser<'a> {
    vm: &'a dyn Vm,
    options: &'a Options,
    level: Level,
    out: Emitter<'a>,
    /// The method being parsed, and those into which it is inlined, outermost first.
    scope: Scope<'a>,
    callers: Vec<Scope<'a>>,
    replay: Replay,
    shapes: FxHashMap<MethodId, Option<Rc<Shape<'a>>>>,
    /// The string builders that are being fused, by name.
    chains: FxHashMap<Value, concatenation::Chain>,
    /// Whether escape analysis will want checkpoints from here on.
    wants_checkpoints: bool,
    /// How often the next branch's method handle has found its test false, and true.
    boolean_counts: Option<[u32; 2]>,
    bytecode_size: u32,
    decisions: Vec<InliningDecision>,
}

pub(crate) fn parse(vm: &dyn Vm, request: Request, options: &Options) -> Result<Compiled, Bailout> {
    let info = vm.method(request.method);
    let code = info.code.ok_or(Bailout::NoBytecode)?;
    let shape = Shape::new(code, request.osr_bci).ok_or(Bailout::Subroutines)?;
    let mut parser = Parser {
        vm,
        options,
        level: request.level,
        out: Emitter::new(vm, options, 256 + 2 * code.bytecode().len()),
        scope: Scope::new(request.method, info, code, Rc::new(shape)),
        callers: Vec::new(),
        replay: Replay::Impossible,
        shapes: FxHashMap::default(),
        chains: FxHashMap::default(),
        wants_checkpoints: false,
        boolean_counts: None,
        bytecode_size: code.bytecode().len() as u32,
        decisions: Vec::new(),
    };
    let entered = match request.osr_bci {
        Some(bci) => parser.enter_at_loop(bci),
        None => parser.enter_at_start(),
    };
    if entered.is_ok() {
        parser.parse_scope();
    }
    if parser.is_too_large() {
        return Err(Bailout::TooLarge);
    }
    let Parser { out, bytecode_size, decisions, .. } = parser;
    Ok(Compiled { graph: out.graph, bytecode_size, inlining: decisions, escapes: Vec::new() })
}

/// The field descriptors of a method's arguments, with an empty one for the receiver.
fn argument_descriptors<'a>(info: &MethodInfo<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let receiver = (!info.access.is_static()).then_some(&b""[..]);
    receiver.into_iter().chain(MethodDescriptor::new(info.descriptor).parameters())
}

fn argument_kind(descriptor: &[u8]) -> Kind {
    if descriptor.is_empty() { Kind::Reference } else { Kind::of(descriptor) }
}

impl Parser<'_> {
    fn site(&self) -> Site {
        Site { method: self.scope.method, bci: self.scope.at.bci }
    }

    fn is_too_large(&self) -> bool {
        self.out.graph.nodes.len() > MOST_NODES
    }

    fn uses_profile(&self) -> bool {
        self.level == Level::Full && self.options.runs(Pass::Speculate)
    }

    fn has_failed(&self, reason: Reason) -> bool {
        self.vm.has_failed(self.site(), reason)
    }

    /// What is known of an argument or result of `method` by its field descriptor.
    fn declared_stamp(&self, method: MethodId, descriptor: &[u8]) -> Stamp {
        match argument_kind(descriptor) {
            _ if descriptor.is_empty() => {
                Stamp::declared(self.vm, Kind::Reference, Some(self.vm.method(method).holder)).non_null()
            }
            Kind::Reference => Stamp::declared(self.vm, Kind::Reference, self.vm.signature_class(method, descriptor)),
            // The verifier lets any int pass for a narrower type.
            kind => Stamp::any(Type::of(kind)),
        }
    }

    fn enter_at_start(&mut self) -> Flow {
        let mut args = Values::new();
        for descriptor in argument_descriptors(&self.scope.info) {
            let parameter = self.out.graph.add_parameter(self.out.block, Type::of(argument_kind(descriptor)));
            args.push(self.out.declare(parameter, self.declared_stamp(self.scope.method, descriptor)));
        }
        self.enter_method(&args);
        if self.scope.info.intrinsic == Some(Intrinsic::ObjectInit) {
            self.register_finalizer(args[0])?;
        }
        // A method that does much in each call is hot long before its callers, which would call the routine.
        if let Some(routine) = self.scope.info.routine
            && self.options.runs(Pass::Intrinsics)
            && self.scope.lock == Value::NONE
        {
            self.routine(routine, self.scope.method, &args, |parser, result| {
                parser.out.end(Terminator::Return(Some(result).filter(|&result| result != Value::NONE)));
            })?;
        }
        Ok(())
    }

    fn enter_at_loop(&mut self, bci: u32) -> Flow {
        let buffer = self.out.graph.add_parameter(self.out.block, Type::Long);
        let (shape, code) = (self.scope.shape.clone(), self.scope.code);
        for local in 0..code.max_locals() {
            if let Some(kind) = shape.kind_of_local(bci, local) {
                self.scope.slots[usize::from(local)] =
                    self.out.append(Op::OsrSlot(local.into()), Type::of(kind), &[buffer], None);
            }
        }
        if self.scope.info.access.is_synchronized() {
            self.scope.lock = self.out.append(Op::OsrSlot(code.max_locals().into()), Type::Reference, &[buffer], None);
        }
        let mut local = 0;
        for descriptor in argument_descriptors(&self.scope.info) {
            let (kind, value) = (argument_kind(descriptor), self.scope.slots[usize::from(local)]);
            let store = merapi_classfile::Instruction::Store(kind, local);
            if kind == Kind::Reference && value != Value::NONE && code.instructions().all(|(_, each)| each != store) {
                self.out.declare(value, self.declared_stamp(self.scope.method, descriptor));
            }
            local += kind.slots();
        }
        self.move_to(bci);
        Ok(())
    }

    /// Speculates that `condition` holds.
    fn guard(&mut self, condition: Condition, reason: Reason) -> Flow {
        self.guard_for(condition, Failure { reason, site: self.site() })
    }

    fn guard_for(&mut self, condition: Condition, failure: Failure) -> Flow {
        match self.out.decide(condition) {
            Verdict::Always(true) => Ok(()),
            Verdict::Always(false) => Err(self.deoptimize_for(failure)),
            Verdict::Open(condition) => {
                let state = self.replay_state();
                self.out.guard(condition, failure, state);
                Ok(())
            }
        }
    }

    fn deoptimize(&mut self, reason: Reason) -> crate::emit::Ended {
        self.deoptimize_for(Failure { reason, site: self.site() })
    }

    fn deoptimize_for(&mut self, failure: Failure) -> crate::emit::Ended {
        let state = self.replay_state();
        self.out.end(Terminator::Deoptimize(failure, state))
    }

    /// Gives up here if the instruction is not resolved yet.
    fn resolved<T>(&mut self, entry: Option<T>) -> Flow<T> {
        entry.ok_or_else(|| self.deoptimize(Reason::Unresolved))
    }
}
