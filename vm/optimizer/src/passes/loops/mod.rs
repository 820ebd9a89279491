//! Loop optimisations. They add instructions as they are; rebuilding the graph afterwards folds them.

mod copies;
mod counted;
mod empty;
mod hoist;
mod lanes;
mod narrow;
mod peel;
mod polls;
mod ranges;
mod unroll;
mod vectorize;

use self::counted::Counter;
use super::cfg::{Cfg, Loop};
use super::escape::{carriers, is_allocation};
use crate::ir::*;
use crate::vm::{Site, Vm};
use crate::{Options, Pass};

/// A block counts as part of a loop's usual work if it runs in this share of the iterations.
const USUAL: f32 = 0.25;
/// Past this many instructions no loop is copied.
const LARGEST_GROWING_GRAPH: usize = 8000;

/// One loop of a graph, being changed.
struct Editor<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    shape: &'a Loop,
    site: Site,
    /// Whether each value is computed in the loop. Values beyond its end are not.
    is_variant: Vec<bool>,
    /// The header's state with the values that enter the loop.
    entry_state: Option<StateId>,
    /// Whether blocks may be copied or dropped. The analyses are then made again.
    may_reshape: bool,
    has_reshaped: bool,
}

/// Calls `edit` on each loop that the graph has now, inner ones first, and says whether any call changed something.
fn edit_loops(graph: &mut Graph, mut edit: impl FnMut(&mut Editor<'_>) -> bool) -> bool {
    let mut is_due: Vec<bool> = graph.blocks.iter().map(|block| block.loop_site.is_some()).collect();
    let (mut is_variant, mut has_changed, mut is_stale) = (Vec::new(), false, is_due.contains(&true));
    while std::mem::take(&mut is_stale) {
        let cfg = Cfg::new(graph);
        for shape in &cfg.loops(graph) {
            let is_due = is_due.get_mut(shape.header.index()).is_some_and(std::mem::take);
            let Some(site) = graph[shape.header].loop_site.filter(|_| is_due) else { continue };
            is_variant.resize(graph.nodes.len(), false);
            let members: Vec<Value> = shape
                .blocks
                .iter()
                .flat_map(|&block| graph[block].parameters.iter().chain(&graph[block].nodes))
                .copied()
                .collect();
            members.iter().for_each(|value| is_variant[value.index()] = true);
            let (blocks, may_reshape) = (graph.blocks.len(), graph.nodes.len() < LARGEST_GROWING_GRAPH);
            let mut editor = Editor {
                graph,
                cfg: &cfg,
                shape,
                site,
                is_variant,
                entry_state: None,
                may_reshape,
                has_reshaped: false,
            };
            has_changed |= edit(&mut editor);
            let has_reshaped = editor.has_reshaped;
            is_variant = editor.is_variant;
            members.iter().for_each(|value| is_variant[value.index()] = false);
            if has_reshaped || may_reshape && graph.blocks.len() > blocks {
                graph.sort_blocks();
                is_stale = true;
                break;
            }
        }
    }
    has_changed
}

pub(super) fn peel_short_loops(graph: &mut Graph) -> bool {
    edit_loops(graph, |editor| editor.counter().is_some_and(|counter| editor.peel_whole(&counter)))
}

/// Peels the loops that replace an object in each iteration, if the first comes from elsewhere.
pub(super) fn peel_carriers(graph: &mut Graph) -> bool {
    edit_loops(graph, |editor| {
        let (graph, shape) = (&*editor.graph, editor.shape);
        let is_foreign = |index: usize| !is_allocation(graph[graph.jump_arguments(shape.preheader)[index]].op);
        carriers(graph, editor.cfg, shape).into_iter().any(is_foreign) && editor.peel()
    })
}

/// Copies loops so that each copy tests less.
pub(super) fn specialize(options: &Options, graph: &mut Graph, may_peel: bool) -> bool {
    edit_loops(graph, |editor| {
        options.runs(Pass::Unswitch) && editor.unswitch()
            || may_peel && options.runs(Pass::Peel) && editor.has_first_iteration_work() && editor.peel()
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    None,
    Changed,
    /// A loop has gone, or has more parameters.
    Reshaped,
}

/// Moves work and checks out of loops.
pub(super) fn optimize(vm: &dyn Vm, options: &Options, graph: &mut Graph) -> Progress {
    let outline = |graph: &Graph| graph.order.iter().map(|&block| 1 + graph[block].parameters.len()).sum::<usize>();
    let before = outline(graph);
    let has_changed = edit_loops(graph, |editor| {
        let site = editor.site;
        let allows = |reason| options.runs(Pass::Speculate) && !vm.has_failed(site, reason);
        let mut has_changed = options.runs(Pass::Hoist) && editor.hoist(&allows);
        has_changed |=
            allows(Reason::LoopBounds) && options.runs(Pass::EliminateRangeChecks) && editor.narrow_counter();
        if let Some(counter) = editor.counter() {
            let mut is_finite = counter.is_surely_finite(editor.graph);
            let poll = editor.poll().filter(|&poll| editor.graph[poll].op == Op::Poll && editor.is_tight());
            if allows(Reason::LoopBounds) && options.runs(Pass::EliminateRangeChecks) {
                let has_removed =
                    editor.remove_range_checks(&counter, allows(Reason::PartOfLoop), !is_finite && poll.is_some());
                (has_changed, is_finite) = (has_changed | has_removed, is_finite | has_removed);
            }
            if is_finite {
                editor.bound_counter(&counter);
            }
            if is_finite && options.runs(Pass::EliminatePolls) {
                has_changed |= editor.may_reshape && editor.skip_if_empty(&counter).is_some()
                    || poll.is_some_and(|poll| editor.drop_poll(poll, &counter, allows(Reason::LongLoop)));
            }
        }
        has_changed
    });
    match (has_changed, outline(graph) != before) {
        (false, _) => Progress::None,
        (true, false) => Progress::Changed,
        (true, true) => Progress::Reshaped,
    }
}

/// Runs the bulk of small counted loops several iterations at a time.
pub(super) fn unroll(options: &Options, graph: &mut Graph) -> bool {
    edit_loops(graph, |editor| {
        editor.shape.is_innermost.then(|| editor.counter()).flatten().is_some_and(|counter| {
            options.runs(Pass::Vectorize)
                && options.vector_unit.and_then(|unit| editor.vectorize(&counter, unit)).is_some()
                || options.runs(Pass::Unroll) && editor.unroll(&counter)
        })
    })
}

impl Editor<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        !self.is_variant.get(value.index()).is_some_and(|&is_variant| is_variant)
    }

    fn contains(&self, block: BlockId) -> bool {
        self.shape.blocks.binary_search_by_key(&self.cfg.rank(block), |&each| self.cfg.rank(each)).is_ok()
    }

    fn runs_every_iteration(&self, block: BlockId) -> bool {
        self.shape.latches.iter().all(|&latch| self.cfg.dominates(block, latch))
    }

    fn is_usual(&self, block: BlockId) -> bool {
        self.graph[block].frequency >= USUAL * self.graph[self.shape.header].frequency
    }

    fn ops(&self) -> impl Iterator<Item = (BlockId, Op)> {
        self.shape
            .blocks
            .iter()
            .flat_map(move |&block| self.graph[block].nodes.iter().map(move |&value| (block, self.graph[value].op)))
    }

    /// Whether each iteration is brief, and cannot be waiting for another thread.
    fn is_tight(&self) -> bool {
        let is_slow = |op: Op| matches!(op, Op::Helper(_)) || op.writes() == Some(Location::Any);
        self.shape.is_innermost && !self.ops().any(|(block, op)| is_slow(op) && self.is_usual(block))
    }

    /// The header's poll, or the checkpoint that keeps its state once it is not needed.
    fn poll(&self) -> Option<Value> {
        let first = self.graph[self.shape.header].nodes.first().copied();
        first.filter(|&first| matches!(self.graph[first].op, Op::Poll | Op::Checkpoint))
    }

    fn entry_state(&mut self) -> Option<StateId> {
        if self.entry_state.is_none() {
            let parameters = self.graph[self.shape.header].parameters.clone();
            let args = self.graph.jump_arguments(self.shape.preheader).to_vec();
            let on_entry =
                |value| parameters.iter().position(|&parameter| parameter == value).map_or(value, |index| args[index]);
            self.entry_state =
                self.poll().and_then(|poll| self.graph[poll].state).map(|state| self.graph.map_state(state, &on_entry));
        }
        self.entry_state
    }

    /// Adds an instruction just before the loop.
    fn before(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.graph.append(self.shape.preheader, op, ty, args)
    }

    fn long(&mut self, value: i64) -> Value {
        self.graph.add_constant(Constant::Long(value))
    }

    fn widen(&mut self, value: Value) -> Value {
        self.before(Op::Unary(Unary::Convert), Type::Long, &[value])
    }

    fn long_by(&mut self, op: Binary, left: Value, right: i64) -> Value {
        let right = self.long(right);
        self.before(Op::Binary(op), Type::Long, &[left, right])
    }

    /// The last value of the counter that passes the loop's test, or could, as a `Long`.
    fn bound(&mut self, counter: &Counter) -> Value {
        let limit = self.widen(counter.limit);
        self.long_by(Binary::Add, limit, -counter.offset - if counter.is_inclusive { 0 } else { counter.step.signum() })
    }
}
