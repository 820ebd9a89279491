//! Partial escape analysis (Stadler, Würthinger and Mössenböck, 2014). An object stays *virtual*, as a set of values,
//! until something needs its address, and is allocated only on the paths where that happens.

mod boxes;
mod candidates;
mod carried;
mod liveness;
mod loops;
mod merges;
mod objects;

use merapi_classfile::analysis::Bits;
use rustc_hash::FxHashMap;

pub(super) use self::carried::{carriers, is_allocation};
use self::liveness::Liveness;
pub(super) use self::objects::Heap;
use super::cfg::{Cfg, Loop};
use super::rebuild::rebuild;
use crate::ir::*;
use crate::vm::{Site, Vm};
use crate::{EscapeDecision, Options, Pass};

/// Each attempt that fails rules out some allocations for the next.
const ATTEMPTS: usize = 4;
/// An object that is needed this often, relative to its allocation, may as well be allocated at once.
const USUALLY: f32 = 0.8;

/// What the analysis knows of the old graph.
struct Survey {
    cfg: Cfg,
    loops: Vec<Loop>,
    liveness: Liveness,
    /// The loop parameters that may take a virtual object.
    carriers: Vec<Value>,
    elides_locks: bool,
}

/// What has become of one virtual object.
struct Fate {
    /// The allocations that it may stem from.
    allocations: Values,
    /// The old blocks at whose start it is needed.
    needed: Bits,
    /// Where it was allocated after all, why, and how often.
    escapes: Vec<(Site, &'static str, f32)>,
    /// Why this attempt's graph is wrong and the object must be allocated where it was.
    failure: Option<&'static str>,
}

/// One attempt. By default it removes nothing.
#[derive(Default)]
pub(super) struct Escapes<'a> {
    survey: Option<&'a Survey>,
    /// Whether the analysis is still to come, and needs the boxes as they are.
    pub is_pending: bool,
    candidates: Vec<Value>,
    /// By the object's name.
    fates: FxHashMap<Value, Fate>,
    loops: FxHashMap<BlockId, loops::LoopEntry>,
}

impl Escapes<'_> {
    pub fn pending() -> Self {
        Self { is_pending: true, ..Self::default() }
    }
}

fn site_of(graph: &Graph, value: Value) -> Option<Site> {
    Some(graph[graph[value].state?].site)
}

/// Gives a new graph if it removed or moved any allocation.
pub(super) fn remove_allocations(
    vm: &dyn Vm,
    options: &Options,
    graph: &Graph,
    log: &mut Vec<EscapeDecision>,
) -> Option<Graph> {
    let mut explain = |allocation: Value, escapes: Vec<(Site, &'static str)>| {
        if let (true, Some(site), Some(class)) =
            (options.explain, site_of(graph, allocation), graph.stamps[allocation.index()].class)
        {
            log.push(EscapeDecision { allocation: site, class, escapes });
        }
    };
    if !graph.nodes.iter().any(|node| is_allocation(node.op)) {
        return None;
    }
    let cfg = Cfg::new(graph);
    let loops = cfg.loops(graph);
    let of_loop = |shape: &Loop| {
        let parameters = &graph[shape.header].parameters;
        carriers(graph, &cfg, shape).into_iter().map(|index| parameters[index])
    };
    let (carriers, mut chosen) = (loops.iter().flat_map(of_loop).collect::<Vec<_>>(), Vec::new());
    for candidate in candidates::find(vm, graph, &carriers) {
        match candidate.escape {
            Some(escape) => explain(candidate.allocation, vec![escape]),
            None => chosen.push((candidate.allocation, candidate.frequency)),
        }
    }
    if chosen.is_empty() || !options.runs(Pass::EliminateAllocations) {
        return None;
    }
    let survey = Survey {
        cfg,
        loops,
        liveness: Liveness::new(graph),
        carriers,
        elides_locks: options.runs(Pass::EliminateLocks),
    };
    for _ in 0..ATTEMPTS {
        let candidates = chosen.iter().map(|&(allocation, _)| allocation).collect();
        let (rebuilt, attempt) =
            rebuild(vm, options, graph, Escapes { survey: Some(&survey), candidates, ..Escapes::default() });
        let mut fates: Vec<Fate> = attempt.fates.into_values().collect();
        fates.sort_by_key(|fate| (fate.allocations.len(), fate.allocations[0]));
        let fates_of = |allocation: Value| fates.iter().filter(move |fate| fate.allocations.contains(&allocation));
        let escapes = |allocation| fates_of(allocation).flat_map(|fate| &fate.escapes);
        let places = |allocation| escapes(allocation).map(|&(site, how, _)| (site, how)).collect::<Vec<_>>();
        let before = chosen.len();
        chosen.retain(|&(allocation, frequency)| {
            let is_futile = escapes(allocation).count() > 1
                && escapes(allocation).map(|escape| escape.2).sum::<f32>() > USUALLY * frequency;
            match (fates_of(allocation).find_map(|fate| fate.failure), site_of(graph, allocation)) {
                (Some(failure), Some(site)) => explain(allocation, vec![(site, failure)]),
                _ if is_futile => explain(allocation, places(allocation)),
                _ => return true,
            }
            false
        });
        if chosen.len() == before {
            chosen.iter().for_each(|&(allocation, _)| explain(allocation, places(allocation)));
            return Some(rebuilt);
        }
        if chosen.is_empty() {
            break;
        }
    }
    None
}
