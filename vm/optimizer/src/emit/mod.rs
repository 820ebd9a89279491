//! Appends instructions to a graph, optimising each as it comes: folding, value numbering, and the removal of
//! checks and loads whose answer is known. The parser and every pass that copies a graph go through it.
//!
//! A block must be started after all its forward predecessors, so that its dominator is known.

mod arithmetic;
mod conditions;
mod division;
mod memory;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::conditions::Verdict;
use self::memory::Memory;
use crate::ir::*;
use crate::vm::{ClassId, ObjectId, Site, Vm};
use crate::{Options, Pass};

/// Control cannot go on from here: the current block has been ended.
#[derive(Debug)]
pub(crate) struct Ended;

pub(crate) type Flow<T = ()> = Result<T, Ended>;

/// An unfinished block that has been set aside.
pub(crate) struct Path {
    pub block: BlockId,
    memory: Memory,
}

/// Something learnt about a value, which holds from that point of `block` on and in all that `block` dominates.
struct Fact {
    block: BlockId,
    stamp: Stamp,
    older: u32,
}

const NO_FACT: u32 = u32::MAX;
/// Bounds the search through facts from other paths.
const FACTS_SEARCHED: usize = 24;

pub(crate) struct Emitter<'a> {
    pub vm: &'a dyn Vm,
    pub graph: Graph,
    pub block: BlockId,
    memory: Memory,
    eliminates_loads: bool,
    /// Each block's immediate dominator and depth.
    tree: Vec<(BlockId, u32)>,
    /// The dominators of the current block, by depth.
    chain: Vec<BlockId>,
    constants: FxHashMap<Constant, Value>,
    numbered: FxHashMap<(Op, Type, [Value; 4]), (Value, BlockId)>,
    /// Where a relation is known not to hold, and to hold.
    relations: FxHashMap<(Relation, Value, Value), [Option<BlockId>; 2]>,
    facts: Vec<Fact>,
    newest_facts: Vec<u32>,
}

impl<'a> Emitter<'a> {
    pub fn new(vm: &'a dyn Vm, options: &Options, expected_nodes: usize) -> Self {
        let (nodes, stamps) = (Vec::with_capacity(expected_nodes), Vec::with_capacity(expected_nodes));
        let mut graph = Graph { nodes, stamps, ..Graph::default() };
        let block = graph.add_block(1.0);
        graph.order.push(block);
        Self {
            vm,
            graph,
            block,
            memory: Memory::default(),
            eliminates_loads: options.runs(Pass::EliminateLoads),
            tree: vec![(block, 0)],
            chain: vec![block],
            constants: FxHashMap::default(),
            numbered: FxHashMap::with_capacity_and_hasher(expected_nodes / 4, Default::default()),
            relations: FxHashMap::default(),
            facts: Vec::new(),
            newest_facts: Vec::new(),
        }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.graph[value].ty
    }

    pub fn frequency(&self) -> f32 {
        self.graph[self.block].frequency
    }

    pub fn constant(&mut self, constant: Constant) -> Value {
        *self.constants.entry(constant).or_insert_with(|| {
            let value = self.graph.add_constant(constant);
            if let Constant::Object(object) = constant {
                self.graph.stamps[value.index()] = Stamp::instance_of_exactly(self.vm.class_of(object));
            }
            value
        })
    }

    pub fn int(&mut self, value: i32) -> Value {
        self.constant(Constant::Int(value))
    }

    pub fn long(&mut self, value: i64) -> Value {
        self.constant(Constant::Long(value))
    }

    pub fn integer(&mut self, ty: Type, value: i64) -> Value {
        self.constant(Constant::integer(ty, value))
    }

    pub fn null(&mut self) -> Value {
        self.constant(Constant::Null)
    }

    pub fn class(&mut self, class: ClassId) -> Value {
        self.constant(Constant::Class(class))
    }

    pub fn object(&mut self, object: ObjectId) -> Value {
        self.constant(Constant::Object(object))
    }

