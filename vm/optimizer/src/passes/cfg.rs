//! Analyses of control flow: order, predecessors, dominators and loops.

use smallvec::SmallVec;

use crate::ir::*;

impl Graph {
    /// Recomputes [`Graph::order`]. The likelier way out of a block comes first.
    pub(crate) fn sort_blocks(&mut self) {
        let entry = self.entry();
        let mut seen = vec![false; self.blocks.len()];
        let mut pending = vec![(entry, false)];
        self.order.clear();
        while let Some((block, is_finished)) = pending.pop() {
            if is_finished {
                self.order.push(block);
            } else if !std::mem::replace(&mut seen[block.index()], true) {
                pending.push((block, true));
                let first = pending.len();
                pending.extend(
                    self[block].terminator.successors().filter(|next| !seen[next.index()]).map(|next| (next, false)),
                );
                pending[first..].sort_by(|a, b| self[b.0].frequency.total_cmp(&self[a.0].frequency));
            }
        }
        self.order.reverse();
    }
}

pub(crate) struct Cfg {
    predecessors: Vec<SmallVec<BlockId, 2>>,
    /// Each block's position in the order.
    ranks: Vec<u32>,
    /// Each block's numbers in a walk of the dominator tree: its own, and one past its last descendant's.
    spans: Vec<(u32, u32)>,
}

/// A loop with one entry.
pub(crate) struct Loop {
    pub header: BlockId,
    /// The block whose jump enters the loop.
    pub preheader: BlockId,
    /// The blocks that jump back.
    pub latches: SmallVec<BlockId, 2>,
    /// In the graph's order, inner loops included.
    pub blocks: Vec<BlockId>,
    pub is_innermost: bool,
}

impl Cfg {
    pub fn new(graph: &Graph) -> Self {
        let count = graph.blocks.len();
        let mut cfg = Self {
            predecessors: vec![SmallVec::new(); count],
            ranks: vec![u32::MAX; count],
            spans: vec![(0, 0); count],
        };
        for (&block, rank) in graph.order.iter().zip(0..) {
            cfg.ranks[block.index()] = rank;
            for next in graph[block].terminator.successors() {
                if cfg.predecessors[next.index()].last() != Some(&block) {
                    cfg.predecessors[next.index()].push(block);
                }
            }
        }
        let dominators = cfg.dominators_by_rank(graph);
        let mut sizes = vec![1; dominators.len()];
        (1..dominators.len()).rev().for_each(|rank| sizes[dominators[rank]] += sizes[rank]);
        let mut next_child = vec![0; dominators.len()];
        for (rank, block) in graph.order.iter().enumerate() {
            let start = next_child[dominators[rank]];
            next_child[dominators[rank]] += sizes[rank];
            next_child[rank] = start + 1;
            cfg.spans[block.index()] = (start, start + sizes[rank]);
        }
        cfg
    }

    /// The iteration of Cooper, Harvey and Kennedy, of which a reducible graph needs one round.
    fn dominators_by_rank(&self, graph: &Graph) -> Vec<usize> {
        let mut dominators = vec![usize::MAX; graph.order.len()];
        dominators[0] = 0;
        loop {
            let mut has_changed = false;
            for (rank, &block) in graph.order.iter().enumerate().skip(1) {
                let known = self.predecessors(block).iter().map(|&from| self.rank(from) as usize);
                let common = known.filter(|&from| dominators[from] != usize::MAX).reduce(|mut first, mut second| {
                    while first != second {
                        (first, second) = (first.min(second), dominators[first.max(second)]);
                    }
                    first
                });
                let common = common.unwrap_or(0);
                has_changed |= std::mem::replace(&mut dominators[rank], common) != common;
            }
            if !has_changed || !graph.has_irreducible_loop {
                return dominators;
            }
        }
    }

    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    pub fn rank(&self, block: BlockId) -> u32 {
        self.ranks[block.index()]
    }

    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        let (start, end) = self.spans[dominator.index()];
        (start..end).contains(&self.spans[block.index()].0)
    }

    /// The loops of a reducible graph, inner ones first.
    pub fn loops(&self, graph: &Graph) -> Vec<Loop> {
        let mut loops = Vec::new();
        let mut last_found_in = vec![None; graph.blocks.len()];
        for &header in graph.order.iter().rev().filter(|&&block| graph[block].loop_site.is_some()) {
            // Predecessors are in order, so the entry is the first.
            let [preheader, ref latches @ ..] = *self.predecessors(header) else { continue };
            if latches.is_empty() {
                continue;
            }
            let mut found =
                Loop { header, preheader, latches: latches.into(), blocks: vec![header], is_innermost: true };
            let mut pending = latches.to_vec();
            last_found_in[header.index()] = Some(header);
            while let Some(block) = pending.pop() {
                let earlier = last_found_in[block.index()].replace(header);
                if earlier != Some(header) {
                    found.is_innermost &= earlier.is_none();
                    found.blocks.push(block);
                    pending.extend(self.predecessors(block));
                }
            }
            found.blocks.sort_unstable_by_key(|&block| self.rank(block));
            loops.push(found);
        }
        loops
    }
}
