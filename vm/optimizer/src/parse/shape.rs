//! The shape of a method's bytecode: the order in which to parse its blocks, its loops and its live locals.

use std::cell::RefCell;

use merapi_classfile::analysis::{Bits, FlowGraph, Liveness};
use merapi_classfile::{Code, Instruction, Instructions, Kind};

use crate::vm::{MethodId, Site, Vm};

/// The guess at a loop's iterations when there is no profile, and the most that a profile may claim.
pub(super) const USUAL_TRIPS: f32 = 8.0;
const MOST_TRIPS: f32 = 200.0;

/// A block of the flow graph, or the extra one through which on-stack replacement enters.
pub(super) type Place = u32;

pub(super) struct Loop {
    pub header: Place,
    pub members: Bits,
    /// The locals that it writes.
    pub assigned: Bits,
}

pub(super) struct Shape<'a> {
    code: Code<'a>,
    pub flow: FlowGraph,
    liveness: Liveness,
    /// The live locals at each bci, filled in a block at a time.
    live: RefCell<Vec<Option<Bits>>>,
    pub entry: Place,
    /// The header at which on-stack replacement starts, and its loop. Edges into the header from outside the loop go
    /// through `entry`, which so heads the enclosing loops and keeps the inner one intact.
    replaced: Option<(Place, Bits)>,
    /// Each place's position in reverse postorder.
    pub ranks: Vec<u32>,
    /// Outer loops come first.
    pub loops: Vec<Loop>,
    pub is_irreducible: bool,
}

impl<'a> Shape<'a> {
    /// `None` if the code has subroutines.
    pub fn new(code: Code<'a>, osr_bci: Option<u32>) -> Option<Self> {
        if code.instructions().any(|(_, each)| matches!(each, Instruction::Jsr(_) | Instruction::Ret(_))) {
            return None;
        }
        let flow = FlowGraph::new(code);
        let liveness = Liveness::new(code, &flow);
        let (live, ranks, loops) = Default::default();
        let mut shape =
            Self { code, flow, liveness, live, entry: 0, replaced: None, ranks, loops, is_irreducible: false };
        shape.find_loops(shape.flow.order.clone());
        if let Some(bci) = osr_bci {
            let header = shape.flow.block_at(bci);
            let members = shape.loop_at(header).map_or_else(|| Bits::new(shape.places()), |own| own.members.clone());
            (shape.entry, shape.replaced) = (shape.flow.blocks.len() as Place, Some((header, members)));
            shape.find_loops(shape.order_from_entry());
        }
        Some(shape)
    }

    pub fn places(&self) -> usize {
        self.flow.blocks.len() + 1
    }

    /// The bcis of a place's instructions. The extra place has none.
    pub fn range(&self, place: Place) -> std::ops::Range<u32> {
        match self.replaced {
            Some((header, _)) if place == self.entry => self.flow.block(header).start..self.flow.block(header).start,
            _ => self.flow.block(place).range(),
        }
    }

    /// Where an edge from `from` to the block `to` leads.
    pub fn destination(&self, from: Place, to: Place) -> Place {
        match self.replaced {
            Some((header, ref members)) if to == header && from != self.entry && !members.contains(from as usize) => {
                self.entry
            }
            _ => to,
        }
    }

    fn edges(&self, from: Place) -> Vec<Place> {
        match self.replaced {
            Some((header, _)) if from == self.entry => vec![header],
            _ => {
                let block = self.flow.block(from);
                block.handlers.iter().chain(&block.successors).map(|&to| self.destination(from, to)).collect()
            }
        }
    }

    fn order_from_entry(&self) -> Vec<Place> {
        let (mut order, mut seen) = (Vec::new(), Bits::new(self.places()));
        let mut path = vec![(self.entry, self.edges(self.entry).into_iter())];
        seen.set(self.entry as usize, true);
        while let Some((place, edges)) = path.last_mut() {
            if let Some(next) = edges.find(|&next| !seen.contains(next as usize)) {
                seen.set(next as usize, true);
                path.push((next, self.edges(next).into_iter()));
            } else {
                order.push(*place);
                path.pop();
            }
        }
        order.reverse();
        order
    }

