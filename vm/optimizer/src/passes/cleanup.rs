//! Removes what nothing needs: parameters with one input, dead instructions and needless jumps.

use crate::ir::*;
use crate::{Options, Pass};

pub(super) fn clean_up(graph: &mut Graph, options: &Options) {
    graph.sort_blocks();
    remove_redundant_parameters(graph);
    skip_empty_merges(graph);
    straighten(graph);
    remove_dead_code(graph, !options.runs(Pass::EscapeAnalysis) || !options.runs(Pass::EliminateAllocations));
}

/// Replaces each value by `replacements[value]`, transitively, where that is not `NONE`.
pub(super) fn replace_values(graph: &mut Graph, replacements: &[Value]) {
    let replace = |value: &mut Value| *value = resolve(replacements, *value);
    graph.nodes.iter_mut().flat_map(|node| &mut node.args).for_each(replace);
    graph.states.iter_mut().flat_map(FrameState::values_mut).for_each(replace);
    graph.blocks.iter_mut().flat_map(|block| block.terminator.values_mut()).for_each(replace);
}

fn resolve(replacements: &[Value], mut value: Value) -> Value {
    while let Some(&next) = replacements.get(value.index()).filter(|&&next| next != Value::NONE) {
        value = next;
    }
    value
}

/// Each jump, as its target and its source, sorted by the target.
fn jumps(graph: &Graph) -> Vec<(BlockId, BlockId)> {
    let jump =
        |&from: &BlockId| if let Terminator::Jump(to, _) = graph[from].terminator { Some((to, from)) } else { None };
    let mut jumps: Vec<_> = graph.order.iter().filter_map(jump).collect();
    jumps.sort_unstable();
    jumps
}

/// Keeps the parameters that `keep` accepts, and their arguments.
fn retain_parameters(graph: &mut Graph, jumps: &[(BlockId, BlockId)], keep: impl Fn(Value) -> bool) {
    for group in jumps.chunk_by(|first, second| first.0 == second.0) {
        let mut parameters = std::mem::take(&mut graph[group[0].0].parameters);
        for &(_, from) in group {
            if let Terminator::Jump(_, args) = &mut graph[from].terminator {
                let mut each = parameters.iter();
                args.retain(|_| each.next().is_some_and(|&parameter| keep(parameter)));
            }
        }
        parameters.retain(|&parameter| keep(parameter));
        graph[group[0].0].parameters = parameters;
    }
}

fn remove_redundant_parameters(graph: &mut Graph) {
    let (jumps, mut replacements) = (jumps(graph), Vec::new());
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for group in jumps.chunk_by(|first, second| first.0 == second.0) {
            for (index, &parameter) in graph[group[0].0].parameters.iter().enumerate() {
                let inputs = group.iter().map(|&(_, from)| resolve(&replacements, graph.jump_arguments(from)[index]));
                let mut inputs = inputs.filter(|&input| input != parameter);
                if resolve(&replacements, parameter) == parameter
                    && let Some(only) = inputs.next()
                    && inputs.all(|input| input == only)
                {
                    replacements.resize(graph.nodes.len(), Value::NONE);
                    (replacements[parameter.index()], has_changed) = (only, true);
                }
            }
        }
    }
    if !replacements.is_empty() {
        retain_parameters(graph, &jumps, |parameter| replacements[parameter.index()] == Value::NONE);
        replace_values(graph, &replacements);
    }
}

/// Sends jumps to a block that only jumps to another merge straight there.
fn skip_empty_merges(graph: &mut Graph) {
    let mut entries = vec![0u32; graph.blocks.len()];
    let jumps = jumps(graph);
    jumps.iter().for_each(|jump| entries[jump.0.index()] += 1);
    let mut has_changed = false;
    for index in (0..graph.order.len()).rev() {
        let block = graph.order[index];
        let Terminator::Jump(skipped, ref args) = graph[block].terminator else { continue };
        let Block { parameters, nodes, terminator: Terminator::Jump(target, onward), loop_site: None, .. } =
            &graph[skipped]
        else {
            continue;
        };
        // Nothing after a merge can use the skipped block's parameters. A loop keeps its one entry.
        if nodes.is_empty() && entries[target.index()] > 1 && graph[*target].loop_site.is_none() {
            let passed =
                |&value: &Value| parameters.iter().position(|&each| each == value).map_or(value, |index| args[index]);
            graph[block].terminator = Terminator::Jump(*target, onward.iter().map(passed).collect());
            has_changed = true;
        }
    }
    if has_changed {
        graph.sort_blocks();
    }
}

