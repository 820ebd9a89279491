//! The passes over a parsed graph, and their order.

mod cfg;
mod cleanup;
mod finish;

pub(crate) use self::cfg::Cfg;
use self::cleanup::clean_up;
use crate::ir::{Graph, Op};
use crate::{Bailout, Compiled, Options, Pass, Request, Vm};

/// Parses and optimises a method.
pub fn compile(vm: &dyn Vm, request: Request, options: &Options) -> Result<Compiled, Bailout> {
    let mut compiled = crate::parse::parse(vm, request, options)?;
    let graph = &mut compiled.graph;
    let verify = |graph: &Graph, stage: &str| {
        if let Some(Err(fault)) = options.verify.then(|| graph.verify()) {
            let name = String::from_utf8_lossy(vm.method(request.method).name);
            panic!("the graph of {name} is broken after {stage}: {fault}\n{}", graph.display(vm));
        }
    };
    clean_up(graph);
    verify(graph, "parsing");
    cleanup::remove_nodes(graph, |node| node.op == Op::Checkpoint);
    finish::remove_entry_poll(graph);
    clean_up(graph);
    if options.runs(Pass::EliminateBarriers) {
        finish::remove_barriers(graph);
    }
    finish::mark_cold_blocks(graph);
    verify(graph, "finishing");
    Ok(compiled)
}
