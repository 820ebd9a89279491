//! Verification by type inference. Subroutines are inlined first, so what is verified is what will run.

use std::collections::BTreeSet;

use merapi_classfile::analysis::{Block, BlockId, FlowGraph, Inlined, SubroutineError, SubroutineStep};
use merapi_classfile::{Code, Instruction, Instructions, InvokeKind};
use rustc_hash::FxHashMap;

use crate::Environment;
use crate::frame::Frame;
use crate::method::{Failure, Outcome, Verifier};
use crate::types::Type;

const FALLS_OFF: &str = "Falling off the end of the code";

/// One method's data flow.
struct Flow<'c> {
    code: Code<'c>,
    graph: &'c FlowGraph,
    steps: FxHashMap<u32, SubroutineStep>,
    /// The frame at each block's start, once reached.
    frames: Vec<Option<Frame>>,
    pending: BTreeSet<BlockId>,
}

impl<E: Environment> Verifier<'_, E> {
    pub fn infer_types(&mut self, code: Code<'_>) -> Outcome<E> {
        let inlined = Inlined::new(self.pool, code).map_err(|error| self.bad_subroutine(error))?;
        let (body, steps) = inlined.map(|Inlined { body, steps }| (body, steps)).unzip();
        let code = body.as_deref().map_or(code, Code::new);
        let graph = &FlowGraph::new(code);
        let frames = vec![None; graph.blocks.len()];
        let mut flow = Flow { code, graph, steps: steps.unwrap_or_default(), frames, pending: BTreeSet::new() };
        self.flow_into(&mut flow, 0)?;
        while let Some(id) = flow.pending.pop_first() {
            self.frame = flow.frames[id as usize].clone().unwrap_or_default();
            self.infer_block(&mut flow, graph.block(id))?;
        }
        Ok(())
    }

    fn bad_subroutine(&self, error: SubroutineError) -> Failure<E> {
        match error {
            SubroutineError::TooLarge => self.fail(error),
            SubroutineError::Recursive => self.fail("Recursive call to jsr entry"),
            SubroutineError::StrayReturn { local } => self.bad_return_address(local),
            SubroutineError::FallsOffEnd => self.fail(FALLS_OFF),
        }
    }

    fn bad_return_address(&self, local: u16) -> Failure<E> {
        match self.frame.locals[usize::from(local)] {
            Type::TOP => self.fail(format_args!("Accessing value from uninitialized register {local}")),
            _ => self.fail(format_args!("Register {local} contains wrong type")),
        }
    }

    fn infer_block(&mut self, flow: &mut Flow<'_>, block: &Block) -> Outcome<E> {
        let bytecode = flow.code.bytecode();
        self.frame.locals_changed = true;
        self.spend(block.range().len())?;
        let mut falls_through = true;
        for (bci, instruction) in Instructions::within(bytecode, block.range()) {
            self.bci = bci;
            self.flow_into_handlers(flow, block, false)?;
            let was_uninitialized = self.frame.this_is_uninitialized;
            match flow.steps.get(&bci) {
                Some(&SubroutineStep::Call { copy }) => self.push(Type::return_address(copy))?,
                Some(&SubroutineStep::Return { copy, local }) => {
                    if self.frame.locals[usize::from(local)] != Type::return_address(copy) {
                        return Err(self.bad_return_address(local));
                    }
                }
                None => self.execute(instruction, bytecode)?,
            }
            if matches!(instruction, Instruction::Invoke(InvokeKind::Special, _)) {
                self.flow_into_handlers(flow, block, was_uninitialized)?;
            }
            falls_through = instruction.falls_through();
        }
        if falls_through && block.end as usize == bytecode.len() {
            return Err(self.fail(FALLS_OFF));
        }
        block.successors.iter().try_for_each(|&successor| self.flow_into(flow, successor))
    }

    fn flow_into_handlers(&mut self, flow: &mut Flow<'_>, block: &Block, was_uninitialized: bool) -> Outcome<E> {
        if block.handlers.is_empty() || !std::mem::take(&mut self.frame.locals_changed) {
            return Ok(());
        }
        let (stack, is_uninitialized) = (std::mem::take(&mut self.frame.stack), self.frame.this_is_uninitialized);
        self.frame.this_is_uninitialized |= was_uninitialized;
        for handler in flow.code.handlers().filter(|handler| handler.covers(block.start)) {
            let caught = self.caught_type(handler.catch_type);
            self.frame.stack.clear();
            self.push(caught)?;
            self.flow_into(flow, flow.graph.block_at(handler.target))?;
        }
        (self.frame.stack, self.frame.this_is_uninitialized) = (stack, is_uninitialized);
        Ok(())
    }

    /// Merges the current frame into the one at the start of `target`.
    fn flow_into(&mut self, flow: &mut Flow<'_>, target: BlockId) -> Outcome<E> {
        self.spend(1 + self.frame.locals.len() + self.frame.stack.len())?;
        let Some(known) = &mut flow.frames[target as usize] else {
            flow.frames[target as usize] = Some(self.frame.clone());
            flow.pending.insert(target);
            return Ok(());
        };
        if known.stack.len() != self.frame.stack.len() {
            let values = |frame: &Frame| frame.stack.iter().filter(|slot| !slot.is_high_half()).count();
            return Err(match (values(&self.frame), values(known)) {
                (new, old) if new == old => self.fail("Mismatched stack types"),
                (new, old) => self.fail(format_args!("Inconsistent stack height {new} != {old}")),
            });
        }
        let mut changed = self.frame.this_is_uninitialized && !known.this_is_uninitialized;
        known.this_is_uninitialized |= changed;
        let incoming = self.frame.locals.iter().chain(&self.frame.stack);
        let mut union_sizes = 0;
        for (slot, &incoming) in known.locals.iter_mut().chain(&mut known.stack).zip(incoming) {
            if *slot != incoming {
                let merged = self.types.merge(*slot, incoming);
                union_sizes += self.types.classes(merged).len();
                changed |= std::mem::replace(slot, merged) != merged;
            }
        }
        if known.stack.contains(&Type::TOP) {
            return Err(self.fail("Mismatched stack types"));
        }
        if changed {
            flow.pending.insert(target);
        }
        // A class in a union takes as much room as four slots.
        self.spend(4 * union_sizes)
    }
}
