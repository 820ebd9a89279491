//! Loads, stores and allocations, and what is known of the heap along one path.

use merapi_classfile::Kind;
use merapi_layout::class::mirror;

use super::Emitter;
use crate::ir::*;
use crate::vm::ClassId;

/// Every branch copies the list, so it stays short.
const REMEMBERED: usize = 32;

#[derive(Clone, Copy, PartialEq)]
struct Cell {
    access: Access,
    base: Value,
    index: Value,
}

impl Cell {
    fn new(access: Access, address: &[Value]) -> Self {
        Self { access, base: address[0], index: address.get(1).copied().unwrap_or(Value::NONE) }
    }
}

#[derive(Clone, Default)]
pub(super) struct Memory(Vec<(Cell, Value)>);

impl Memory {
    pub fn forget(&mut self, written: Location) {
        self.0.retain(|(cell, _)| !written.overlaps(cell.access.location));
    }

    pub fn intersect(&mut self, other: &Self) {
        self.0.retain(|entry| other.0.contains(entry));
    }

    fn remember(&mut self, cell: Cell, value: Value) {
        if self.0.len() == REMEMBERED {
            self.0.drain(..REMEMBERED / 4);
        }
        self.0.push((cell, value));
    }
}

impl Access {
    const MIRRORED_CLASS: Self = Self::at(Kind::Int, mirror::CLASS_OFFSET, Location::Immutable);
}

impl Emitter<'_> {
    /// Moves a constant index into the offset.
    pub fn simplify_address<'v>(&self, mut access: Access, address: &'v [Value]) -> (Access, &'v [Value]) {
        if let [_, index] = *address
            && let Some(index) = self.graph.integer(index).filter(|index| (0..1 << 24).contains(index))
        {
            access.offset += (index as i32) << access.shift;
            return (Access { indexed: false, shift: 0, ..access }, &address[..1]);
        }
        (access, address)
    }

    /// `stamp` holds of whatever can be stored there.
    pub fn load(&mut self, access: Access, address: &[Value], stamp: Stamp) -> Value {
        let (access, address) = self.simplify_address(access, address);
        let (op, ty, cell) = (Op::Load(access), Type::of(access.kind), Cell::new(access, address));
        if access.location == Location::Immutable {
            return self.fold_immutable(access, address[0]).unwrap_or_else(|| self.pure(op, ty, address, stamp));
        }
        if let Some(&(_, value)) = self.memory.0.iter().rev().find(|(known, _)| *known == cell) {
            self.learn(value, stamp);
            return value;
        }
        let value = self.append(op, ty, address, None);
        self.graph.stamps[value.index()] = stamp;
        if access.is_plain() && self.eliminates_loads {
            self.memory.remember(cell, value);
        }
        value
    }

    fn fold_immutable(&mut self, access: Access, base: Value) -> Option<Value> {
        match self.graph[base].op {
            Op::NewArray(_) if access == Access::ARRAY_LENGTH => Some(self.graph[base].args[1]),
            Op::Constant(Constant::Object(array)) if self.vm.class(self.vm.class_of(array)).element.is_some() => {
                (access == Access::ARRAY_LENGTH)
                    .then(|| self.constant(self.vm.read(array, access.offset as u32, Kind::Int)))
            }
            Op::Constant(Constant::Object(object)) if access == Access::MIRRORED_CLASS => {
                self.vm.mirrored_class(object).map(|class| self.class(class))
            }
            Op::MirrorOf if access == Access::MIRRORED_CLASS => Some(self.graph[base].args[0]),
            _ => None,
        }
    }

    pub fn store(&mut self, access: Access, address: &[Value], value: Value) {
        let (access, address) = self.simplify_address(access, address);
        let (cell, graph) = (Cell::new(access, address), &self.graph);
        let is_fresh = |base: Value| matches!(graph[base].op, Op::New { .. } | Op::NewArray(_));
        // Outside loops a value that is older than an allocation cannot be that object, and loop headers forget all.
        let are_distinct = |first: Value, second: Value| first != second && is_fresh(first.max(second));
        self.memory.0.retain(|(known, _)| {
            let is_elsewhere = !access.indexed && !known.access.indexed && access.offset != known.access.offset;
            !access.location.overlaps(known.access.location)
                || access.is_plain() && (is_elsewhere || are_distinct(known.base, cell.base))
        });
        let args: Values = address.iter().copied().chain([value]).collect();
        self.graph.append(self.block, Op::Store(access), Type::Void, &args);
        if access.is_plain() && self.eliminates_loads && self.stamp(value).is_within(Stamp::of_kind(access.kind)) {
            self.memory.remember(cell, value);
        }
    }

    /// `array` is not null.
    pub fn array_length(&mut self, array: Value) -> Value {
        self.load(Access::ARRAY_LENGTH, &[array], Stamp::NOT_NEGATIVE)
    }

    /// `object` is not null.
    pub fn class_of(&mut self, object: Value) -> Value {
        match self.stamp(object).exact_class() {
            Some(class) => self.class(class),
            None => self.pure(Op::ClassOf, Type::Int, &[object], Stamp::any(Type::Int)),
        }
    }

    pub fn mirror_of(&mut self, class: Value) -> Value {
        if let Some(class) = self.as_class(class) {
            return self.object(self.vm.mirror(class));
        }
        let stamp = self.vm.boot_class(b"java/lang/Class").map_or(Stamp::NON_NULL, Stamp::instance_of_exactly);
        self.pure(Op::MirrorOf, Type::Reference, &[class], stamp)
    }

    /// The class for which a `java.lang.Class`, not null, stands.
    pub fn mirrored_class(&mut self, mirror: Value) -> Value {
        self.load(Access::MIRRORED_CLASS, &[mirror], Stamp::any(Type::Int))
    }

    /// A part of a class's head that never changes.
    pub fn class_property(&mut self, class: Value, kind: Kind, offset: usize) -> Value {
        self.load(Access::at(kind, offset as u32, Location::Immutable), &[class], Stamp::of_kind(kind))
    }

    pub fn new_instance(&mut self, class: ClassId, size: u32, state: StateId) -> Value {
        let object = self.append(Op::New { class, size }, Type::Reference, &[], Some(state));
        self.declare(object, Stamp::instance_of_exactly(class))
    }

    pub fn new_array(&mut self, kind: Kind, class: Value, length: Value, state: StateId) -> Value {
        let array = self.append(Op::NewArray(kind), Type::Reference, &[class, length], Some(state));
        self.declare(array, self.as_class(class).map_or(Stamp::NON_NULL, Stamp::instance_of_exactly))
    }
}
