//! A quick look at which allocations are worth analysing.

use rustc_hash::FxHashMap;

use super::{USUALLY, site_of};
use crate::ir::*;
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

/// `carriers` are the loop parameters that may take a virtual object.
pub(super) fn find(vm: &dyn Vm, graph: &Graph, carriers: &[Value]) -> Vec<Candidate> {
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
        for (position, value) in block.terminator.values().enumerate() {
            let how = match block.terminator {
                Terminator::Jump(target, _) if carriers.contains(&graph[target].parameters[position]) => continue,
                Terminator::Jump(target, _) if graph[target].loop_site.is_some() => "carried round a loop",
                Terminator::Return(_) => "returned",
                Terminator::Throw(_) => "thrown",
                _ => break,
            };
            indices
                .get(&value)
                .into_iter()
                .for_each(|&index| escape(&mut candidates[index], block.frequency, site, how));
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