    fn find_loops(&mut self, order: Vec<Place>) {
        (self.ranks, self.loops, self.is_irreducible) = (vec![u32::MAX; self.places()], Vec::new(), false);
        order.iter().zip(0..).for_each(|(&place, rank)| self.ranks[place as usize] = rank);
        if !self.flow.blocks.iter().any(|block| block.is_loop_header) {
            return;
        }
        let mut predecessors = vec![Vec::new(); self.places()];
        for &from in &order {
            self.edges(from).into_iter().for_each(|to| predecessors[to as usize].push(from));
        }
        for header in order {
            let rank = |place: Place| self.ranks[place as usize];
            let mut pending: Vec<Place> = predecessors[header as usize].clone();
            pending.retain(|&from| rank(from) >= rank(header));
            if pending.is_empty() {
                continue;
            }
            let (members, assigned) = (Bits::new(self.places()), Bits::new(self.code.max_locals().into()));
            let mut found = Loop { header, members, assigned };
            found.members.set(header as usize, true);
            while let Some(place) = pending.pop() {
                if rank(place) < rank(header) {
                    self.is_irreducible = true;
                } else if !found.members.contains(place as usize) {
                    found.members.set(place as usize, true);
                    pending.extend(&predecessors[place as usize]);
                }
            }
            for (_, instruction) in found.members.iter().flat_map(|place| self.instructions(place as Place)) {
                if let Instruction::Store(_, local) | Instruction::Increment(local, _) = instruction {
                    found.assigned.set(local.into(), true);
                }
            }
            self.loops.push(found);
        }
    }

    fn instructions(&self, place: Place) -> Instructions<'a> {
        Instructions::within(self.code.bytecode(), self.range(place))
    }

    pub fn loop_at(&self, header: Place) -> Option<&Loop> {
        let found =
            self.loops.binary_search_by_key(&self.ranks[header as usize], |each| self.ranks[each.header as usize]);
        found.ok().map(|index| &self.loops[index])
    }

    pub fn innermost_loop(&self, place: Place) -> Option<&Loop> {
        self.loops.iter().rfind(|each| each.members.contains(place as usize))
    }

    /// How often the loop's header runs for each entry, by the counts of its branches.
    pub fn trips(&self, vm: &dyn Vm, method: MethodId, of: &Loop) -> f32 {
        let (mut busiest, mut exits) = (0.0f32, 0.0);
        for place in of.members.iter().map(|place| place as Place) {
            let Some((bci, last)) = self.instructions(place).last() else { continue };
            use Instruction::{If, IfInts, IfNull, IfReferences};
            let (If(_, target) | IfInts(_, target) | IfReferences(_, target) | IfNull(_, target)) = last else {
                continue;
            };
            let counts = vm.branch_counts(Site { method, bci }).map(|count| count as f32);
            if self.innermost_loop(place).is_some_and(|inner| inner.header == of.header) {
                busiest = busiest.max(counts[0] + counts[1]);
            }
            for (to, count) in [self.flow.block_at(target), place + 1].into_iter().zip(counts) {
                if !of.members.contains(self.destination(place, to) as usize) {
                    exits += count;
                }
            }
        }
        if busiest == 0.0 { USUAL_TRIPS } else { (busiest / exits.max(1.0)).clamp(1.0, MOST_TRIPS) }
    }

    /// Calls `visit` with the locals that are live before the instruction at `bci`.
    pub fn with_live_locals(&self, bci: u32, visit: impl FnOnce(&Bits)) {
        let id = self.flow.block_at(bci);
        let block = self.flow.block(id);
        if bci == block.start {
            return visit(self.liveness.at_entry(id));
        }
        let mut live = self.live.borrow_mut();
        live.resize(self.code.bytecode().len(), None);
        if live[bci as usize].is_none() {
            self.liveness.walk_backwards(self.code, block, |bci, locals| live[bci as usize] = Some(locals.clone()));
        }
        live[bci as usize].iter().zip([visit]).for_each(|(locals, visit)| visit(locals));
    }

    /// What the local holds at the start of a block, going by the instruction that will read it.
    pub fn kind_of_local(&self, bci: u32, local: u16) -> Option<Kind> {
        let (mut pending, mut seen) = (vec![self.flow.block_at(bci)], Bits::new(self.places()));
        'blocks: while let Some(id) = pending.pop() {
            if seen.contains(id as usize) || !self.liveness.at_entry(id).contains(local.into()) {
                continue;
            }
            seen.set(id as usize, true);
            pending.extend(&self.flow.block(id).handlers);
            for (_, instruction) in self.instructions(id) {
                match instruction {
                    Instruction::Load(kind, read) if read == local => return Some(kind),
                    Instruction::Increment(read, _) if read == local => return Some(Kind::Int),
                    Instruction::Store(kind, first) if (first..first + kind.slots()).contains(&local) => {
                        continue 'blocks;
                    }
                    _ => {}
                }
            }
            pending.extend(&self.flow.block(id).successors);
        }
        None
    }
}
