//! Which slots of an interpreter or baseline frame hold references.

use rustc_hash::FxHashMap;

use super::{Bits, Block, FlowGraph, bits};
use crate::{Code, ConstantPool, Instruction, Instructions, Kind, MethodDescriptor};

const UNREACHABLE: u16 = u16::MAX;

/// The references in a method's frame before each of its instructions.
///
/// A local counts even if it is never read again. Programs lean on that, as when `main` holds a file's lock or a
/// configured logger in a variable, since HotSpot's interpreter does the same.
#[derive(Clone, Debug)]
pub struct ReferenceMaps {
    /// Two bytes for each bytecode byte: the number of its row, as most instructions share theirs.
    row_at: Box<[u16]>,
    /// Each row is the stack's depth, a bit for each local, and a bit for each stack slot.
    rows: Box<[u64]>,
    local_words: u16,
    stack_words: u16,
}

/// The frame before one instruction. Longs and doubles take two slots.
#[derive(Clone, Copy, Debug)]
pub struct ReferenceMap<'a> {
    depth: u16,
    locals: &'a [u64],
    stack: &'a [u64],
}

impl<'a> ReferenceMap<'a> {
    /// Slots on the operand stack, the instruction's own operands included.
    pub fn stack_depth(self) -> u16 {
        self.depth
    }

    /// The locals that hold references, in ascending order.
    pub fn locals(self) -> impl Iterator<Item = usize> + use<'a> {
        bits::members(self.locals)
    }

    /// The stack slots that hold references, in ascending order; 0 is the deepest.
    pub fn stack(self) -> impl Iterator<Item = usize> + use<'a> {
        bits::members(self.stack)
    }
}

#[derive(Clone)]
struct State {
    locals: Bits,
    /// Clear at and above `depth`.
    stack: Bits,
    depth: usize,
}

impl State {
    fn entry(code: Code<'_>, descriptor: &[u8], is_static: bool) -> Self {
        let mut locals = Bits::new(code.max_locals().into());
        let receiver = (!is_static).then_some(Kind::Reference);
        let mut slot = 0;
        for kind in receiver.into_iter().chain(MethodDescriptor::new(descriptor).parameter_kinds()) {
            locals.set(slot, kind.is_reference());
            slot += usize::from(kind.slots());
        }
        Self { locals, stack: Bits::new(stack_size(code)), depth: 0 }
    }

    fn pop(&mut self, slots: usize) {
        self.depth -= slots;
        (self.depth..self.depth + slots).for_each(|slot| self.stack.set(slot, false));
    }

    fn push(&mut self, is_reference: bool) {
        self.stack.set(self.depth, is_reference);
        self.depth += 1;
    }

    fn execute(&mut self, pool: ConstantPool<'_>, instruction: Instruction<'_>) {
        match instruction {
            Instruction::Stack(op) => {
                let (pops, pushes) = op.shuffle();
                let popped: [bool; 4] = std::array::from_fn(|slot| self.stack.contains(self.depth - pops + slot));
                self.pop(pops);
                return pushes.iter().for_each(|&source| self.push(popped[source]));
            }
            Instruction::Store(kind, local) => {
                (0..kind.slots()).for_each(|half| self.locals.set(usize::from(local + half), kind.is_reference()));
            }
            _ => {}
        }
        let (pops, result) = instruction.operands_and_result(pool);
        self.pop(pops.into());
        (0..result.slots()).for_each(|_| self.push(result.is_reference()));
    }
}

/// A handler needs a slot for the exception, whatever the method declares.
fn stack_size(code: Code<'_>) -> usize {
    code.max_stack().max(1).into()
}

/// The state at the start of each reachable block: a slot is a reference if it is one on every path.
fn entry_states(pool: ConstantPool<'_>, code: Code<'_>, graph: &FlowGraph, entry: State) -> Vec<Option<State>> {
    let mut states = vec![None; graph.blocks.len()];
    let mut is_pending = vec![false; graph.blocks.len()];
    (states[0], is_pending[0]) = (Some(entry), true);
    while is_pending.contains(&true) {
        for &id in &graph.order {
            let was_pending = std::mem::take(&mut is_pending[id as usize]);
            let Some(mut state) = was_pending.then(|| states[id as usize].clone()).flatten() else { continue };
            let block = graph.block(id);
            let mut thrown = State { locals: state.locals.clone(), stack: Bits::new(stack_size(code)), depth: 0 };
            thrown.push(true);
            for (_, instruction) in Instructions::within(code.bytecode(), block.range()) {
                if !block.handlers.is_empty() {
                    thrown.locals.intersect(&state.locals);
                }
                state.execute(pool, instruction);
            }
            for (targets, incoming) in [(&block.successors, &state), (&block.handlers, &thrown)] {
                for target in targets.iter().map(|&target| target as usize) {
                    is_pending[target] |= match &mut states[target] {
                        Some(known) => {
                            known.locals.intersect(&incoming.locals) | known.stack.intersect(&incoming.stack)
                        }
                        unvisited => {
                            *unvisited = Some(incoming.clone());
                            true
                        }
                    };
                }
            }
        }
    }
    states
}

impl ReferenceMaps {
    pub fn compute(pool: ConstantPool<'_>, code: Code<'_>, descriptor: &[u8], is_static: bool) -> Self {
        let graph = FlowGraph::new(code);
        let entry = State::entry(code, descriptor, is_static);
        let (local_words, stack_words) = (entry.locals.words().len() as u16, entry.stack.words().len() as u16);

        let mut row_at = vec![UNREACHABLE; code.bytecode().len()].into_boxed_slice();
        let (mut rows, mut row) = (Vec::new(), Vec::new());
        let mut numbers = FxHashMap::<Vec<u64>, u16>::default();
        let mut add_block = |block: &Block, mut state: State| {
            for (bci, instruction) in Instructions::within(code.bytecode(), block.range()) {
                row.clear();
                row.push(state.depth as u64);
                row.extend_from_slice(state.locals.words());
                row.extend_from_slice(state.stack.words());
                row_at[bci as usize] = numbers.get(&row).copied().unwrap_or_else(|| {
                    let number = numbers.len() as u16;
                    numbers.insert(row.clone(), number);
                    rows.extend_from_slice(&row);
                    number
                });
                state.execute(pool, instruction);
            }
        };
        for (block, state) in graph.blocks.iter().zip(entry_states(pool, code, &graph, entry)) {
            state.into_iter().for_each(|state| add_block(block, state));
        }
        Self { row_at, rows: rows.into(), local_words, stack_words }
    }

    /// The frame before the instruction at `bci`.
    ///
    /// # Panics
    /// If no reachable instruction starts there.
    #[inline]
    pub fn at(&self, bci: u32) -> ReferenceMap<'_> {
        let number = self.row_at[bci as usize];
        assert_ne!(number, UNREACHABLE, "no reachable instruction starts at bci {bci}");
        let width = 1 + usize::from(self.local_words) + usize::from(self.stack_words);
        let row = &self.rows[usize::from(number) * width..][..width];
        let (locals, stack) = row[1..].split_at(self.local_words.into());
        ReferenceMap { depth: row[0] as u16, locals, stack }
    }
}
