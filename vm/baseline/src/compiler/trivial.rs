//! Callees that are done in place: those that need no frame, and can throw only for a null receiver.

use merapi_classfile::{Instruction, InvokeKind, Kind};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::link::{Link, LinkFlags};
use merapi_runtime::MethodRef;
use merapi_runtime::loading::redefinition;
use smallvec::SmallVec;

use super::Compiling;
use super::facts::Fact;
use crate::templates::{Generator, Linked, linked_method, template_for};

/// The bytecode of a setter.
const MAX_LENGTH: usize = 6;
/// The bytecode of its last two instructions.
const MEMBER_AND_RETURN: u32 = 4;

impl Generator<Compiling<'_>> {
    /// The instructions of a short method that has run. One that has not may still have links to resolve.
    fn short_code(&mut self, method: MethodRef) -> Option<SmallVec<Instruction<'static>, MAX_LENGTH>> {
        let body = method.existing_body().filter(|body| body.bytecode().len() <= MAX_LENGTH)?;
        let is_plain =
            !method.access().is_synchronized() && body.code().handlers().len() == 0 && method.slot().is_some();
        (is_plain && !redefinition::is_expected() && self.may_rely_on(|| Fact::Inlinable(method.address())))
            .then(|| body.code().instructions().map(|(_, instruction)| instruction).collect())
    }

    /// The link of the last instruction but one of a short method, if that has been resolved.
    fn link_in(&mut self, method: MethodRef, index: u16, usage: LinkFlags) -> Option<Link> {
        let link = Some(method.class().link(index)).filter(|link| link.flags().contains(usage))?;
        let bci = || method.body().bytecode().len() as u32 - MEMBER_AND_RETURN;
        self.may_rely_on(|| Fact::link(Some(method.address()), bci(), usage, link)).then_some(link)
    }

    /// Whether a constructor does nothing but reach `Object.<init>`.
    fn is_empty_constructor(&mut self, mut method: MethodRef) -> bool {
        use Instruction::*;
        // A constructor may call itself.
        for _ in 0..8 {
            if method.intrinsic() == Some(Intrinsic::ObjectInit) {
                return true;
            }
            let is_bare = method.head.argument_slots == 1 && method.is_constructor();
            let code = is_bare.then(|| self.short_code(method)).flatten();
            let Some(&[Load(Kind::Reference, 0), Invoke(InvokeKind::Special, index), Return(_)]) = code.as_deref()
            else {
                break;
            };
            let Some(link) = self.link_in(method, index, LinkFlags::INVOKE_SPECIAL) else { break };
            method = linked_method(link, InvokeKind::Special);
        }
        false
    }

    fn check_receiver(&mut self, method: MethodRef) {
        if !method.is_static() {
            self.peek_object(usize::from(method.head.argument_slots) - 1);
        }
    }

    pub(super) fn inline_trivial(&mut self, method: MethodRef) -> bool {
        use Instruction::*;
        if let Some(template) = template_for(method) {
            self.check_receiver(method);
            template(self, method);
            return true;
        }
        if self.is_empty_constructor(method) {
            let object = self.pop_object();
            self.register_if_finalizable(object);
            return true;
        }
        let Some(code) = self.short_code(method) else { return false };
        let (class, slots, result) = (method.class(), method.head.argument_slots, method.result_kind());
        let field = |g: &mut Self, index, usage| {
            let link = g.link_in(method, index, usage).filter(|_| !method.is_static());
            link.map(|link| (Linked::Known(link), Kind::of(class.pool().descriptor(index))))
        };
        match code[..] {
            [Load(_, 0), GetField(index), Return(_)] if slots == 1 => {
                let getter = field(self, index, LinkFlags::GET_FIELD).filter(|&(_, kind)| kind == result);
                getter.map(|(link, kind)| self.get_linked_field(link, kind)).is_some()
            }
            [Load(_, 0), Load(value, 1), PutField(index), Return(Kind::Void)] if slots == 1 + value.slots() => {
                field(self, index, LinkFlags::PUT_FIELD).map(|(link, kind)| self.put_linked_field(link, kind)).is_some()
            }
            [Return(Kind::Void)] | [Const(_), Return(_)] => {
                self.check_receiver(method);
                self.stack.drop_slots(slots.into());
                if let Const(_) = code[0] {
                    self.instruction(code[0], Kind::Void);
                    self.narrow_result(result);
                }
                true
            }
            _ => false,
        }
    }
}
