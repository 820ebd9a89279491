//! Vector instructions. Between instructions every vector has one type, whatever its lanes.

use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, types};
use merapi_classfile::Kind;
use merapi_optimizer::ir::{Binary, Unary, VECTOR_SIZE, Value, Vector};

use super::memory::{Address, storage_type};
use super::{Lowering, TRUSTED};

pub(super) const VECTOR: clif::Type = types::I8X16;

fn vector_type(lane: Kind) -> clif::Type {
    let scalar = match lane {
        Kind::Float => types::F32,
        Kind::Double => types::F64,
        _ => storage_type(lane),
    };
    scalar.by((VECTOR_SIZE / lane.size()) as u32).expect("a vector has a power of two of lanes")
}

impl Lowering<'_, '_> {
    fn reinterpret(&mut self, vector: clif::Value, ty: clif::Type) -> clif::Value {
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), vector)
    }

    fn lanes(&mut self, value: Value, lane: Kind) -> clif::Value {
        let vector = self.get(value);
        self.reinterpret(vector, vector_type(lane))
    }

    pub(super) fn vector(&mut self, op: Vector, args: &[Value]) -> Option<clif::Value> {
        let result = match op {
            Vector::Load(access) => {
                let Address { base, offset } = self.address(access, args);
                return Some(self.ins().load(VECTOR, TRUSTED, base, offset));
            }
            Vector::Store(access) => {
                let (vector, Address { base, offset }) = (self.get(args[args.len() - 1]), self.address(access, args));
                self.ins().store(TRUSTED, vector, base, offset);
                return None;
            }
            Vector::Splat(lane) => {
                let scalar = self.get(args[0]);
                let scalar = if lane.size() < 4 { self.ins().ireduce(storage_type(lane), scalar) } else { scalar };
                self.ins().splat(vector_type(lane), scalar)
            }
            Vector::Binary(binary, lane) => {
                let is_shift = matches!(binary, Binary::Shl | Binary::Shr | Binary::Ushr);
                let (left, right) =
                    (self.lanes(args[0], lane), if is_shift { self.get(args[1]) } else { self.lanes(args[1], lane) });
                self.combine(binary, left, right)
            }
            Vector::Unary(unary, lane) => {
                let vector = self.lanes(args[0], lane);
                match (unary, lane.is_floating()) {
                    (Unary::Neg, true) => self.ins().fneg(vector),
                    (Unary::Neg, false) => self.ins().ineg(vector),
                    (Unary::Abs, true) => self.ins().fabs(vector),
                    (Unary::Abs, false) => self.ins().iabs(vector),
                    (Unary::Sqrt, _) => self.ins().sqrt(vector),
                    _ => unreachable!("{unary:?} has no vector form"),
                }
            }
            Vector::Reduce(binary, lane) => {
                let vector = self.lanes(args[0], lane);
                let scalars: Vec<_> =
                    (0..VECTOR_SIZE / lane.size()).map(|index| self.ins().extractlane(vector, index as u8)).collect();
                return scalars.into_iter().reduce(|left, right| self.combine(binary, left, right));
            }
        };
        Some(self.reinterpret(result, VECTOR))
    }
}
