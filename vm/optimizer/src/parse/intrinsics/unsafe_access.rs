//! `Unsafe`'s loads, stores and atomic updates.

use merapi_classfile::{Kind, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;

use super::Parser;
use crate::ir::*;
use crate::parse::frames::Replay;
use crate::vm::FieldInfo;

impl Parser<'_> {
    /// The instance field that the address names, if that can be told.
    fn addressed_field(&self, base: Value, offset: Value, kind: Kind) -> Option<FieldInfo> {
        let (known, offset) = (self.out.stamp(base), u32::try_from(self.out.graph.integer(offset)?).ok()?);
        self.vm.field_at(known.class.filter(|_| known.is_non_null)?, offset).filter(|field| field.kind == kind)
    }

    /// `args` are the base, the offset and the operands.
    pub(super) fn unsafe_access(
        &mut self,
        intrinsic: Intrinsic,
        descriptor: MethodDescriptor<'_>,
        args: &[Value],
    ) -> Value {
        let kind = descriptor.parameter_kinds().nth(2).unwrap_or(descriptor.return_kind());
        let (base, field) = (args[0], self.addressed_field(args[0], args[1], kind));
        let is_array = self.out.stamp(base).class.is_some_and(|class| self.vm.class(class).element.is_some());
        // A kernel would reorder raw stores, though never those of references.
        let is_ordered = intrinsic == Intrinsic::UnsafePutRelease && kind != Kind::Reference;
        let location = if (is_array || self.out.is_null(base)) && !is_ordered { Location::Raw } else { Location::Any };
        let (mut access, address) = match &field {
            Some(field) => (self.field_access(field), &args[..1]),
            None => (Access { indexed: true, ..Access::at(kind, 0, location) }, &args[..2]),
        };
        access.is_volatile = matches!(intrinsic, Intrinsic::UnsafeGetVolatile | Intrinsic::UnsafePutVolatile);
        let atomic = match intrinsic {
            Intrinsic::UnsafeGet | Intrinsic::UnsafeGetVolatile => {
                if let Some(field) = field {
                    return self.load_field(&FieldInfo { is_volatile: access.is_volatile, ..field }, base);
                }
                let value = self.out.load(access, address, Stamp::of_kind(kind));
                if kind != Kind::Boolean {
                    return value;
                }
                let is_false = self.out.equals_integer(value, 0);
                return self.out.test(!is_false);
            }
            Intrinsic::CompareAndSet | Intrinsic::CompareAndExchange => Atomic::CompareAndExchange,
            Intrinsic::GetAndSet => Atomic::Exchange,
            Intrinsic::GetAndAdd => Atomic::Add,
            _ => {
                let value = if kind == Kind::Boolean { self.out.narrow(args[2], kind) } else { args[2] };
                self.checkpoint();
                self.store(access, address, value);
                return Value::NONE;
            }
        };
        self.checkpoint();
        let operands: Values = address.iter().chain(&args[2..]).copied().collect();
        let old = self.out.append(Op::Atomic(atomic, access), Type::of(kind), &operands, None);
        self.replay = Replay::Impossible;
        if intrinsic == Intrinsic::CompareAndSet { self.out.test(Condition::equal(old, args[2])) } else { old }
    }
}
