//! Where references are still needed. Checkpoints need nothing.

use merapi_classfile::analysis::Bits;

use crate::ir::*;
use crate::passes::cfg::Cfg;

pub(super) struct Liveness {
    /// In order of the values.
    uses: Vec<(Value, BlockId)>,
}

impl Liveness {
    pub fn new(graph: &Graph) -> Self {
        let (mut uses, mut last_users) = (Vec::new(), vec![None; graph.nodes.len()]);
        for &block in &graph.order {
            graph.for_each_use(
                block,
                |node| node.op != Op::Checkpoint,
                |value| {
                    if graph[value].ty == Type::Reference && last_users[value.index()].replace(block) != Some(block) {
                        uses.push((value, block));
                    }
                },
            );
        }
        uses.sort_unstable();
        Self { uses }
    }

    /// The blocks at whose start a value that `home` defines is needed.
    pub fn blocks(&self, graph: &Graph, cfg: &Cfg, value: Value, home: BlockId) -> Bits {
        let own =
            self.uses[self.uses.partition_point(|each| each.0 < value)..].iter().take_while(|each| each.0 == value);
        let (mut pending, mut live) = (own.map(|each| each.1).collect::<Vec<_>>(), Bits::new(graph.blocks.len()));
        while let Some(block) = pending.pop() {
            if block != home && !live.contains(block.index()) {
                live.set(block.index(), true);
                pending.extend(cfg.predecessors(block));
            }
        }
        live
    }
}
