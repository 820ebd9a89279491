//! Questions about objects and classes.

use std::mem::offset_of;

use merapi_classfile::{ClassAccess, Kind};
use merapi_layout::class::{ClassHead, FLAGS_ARE_KNOWN, PRIMARY_SUPERTYPES, Shape};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::object::header;

use super::{Expansion, Parser, USUALLY};
use crate::emit::Flow;
use crate::ir::*;
use crate::parse::control::UNLIKELY;
use crate::parse::frames::Outcome;
use crate::vm::{Dispatch, MethodId};

impl Parser<'_> {
    /// The header has the hash once the method has been called for it.
    pub(super) fn identity_hash(&mut self, method: MethodId, object: Value) -> Expansion {
        let (is_null, zero) = (self.out.equals_null(object), self.out.int(0));
        self.answer_or_call(method, &[object], |parser, outcomes| {
            parser.divert(is_null, 0.01, |parser| outcomes.push(parser.wait([zero])))?;
            let hash = parser.out.load(
                Access::at(Kind::Int, header::HASH_OFFSET, Location::Any),
                &[object],
                Stamp::NOT_NEGATIVE,
            );
            parser.divert(!Condition::equal(hash, zero), USUALLY, |parser| outcomes.push(parser.wait([hash])))
        })
    }

    /// Lets `answer` deal with the usual cases, and calls the method on the path that it leaves open.
    fn answer_or_call(
        &mut self,
        method: MethodId,
        args: &[Value],
        answer: impl FnOnce(&mut Self, &mut Vec<Outcome>) -> Flow,
    ) -> Expansion {
        let mut outcomes = Vec::new();
        if answer(self, &mut outcomes).is_ok() {
            let result = self.call_java(method, Dispatch::Direct, args);
            outcomes.push(self.wait([result]));
        }
        self.join(outcomes).map(|[result]| Some(result))
    }

    /// Some bits of what the class's head remembers once the method has been called for it.
    fn reflected_flags(&mut self, method: MethodId, args: &[Value], class: Value, shift: u32, mask: u32) -> Expansion {
        self.answer_or_call(method, args, |parser, outcomes| {
            let access = Access::at(Kind::Int, offset_of!(ClassHead, reflected_flags) as u32, Location::Any);
            let flags = parser.out.load(access, &[class], Stamp::any(Type::Int));
            let is_unknown = parser.out.equals_integer(flags, 0);
            parser.divert(!is_unknown, 1.0 - UNLIKELY, |parser| {
                let shifted = parser.out.binary_by(Binary::Ushr, flags, shift.into());
                let bits = parser.out.binary_by(Binary::And, shifted, mask.into());
                outcomes.push(parser.wait([bits]));
            })
        })
    }

    /// A class with a primary place among the supertypes finds its superclass in the place before.
    fn superclass(&mut self, method: MethodId, args: &[Value], class: Value) -> Expansion {
        let Some(object) = self.vm.boot_class(b"java/lang/Object") else { return Ok(None) };
        self.answer_or_call(method, args, |parser, outcomes| {
            let place = parser.out.class_property(class, Kind::Int, offset_of!(ClassHead, supertype_offset));
            let above = parser.out.binary_by(Binary::Sub, place, offset_of!(ClassHead, supertypes) as i64 + 4);
            let (is_array, limit) = (parser.is_array_class(class), parser.out.int(4 * (PRIMARY_SUPERTYPES as i32 - 1)));
            let object = parser.out.object(parser.vm.mirror(object));
            parser.divert(is_array, 1.0 - USUALLY, |parser| outcomes.push(parser.wait([object])))?;
            parser.divert(Condition::below(above, limit), USUALLY, |parser| {
                let access = Access {
                    indexed: true,
                    ..Access::at(Kind::Int, offset_of!(ClassHead, supertypes) as u32, Location::Any)
                };
                let superclass = parser.out.load(access, &[class, above], Stamp::any(Type::Int));
                let mirror = parser.out.mirror_of(superclass);
                outcomes.push(parser.wait([mirror]));
            })
        })
    }

    pub(super) fn is_array_class(&mut self, class: Value) -> Condition {
        let component = self.out.class_property(class, Kind::Int, offset_of!(ClassHead, component));
        !self.out.equals_integer(component, 0)
    }

    pub(super) fn is_reference_array_class(&mut self, class: Value) -> Condition {
        let shape = self.out.class_property(class, Kind::Byte, offset_of!(ClassHead, shape));
        self.out.equals_integer(shape, Shape::ReferenceArray as i64)
    }

    pub(super) fn class_query(&mut self, query: Intrinsic, method: MethodId, args: &[Value]) -> Expansion {
        if query == Intrinsic::GetClass {
            let class = self.out.class_of(args[0]);
            return Ok(Some(self.out.mirror_of(class)));
        }
        if query == Intrinsic::GetClassAccessFlags {
            if !self.may_guard_arguments() {
                return Ok(None);
            }
            self.require_non_null(args[0])?;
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
            (Intrinsic::GetComponentType, Some(info)) => match info.component {
                Some(component) => self.out.object(self.vm.mirror(component)),
                None => self.out.null(),
            },
            (Intrinsic::IsPrimitive, None) => {
                let Some(object) = self.vm.boot_class(b"java/lang/Object") else { return Ok(None) };
                let is_object = Condition::new(Relation::Subtype, class, self.out.class(object));
                self.out.test(!is_object)
            }
            (Intrinsic::IsInterface, None) => {
                return self.reflected_flags(method, args, class, 16 + ClassAccess::INTERFACE.bits().ilog2(), 1);
            }
            (Intrinsic::GetModifiers, _) => return self.reflected_flags(method, args, class, 0, FLAGS_ARE_KNOWN - 1),
            (Intrinsic::GetClassAccessFlags, _) => return self.reflected_flags(method, args, class, 16, 0xffff),
            (Intrinsic::GetSuperclass, None) => return self.superclass(method, args, class),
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
