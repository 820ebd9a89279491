//! Callees that are done in place: those that need no frame, and can throw only for a null receiver.

use merapi_classfile::{Instruction, InvokeKind, Kind};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::link::LinkFlags;
use merapi_runtime::MethodRef;
use merapi_runtime::loading::redefinition;
use smallvec::SmallVec;

use super::Compiling;
use crate::templates::{Generator, Linked, linked_method, template_for};

/// The bytecode of a setter.
const MAX_LENGTH: usize = 6;

/// The instructions of a short method that has run. One that has not may still have links to resolve.
fn short_code(method: MethodRef) -> Option<SmallVec<[Instruction<'static>; MAX_LENGTH]>> {
    let body =
        method.existing_body().filter(|body| body.bytecode().len() <= MAX_LENGTH && !redefinition::is_expected())?;
    let is_plain = !method.access().is_synchronized() && body.code().handlers().len() == 0;
    is_plain.then(|| body.code().instructions().map(|(_, instruction)| instruction).collect())
}

/// Whether a constructor does nothing but reach `Object.<init>`.
fn is_empty_constructor(mut method: MethodRef) -> bool {
    use Instruction::*;
    // A constructor may call itself.
    for _ in 0..8 {
        if method.intrinsic() == Some(Intrinsic::ObjectInit) {
            return true;
        }
        let code = (method.head.argument_slots == 1 && method.is_constructor()).then(|| short_code(method)).flatten();
        let Some(&[Load(Kind::Reference, 0), Invoke(InvokeKind::Special, index), Return(_)]) = code.as_deref() else {
            break;
        };
        let link = method.class().link(index);
        if !link.flags().contains(LinkFlags::INVOKE_SPECIAL) {
            break;
        }
        method = linked_method(link, InvokeKind::Special);
    }
    false
}

impl Generator<Compiling<'_>> {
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
        if is_empty_constructor(method) {
            let object = self.pop_object();
            self.register_if_finalizable(object);
            return true;
        }
        let Some(code) = short_code(method) else { return false };
        let (class, slots, result) = (method.class(), method.head.argument_slots, method.result_kind());
        let field = |index, usage| {
            let link = Some(class.link(index)).filter(|link| link.flags().contains(usage) && !method.is_static());
            link.map(|link| (Linked::Known(link), Kind::of(class.pool().descriptor(index))))
        };
        match code[..] {
            [Load(_, 0), GetField(index), Return(_)] if slots == 1 => {
                let getter = field(index, LinkFlags::GET_FIELD).filter(|&(_, kind)| kind == result);
                getter.map(|(link, kind)| self.get_linked_field(link, kind)).is_some()
            }
            [Load(_, 0), Load(value, 1), PutField(index), Return(Kind::Void)] if slots == 1 + value.slots() => {
                field(index, LinkFlags::PUT_FIELD).map(|(link, kind)| self.put_linked_field(link, kind)).is_some()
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
