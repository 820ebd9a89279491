//! Calls of kernels. Cranelift's vectors end at 128 bits, so kernels are assembled apart, and follow the method's code.

use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use merapi_optimizer::ir::{Access, Node, Type};
use smallvec::SmallVec;

use super::memory::Address;
use super::{Lowering, machine_type};
use crate::Symbol;

impl Lowering<'_, '_> {
    /// Every argument is a word, and so is the result.
    pub(super) fn call_kernel(&mut self, node: &Node, index: u32) -> Option<clif::Value> {
        let kernel = &self.graph.kernels[index as usize];
        let (places, scalars) = node.args[1..].split_at(2 * kernel.streams.len());
        let mut arguments = SmallVec::<clif::Value, 8>::new();
        arguments.push(self.pointer(node.args[0]));
        for (&kind, place) in kernel.streams.iter().zip(places.chunks(2)) {
            let element = Access::element(kind);
            let access =
                if self.graph[place[1]].ty == Type::Long { Access { offset: 0, shift: 0, ..element } } else { element };
            let Address { base, offset } = self.address(access, place);
            arguments.push(self.ins().iadd_imm_s(base, i64::from(offset)));
        }
        for &scalar in scalars {
            let value = self.get(scalar);
            let bits = self.type_of(value).as_int();
            let bits = self.reinterpret(value, bits);
            arguments.push(self.widen(bits));
        }
        let function = self.function(Symbol::Kernel(index), &arguments, Type::Long);
        let call = self.ins().call(function, &arguments);
        let (word, ty) = (self.cursor.func.dfg.first_result(call), machine_type(node.ty));
        (node.ty != Type::Void).then(|| {
            let bits = if ty.bits() == 32 { self.ins().ireduce(types::I32, word) } else { word };
            self.reinterpret(bits, ty)
        })
    }

    fn reinterpret(&mut self, value: clif::Value, ty: clif::Type) -> clif::Value {
        if self.type_of(value) == ty { value } else { self.ins().bitcast(ty, MemFlagsData::new(), value) }
    }
}
