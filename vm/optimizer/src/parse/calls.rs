//! Calls: finding their targets, by what is known, by the class hierarchy or by the profile.

use merapi_classfile::{InvokeKind, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;
use smallvec::SmallVec;

use super::frames::Outcome;
use super::{Parser, argument_descriptors, argument_kind};
use crate::Pass;
use crate::emit::Flow;
use crate::ir::*;
use crate::vm::{CallLink, ClassId, Dispatch, MethodId, TypeProfile};

/// A receiver class needs this share of a call's profile to be tested for, when other classes remain.
const COMMON_SHARE: f32 = 0.3;

/// A class to test the receiver for.
struct Guess {
    class: ClassId,
    target: MethodId,
    count: f32,
}

impl Parser<'_> {
    pub(super) fn parse_invoke(&mut self, kind: InvokeKind, index: u16) -> Flow {
        let link = self.resolved(self.vm.resolve_call(self.site(), kind, index))?;
        let kinds: SmallVec<_, 8> = argument_descriptors(&self.vm.method(link.method)).map(argument_kind).collect();
        let on_stack = &kinds[..kinds.len() - usize::from(link.appendix.is_some())];
        let mut args: Values = on_stack.iter().rev().map(|&kind| self.pop(kind)).collect();
        args.reverse();
        if kind.has_receiver() {
            if self.chains.contains_key(&args[0]) {
                return self.continue_chain(self.vm.method(link.method), &args);
            }
            self.check_non_null(args[0])?;
        }
        if let Some(appendix) = link.appendix {
            args.push(self.out.object(appendix));
        }
        let mut outcomes = Vec::new();
        // Every path either ends or leaves an outcome.
        _ = self.invoke(link, &args, true, &mut outcomes);
        self.push_outcomes(outcomes)
    }

    /// Ends the current path. `is_profiled` says whether the instruction's profile is about this receiver.
    fn invoke(&mut self, link: CallLink, args: &[Value], is_profiled: bool, outcomes: &mut Vec<Outcome>) -> Flow {
        if link.dispatch == Dispatch::Direct {
            return self.invoke_method(link.method, args, outcomes);
        }
        let receiver = args[0];
        if let Some(target) = self.sure_target(link, receiver) {
            return self.invoke_method(target, args, outcomes);
        }
        let profile = self.type_profile().filter(|_| is_profiled);
        let (guesses, mut remaining) = self.guesses(link, receiver, profile.as_ref());
        let trusts_guesses = !guesses.is_empty() && !self.has_failed(Reason::TypeProfile);
        for Guess { class, target, count } in guesses {
            let is_guessed = self.out.is_exactly(receiver, class);
            if trusts_guesses && count >= remaining {
                self.guard(is_guessed, Reason::TypeProfile)?;
                return self.invoke_method(target, args, outcomes);
            }
            self.divert(is_guessed, count / (remaining + 1.0), |parser| {
                _ = parser.invoke_method(target, args, outcomes)
            })?;
            remaining -= count;
        }
        self.explain(link.method, false, "virtual call");
        self.call_method(link.method, link.dispatch, args, outcomes);
        Ok(())
    }

    /// The method that the call reaches with any receiver that is possible here.
    fn sure_target(&mut self, link: CallLink, receiver: Value) -> Option<MethodId> {
        let known = self.out.stamp(receiver);
        if let Some(class) = known.exact_class() {
            return self.vm.select(link, class);
        }
        let holder = self.vm.method(link.method).holder;
        match (link.dispatch, known.class) {
            (Dispatch::Interface { interface, .. }, Some(class)) if self.vm.is_subtype(class, interface) => {
                self.vm.only_target(link, class)
            }
            (Dispatch::Interface { .. }, _) => None,
            (_, Some(class)) if self.vm.is_subtype(class, holder) && !self.vm.class(class).access.is_interface() => {
                self.vm.only_target(link, class)
            }
            _ => self.vm.only_target(link, holder),
        }
    }

    /// The classes worth testing for, commonest first, and the count of all receivers.
    fn guesses(&mut self, link: CallLink, receiver: Value, profile: Option<&TypeProfile>) -> (SmallVec<Guess, 3>, f32) {
        let guess =
            |class, count: u32| Some(Guess { class, target: self.vm.select(link, class)?, count: count.max(1) as f32 });
        let Some(profile) = profile else {
            let only = match link.dispatch {
                Dispatch::Interface { interface, .. } if !self.has_failed(Reason::TypeProfile) => {
                    self.vm.only_concrete_subtype(interface)
                }
                _ => None,
            };
            return (only.and_then(|class| guess(class, 1)).into_iter().collect(), 1.0);
        };
        // Other callers of an inlined method may have brought classes that cannot come here.
        let bound = self.out.stamp(receiver).class;
        let possible =
            profile.classes.iter().filter(|&&(class, _)| bound.is_none_or(|bound| self.vm.is_subtype(class, bound)));
        let total = possible.clone().map(|&(_, count)| count.max(1) as f32).sum::<f32>() + profile.others as f32;
        let mut guesses: SmallVec<Guess, 3> = possible.filter_map(|&(class, count)| guess(class, count)).collect();
        guesses.sort_by(|first, second| second.count.total_cmp(&first.count));
        if profile.others > 0 || guesses.len() > 2 && !guesses.iter().all(|each| self.is_small(each.target)) {
            guesses.retain(|each| {
                each.count >= COMMON_SHARE * total && (each.count > 0.8 * total || self.is_small(each.target))
            });
        }
        (guesses, total)
    }

    /// Calls or inlines a known method, and ends the current path.
    fn invoke_method(&mut self, method: MethodId, args: &[Value], outcomes: &mut Vec<Outcome>) -> Flow {
        let info = self.vm.method(method);
        if info.access.is_static() {
            self.ensure_initialized(info.holder);
        } else if !self.vm.class(info.holder).access.is_interface() {
            self.out.learn(args[0], Stamp::checked(self.vm, info.holder));
        }

        if let Some(intrinsic) = info.intrinsic {
            if let Some((link, args)) = self.linked_call(intrinsic, args) {
                if !self.vm.method(link.method).access.is_static() {
                    self.check_non_null(args[0])?;
                }
                self.explain(method, true, "constant method handle");
                return self.invoke(link, args, false, outcomes);
            }
            let is_required = matches!(intrinsic, Intrinsic::ObjectInit | Intrinsic::ReferenceGet);
            if (is_required || self.options.runs(Pass::Intrinsics))
                && let Some(result) = self.intrinsic(intrinsic, method, args)?
            {
                self.explain(method, true, "intrinsic");
                outcomes.push(self.wait([result]));
                return Ok(());
            }
        }
        if let Some(routine) = info.routine.filter(|_| self.options.runs(Pass::Intrinsics)) {
            self.explain(method, true, "intrinsic");
            let mut accept = |parser: &mut Self, result| outcomes.push(parser.wait([result]));
            if info.intrinsic == Some(Intrinsic::CompareBytes) {
                self.compare_first_words([args[0], args[1]], &mut accept)?;
            }
            self.routine(routine, method, args, accept)?;
            self.call_method(method, Dispatch::Direct, args, outcomes);
            return Ok(());
        }
        if !self.try_to_inline(method, info, args, outcomes) {
            self.call_method(method, Dispatch::Direct, args, outcomes);
        }
        Ok(())
    }

    /// What a method handle's linker calls, if that is constant, and with which arguments.
    fn linked_call<'v>(&self, linker: Intrinsic, args: &'v [Value]) -> Option<(CallLink, &'v [Value])> {
        match linker {
            Intrinsic::InvokeBasic => {
                let method = self.vm.handle_target(self.out.as_object(args[0])?)?;
                Some((CallLink { method, dispatch: Dispatch::Direct, appendix: None }, args))
            }
            Intrinsic::LinkToStatic
            | Intrinsic::LinkToSpecial
            | Intrinsic::LinkToVirtual
            | Intrinsic::LinkToInterface => {
                let (&member, args) = args.split_last()?;
                let mut link = self.vm.member_target(self.out.as_object(member)?)?;
                if matches!(linker, Intrinsic::LinkToStatic | Intrinsic::LinkToSpecial) {
                    link.dispatch = Dispatch::Direct;
                }
                let expected =
                    argument_descriptors(&self.vm.method(link.method)).map(|each| Type::of(argument_kind(each)));
                expected.eq(args.iter().map(|&arg| self.out.ty(arg))).then_some((link, args))
            }
            _ => None,
        }
    }

    fn call_method(&mut self, method: MethodId, dispatch: Dispatch, args: &[Value], outcomes: &mut Vec<Outcome>) {
        let result = self.call_java(method, dispatch, args);
        outcomes.push(self.wait([result]));
    }

    /// Gives the result, or `NONE`.
    pub(super) fn call_java(&mut self, method: MethodId, dispatch: Dispatch, args: &[Value]) -> Value {
        let descriptor = MethodDescriptor::new(self.vm.method(method).descriptor);
        let kind = descriptor.return_kind();
        let result = self.call(Callee::Java(method, dispatch), Type::of(kind), args);
        match Type::of(kind) {
            Type::Void => Value::NONE,
            Type::Reference => self.out.declare(result, self.declared_stamp(method, descriptor.return_type())),
            _ => self.out.declare(result, Stamp::of_kind(kind)),
        }
    }
}
