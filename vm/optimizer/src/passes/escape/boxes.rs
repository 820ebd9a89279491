//! Boxes, whose identity for small values is that of an element of the library's cache.

use merapi_classfile::Kind;

use crate::emit::Flow;
use crate::ir::*;
use crate::passes::rebuild::Rebuilder;
use crate::vm::{ClassId, Vm};

/// The access to the one field of a box.
pub(super) fn content(vm: &dyn Vm, class: ClassId) -> Access {
    Access::field(&vm.field_named(class, b"value").expect("the parser has found the field"))
}

impl Rebuilder<'_> {
    /// Whether the cache has the value, and its index there if so.
    fn find_in_cache(&mut self, cache: BoxCache, value: Value) -> (Condition, Value) {
        let (array, offset) =
            (self.out.object(cache.array), self.out.binary_by(Binary::Sub, value, cache.lowest.into()));
        let length = self.out.array_length(array);
        let length = self.out.convert(length, self.out.ty(value));
        (Condition::below(offset, length), self.out.convert(offset, Type::Int))
    }

    fn load_from_cache(&mut self, class: ClassId, cache: BoxCache, index: Value) -> Value {
        let array = self.out.object(cache.array);
        self.out.load(Access::element(Kind::Reference), &[array, index], Stamp::instance_of_exactly(class))
    }

    /// Does what `valueOf` does.
    pub(in crate::passes) fn make_box(
        &mut self,
        class: ClassId,
        cache: BoxCache,
        value: Value,
        state: Option<StateId>,
    ) -> Flow<Value> {
        let (is_cached, index) = self.find_in_cache(cache, value);
        let ([cached, uncached], mut paths) = (self.out.branch(is_cached, 0.5), Vec::new());
        if let Some(path) = cached {
            self.out.resume(path);
            let boxed = self.load_from_cache(class, cache, index);
            paths.push((self.out.suspend(), [boxed]));
        }
        if let Some(path) = uncached {
            self.out.resume(path);
            let size = self.out.vm.class(class).instance_size;
            let boxed = self.out.append(Op::New { class, size }, Type::Reference, &[], state);
            self.out.store(content(self.out.vm, class), &[boxed], value);
            paths.push((self.out.suspend(), [boxed]));
        }
        let [boxed] = self.out.merge(paths)?;
        Ok(self.out.declare(boxed, Stamp::instance_of_exactly(class)))
    }

    /// Readies the operands of a comparison. A virtual box gives way to its cached twin, or if it has none to an
    /// object that no program can hold.
    pub(in crate::passes) fn prepare_comparison(&mut self, operands: &mut [Value]) {
        for side in 0..2 {
            let (own, other) = (operands[side], operands[1 - side]);
            let Some(object) = self.heap.object(own).filter(|_| own != other && !self.out.is_null(other)) else {
                continue;
            };
            let (Op::Box(class, cache), [(_, value)]) = (object.op, &object.fields[..]) else { continue };
            let value = *value;
            if side == 0 && self.heap.object(other).is_some_and(|other| matches!(other.op, Op::Box(..))) {
                self.materialize(own, "compared with another box");
                continue;
            }
            let ((is_cached, index), first) = (self.find_in_cache(cache, value), self.out.int(0));
            let index = self.out.select(is_cached, index, first);
            let (twin, stranger) = (self.load_from_cache(class, cache, index), self.out.object(cache.array));
            operands[side] = self.out.select(is_cached, twin, stranger);
        }
        operands[..2].iter_mut().for_each(|operand| *operand = self.heap.resolve(*operand));
    }
}
