//! Fields and array elements.

use merapi_classfile::Kind;
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::ClassHead;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET};

use super::Parser;
use super::frames::Replay;
use crate::emit::{Flow, Verdict};
use crate::ir::*;
use crate::vm::{ClassId, FieldInfo, FieldUse, ObjectId};

impl Parser<'_> {
    pub(super) fn ensure_initialized(&mut self, class: ClassId) {
        let op = Op::InitializeClass(class);
        // Whoever runs a class's static method has been let through already.
        let is_inside = |scope: &super::Scope<'_>| scope.info.access.is_static() && scope.info.holder == class;
        if self.vm.class(class).is_initialized
            || self.callers.iter().chain([&self.scope]).any(is_inside)
            || self.out.available(op, Type::Void, &[]).is_some()
        {
            return;
        }
        let state = self.state_here();
        let check = self.out.append(op, Type::Void, &[], Some(state));
        self.out.offer(op, Type::Void, &[], check);
    }

    /// The object that holds the field.
    fn field_base(&mut self, field: &FieldInfo, usage: FieldUse) -> Flow<Value> {
        if matches!(usage, FieldUse::GetField | FieldUse::PutField) {
            return self.pop_non_null();
        }
        self.ensure_initialized(field.holder);
        Ok(self.out.object(self.vm.mirror(field.holder)))
    }

    pub(super) fn parse_get(&mut self, index: u16, usage: FieldUse) -> Flow<Value> {
        let field = self.resolved(self.vm.resolve_field(self.scope.method, index, usage))?;
        let base = self.field_base(&field, usage)?;
        Ok(self.load_field(&field, base))
    }

    pub(super) fn load_field(&mut self, field: &FieldInfo, base: Value) -> Value {
        if let Node { op: Op::Box(class, _), args, .. } = &self.out.graph[base]
            && *class == field.holder
        {
            return args[0];
        }
        if let Some(target) = self.out.as_object(base).and_then(|object| self.call_site_target(field, object)) {
            return self.out.object(target);
        }
        if let Some(object) = self.out.as_object(base)
            && (field.is_constant || field.stable_depth > 0)
            && !self.is_call_site_target(field)
            && self.vm.class(field.holder).is_initialized
            // Unreachable code may use a constant of the wrong class.
            && (object == self.vm.mirror(field.holder) || self.vm.is_subtype(self.vm.class_of(object), field.holder))
        {
            let constant = self.vm.read(object, field.offset, field.kind);
            if field.is_constant && field.stable_depth == 0 || constant != Constant::zero(constant.ty()) {
                return self.stable_constant(constant, field.stable_depth.saturating_sub(1));
            }
        }
        self.out.load(self.field_access(field), &[base], Stamp::declared(self.vm, field.kind, field.class))
    }

    /// The library of method handles writes some final fields unsafely.
    pub(super) fn field_access(&self, field: &FieldInfo) -> Access {
        let is_constant = field.is_constant && !self.vm.class(field.holder).name.starts_with(b"java/lang/invoke/");
        Access::field(&FieldInfo { is_constant, ..*field })
    }

    fn call_site_target(&self, field: &FieldInfo, object: ObjectId) -> Option<ObjectId> {
        let applies = self.is_call_site_target(field) && self.vm.is_subtype(self.vm.class_of(object), field.holder);
        applies.then(|| self.vm.call_site_target(object))?
    }

    /// The field is final, yet the VM changes it.
    fn is_call_site_target(&self, field: &FieldInfo) -> bool {
        self.vm.class(field.holder).name == b"java/lang/invoke/CallSite"
            && self.vm.field_named(field.holder, b"target").is_some_and(|target| target.offset == field.offset)
    }

    fn stable_constant(&mut self, constant: Constant, stable_depth: u8) -> Value {
        let value = self.out.constant(constant);
        self.out.declare(value, Stamp { stable_depth, ..Stamp::any(Type::Reference) })
    }

    pub(super) fn parse_put(&mut self, index: u16, usage: FieldUse) -> Flow {
        let field = self.resolved(self.vm.resolve_field(self.scope.method, index, usage))?;
        let value = self.pop(field.kind);
        let base = self.field_base(&field, usage)?;
        let value = self.out.narrow(value, field.kind);
        self.store(self.field_access(&field), &[base], value);
        Ok(())
    }

    /// Makes the store that is the current instruction's effect.
    pub(super) fn store(&mut self, access: Access, address: &[Value], value: Value) {
        if self.may_be_virtual(value) || address.get(1).is_some_and(|&index| self.out.graph.constant(index).is_none()) {
            self.checkpoint();
        }
        self.out.store(access, address, value);
        self.replay = Replay::Impossible;
    }

    /// Pops and checks an array and an index.
    fn pop_element(&mut self) -> Flow<[Value; 2]> {
        let index = self.pop(Kind::Int);
        let array = self.pop_non_null()?;
        let length = self.out.array_length(array);
        self.check(
            Condition::below(index, length),
            Reason::RangeCheck,
            RuntimeCall::ThrowArrayIndex,
            &[index, length],
        )?;
        Ok([array, index])
    }

    pub(super) fn parse_array_load(&mut self, kind: Kind) -> Flow<Value> {
        let [array, index] = self.pop_element()?;
        let known = self.out.stamp(array);
        if let (Some(object), Some(index)) = (self.out.as_object(array), self.out.graph.integer(index))
            && known.stable_depth > 0
            && matches!(self.vm.read(object, ARRAY_LENGTH_OFFSET, Kind::Int), Constant::Int(length) if index < length.into())
            && let Ok(offset) = u32::try_from(i64::from(ARRAY_BASE_OFFSET) + index * kind.size() as i64)
        {
            let constant = self.vm.read(object, offset, kind);
            if constant != Constant::zero(constant.ty()) {
                return Ok(self.stable_constant(constant, known.stable_depth - 1));
            }
        }
        let stamp = match known.class.and_then(|class| self.vm.class(class).component) {
            Some(component) if kind == Kind::Reference => Stamp::checked(self.vm, component),
            _ => Stamp::of_kind(kind),
        };
        Ok(self.out.load(Access::element(kind), &[array, index], stamp))
    }

    pub(super) fn parse_array_store(&mut self, kind: Kind) -> Flow {
        let mut value = self.pop(kind);
        let [array, index] = self.pop_element()?;
        if kind == Kind::Reference {
            self.check_array_store(array, value)?;
        } else if kind == Kind::Byte && !self.out.stamp(value).is_within(Stamp::range(0, 1)) {
            let is_boolean = self.out.is_exactly(array, self.vm.primitive_array_class(Kind::Boolean));
            value = match self.out.decide(is_boolean) {
                Verdict::Always(false) => value,
                _ => {
                    let bit = self.out.narrow(value, Kind::Boolean);
                    self.out.select(is_boolean, bit, value)
                }
            };
        }
        self.store(Access::element(kind), &[array, index], value);
        Ok(())
    }

    fn check_array_store(&mut self, array: Value, value: Value) -> Flow {
        if self.out.is_null(value) {
            return Ok(());
        }
        let known = self.out.stamp(array);
        let mut component = known.class.and_then(|class| self.vm.class(class).component);
        if let Some(class) = known.class.filter(|_| component.is_some() && !known.is_exact) {
            // Most arrays are of just their declared class.
            if self.uses_profile() && !self.has_failed(Reason::TypeProfile) {
                let is_as_declared = self.out.is_exactly(array, class);
                self.guard(is_as_declared, Reason::TypeProfile)?;
            } else {
                component = None;
            }
        }
        if component.is_some_and(|component| self.is_known_subtype(value, component)) {
            return Ok(());
        }
        self.unless_null(value, None, |parser| {
            let fits = match component {
                Some(component) => parser.out.is_instance(value, component),
                None => {
                    let (array_class, class) = (parser.out.class_of(array), parser.out.class_of(value));
                    let component =
                        parser.out.class_property(array_class, Kind::Int, std::mem::offset_of!(ClassHead, component));
                    Condition::new(Relation::Subtype, class, component)
                }
            };
            parser.check(fits, Reason::ArrayStore, RuntimeCall::ThrowArrayStore, &[value])
        })
    }
}
