//! A quick look at which allocations are worth analysing, and for how long values are needed.

use rustc_hash::FxHashMap;

use super::{USUALLY, site_of};
use crate::ir::*;
use crate::passes::cfg::{Cfg, Loop};
use crate::vm::{Site, Vm};

const LONGEST_ARRAY: i64 = 16;
/// Every branch copies the state of the objects, so there must not be many.
const MOST_CANDIDATES: usize = 96;

pub(super) struct Candidate {
    pub allocation: Value,
    pub frequency: f32,
    /// Why it is not worth it.
    pub escape: Option<(Site, &'static str)>,
}

/// How an object escapes when the instruction uses it as the argument at `position`.
pub(super) fn manner_of_escape(op: Op, position: usize, count: usize) -> Option<&'static str> {
    match op {
        Op::Test(_) | Op::Guard(..) | Op::ClassOf | Op::KeepAlive | Op::MonitorEnter | Op::MonitorExit => None,
        Op::Select(_) if position < 2 => None,
        Op::Store(_) if position + 1 == count => Some("stored in the heap"),
        Op::Load(access) | Op::Store(access)
            if !access.indexed && !matches!(access.location, Location::Raw | Location::Any) =>
        {
            None
        }
        Op::Load(_) | Op::Store(_) | Op::Atomic(..) => Some("accessed at an unknown place"),
        Op::Select(_) => Some("merged with another object"),
        _ => Some("passed to a call"),
    }
}

pub(super) fn find(vm: &dyn Vm, graph: &Graph) -> Vec<Candidate> {
    let (mut candidates, mut indices) = (Vec::<Candidate>::new(), FxHashMap::<Value, usize>::default());
    // Stores of one allocation into another.
    let mut nestings = Vec::new();
    let escape = |candidate: &mut Candidate, frequency: f32, site: Option<Site>, how| {
        if frequency > USUALLY * candidate.frequency && candidate.escape.is_none() {
            candidate.escape = site.or(site_of(graph, candidate.allocation)).map(|site| (site, how));
        }
    };
    for block in graph.order.iter().map(|&block| &graph[block]) {
        let mut site = None;
        for &value in &block.nodes {
            let node = &graph[value];
            site = site_of(graph, value).or(site);
            for (position, arg) in node.args.iter().enumerate().filter(|(_, arg)| graph[**arg].ty == Type::Reference) {
                let (Some(&index), Some(how)) =
                    (indices.get(arg), manner_of_escape(node.op, position, node.args.len()))
                else {
                    continue;
                };
                let holder = &graph[node.args[0]];
                match (node.op, indices.get(&node.args[0])) {
                    // The index may turn out to be a constant.
                    (Op::Load(_) | Op::Store(_), _)
                        if position == 0 && matches!(graph[node.args[node.args.len().min(2) - 1]].op, Op::Load(_)) => {}
                    (Op::Store(_), Some(&outer)) if position > 0 => {
                        nestings.push((outer, index, block.frequency, site))
                    }
                    // So may the holder to be virtual.
                    (Op::Store(_), None)
                        if position > 0
                            && matches!(holder.op, Op::Load(_))
                            && indices.contains_key(&holder.args[0]) => {}
                    _ => escape(&mut candidates[index], block.frequency, site, how),
                }
            }
            let obstacle = match node.op {
                Op::New { class, .. } => vm.class(class).is_reference.then_some("is a reference object"),
                Op::Box(..) => None,
                Op::NewArray(_) => {
                    let is_short = graph.integer(node.args[1]).is_some_and(|length| length <= LONGEST_ARRAY);
                    (!is_short || graph.constant(node.args[0]).is_none())
                        .then_some("is not a short array of known length")
                }
                _ => continue,
            };
            indices.insert(value, candidates.len());
            candidates.push(Candidate { allocation: value, frequency: block.frequency, escape: site.zip(obstacle) });
        }
        let how = match block.terminator {
            Terminator::Jump(target, _) if graph[target].loop_site.is_some() => "carried round a loop",
            Terminator::Return(_) => "returned",
            Terminator::Throw(_) => "thrown",
            _ => continue,
        };
        for index in block.terminator.values().filter_map(|value| indices.get(&value)) {
            escape(&mut candidates[*index], block.frequency, site, how);
        }
    }
    // Inner objects are mostly stored first, so this order carries an escape all the way in.
    for &(outer, inner, frequency, site) in nestings.iter().rev().chain(&nestings) {
        if candidates[outer].escape.is_some() {
            escape(&mut candidates[inner], frequency, site, "stored in an object that escapes");
        }
    }
    let mut open: Vec<_> = candidates.iter_mut().filter(|candidate| candidate.escape.is_none()).collect();
    open.sort_by(|first, second| second.frequency.total_cmp(&first.frequency));
    for candidate in open.into_iter().skip(MOST_CANDIDATES) {
        escape(candidate, f32::INFINITY, None, "is one allocation too many");
    }
    candidates
}

/// For each value, the rank of the last block that may need it. Checkpoints need nothing.
pub(super) fn last_uses(graph: &Graph, cfg: &Cfg, loops: &[Loop]) -> Vec<u32> {
    let (mut last_uses, mut births) = (vec![0; graph.nodes.len()], vec![0; graph.nodes.len()]);
    let mut state_uses = vec![None; graph.states.len()];
    for (&id, rank) in graph.order.iter().zip(0u32..) {
        let block = &graph[id];
        block.parameters.iter().chain(&block.nodes).for_each(|value| births[value.index()] = rank);
        let nodes = block.nodes.iter().map(|&value| &graph[value]).filter(|node| node.op != Op::Checkpoint);
        let args = nodes.clone().flat_map(|node| node.args.iter().copied());
        args.chain(block.terminator.values()).for_each(|value| last_uses[value.index()] = rank);
        nodes
            .filter_map(|node| node.state)
            .chain(block.terminator.state())
            .for_each(|state| state_uses[state.index()] = Some(rank));
    }
    // Outer states are older than inner ones.
    for (index, state) in graph.states.iter().enumerate().rev() {
        let Some(rank) = state_uses[index] else { continue };
        state.values().for_each(|value| last_uses[value.index()] = rank.max(last_uses[value.index()]));
        if let Some(outer) = state.outer {
            state_uses[outer.index()] = state_uses[outer.index()].max(Some(rank));
        }
    }
    // What a loop uses but does not make is needed to the loop's end.
    let spans: Vec<_> =
        loops.iter().map(|each| (cfg.rank(each.header), cfg.rank(each.blocks[each.blocks.len() - 1]))).collect();
    for index in (0..graph.nodes.len()).filter(|&index| graph.nodes[index].ty == Type::Reference) {
        let (birth, used) = (births[index], last_uses[index]);
        let around = spans.iter().filter(|&&(start, _)| birth < start && start <= used);
        last_uses[index] = around.map(|&(_, end)| end).fold(used, u32::max);
    }
    last_uses
}
