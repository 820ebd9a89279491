//! Loads, stores and atomic operations, with narrow references and the write barrier.

use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use merapi_classfile::Kind;
use merapi_layout::address_map::{CARD_DIRTY, CARD_SHIFT, CARD_TABLE};
use merapi_layout::object::reference_shift;
use merapi_optimizer::ir::{Access, Atomic, Constant, Value};

use super::calls::SCRATCH;
use super::{CONSTANT_BASES, Lowering, TRUSTED};
use crate::Referent;

/// An address that Cranelift folds into the instruction that uses it. It never outlives one instruction of ours.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: clif::Value,
    pub offset: i32,
}

/// The integer type that is as wide as the kind is in memory.
pub(super) fn storage_type(kind: Kind) -> clif::Type {
    match kind {
        Kind::Boolean | Kind::Byte => types::I8,
        Kind::Char | Kind::Short => types::I16,
        Kind::Void | Kind::Int | Kind::Float | Kind::Reference => types::I32,
        Kind::Long | Kind::Double => types::I64,
    }
}

impl Lowering<'_, '_> {
    /// An object, a raw address or a class, as a word.
    pub(super) fn pointer(&mut self, value: Value) -> clif::Value {
        if let Some(Constant::Class(class)) = self.graph.constant(value) {
            return self.address_of(Referent::Class(class));
        }
        let value = self.get(value);
        self.widen(value)
    }

    /// As [`Self::pointer`], but a constant object's root is read once for several accesses.
    fn base(&mut self, value: Value) -> clif::Value {
        if let Some(&(_, known)) = self.constant_bases.iter().find(|known| known.0 == value) {
            return known;
        }
        let base = self.pointer(value);
        if matches!(self.graph.constant(value), Some(Constant::Object(_))) && self.constant_bases.len() < CONSTANT_BASES
        {
            self.constant_bases.push((value, base));
        }
        base
    }

    pub(super) fn address(&mut self, access: Access, args: &[Value]) -> Address {
        let mut base = self.base(args[0]);
        if access.indexed {
            let constant = match self.graph.constant(args[1]) {
                Some(Constant::Int(index)) => Some(index),
                Some(Constant::Long(index)) => i32::try_from(index).ok(),
                _ => None,
            };
            let offset = constant.map(|index| (i64::from(index) << access.shift) + i64::from(access.offset));
            if let Some(Ok(offset)) = offset.map(i32::try_from) {
                return Address { base, offset };
            }
            let narrow = self.get(args[1]);
            let known = self.last_index.filter(|&(last, _)| last == narrow);
            let mut index = known.map_or_else(|| self.widen(narrow), |(_, wide)| wide);
            self.last_index = Some((narrow, index));
            if access.shift != 0 {
                index = self.ins().ishl_imm_u(index, i64::from(access.shift));
            }
            // Cranelift folds the first shift that it finds, which must not be the one that decoded the base.
            base = self.ins().iadd(index, base);
        }
        Address { base, offset: access.offset }
    }

    fn resolve(&mut self, Address { base, offset }: Address) -> clif::Value {
        if offset == 0 { base } else { self.ins().iadd_imm_s(base, i64::from(offset)) }
    }

    fn decode_reference(&mut self, narrow: clif::Value) -> clif::Value {
        let word = self.widen(narrow);
        if reference_shift() == 0 { word } else { self.ins().ishl_imm_u(word, i64::from(reference_shift())) }
    }

    /// The value as an integer of the kind's width in memory.
    fn encode(&mut self, kind: Kind, value: Value) -> clif::Value {
        let ty = storage_type(kind);
        if self.graph.constant(value) == Some(Constant::Null) {
            return self.int(0);
        }
        let mut value = self.get(value);
        if kind == Kind::Reference && reference_shift() != 0 {
            value = self.ins().ushr_imm_u(value, i64::from(reference_shift()));
        }
        match self.type_of(value) {
            same if same == ty => value,
            float if float.is_float() => self.ins().bitcast(ty, MemFlagsData::new(), value),
            _ => self.ins().ireduce(ty, value),
        }
    }

