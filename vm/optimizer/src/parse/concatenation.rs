//! Fuses `new StringBuilder().append(..).toString()` into one array of the right size. Until then the builder is only a
//! list of pieces, from which deoptimisation can make it.

use merapi_classfile::{Instruction, InvokeKind, Kind, MethodDescriptor, StackOp};
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET};
use rustc_hash::FxHashMap;

use super::Parser;
use crate::emit::Flow;
use crate::ir::*;
use crate::vm::{ClassId, FieldInfo, MethodInfo, Site};
use crate::{Level, Pass};

/// A constant no longer than this is written as numbers.
const LONGEST_STORED: i64 = 24;
const LONGEST_RESULT: i64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Chain {
    class: ClassId,
    /// The `new`, which is to blame if a piece is null or not Latin-1.
    start: Site,
    /// A string's bytes, a `char`, or a `long` to be written in decimal.
    pieces: Vec<(Kind, Value)>,
}

/// Whether the method's only parameter, if any, can be a piece.
fn takes_piece(descriptor: &[u8], kinds: &[&[u8]]) -> bool {
    let mut parameters = MethodDescriptor::new(descriptor).parameters();
    parameters.next().is_none_or(|first| kinds.contains(&first)) && parameters.next().is_none()
}

const STRING: &[u8] = b"Ljava/lang/String;";

