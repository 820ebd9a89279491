//! Copying, comparing and reflecting on arrays.

use std::mem::offset_of;

use merapi_classfile::Kind;
use merapi_layout::class::ClassHead;
use merapi_layout::object::{ARRAY_BASE_OFFSET, header};

use super::{DONE, Expansion, Parser};
use crate::emit::Flow;
use crate::ir::*;
use crate::parse::frames::Replay;
use crate::vm::{ClassId, FieldInfo};

const LARGEST_COPIED_BY_FIELDS: u32 = 64;

impl Parser<'_> {
    fn element_kind(&self, array: Value) -> Option<Kind> {
        self.vm.class(self.out.stamp(array).class?).element
    }

    /// The size in bytes of so many elements, as a `Long`.
    pub(super) fn byte_count(&mut self, elements: Value, kind: Kind) -> Value {
        let elements = self.out.convert(elements, Type::Long);
        self.out.binary_by(Binary::Mul, elements, kind.size() as i64)
    }

    /// The offset at which a helper finds an element.
    pub(super) fn element_offset(&mut self, index: Value, kind: Kind) -> Value {
        let bytes = self.byte_count(index, kind);
        self.out.binary_by(Binary::Add, bytes, ARRAY_BASE_OFFSET.into())
    }

    /// Guards that an array, not null, has `count` elements from `start` on. The count is not negative.
    pub(super) fn require_span(&mut self, array: Value, start: Value, count: Value) -> Flow {
        let (is_negative, length) = (self.out.is_negative(start), self.out.array_length(array));
        self.require(!is_negative)?;
        let room = self.out.binary(Binary::Sub, length, start);
        self.require(!Condition::less(room, count))
    }

    /// Calls a helper that is the current instruction's effect.
    pub(super) fn call_helper(&mut self, helper: Helper, result: Type, args: &[Value]) -> Value {
        self.checkpoint();
        let value = self.out.append(Op::Helper(helper), result, args, None);
        if helper.writes().is_some() {
            self.replay = Replay::Impossible;
        }
        value
    }

    fn copy_elements(&mut self, kind: Kind, [from, from_index, to, to_index, count]: [Value; 5]) {
        let (from_offset, to_offset) = (self.element_offset(from_index, kind), self.element_offset(to_index, kind));
        let (helper, count) = match kind {
            Kind::Reference => (Helper::CopyReferences, self.out.convert(count, Type::Long)),
            _ => (Helper::CopyBytes, self.byte_count(count, kind)),
        };
        self.call_helper(helper, Type::Void, &[from, from_offset, to, to_offset, count]);
    }

    pub(super) fn array_copy(&mut self, args: &[Value]) -> Expansion {
        let &[from, from_index, to, to_index, count] = args else { return Ok(None) };
        let Some(kind) = self.element_kind(from).or(self.element_kind(to)).filter(|_| self.may_guard_arguments())
        else {
            return Ok(None);
        };
        self.require_non_null(from)?;
        self.require_non_null(to)?;
        let (from_class, to_class) = (self.out.class_of(from), self.out.class_of(to));
        if kind == Kind::Reference {
            if self.element_kind(to) != Some(kind) {
                let holds_references = self.is_reference_array_class(to_class);
                self.require(holds_references)?;
            }
            self.require(Condition::new(Relation::Subtype, from_class, to_class))?;
        } else {
            self.require(Condition::equal(from_class, to_class))?;
        }
        let is_negative = self.out.is_negative(count);
        self.require(!is_negative)?;
        self.require_span(from, from_index, count)?;
        self.require_span(to, to_index, count)?;
        self.copy_elements(kind, [from, from_index, to, to_index, count]);
        DONE
    }

    pub(super) fn clone_object(&mut self, object: Value) -> Expansion {
        match self.element_kind(object) {
            Some(kind) => self.clone_array(object, kind),
            None => self.clone_instance(object),
        }
    }

    /// All the fields of a small object. The VM adds hidden ones to some classes of `java.lang`.
    fn few_fields(&self, class: ClassId) -> Option<Vec<FieldInfo>> {
        let size = Some(self.vm.class(class).instance_size).filter(|&size| size <= LARGEST_COPIED_BY_FIELDS)?;
        let mut ancestry =
            std::iter::successors(Some(self.vm.class(class)), |info| Some(self.vm.class(info.superclass?)));
        ancestry.all(|info| info.superclass.is_none() || !info.name.starts_with(b"java/lang/")).then_some(())?;
        let (mut fields, mut offset) = (Vec::new(), header::SIZE);
        while offset < size {
            let field = self.vm.field_at(class, offset);
            offset += field.map_or(1, |field| field.kind.size() as u32);
            fields.extend(field);
        }
        Some(fields)
    }

    fn clone_instance(&mut self, object: Value) -> Expansion {
        let known = self.out.stamp(object);
        let Some(class) = known.exact_class().or_else(|| self.vm.only_concrete_subtype(known.class?)) else {
            return Ok(None);
        };
        let (info, cloneable) = (self.vm.class(class), self.vm.boot_class(b"java/lang/Cloneable"));
        let is_plain =
            info.is_initialized && !info.has_finalizer && !info.is_reference && info.instance_size <= UNMARKED_BYTES;
        if !is_plain || !cloneable.is_some_and(|cloneable| self.vm.is_subtype(class, cloneable)) {
            return Ok(None);
        }
        let state = self.allocation_state();
        let copy = self.out.new_instance(class, info.instance_size, state);
        if let Some(fields) = self.few_fields(class) {
            // Only the copy is written, so the call can still be replayed.
            for field in fields {
                let field = FieldInfo { is_volatile: false, ..field };
                let value = self.load_field(&field, object);
                self.checkpoint();
                self.out.store(self.field_access(&field), &[copy], value);
            }
            return Ok(Some(copy));
        }
        let [start, count] = [header::SIZE, info.instance_size - header::SIZE].map(|bytes| self.out.long(bytes.into()));
        // A fresh object needs no card marks, and nothing is known of its fields yet.
        self.call_helper(Helper::CopyBytes, Type::Void, &[object, start, copy, start, count]);
        Ok(Some(copy))
    }

    fn clone_array(&mut self, array: Value, kind: Kind) -> Expansion {
        let (class, length, zero) = (self.out.class_of(array), self.out.array_length(array), self.out.int(0));
        let state = self.allocation_state();
        let copy = self.out.new_array(kind, class, length, state);
        self.out.declare(copy, Stamp { stable_depth: 0, ..self.out.stamp(array) });
        self.copy_elements(kind, [array, zero, copy, zero, length]);
        Ok(Some(copy))
    }

    pub(super) fn reflected_length(&mut self, array: Value) -> Expansion {
        if !self.may_guard_arguments() {
            return Ok(None);
        }
        self.require_non_null(array)?;
        if self.element_kind(array).is_none() {
            let class = self.out.class_of(array);
            let is_array = self.is_array_class(class);
            self.require(is_array)?;
        }
        Ok(Some(self.out.array_length(array)))
    }

    pub(super) fn reflected_new_array(&mut self, mirror: Value, length: Value) -> Expansion {
        if !self.may_guard_arguments() {
            return Ok(None);
        }
        self.require_non_null(mirror)?;
        let (component, is_negative) = (self.out.mirrored_class(mirror), self.out.is_negative(length));
        self.require(!is_negative)?;
        let (kind, class) = match self.out.as_class(component) {
            Some(component) => {
                let Some(class) = self.vm.array_class(component) else { return Ok(None) };
                let Some(kind) = self.vm.class(class).element else { return Ok(None) };
                (kind, self.out.class(class))
            }
            None => {
                let access = Access::at(Kind::Int, offset_of!(ClassHead, array_class) as u32, Location::Any);
                let class = self.out.load(access, &[component], Stamp::any(Type::Int));
                let is_missing = self.out.equals_integer(class, 0);
                self.require(!is_missing)?;
                let holds_references = self.is_reference_array_class(class);
                self.require(holds_references)?;
                (Kind::Reference, class)
            }
        };
        let state = self.allocation_state();
        Ok(Some(self.out.new_array(kind, class, length, state)))
    }
}