    pub(super) fn load(&mut self, access: Access, args: &[Value]) -> clif::Value {
        let Address { base, offset } = self.address(access, args);
        match access.kind {
            Kind::Boolean => self.ins().uload8(types::I32, TRUSTED, base, offset),
            Kind::Byte => self.ins().sload8(types::I32, TRUSTED, base, offset),
            Kind::Char => self.ins().uload16(types::I32, TRUSTED, base, offset),
            Kind::Short => self.ins().sload16(types::I32, TRUSTED, base, offset),
            Kind::Void | Kind::Int => self.ins().load(types::I32, TRUSTED, base, offset),
            Kind::Long => self.ins().load(types::I64, TRUSTED, base, offset),
            Kind::Float => self.ins().load(types::F32, TRUSTED, base, offset),
            Kind::Double => self.ins().load(types::F64, TRUSTED, base, offset),
            Kind::Reference => {
                let narrow = self.ins().uload32(TRUSTED, base, offset);
                self.decode_reference(narrow)
            }
        }
    }

    pub(super) fn store_without_barrier(&mut self, access: Access, args: &[Value]) -> Address {
        let value = args[args.len() - 1];
        let is_plain_float = self.graph[value].ty.is_floating() && !access.is_volatile;
        let value = if is_plain_float { self.get(value) } else { self.encode(access.kind, value) };
        let address = self.address(access, args);
        if access.is_volatile {
            // An exchange orders memory as a store and a fence would, in a fraction of the time.
            let slot = self.resolve(address);
            self.ins().atomic_rmw(storage_type(access.kind), TRUSTED, AtomicRmwOp::Xchg, slot, value);
        } else {
            self.ins().store(TRUSTED, value, address.base, address.offset);
        }
        address
    }

    pub(super) fn store_with_barrier(&mut self, access: Access, args: &[Value]) {
        let address = self.store_without_barrier(access, args);
        if access.kind == Kind::Reference {
            self.write_barrier(address);
        }
    }

    /// Threads share cache lines of cards, so the mark for one that is already dirty goes to the thread's scratch word
    /// instead. A branch would cost Cranelift two blocks.
    fn write_barrier(&mut self, address: Address) {
        let (slot, table) = (self.resolve(address), CARD_TABLE.start as i32);
        let card = self.ins().ushr_imm_u(slot, i64::from(CARD_SHIFT));
        let is_dirty = self.ins().uload8(types::I32, TRUSTED, card, table);
        let thread = self.thread();
        let decoy = self.ins().iadd_imm_s(thread, SCRATCH as i64 - i64::from(table));
        let place = self.ins().select(is_dirty, decoy, card);
        let dirty = self.ins().iconst(types::I8, i64::from(CARD_DIRTY));
        self.ins().store(TRUSTED, dirty, place, table);
    }

    pub(super) fn atomic(&mut self, operator: Atomic, access: Access, args: &[Value]) -> clif::Value {
        let (ty, value) = (storage_type(access.kind), self.encode(access.kind, args[args.len() - 1]));
        let address = self.address(access, args);
        let slot = self.resolve(address);
        let old = match operator {
            Atomic::CompareAndExchange => {
                let expected = self.encode(access.kind, args[args.len() - 2]);
                self.ins().atomic_cas(TRUSTED, slot, expected, value)
            }
            Atomic::Exchange => self.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Xchg, slot, value),
            Atomic::Add => self.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Add, slot, value),
        };
        if access.kind != Kind::Reference {
            return old;
        }
        self.write_barrier(address);
        self.decode_reference(old)
    }

    /// A locked instruction on a word of the thread's own is cheaper than `mfence`.
    pub(super) fn fence(&mut self) {
        let (base, zero) = (self.thread(), self.int(0));
        let scratch = self.resolve(Address { base, offset: SCRATCH as i32 });
        self.ins().atomic_rmw(types::I32, TRUSTED, AtomicRmwOp::Add, scratch, zero);
    }
}