impl Parser<'_> {
    /// A name for the builder that the current instruction makes, if it can be fused.
    pub(super) fn start_chain(&mut self, class: ClassId) -> Option<Value> {
        let info = self.vm.class(class);
        let is_builder = matches!(info.name, b"java/lang/StringBuilder" | b"java/lang/StringBuffer");
        if !is_builder || !info.is_initialized || self.level == Level::Quick || !self.options.runs(Pass::Concatenate) {
            return None;
        }
        let end = self.end_of_chain().filter(|_| !self.has_failed(Reason::Intrinsic))?;
        let (flow, inside) = (&self.scope.shape.flow, self.scope.at.next_bci..=end);
        let leads_in = |to: &u32| inside.contains(&flow.block(*to).start);
        let is_entered = flow.blocks.iter().any(|block| {
            block.handlers.iter().any(leads_in) || !inside.contains(&block.end) && block.successors.iter().any(leads_in)
        });
        let compacts = self.string_field(b"COMPACT_STRINGS")?;
        (!is_entered
            && self.vm.read(self.vm.mirror(compacts.holder), compacts.offset, Kind::Boolean) == Constant::Int(1))
        .then(|| self.name_chain(Chain { class, start: self.site(), pieces: Vec::new() }))
    }

    /// The `toString` that ends the chain, if the builder stays on the operand stack and every path appends the same.
    fn end_of_chain(&self) -> Option<u32> {
        let (bytecode, pool) = (self.scope.code.bytecode(), self.scope.info.pool);
        let (Instruction::Stack(StackOp::Dup), mut next) = Instruction::decode(bytecode, self.scope.at.next_bci) else {
            return None;
        };
        // The slots above the builder, here and where branches are yet to land.
        let (mut above, mut ahead) = (Some(0), FxHashMap::default());
        loop {
            let bci = next;
            let instruction;
            (instruction, next) = Instruction::try_decode(bytecode, bci)?;
            let depth = ahead.remove(&bci).or(above)?;
            let (pops, pushes) = instruction.stack_effect(pool);
            if pops <= depth {
                above = Some(depth - pops + pushes);
                instruction.for_each_target(|target| _ = ahead.insert(target, depth - pops));
                above = above.filter(|_| instruction.falls_through());
                continue;
            }
            let Instruction::Invoke(InvokeKind::Special | InvokeKind::Virtual, index) = instruction else {
                return None;
            };
            let descriptor = pool.descriptor(index);
            match pool.member_ref(index).name {
                _ if pops != depth + 1 || !ahead.is_empty() => return None,
                b"<init>" if takes_piece(descriptor, &[STRING]) => above = Some(0),
                b"append" if takes_piece(descriptor, &[STRING, b"C", b"I", b"J"]) => above = Some(0),
                b"toString" => return Some(bci),
                _ => return None,
            }
        }
    }

    fn name_chain(&mut self, chain: Chain) -> Value {
        let name = self.out.graph.add(Op::Virtual, Type::Reference, &[], None);
        self.out.declare(name, Stamp::instance_of_exactly(chain.class));
        self.chains.insert(name, chain);
        name
    }

    /// Adds the builders that a state names to its objects.
    pub(super) fn describe_chains(&mut self, state: StateId) {
        if !self.chains.is_empty() {
            let mut names: Values = self.out.graph.frames(state).flat_map(FrameState::stack).copied().collect();
            names.dedup();
            let describe = |name: Value| {
                let Chain { class, pieces, .. } = self.chains.get(&name)?;
                let fields = pieces.iter().map(|&(kind, value)| VirtualField { offset: 0, kind, value }).collect();
                Some(VirtualObject { name, class: *class, length: None, fields, locks: 0, recipe: Recipe::Pieces })
            };
            self.out.graph[state].objects = names.into_iter().filter_map(describe).collect();
        }
    }

    /// Does what the builder's method would. The arguments have been popped.
    pub(super) fn continue_chain(&mut self, method: MethodInfo<'_>, args: &[Value]) -> Flow {
        let mut chain = self.chains[&args[0]].clone();
        if method.name == b"toString" {
            let string = self.finish_chain(&chain)?;
            self.push(string);
            return Ok(());
        }
        if let Some(descriptor) = MethodDescriptor::new(method.descriptor).parameters().next() {
            let piece = self.piece(chain.start, Kind::of(descriptor), args[1])?;
            chain.pieces.push(piece);
        }
        if method.name == b"<init>" {
            self.pop(Kind::Reference);
        }
        let name = self.name_chain(chain);
        self.push(name);
        Ok(())
    }

    fn string_field(&self, name: &[u8]) -> Option<FieldInfo> {
        self.vm.field_named(self.vm.boot_class(b"java/lang/String")?, name)
    }

    fn piece(&mut self, start: Site, kind: Kind, value: Value) -> Flow<(Kind, Value)> {
        let failure = Failure { reason: Reason::Intrinsic, site: start };
        match kind {
            Kind::Char => {
                let limit = self.out.int(0x100);
                self.guard_for(Condition::below(value, limit), failure)?;
                Ok((kind, value))
            }
            Kind::Reference => {
                let is_null = self.out.equals_null(value);
                self.guard_for(!is_null, failure)?;
                let [coder, bytes] = [&b"coder"[..], b"value"].map(|name| {
                    let field = self.string_field(name).expect("every release's strings have it");
                    self.load_field(&field, value)
                });
                let is_unfinished = self.out.equals_null(bytes);
                self.guard_for(!is_unfinished, failure)?;
                let is_latin1 = self.out.equals_integer(coder, 0);
                self.guard_for(is_latin1, failure)?;
                Ok((kind, bytes))
            }
            _ => Ok((Kind::Long, self.out.convert(value, Type::Long))),
        }
    }

    /// Only new objects are written, so the instruction can still be replayed.
    fn finish_chain(&mut self, chain: &Chain) -> Flow<Value> {
        let mut ends = vec![self.out.long(0)];
        for &(kind, value) in &chain.pieces {
            let length = match kind {
                Kind::Char => self.out.int(1),
                Kind::Reference => self.out.array_length(value),
                _ => self.out.pure(Op::Helper(Helper::DecimalLength), Type::Int, &[value], Stamp::range(1, 20)),
            };
            let length = self.out.convert(length, Type::Long);
            ends.push(self.out.binary(Binary::Add, ends[ends.len() - 1], length));
        }
        // The library may share an empty string.
        let total = ends[ends.len() - 1];
        let (last, limit) = (self.out.binary_by(Binary::Sub, total, 1), self.out.long(LONGEST_RESULT));
        self.guard_for(Condition::below(last, limit), Failure { reason: Reason::Intrinsic, site: chain.start })?;

        let (state, class) = (self.allocation_state(), self.out.class(self.vm.primitive_array_class(Kind::Byte)));
        let length = self.out.convert(total, Type::Int);
        let bytes = self.out.new_array(Kind::Byte, class, length, state);
        for (&(kind, value), span) in chain.pieces.iter().zip(ends.windows(2)) {
            self.write_piece(bytes, [span[0], span[1]], kind, value);
        }
        let field = self.string_field(b"value").expect("every release's strings have it");
        let string = self.out.new_instance(field.holder, self.vm.class(field.holder).instance_size, state);
        self.out.store(self.field_access(&field), &[string], bytes);
        Ok(string)
    }

    fn write_piece(&mut self, bytes: Value, [start, end]: [Value; 2], kind: Kind, value: Value) {
        let at = |kind, position: u32| Access {
            indexed: true,
            ..Access::at(kind, ARRAY_BASE_OFFSET + position, Location::Raw)
        };
        if kind == Kind::Char {
            return self.out.store(at(Kind::Byte, 0), &[bytes, start], value);
        }
        if let Some(source) = self.out.as_object(value)
            && let Constant::Int(length) = self.vm.read(source, ARRAY_LENGTH_OFFSET, Kind::Int)
            && i64::from(length) <= LONGEST_STORED
        {
            let length = length as u32;
            let kind = [Kind::Long, Kind::Int, Kind::Short].into_iter().find(|kind| kind.size() as u32 <= length);
            let (kind, width) = kind.map_or((Kind::Byte, 1), |kind| (kind, kind.size() as u32));
            // The last word overlaps the one before.
            for position in (0..length).step_by(width as usize).map(|position| position.min(length - width)) {
                let byte = |index: u32| match self.vm.read(source, ARRAY_BASE_OFFSET + position + index, Kind::Byte) {
                    Constant::Int(byte) => i64::from(byte as u8) << (8 * index),
                    _ => unreachable!("a byte is read as an int"),
                };
                let word = self.out.integer(Type::of(kind), (0..width).map(byte).fold(0, |word, byte| word | byte));
                self.out.store(at(kind, position), &[bytes, start], word);
            }
            return;
        }
        let (base, offset) =
            (self.out.long(ARRAY_BASE_OFFSET.into()), self.out.binary_by(Binary::Add, start, ARRAY_BASE_OFFSET.into()));
        let count = self.out.binary(Binary::Sub, end, start);
        match kind {
            Kind::Reference => {
                self.out.append(Op::Helper(Helper::CopyBytes), Type::Void, &[value, base, bytes, offset, count], None)
            }
            _ => self.out.append(Op::Helper(Helper::WriteDecimal), Type::Void, &[value, bytes, offset, count], None),
        };
    }
}
