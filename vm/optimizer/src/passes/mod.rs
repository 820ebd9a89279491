//! The passes over a parsed graph, and their order.

mod cfg;
mod cleanup;
mod escape;
mod finish;
mod loops;
mod rebuild;
mod select;

pub(crate) use self::cfg::Cfg;
use self::escape::Escapes;
use self::loops::Progress;
use crate::ir::{Graph, Op};
use crate::{Bailout, Compiled, EscapeDecision, Level, Options, Pass, Request, Vm};

const DEEPEST_PEELED_NEST: usize = 3;
const LOOP_ROUNDS: usize = 3;

/// Parses and optimises a method.
pub fn compile(vm: &dyn Vm, request: Request, options: &Options) -> Result<Compiled, Bailout> {
    let mut compiled = crate::parse::parse(vm, request, options)?;
    let mut pipeline = Pipeline { vm, request, options, graph: &mut compiled.graph };
    pipeline.tidy("parsing");
    if request.level == Level::Full {
        pipeline.optimize(&mut compiled.escapes);
    }
    pipeline.finish();
    Ok(compiled)
}

struct Pipeline<'a> {
    vm: &'a dyn Vm,
    request: Request,
    options: &'a Options,
    graph: &'a mut Graph,
}

impl Pipeline<'_> {
    fn optimize(&mut self, log: &mut Vec<EscapeDecision>) {
        let (vm, options, is_reducible) = (self.vm, self.options, !self.graph.has_irreducible_loop);
        if is_reducible && options.runs(Pass::Peel) {
            self.peel_for_escape_analysis();
        }
        if is_reducible
            && options.runs(Pass::EscapeAnalysis)
            && let Some(rebuilt) = escape::remove_allocations(vm, options, self.graph, log)
        {
            *self.graph = rebuilt;
            self.tidy("escape analysis");
        } else if cleanup::remove_checkpoints(self.graph) | self.has_boxes() {
            if self.has_boxes() { self.rebuild("expanding boxes") } else { self.tidy("removing checkpoints") }
        }
        if options.runs(Pass::Select) && select::convert_diamonds(self.graph) {
            self.tidy("selecting");
        }
        if is_reducible {
            self.optimize_loops();
        }
    }

    fn has_boxes(&self) -> bool {
        self.graph.nodes.iter().any(|node| matches!(node.op, Op::Box(..)))
    }

    /// Makes the indices of short loops constant, and the objects that loops carry new from the start.
    fn peel_for_escape_analysis(&mut self) {
        for _ in 0..DEEPEST_PEELED_NEST {
            if !loops::peel_short_loops(self.graph) {
                break;
            }
            self.rebuild_with(Escapes::pending(), "peeling short loops");
        }
        if self.options.runs(Pass::EscapeAnalysis) && loops::peel_carriers(self.graph) {
            self.tidy("peeling loops that carry objects");
        }
    }

    fn optimize_loops(&mut self) {
        // A counter that was kept in a field, and work that a branch held back, show only in the next round.
        for round in 1..=LOOP_ROUNDS {
            let progress = loops::optimize(self.vm, self.options, self.graph);
            if progress != Progress::None {
                self.rebuild("optimising loops");
            }
            if round < LOOP_ROUNDS && loops::specialize(self.options, self.graph, round == 1) {
                self.rebuild("specialising loops");
            } else if progress != Progress::Reshaped {
                break;
            }
        }
        if cleanup::remove_checkpoints(self.graph) {
            self.tidy("removing polls");
        }
        if loops::unroll(self.options, self.graph) {
            self.graph.sort_blocks();
            self.rebuild("unrolling");
        }
    }

    fn finish(&mut self) {
        if self.options.runs(Pass::EliminateLocks) {
            finish::coarsen_locks(self.graph);
        }
        if self.options.runs(Pass::EliminateBarriers) {
            finish::remove_barriers(self.graph);
        }
        finish::mark_cold_blocks(self.graph);
        self.verify("finishing");
    }

    fn rebuild(&mut self, after: &str) {
        self.rebuild_with(Escapes::default(), after);
    }

    fn rebuild_with(&mut self, escapes: Escapes<'_>, after: &str) {
        self.verify(after);
        *self.graph = rebuild::rebuild(self.vm, self.options, self.graph, escapes).0;
        self.tidy(after);
    }

    fn tidy(&mut self, after: &str) {
        cleanup::clean_up(self.graph, self.options);
        self.verify(after);
    }

    fn verify(&self, after: &str) {
        if let Some(Err(fault)) = self.options.verify.then(|| self.graph.verify()) {
            let name = String::from_utf8_lossy(self.vm.method(self.request.method).name);
            panic!("the graph of {name} is broken after {after}: {fault}\n{}", self.graph.display(self.vm));
        }
    }
}
