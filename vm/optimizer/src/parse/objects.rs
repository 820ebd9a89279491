//! Allocation and type tests.

use merapi_classfile::Kind;
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::ClassHead;
use merapi_layout::intrinsic::Intrinsic;

use super::Parser;
use super::control::UNLIKELY;
use super::frames::{Outcome, Replay};
use crate::emit::Flow;
use crate::ir::*;
use crate::vm::{ClassId, TypeProfile};
use crate::{Level, Pass};

/// A two-dimensional array with no more rows than this is allocated in line.
const MOST_ROWS: i64 = 6;

impl Parser<'_> {
    pub(super) fn analyses_escapes(&self) -> bool {
        self.level == Level::Full && self.options.runs(Pass::EscapeAnalysis) && !self.out.graph.has_irreducible_loop
    }

    /// The state for an allocation.
    pub(super) fn allocation_state(&mut self) -> StateId {
        self.wants_checkpoints = self.analyses_escapes();
        self.state_here()
    }

    pub(super) fn parse_new(&mut self, index: u16) -> Flow<Value> {
        let class = self.resolved(self.vm.resolve_class(self.scope.method, index))?;
        let info = self.vm.class(class);
        if info.access.is_abstract() || info.access.is_interface() {
            let class = self.out.class(class);
            return Err(self.call_to_throw(RuntimeCall::NewInstance, &[class]));
        }
        if let Some(name) = self.start_chain(class) {
            return Ok(name);
        }
        self.ensure_initialized(class);
        let state = self.allocation_state();
        Ok(self.out.new_instance(class, info.instance_size, state))
    }

    pub(super) fn parse_new_array(&mut self, kind: Kind, class: ClassId) -> Flow<Value> {
        let (length, class) = (self.pop(Kind::Int), self.out.class(class));
        let is_negative = self.out.is_negative(length);
        self.check(!is_negative, Reason::NegativeLength, RuntimeCall::NewArray, &[class, length])?;
        let state = self.allocation_state();
        Ok(self.out.new_array(kind, class, length, state))
    }

    pub(super) fn parse_new_multi_array(&mut self, index: u16, dimensions: u8) -> Flow<Value> {
        let class = self.resolved(self.vm.resolve_class(self.scope.method, index))?;
        let mut args: Values = (0..dimensions).map(|_| self.pop(Kind::Int)).collect();
        args.push(self.out.class(class));
        args.reverse();
        if let [_, rows, columns] = args[..]
            && let Some(rows @ 0..=MOST_ROWS) = self.out.graph.integer(rows)
            && let Some(row_class) = self.vm.class(class).component
            && let Some(kind) = self.vm.class(row_class).element
            && !self.has_failed(Reason::NegativeLength)
        {
            let (is_negative, row_class) = (self.out.is_negative(columns), self.out.class(row_class));
            self.guard(!is_negative, Reason::NegativeLength)?;
            // Only the new arrays are written, so the instruction can still be replayed.
            let state = self.allocation_state();
            let rows: Values = (0..rows).map(|_| self.out.new_array(kind, row_class, columns, state)).collect();
            let array = self.out.new_array(Kind::Reference, args[0], args[1], state);
            for (row, index) in rows.into_iter().zip(0..) {
                let index = self.out.int(index);
                self.checkpoint();
                self.out.store(Access::element(Kind::Reference), &[array, index], row);
            }
            return Ok(array);
        }
        let state = self.state_here();
        let array = self.out.append(Op::NewMultiArray, Type::Reference, &args, Some(state));
        Ok(self.out.declare(array, Stamp::instance_of_exactly(class)))
    }

    /// What `Object.<init>` does.
    pub(super) fn register_finalizer(&mut self, object: Value) -> Flow {
        let known = self.out.stamp(object);
        let is_root = self.scope.info.intrinsic == Some(Intrinsic::ObjectInit);
        match known.class {
            Some(class) if known.is_exact && !self.vm.class(class).has_finalizer => return Ok(()),
            Some(class) if !known.is_exact && !is_root && self.vm.is_free_of_finalizers(class) => return Ok(()),
            _ => {}
        }
        let class = self.out.class_of(object);
        let has_finalizer = match known.exact_class() {
            Some(_) => self.out.int(1),
            None => self.out.class_property(class, Kind::Boolean, std::mem::offset_of!(ClassHead, has_finalizer)),
        };
        let lacks_finalizer = self.out.equals_integer(has_finalizer, 0);
        let (register, mut outcomes) = (Callee::Runtime(RuntimeCall::RegisterFinalizer), Vec::new());
        self.fork(lacks_finalizer, 1.0 - UNLIKELY, |parser, holds| {
            if !holds && is_root {
                // The method's only instruction returns, so there is none to resume after.
                let state = parser.state_here();
                parser.out.append(Op::Call(register), Type::Void, &[object], Some(state));
            } else if !holds {
                parser.call(register, Type::Void, &[object]);
            }
            outcomes.push(parser.wait([Value::NONE]));
        });
        self.join(outcomes).map(drop)
    }

    /// Whether `object` is sure to be null or an instance of `class`.
    pub(super) fn is_known_subtype(&self, object: Value, class: ClassId) -> bool {
        self.out.is_null(object)
            || self.out.stamp(object).class.is_some_and(|known| self.vm.is_subtype(known, class))
            || self.vm.class(class).name == b"java/lang/Object"
    }

    pub(super) fn type_profile(&self) -> Option<TypeProfile> {
        let profile = self.uses_profile().then(|| self.vm.type_profile(self.site()))?;
        (!profile.classes.is_empty() || profile.others > 0).then_some(profile)
    }

    /// Guards against null if the profile has seen none.
    fn rule_out_null(&mut self, object: Value, profile: Option<&TypeProfile>) -> Flow {
        if profile.is_some_and(|profile| !profile.saw_null) && !self.has_failed(Reason::UnexpectedNull) {
            let is_null = self.out.equals_null(object);
            self.guard(!is_null, Reason::UnexpectedNull)?;
        }
        Ok(())
    }

    /// Makes checks, which have no side effect, unless `object` is null.
    pub(super) fn unless_null(
        &mut self,
        object: Value,
        profile: Option<&TypeProfile>,
        check: impl Fn(&mut Self) -> Flow,
    ) -> Flow {
        self.rule_out_null(object, profile)?;
        let (is_null, replay, mut outcomes) = (self.out.equals_null(object), self.replay, Vec::<Outcome>::new());
        self.fork(is_null, 0.2, |parser, holds| {
            if holds || check(parser).is_ok() {
                outcomes.push(parser.wait([Value::NONE]));
            }
        });
        self.join(outcomes)?;
        if self.replay == Replay::Impossible {
            self.replay = replay;
        }
        Ok(())
    }

    /// Guards the class of an object, not null, if the profile has seen only one.
    fn trust_only_class(&mut self, object: Value, profile: Option<&TypeProfile>, wanted: ClassId) -> Flow {
        if let Some(TypeProfile { classes, others: 0, .. }) = profile
            && let [(class, _)] = classes[..]
            && self.vm.is_subtype(class, wanted)
            && self.out.stamp(object).exact_class().is_none()
            && !Stamp::checked(self.vm, wanted).is_exact
            && !self.has_failed(Reason::TypeProfile)
        {
            let is_expected = self.out.is_exactly(object, class);
            self.guard(is_expected, Reason::TypeProfile)?;
        }
        Ok(())
    }

    /// The class that a type test names. Null passes without resolving it, so then there may be none.
    fn tested_class(&mut self, index: u16, object: Value) -> Flow<Option<ClassId>> {
        let class = self.vm.resolve_class(self.scope.method, index);
        if class.is_none() {
            let is_null = self.out.equals_null(object);
            self.guard(is_null, Reason::Unresolved)?;
        }
        Ok(class)
    }

    pub(super) fn parse_check_cast(&mut self, index: u16) -> Flow {
        let object = self.scope.slots[self.scope.at.top - 1];
        let Some(class) = self.tested_class(index, object)? else { return Ok(()) };
        if self.is_known_subtype(object, class) {
            return Ok(());
        }
        let profile = self.type_profile();
        self.cast(object, class, profile.as_ref(), |parser, fits| {
            let class = parser.out.class(class);
            parser.check(fits, Reason::ClassCast, RuntimeCall::ThrowClassCast, &[object, class])
        })
    }

    pub(super) fn cast(
        &mut self,
        object: Value,
        class: ClassId,
        profile: Option<&TypeProfile>,
        require: impl Fn(&mut Self, Condition) -> Flow,
    ) -> Flow {
        self.unless_null(object, profile, |parser| {
            parser.trust_only_class(object, profile, class)?;
            let fits = parser.out.is_instance(object, class);
            require(parser, fits)
        })?;
        self.out.learn(object, Stamp::checked(self.vm, class));
        Ok(())
    }

    pub(super) fn parse_instance_of(&mut self, index: u16) -> Flow {
        let (object, no) = (self.pop(Kind::Reference), self.out.int(0));
        let Some(class) = self.tested_class(index, object)? else {
            self.push(no);
            return Ok(());
        };
        let profile = self.type_profile().filter(|_| !self.is_known_subtype(object, class));
        self.rule_out_null(object, profile.as_ref())?;
        let (is_null, mut outcomes) = (self.out.equals_null(object), Vec::new());
        self.fork(is_null, 0.1, |parser, holds| {
            if holds {
                outcomes.push(parser.wait([no]));
            } else if parser
                .trust_only_class(
                    object,
                    profile.as_ref().filter(|_| parser.vm.class(class).access.is_interface()),
                    class,
                )
                .is_ok()
            {
                let fits = parser.out.is_instance(object, class);
                let result = parser.out.test(fits);
                outcomes.push(parser.wait([result]));
            }
        });
        self.push_outcomes(outcomes)
    }
}
