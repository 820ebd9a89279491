//! Questions about objects and classes.

use std::mem::offset_of;

use merapi_classfile::Kind;
use merapi_layout::class::{ClassHead, Shape};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::object::header;

use super::{Expansion, Parser};
use crate::ir::*;
use crate::vm::{Dispatch, MethodId};

impl Parser<'_> {
    /// The header has the hash once the method has been called for it.
    pub(super) fn identity_hash(&mut self, method: MethodId, object: Value) -> Expansion {
        let (is_null, zero, mut outcomes) = (self.out.equals_null(object), self.out.int(0), Vec::new());
        let mut rest = self.divert(is_null, 0.01, |parser| outcomes.push(parser.wait([zero])));
        if rest.is_ok() {
            let hash = self.out.load(
                Access::at(Kind::Int, header::HASH_OFFSET, Location::Any),
                &[object],
                Stamp::NOT_NEGATIVE,
            );
            rest = self.divert(!Condition::equal(hash, zero), 0.95, |parser| outcomes.push(parser.wait([hash])));
        }
        if rest.is_ok() {
            let hash = self.call_java(method, Dispatch::Direct, &[object]);
            outcomes.push(self.wait([hash]));
        }
        self.join(outcomes).map(|[hash]| Some(hash))
    }

    pub(super) fn is_array_class(&mut self, class: Value) -> Condition {
        let component = self.out.class_property(class, Kind::Int, offset_of!(ClassHead, component));
        !self.out.equals_integer(component, 0)
    }

    pub(super) fn is_reference_array_class(&mut self, class: Value) -> Condition {
        let shape = self.out.class_property(class, Kind::Byte, offset_of!(ClassHead, shape));
        self.out.equals_integer(shape, Shape::ReferenceArray as i64)
    }

    pub(super) fn class_query(&mut self, query: Intrinsic, args: &[Value]) -> Expansion {
        if query == Intrinsic::GetClass {
            let class = self.out.class_of(args[0]);
            return Ok(Some(self.out.mirror_of(class)));
        }
        let class = self.out.mirrored_class(args[0]);
        let constant = self.out.as_class(class);
        Ok(Some(match (query, constant.map(|class| self.vm.class(class))) {
            (Intrinsic::IsInstance, _) => {
                let (is_null, no, mut outcomes) = (self.out.equals_null(args[1]), self.out.int(0), Vec::new());
                self.fork(is_null, 0.1, |parser, holds| {
                    let result = if holds { no } else { parser.test_instance(args[1], class) };
                    outcomes.push(parser.wait([result]));
                });
                self.join(outcomes)?[0]
            }
            (Intrinsic::IsAssignableFrom, _) if self.may_guard_arguments() => {
                self.require_non_null(args[1])?;
                let other = self.out.mirrored_class(args[1]);
                self.out.test(Condition::new(Relation::Subtype, other, class))
            }
            (Intrinsic::Cast, _) if self.may_guard_arguments() => {
                let Some(class) = constant else { return Ok(None) };
                if !self.is_known_subtype(args[1], class) {
                    self.cast(args[1], class, None, Self::require)?;
                }
                args[1]
            }
            (Intrinsic::IsArray, None) => {
                let is_array = self.is_array_class(class);
                self.out.test(is_array)
            }
            (Intrinsic::IsArray, Some(info)) => self.out.int(info.element.is_some().into()),
            (Intrinsic::IsInterface, Some(info)) => {
                self.out.int((info.element.is_none() && info.access.is_interface()).into())
            }
            (Intrinsic::IsPrimitive, Some(info)) => self.out.int(info.is_primitive.into()),
            (Intrinsic::GetSuperclass, Some(info)) if info.element.is_none() => {
                match info.superclass.filter(|_| !info.access.is_interface()) {
                    Some(superclass) => self.out.object(self.vm.mirror(superclass)),
                    None => self.out.null(),
                }
            }
            _ => return Ok(None),
        }))
    }

    fn test_instance(&mut self, object: Value, class: Value) -> Value {
        let own = self.out.class_of(object);
        self.out.test(Condition::new(Relation::Subtype, own, class))
    }

    /// Known when the caller-sensitive method has been inlined into its caller.
    pub(super) fn caller_class(&mut self) -> Option<Value> {
        let caller = self.callers.iter().rfind(|scope| !scope.info.is_skipped_by_caller_class)?;
        Some(self.out.object(self.vm.mirror(caller.info.holder)))
    }

    /// Constructors' method handles allocate this way.
    pub(super) fn allocate_instance(&mut self, mirror: Value) -> Option<Value> {
        let class = self.vm.mirrored_class(self.out.as_object(mirror)?)?;
        let info = self.vm.class(class);
        let is_ordinary = !info.access.is_abstract() && !info.access.is_interface() && info.name != b"java/lang/Class";
        (is_ordinary && info.is_initialized && info.instance_size > 0).then(|| {
            let state = self.allocation_state();
            self.out.new_instance(class, info.instance_size, state)
        })
    }
}
