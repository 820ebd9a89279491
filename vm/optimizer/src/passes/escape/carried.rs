//! Finds the loop parameters that hold a new object in each iteration and let none escape, such as a boxed sum.

use super::candidates::manner_of_escape;
use crate::ir::*;
use crate::passes::cfg::{Cfg, Loop};

pub(in crate::passes) fn is_allocation(op: Op) -> bool {
    matches!(op, Op::New { .. } | Op::NewArray(_) | Op::Box(..))
}

/// The positions of those parameters of the loop's header.
pub(in crate::passes) fn carriers(graph: &Graph, cfg: &Cfg, shape: &Loop) -> Vec<usize> {
    let parameters = &graph[shape.header].parameters;
    let is_carrier = |&index: &usize| {
        graph[parameters[index]].ty == Type::Reference
            && family(graph, cfg, shape, index).is_some_and(|family| !any_escapes(graph, shape, &family))
    };
    (0..parameters.len()).filter(is_carrier).collect()
}

/// The parameter and all that flows into it within the loop, if that starts from allocations alone.
fn family(graph: &Graph, cfg: &Cfg, shape: &Loop, index: usize) -> Option<Vec<Value>> {
    let mut family = vec![graph[shape.header].parameters[index]];
    let mut pending: Values = shape.latches.iter().map(|&latch| graph.jump_arguments(latch)[index]).collect();
    while let Some(value) = pending.pop() {
        if family.contains(&value) {
            continue;
        }
        family.push(value);
        if is_allocation(graph[value].op) {
            shape.blocks.iter().find(|&&block| graph[block].nodes.contains(&value))?;
        } else if graph[value].op == Op::Parameter {
            let position = |block: BlockId| graph[block].parameters.iter().position(|&each| each == value);
            let (block, position) = shape.blocks.iter().find_map(|&block| Some((block, position(block)?)))?;
            let inside = cfg.predecessors(block).iter().filter(|&&from| from != shape.preheader);
            pending.extend(inside.map(|&from| graph.jump_arguments(from)[position]));
        } else {
            return None;
        }
    }
    family.iter().any(|&value| is_allocation(graph[value].op)).then_some(family)
}

fn any_escapes(graph: &Graph, shape: &Loop, family: &[Value]) -> bool {
    shape.blocks.iter().flat_map(|&block| &graph[block].nodes).map(|&value| &graph[value]).any(|node| {
        let mut used = node.args.iter().enumerate().filter(|(_, arg)| family.contains(arg));
        used.any(|(position, _)| manner_of_escape(node.op, position, node.args.len()).is_some())
    })
}
