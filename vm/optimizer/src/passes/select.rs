//! Replaces small unpredictable diamonds by selections.

use crate::ir::*;

/// A branch that goes each way at least this often is taken to be unpredictable.
const BALANCED: f32 = 0.15;
const MOST_SPECULATED: usize = 3;
const MOST_SELECTED: usize = 2;

fn is_cheap_and_safe(op: Op) -> bool {
    match op {
        Op::Binary(binary) => !matches!(binary, Binary::Div | Binary::Rem | Binary::UnsignedDiv | Binary::UnsignedRem),
        Op::Unary(unary) => unary != Unary::Sqrt,
        Op::Test(test) | Op::Select(test) => test.relation != Relation::Subtype,
        _ => false,
    }
}

/// Inner diamonds go first, so that nests of them fold up. Says whether any did.
pub(super) fn convert_diamonds(graph: &mut Graph) -> bool {
    let mut has_changed = false;
    for index in (0..graph.order.len()).rev() {
        let block = graph.order[index];
        let Terminator::Branch(condition, arms) = graph[block].terminator else { continue };
        let (Terminator::Jump(joint, yes), Terminator::Jump(same, no)) =
            (&graph[arms[0]].terminator, &graph[arms[1]].terminator)
        else {
            continue;
        };
        let work: Values = arms.iter().flat_map(|&arm| &graph[arm].nodes).copied().collect();
        let differing = || yes.iter().zip(no).filter(|(yes, no)| yes != no);
        let is_bit = |value: &Value| graph[*value].ty == Type::Int && matches!(graph.integer(*value), Some(0 | 1));
        let is_free = work.is_empty() && differing().all(|(yes, no)| is_bit(yes) && is_bit(no));
        let is_balanced = arms.iter().all(|&arm| graph[arm].frequency >= BALANCED * graph[block].frequency);
        if joint != same
            || !is_free && !is_balanced
            || work.len() > MOST_SPECULATED
            || differing().count() > MOST_SELECTED
            || differing().any(|(&value, _)| graph[value].ty.is_floating())
            || condition.test.relation == Relation::Subtype && differing().next().is_some()
            || !work.iter().all(|&value| is_cheap_and_safe(graph[value].op))
        {
            continue;
        }
        let (joint, pairs): (BlockId, Vec<_>) = (*joint, yes.iter().copied().zip(no.iter().copied()).collect());
        work.iter().for_each(|&value| graph.stamps[value.index()] = Stamp::any(graph[value].ty));
        graph[block].nodes.extend(work);
        let Condition { test, left, right } = condition;
        let args = pairs.into_iter().map(|(yes, no)| match (graph.constant(yes), graph.constant(no)) {
            _ if yes == no => yes,
            (Some(Constant::Int(bit @ (0 | 1))), Some(Constant::Int(other))) if other == 1 - bit => {
                graph.append(block, Op::Test(condition.negated_if(bit == 0).test), Type::Int, &[left, right])
            }
            _ => graph.append(block, Op::Select(test), graph[yes].ty, &[left, right, yes, no]),
        });
        let args = args.collect();
        graph[block].terminator = Terminator::Jump(joint, args);
        has_changed = true;
    }
    has_changed
}
