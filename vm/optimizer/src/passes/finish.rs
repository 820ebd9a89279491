//! The last touches before the back end: locks, card marks and cold blocks.

use merapi_classfile::Kind;
use smallvec::SmallVec;

use crate::ir::*;

/// A block that runs less often than this for each entry into the method goes out of line.
const COLD: f32 = 0.004;

/// Drops the card marks of stores that cannot make an old object point to a young one, and stores of zero into
/// objects that are still blank.
pub(super) fn remove_barriers(graph: &mut Graph) {
    for index in 0..graph.order.len() {
        let block = graph.order[index];
        let mut nodes = std::mem::take(&mut graph[block].nodes);
        // The object allocated at the last safepoint, and where it has been written, unless that is unknown.
        let (mut fresh, mut written) = (Value::NONE, None::<SmallVec<i32, 8>>);
        nodes.retain(|&value| {
            let node = &graph[value];
            match node.op {
                Op::New { .. } | Op::NewArray(_) => (fresh, written) = (value, Some(SmallVec::new())),
                Op::Guard(..) => {}
                _ if node.state.is_some() => fresh = Value::NONE,
                Op::Store(access) => {
                    let stored = graph.constant(node.args[node.args.len() - 1]);
                    let is_zero = stored.is_some_and(|constant| constant == Constant::zero(constant.ty()));
                    let is_fresh = node.args[0] == fresh && !access.indexed && (access.offset as u32) < UNMARKED_BYTES;
                    match &mut written {
                        Some(offsets) if is_fresh && access.is_plain() => {
                            if is_zero && !offsets.contains(&access.offset) {
                                return false;
                            }
                            offsets.push(access.offset);
                        }
                        // It may write the object under another name.
                        _ => written = None,
                    }
                    if access.kind == Kind::Reference && (is_fresh || is_zero) {
                        graph[value].op = Op::StoreWithoutBarrier(access);
                    }
                }
                op if op.writes().is_some() => written = None,
                _ => {}
            }
            true
        });
        graph[block].nodes = nodes;
    }
}

/// Keeps a lock that is released and at once taken again.
pub(super) fn coarsen_locks(graph: &mut Graph) {
    for &block in &graph.order {
        let (nodes, mut released) = (&mut graph.blocks[block.index()].nodes, None::<usize>);
        for index in 0..nodes.len() {
            let node = &graph.nodes[nodes[index].index()];
            match (node.op, released) {
                (Op::MonitorExit, _) => released = Some(index),
                (Op::MonitorEnter, Some(exit)) if graph.nodes[nodes[exit].index()].args == node.args => {
                    (nodes[exit], nodes[index], released) = (Value::NONE, Value::NONE, None);
                }
                // A frame state in between says that the lock is free.
                _ if node.state.is_some() => released = None,
                _ => {}
            }
        }
        nodes.retain(|&value| value != Value::NONE);
    }
}

pub(super) fn mark_cold_blocks(graph: &mut Graph) {
    for &id in &graph.order[1..] {
        let block = &mut graph.blocks[id.index()];
        block.is_cold =
            block.frequency < COLD || matches!(block.terminator, Terminator::Deoptimize(..) | Terminator::Unreachable);
    }
}
