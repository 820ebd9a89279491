//! The branch targets of a method, and what is known on arriving at each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicU32;

use merapi_classfile::{Instruction, Kind};
use merapi_runtime::BodyRef;

use crate::assembler::{Assembler, Label};
use crate::scan;
use crate::target::Masm;
use crate::templates::stack::Locals;

#[derive(Clone, Copy)]
pub struct Block {
    pub label: Label,
    /// The target of a backward branch.
    pub is_loop_header: bool,
    pub is_compiled: bool,
    /// The stack's depth, once some compiled code leads here.
    pub depth: Option<u16>,
    edges: u32,
    edges_seen: u32,
    non_null_locals: Locals,
    /// Counts the only edge that leads here.
    pub counter: Option<&'static AtomicU32>,
}

impl Block {
    pub fn has_one_edge(&self) -> bool {
        self.edges == 1 && !self.is_loop_header
    }
}

pub struct Blocks {
    /// For each bci, one more than the index of the block that starts there, or zero.
    indices: Vec<u16>,
    blocks: Vec<Block>,
    pending: BinaryHeap<Reverse<u32>>,
    /// The receiver, unless the method overwrites it.
    pub never_null: Locals,
}

impl Blocks {
    pub fn find(body: BodyRef, asm: &mut Masm) -> Self {
        let code = body.code();
        let never_null = (!body.method().is_static()).into();
        let mut all = Self {
            indices: vec![0; code.bytecode().len()],
            blocks: Vec::with_capacity(code.bytecode().len() / 16),
            pending: BinaryHeap::new(),
            never_null,
        };
        for handler in code.handlers() {
            // Exceptions arrive from many places, of which none is seen.
            all.add_edge(asm, handler.target).edges += 2;
        }
        scan::for_each_notable(code.bytecode(), |bci, instruction, next| {
            instruction.for_each_target(|target| all.add_edge(asm, target).is_loop_header |= target <= bci);
            // A block that is not known yet is a loop header, whose edges are not counted.
            if !instruction.falls_through()
                && (next as usize) < all.indices.len()
                && let Some(block) = all.at(next)
            {
                block.edges -= 1;
            }
            if instruction == Instruction::Store(Kind::Reference, 0) {
                all.never_null = 0;
            }
        });
        all
    }

    fn add_edge(&mut self, asm: &mut Masm, target: u32) -> &mut Block {
        if self.indices[target as usize] == 0 {
            self.blocks.push(Block {
                label: asm.label(),
                is_loop_header: false,
                is_compiled: false,
                depth: None,
                // Unless the instruction before it turns out not to fall in.
                edges: 1,
                edges_seen: 0,
                non_null_locals: Locals::MAX,
                counter: None,
            });
            self.indices[target as usize] = self.blocks.len() as u16;
        }
        let block = &mut self.blocks[usize::from(self.indices[target as usize]) - 1];
        block.edges += 1;
        block
    }

    #[inline]
    pub fn at(&mut self, bci: u32) -> Option<&mut Block> {
        self.blocks.get_mut(usize::from(self.indices[bci as usize]).wrapping_sub(1))
    }

    /// Records an edge to the block at `bci`.
    pub fn arrive(&mut self, bci: u32, depth: usize, non_null_locals: Locals) -> &mut Block {
        let block = &mut self.blocks[usize::from(self.indices[bci as usize]) - 1];
        if block.depth.replace(depth as u16).is_none() {
            self.pending.push(Reverse(bci));
        }
        block.edges_seen += 1;
        block.non_null_locals &= non_null_locals;
        block
    }

    /// The locals that cannot be null on any edge into `block`.
    pub fn non_null_in(&self, block: &Block) -> Locals {
        let has_seen_all = block.edges_seen == block.edges && !block.is_loop_header;
        self.never_null | if has_seen_all { block.non_null_locals } else { 0 }
    }

    /// The first block that compiled code leads to and that is not compiled itself.
    pub fn next_pending(&mut self) -> Option<u32> {
        while let Some(Reverse(bci)) = self.pending.pop() {
            if self.at(bci).is_some_and(|block| !block.is_compiled) {
                return Some(bci);
            }
        }
        None
    }
}