    pub fn as_object(&self, value: Value) -> Option<ObjectId> {
        if let Some(Constant::Object(object)) = self.graph.constant(value) { Some(object) } else { None }
    }

    pub fn as_class(&self, value: Value) -> Option<ClassId> {
        if let Some(Constant::Class(class)) = self.graph.constant(value) { Some(class) } else { None }
    }

    pub fn is_null(&self, value: Value) -> bool {
        self.graph[value].op == Op::Constant(Constant::Null)
    }

    /// Appends an instruction as it is.
    pub fn append(&mut self, op: Op, ty: Type, args: &[Value], state: Option<StateId>) -> Value {
        if let Some(written) = op.writes() {
            self.memory.forget(written);
        }
        let value = self.graph.add(op, ty, args, state);
        self.graph[self.block].nodes.push(value);
        value
    }

    /// Appends a pure instruction, unless an equal one is available.
    pub fn pure(&mut self, op: Op, ty: Type, args: &[Value], stamp: Stamp) -> Value {
        self.available(op, ty, args).unwrap_or_else(|| {
            let value = self.append(op, ty, args, None);
            self.graph.stamps[value.index()] = stamp;
            self.offer(op, ty, args, value);
            value
        })
    }

    pub fn available(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let &(value, block) = self.numbered.get(&(op, ty, padded(args)))?;
        self.is_dominated_by(block).then_some(value)
    }

    /// Notes that from here on the instruction would give `value`.
    pub fn offer(&mut self, op: Op, ty: Type, args: &[Value], value: Value) {
        self.numbered.insert((op, ty, padded(args)), (value, self.block));
    }

    /// What is known of `value` here.
    pub fn stamp(&self, value: Value) -> Stamp {
        let mut next = self.newest_facts.get(value.index()).copied().unwrap_or(NO_FACT);
        for _ in 0..FACTS_SEARCHED {
            let Some(fact) = self.facts.get(next as usize) else { break };
            if self.is_dominated_by(fact.block) {
                return fact.stamp;
            }
            next = fact.older;
        }
        self.graph.stamps[value.index()]
    }

    /// Notes what holds of `value` from here on.
    pub fn learn(&mut self, value: Value, stamp: Stamp) {
        let known = self.stamp(value);
        let stamp = known.and(stamp, self.vm);
        if stamp != known {
            if self.newest_facts.len() <= value.index() {
                self.newest_facts.resize(self.graph.nodes.len() + 64, NO_FACT);
            }
            let older = std::mem::replace(&mut self.newest_facts[value.index()], self.facts.len() as u32);
            self.facts.push(Fact { block: self.block, stamp, older });
        }
    }

    /// Notes what holds of `value` wherever it is used.
    pub fn declare(&mut self, value: Value, stamp: Stamp) -> Value {
        let known = &mut self.graph.stamps[value.index()];
        *known = known.and(stamp, self.vm);
        value
    }

    fn is_dominated_by(&self, block: BlockId) -> bool {
        self.chain.get(self.tree[block.index()].1 as usize) == Some(&block)
    }

    fn add_block(&mut self, dominator: BlockId, frequency: f32) -> BlockId {
        self.tree.push((dominator, self.tree[dominator.index()].1 + 1));
        self.graph.add_block(frequency)
    }

    fn enter(&mut self, mut block: BlockId) {
        self.block = block;
        self.chain.resize(self.tree[block.index()].1 as usize + 1, BlockId(u32::MAX));
        while !self.is_dominated_by(block) {
            let (dominator, depth) = self.tree[block.index()];
            self.chain[depth as usize] = block;
            block = dominator;
        }
    }

    fn common_dominator(&self, mut first: BlockId, mut second: BlockId) -> BlockId {
        while first != second {
            let deeper =
                if self.tree[first.index()].1 > self.tree[second.index()].1 { &mut first } else { &mut second };
            *deeper = self.tree[deeper.index()].0;
        }
        first
    }