/// Turns branches that only deoptimise into guards, and joins each block to its only successor's only predecessor.
fn straighten(graph: &mut Graph) {
    let mut entries = vec![0u32; graph.blocks.len()];
    graph
        .order
        .iter()
        .flat_map(|&block| graph[block].terminator.successors())
        .for_each(|next| entries[next.index()] += 1);
    let mut order = std::mem::take(&mut graph.order);
    let mut is_absorbed = vec![false; graph.blocks.len()];
    for &block in &order {
        while !is_absorbed[block.index()] {
            let next = match graph[block].terminator {
                Terminator::Jump(next, _) if entries[next.index()] == 1 => next,
                Terminator::Branch(condition, targets) => {
                    let exit_by = |side: usize| Some((side, bare_exit(graph, targets[side])?));
                    let Some((side, (failure, state))) = exit_by(0).or_else(|| exit_by(1)) else { break };
                    let Condition { test, left, right } = condition.negated_if(side == 0);
                    let guard = graph.append(block, Op::Guard(test, failure), Type::Void, &[left, right]);
                    graph[guard].state = Some(state);
                    is_absorbed[targets[side].index()] = true;
                    targets[1 - side]
                }
                _ => break,
            };
            let absorbed = std::mem::take(&mut graph[next]);
            graph[block].nodes.extend(absorbed.nodes);
            graph[block].terminator = absorbed.terminator;
            is_absorbed[next.index()] = true;
        }
    }
    order.retain(|block| !is_absorbed[block.index()]);
    graph.order = order;
}

fn bare_exit(graph: &Graph, block: BlockId) -> Option<(Failure, StateId)> {
    let Terminator::Deoptimize(failure, state) = graph[block].terminator else { return None };
    graph[block].nodes.iter().all(|&value| graph[value].op == Op::Checkpoint).then_some((failure, state))
}

struct Marks {
    values: Vec<bool>,
    states: Vec<bool>,
    pending: Vec<Value>,
}

impl Marks {
    fn value(&mut self, value: Value) {
        if !std::mem::replace(&mut self.values[value.index()], true) {
            self.pending.push(value);
        }
    }

    fn state(&mut self, graph: &Graph, mut next: Option<StateId>) {
        while let Some(state) = next.filter(|state| !std::mem::replace(&mut self.states[state.index()], true)) {
            graph[state].values().for_each(|value| self.value(value));
            next = graph[state].outer;
        }
    }
}

fn remove_dead_code(graph: &mut Graph, keeps_allocations: bool) {
    let jumps = jumps(graph);
    let mut marks =
        Marks { values: vec![false; graph.nodes.len()], states: vec![false; graph.states.len()], pending: Vec::new() };
    // A store into a new object matters only if the object does.
    let mut initializations = Vec::new();
    let mut homes = vec![(BlockId(0), 0); graph.nodes.len()];
    for &id in &graph.order {
        let block = &graph[id];
        block.parameters.iter().zip(0u32..).for_each(|(parameter, index)| homes[parameter.index()] = (id, index));
        for &value in &block.nodes {
            match &graph[value] {
                Node { op: Op::Store(_), args, .. } if matches!(graph[args[0]].op, Op::New { .. }) => {
                    initializations.push((args[0], value));
                }
                Node { op: Op::New { .. }, .. } if keeps_allocations => marks.value(value),
                // Only a long array could be meant to exhaust the heap.
                Node { op: Op::NewArray(_), args, .. }
                    if !keeps_allocations && graph.stamps[args[1].index()].high <= u16::MAX.into() => {}
                node if !node.op.is_removable() => marks.value(value),
                _ => {}
            }
        }
        if !matches!(block.terminator, Terminator::Jump(..)) {
            block.terminator.values().for_each(|value| marks.value(value));
            marks.state(graph, block.terminator.state());
        }
    }
    initializations.sort_unstable();
    while let Some(value) = marks.pending.pop() {
        let node = &graph[value];
        node.args.iter().for_each(|&arg| marks.value(arg));
        marks.state(graph, node.state);
        if matches!(node.op, Op::New { .. }) {
            let first = initializations.partition_point(|store| store.0 < value);
            initializations[first..].iter().take_while(|store| store.0 == value).for_each(|store| marks.value(store.1));
        } else if node.op == Op::Parameter {
            let (block, index) = homes[value.index()];
            let into_block =
                jumps[jumps.partition_point(|jump| jump.0 < block)..].iter().take_while(|jump| jump.0 == block);
            into_block.for_each(|&(_, from)| marks.value(graph.jump_arguments(from)[index as usize]));
        }
    }
    retain_parameters(graph, &jumps, |parameter| marks.values[parameter.index()]);
    for &block in &graph.order {
        graph.blocks[block.index()].nodes.retain(|value| marks.values[value.index()]);
    }
}

/// Says whether there were any.
pub(super) fn remove_checkpoints(graph: &mut Graph) -> bool {
    let mut has_changed = false;
    for &block in &graph.order {
        let nodes = &mut graph.blocks[block.index()].nodes;
        let before = nodes.len();
        nodes.retain(|value| graph.nodes[value.index()].op != Op::Checkpoint);
        has_changed |= nodes.len() < before;
    }
    has_changed
}