    pub fn suspend(&mut self) -> Path {
        Path { block: self.block, memory: std::mem::take(&mut self.memory) }
    }

    pub fn resume(&mut self, path: Path) {
        self.enter(path.block);
        self.memory = path.memory;
    }

    /// A new block for the terminator that will end the current one to lead to.
    pub fn successor(&mut self, probability: f32) -> Path {
        Path { block: self.add_block(self.block, self.frequency() * probability), memory: self.memory.clone() }
    }

    pub fn end(&mut self, terminator: Terminator) -> Ended {
        self.graph[self.block].terminator = terminator;
        Ended
    }

    /// Joins paths, each with a row of values, and goes on in the joint block with the merged row. A column in
    /// which the types disagree becomes `NONE`.
    pub fn merge<Row: AsMut<[Value]>>(&mut self, mut paths: Vec<(Path, Row)>) -> Flow<Row> {
        if paths.len() <= 1 {
            let (path, row) = paths.pop().ok_or(Ended)?;
            self.resume(path);
            return Ok(row);
        }
        let blocks = paths.iter().map(|(path, _)| path.block);
        let dominator = blocks.clone().reduce(|first, second| self.common_dominator(first, second)).ok_or(Ended)?;
        let joint = self.add_block(dominator, blocks.map(|block| self.graph[block].frequency).sum());
        let mut columns = SmallVec::<(usize, Option<Stamp>), 8>::new();
        for column in 0..paths[0].1.as_mut().len() {
            let first = paths[0].1.as_mut()[column];
            let mut others =
                paths[1..].iter_mut().map(|(_, row)| row.as_mut()[column]).filter(|&v| v != first).peekable();
            if first == Value::NONE || others.peek().is_none() {
                continue;
            }
            match others.all(|other| other != Value::NONE && self.ty(other) == self.ty(first)) {
                true => columns.push((column, None)),
                false => paths[0].1.as_mut()[column] = Value::NONE,
            }
        }
        let mut nullable = SmallVec::<usize, 8>::new();
        for (path, row) in &mut paths {
            self.enter(path.block);
            let args: Values = columns.iter().map(|&(column, _)| row.as_mut()[column]).collect();
            for ((column, merged), &arg) in columns.iter_mut().zip(&args) {
                if self.is_null(arg) {
                    nullable.push(*column);
                } else {
                    let stamp = self.stamp(arg);
                    *merged = Some(merged.map_or(stamp, |merged| merged.or(stamp, self.vm)));
                }
            }
            self.end(Terminator::Jump(joint, args));
        }
        let (Path { mut memory, .. }, mut row) = paths.swap_remove(0);
        paths.iter().for_each(|(path, _)| memory.intersect(&path.memory));
        for (column, stamp) in columns {
            let value = &mut row.as_mut()[column];
            *value = self.graph.add_parameter(joint, self.ty(*value));
            if let Some(stamp) = stamp {
                let is_non_null = stamp.is_non_null && !nullable.contains(&column);
                self.graph.stamps[value.index()] = Stamp { is_non_null, ..stamp };
            }
        }
        self.resume(Path { block: joint, memory });
        Ok(row)
    }

    /// Jumps to a new loop header, which becomes the current block, and gives its parameters. If the loop can be
    /// entered elsewhere too, `dominator` names a block that precedes all its entries.
    pub fn open_loop(&mut self, site: Site, args: Values, trips: f32, dominator: Option<BlockId>) -> Values {
        let header = self.add_block(dominator.unwrap_or(self.block), self.frequency() * trips);
        self.graph[header].loop_site = Some(site);
        let parameters = args.iter().map(|&arg| self.graph.add_parameter(header, self.graph[arg].ty)).collect();
        self.end(Terminator::Jump(header, args));
        self.resume(Path { block: header, memory: Memory::default() });
        parameters
    }
}

fn padded(args: &[Value]) -> [Value; 4] {
    std::array::from_fn(|index| args.get(index).copied().unwrap_or(Value::NONE))
}
