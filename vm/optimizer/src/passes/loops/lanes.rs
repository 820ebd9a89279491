//! Turns the values of one iteration into the steps of a kernel.

use merapi_classfile::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Editor;
use super::vectorize::Body;
use crate::ir::*;

const MOST_STEPS: usize = 96;

pub(super) struct Builder<'a> {
    editor: &'a Editor<'a>,
    body: &'a Body,
    /// The lane of an `Int`. A narrow one serves as long as nothing needs the upper bits.
    int_lane: Kind,
    pub kernel: Kernel,
    /// What the scalar arguments are: invariants, and induction variables at their lowest.
    pub scalars: Values,
    steps: FxHashMap<Value, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(editor: &'a Editor<'a>, body: &'a Body, int_lane: Kind, vector_size: u32) -> Self {
        let streams = body.streams.iter().map(|stream| stream.kind).collect();
        let kernel = Kernel { vector_size, streams, ..Kernel::default() };
        Self { editor, body, int_lane, kernel, scalars: Values::new(), steps: FxHashMap::default() }
    }

    fn lane(&self, value: Value) -> Option<Kind> {
        match self.editor.graph[value].ty {
            Type::Int => Some(self.int_lane),
            Type::Long => Some(Kind::Long),
            Type::Float => Some(Kind::Float),
            Type::Double => Some(Kind::Double),
            Type::Void | Type::Reference => None,
        }
    }

    fn push(&mut self, op: Lanes, lane: Kind, args: &[usize]) -> Option<usize> {
        let (step, steps) = (Step { op, lane, args: args.into() }, &mut self.kernel.steps);
        let is_pure = !matches!(op, Lanes::Load { .. } | Lanes::Store { .. });
        steps.iter().position(|known| is_pure && *known == step).or_else(|| {
            steps.push(step);
            (steps.len() <= MOST_STEPS).then(|| steps.len() - 1)
        })
    }

    fn with_constant(&mut self, op: Binary, lane: Kind, left: usize, bits: u64) -> Option<usize> {
        let right = self.push(Lanes::Constant(bits), lane, &[])?;
        self.push(Lanes::Binary(op), lane, &[left, right])
    }

    /// Adds the loads and stores in their order.
    pub fn add_accesses(&mut self) -> Option<()> {
        let graph = &*self.editor.graph;
        for &(value, stream, distance) in &self.body.accesses {
            let size = self.kernel.streams[stream].size();
            if let Op::Load(_) = graph[value].op {
                let lane = self.lane(value).filter(|lane| lane.size() >= size)?;
                let step = self.push(Lanes::Load { stream, distance }, lane, &[])?;
                self.steps.insert(value, step);
                continue;
            }
            let stored = self.without_narrowing(graph[value].args[2], size);
            let (lane, stored) = (self.lane(stored).filter(|lane| lane.size() >= size)?, self.step(stored)?);
            self.push(Lanes::Store { stream, distance }, lane, &[stored])?;
        }
        Some(())
    }

    /// What gives the same lowest `size` bytes.
    fn without_narrowing(&self, value: Value, size: usize) -> Value {
        let (graph, (op, args)) = (&*self.editor.graph, self.view(value));
        let kept = match op {
            Op::Unary(Unary::ExtendByte) => 1,
            Op::Unary(Unary::ExtendShort) => 2,
            Op::Binary(Binary::And) => graph.integer(args[1]).map_or(0, |mask| mask.trailing_ones() as usize / 8),
            _ => 0,
        };
        if kept >= size { self.without_narrowing(args[0], size) } else { value }
    }

    /// The instruction, or a minimum or maximum for the selection that spells one out.
    fn view(&self, value: Value) -> (Op, Values) {
        let Node { op, ty, args, .. } = &self.editor.graph[self.body.resolve(value)];
        let args: Values = args.iter().map(|&arg| self.body.resolve(arg)).collect();
        match (*op, &args[..]) {
            (Op::Select(Test { relation: Relation::Less, negated }), &[left, right, yes, no])
                if !ty.is_floating() && ([yes, no] == [left, right] || [no, yes] == [left, right]) =>
            {
                (Op::Binary(if (yes == left) != negated { Binary::Min } else { Binary::Max }), args[..2].into())
            }
            _ => (*op, args),
        }
    }

    /// Whether a lane holds the whole value, as a signed number or as an unsigned one.
    fn fits(&self, value: Value, is_signed: bool) -> bool {
        let (graph, bits) = (&*self.editor.graph, 8 * self.int_lane.size());
        let range = if is_signed { Stamp::of_kind(self.int_lane) } else { Stamp::range(0, (1 << bits) - 1) };
        graph[value].ty != Type::Int || graph.stamps[value.index()].is_within(range)
    }

    /// The step of a value of which every bit matters.
    fn whole(&mut self, value: Value) -> Option<usize> {
        self.fits(value, true).then(|| self.step(value))?
    }

    fn argument(&mut self, value: Value, lane: Kind) -> Option<usize> {
        self.scalars.push(value);
        self.push(Lanes::Argument(self.scalars.len() - 1), lane, &[])
    }

    fn step(&mut self, value: Value) -> Option<usize> {
        let value = self.body.resolve(value);
        if let Some(&step) = self.steps.get(&value) {
            return Some(step);
        }
        let (lane, (op, args)) = (self.lane(value)?, self.view(value));
        let step = match op {
            Op::Constant(constant) => self.push(Lanes::Constant(bits_of(constant)?), lane, &[]),
            _ if self.editor.is_invariant(value) => self.argument(value, lane),
            Op::Parameter if self.body.stride_of(value) == Some(self.body.direction) && lane == Kind::Int => {
                let operands = [self.argument(value, lane)?, self.push(Lanes::Iteration, lane, &[])?];
                self.push(Lanes::Binary(Binary::Add), lane, &operands)
            }
            Op::Binary(op @ (Binary::Shl | Binary::Shr | Binary::Ushr | Binary::RotateLeft)) => {
                self.shift(op, lane, args[0], args[1])
            }
            Op::Binary(op) => {
                let operand = if matches!(op, Binary::Min | Binary::Max) { Self::whole } else { Self::step };
                let operands = [operand(self, args[0])?, operand(self, args[1])?];
                self.push(Lanes::Binary(op), lane, &operands)
            }
            Op::Unary(op) => self.unary(op, lane, args[0]),
            Op::FusedMultiplyAdd => {
                let operands = [self.step(args[0])?, self.step(args[1])?, self.step(args[2])?];
                self.push(Lanes::FusedMultiplyAdd, lane, &operands)
            }
            Op::Test(test) => {
                let choices = [self.push(Lanes::Constant(1), lane, &[])?, self.push(Lanes::Constant(0), lane, &[])?];
                self.select(Condition::of(test, &args), lane, choices)
            }
            Op::Select(test) => {
                let choices = [self.step(args[2])?, self.step(args[3])?];
                self.select(Condition::of(test, &args), lane, choices)
            }
            _ => None,
        }?;
        self.steps.insert(value, step);
        Some(step)
    }

    fn select(&mut self, Condition { test, left, right }: Condition, lane: Kind, choices: [usize; 2]) -> Option<usize> {
        let [yes, no] = if test.negated { [choices[1], choices[0]] } else { choices };
        let (mut operands, mut relation) = ([self.whole(left)?, self.whole(right)?], test.relation);
        if relation == Relation::Below {
            let compared = self.lane(left)?;
            for operand in &mut operands {
                *operand = self.with_constant(Binary::Xor, compared, *operand, sign_bit(compared))?;
            }
            relation = Relation::Less;
        }
        self.push(Lanes::Select(relation), lane, &[operands[0], operands[1], yes, no])
    }

    fn shift(&mut self, op: Binary, lane: Kind, value: Value, count: Value) -> Option<usize> {
        let (width, operand) = (8 * lane.size() as i64, self.step(value)?);
        let is_narrow = width < 32;
        let Some(count) = self.editor.graph.integer(count) else {
            let mut count = self.whole(count).filter(|_| self.int_lane == Kind::Int)?;
            count = self.with_constant(Binary::And, Kind::Int, count, width as u64 - 1)?;
            if lane == Kind::Long {
                count = self.push(Lanes::Unary(Unary::Convert), lane, &[count])?;
            }
            return self.push(Lanes::Binary(op), lane, &[operand, count]);
        };
        let count = Some(count & (width.max(32) - 1)).filter(|&count| count < width)?;
        let op = match op {
            Binary::RotateLeft if !is_narrow => {
                let high = self.push(Lanes::ShiftBy(Binary::Shl, count as u8), lane, &[operand])?;
                let low = self.push(Lanes::ShiftBy(Binary::Ushr, (width - count) as u8), lane, &[operand])?;
                return self.push(Lanes::Binary(Binary::Or), lane, &[high, low]);
            }
            _ if !is_narrow || op == Binary::Shl => op,
            Binary::Shr | Binary::Ushr if self.fits(value, false) => Binary::Ushr,
            Binary::Shr if self.fits(value, true) => Binary::Shr,
            _ => return None,
        };
        self.push(Lanes::ShiftBy(op, count as u8), lane, &[operand])
    }

    fn unary(&mut self, op: Unary, lane: Kind, value: Value) -> Option<usize> {
        let (from, operand) = (self.lane(value)?, self.step(value)?);
        match op {
            Unary::Neg if lane.is_floating() => self.with_constant(Binary::Xor, lane, operand, sign_bit(lane)),
            Unary::Abs if lane.is_floating() => self.with_constant(Binary::And, lane, operand, sign_bit(lane) - 1),
            Unary::Neg => {
                let zero = self.push(Lanes::Constant(0), lane, &[])?;
                self.push(Lanes::Binary(Binary::Sub), lane, &[zero, operand])
            }
            Unary::Abs if self.fits(value, true) => self.push(Lanes::Unary(op), lane, &[operand]),
            Unary::ExtendByte | Unary::ExtendShort => {
                let spare = (8 * lane.size() as u8).saturating_sub(if op == Unary::ExtendByte { 8 } else { 16 });
                if spare == 0 {
                    return Some(operand);
                }
                let high = self.push(Lanes::ShiftBy(Binary::Shl, spare), lane, &[operand])?;
                self.push(Lanes::ShiftBy(Binary::Shr, spare), lane, &[high])
            }
            _ if from.size().min(lane.size()) < 4 => None,
            Unary::Convert if from.is_floating() && !lane.is_floating() => self.saturate(from, lane, operand),
            _ => self.push(Lanes::Unary(op), lane, &[operand]),
        }
    }

    /// Java's conversion to an integer, which gives zero for NaN and the greatest one for whatever is above it.
    fn saturate(&mut self, from: Kind, to: Kind, operand: usize) -> Option<usize> {
        let zero = self.push(Lanes::Constant(0), from, &[])?;
        let number = self.push(Lanes::Select(Relation::Equal), from, &[operand, operand, operand, zero])?;
        let converted = self.push(Lanes::Unary(Unary::Convert), to, &[number])?;
        let limit = self.push(Lanes::Constant(float_bits(from, sign_bit(to) as f64)), from, &[])?;
        let greatest = self.push(Lanes::Constant(sign_bit(to) - 1), to, &[])?;
        self.push(Lanes::Select(Relation::Less), to, &[number, limit, converted, greatest])
    }

    /// Makes the kernel gather what the iterations add to `parameter`, or combine with it in some other one way.
    pub fn add_reduction(&mut self, parameter: Value, next: Value) -> Option<()> {
        let lane = self.lane(parameter).filter(|lane| lane.size() >= 4)?;
        let mut chain = FxHashSet::from_iter([parameter]);
        let mut op = None;
        for &value in &self.body.nodes {
            let (own, args) = self.view(value);
            if args.iter().any(|arg| chain.contains(arg)) {
                chain.insert(value);
                if let (None, Op::Binary(own)) = (op, own) {
                    op = Some(if own == Binary::Sub { Binary::Add } else { own });
                }
            }
        }
        // Floating-point sums depend on their order.
        let neutral = match (op?, lane.is_floating()) {
            (Binary::Add | Binary::Or | Binary::Xor, false) => 0,
            (Binary::Mul, false) => 1,
            (Binary::And, false) => u64::MAX,
            (Binary::Min, false) => sign_bit(lane) - 1,
            (Binary::Max, false) => sign_bit(lane),
            (Binary::Min, true) => float_bits(lane, f64::INFINITY),
            (Binary::Max, true) => float_bits(lane, f64::NEG_INFINITY),
            _ => return None,
        };
        let step = self.contribution(self.body.resolve(next), &chain, (op?, neutral), 0)?;
        self.kernel.reduction = Some(Reduction { op: op?, step, neutral });
        Some(())
    }

    /// What `value` would be if the parameter at the start of the `chain` were neutral.
    fn contribution(&mut self, value: Value, chain: &FxHashSet<Value>, by: (Binary, u64), depth: u32) -> Option<usize> {
        const DEEPEST: u32 = 8;
        let (lane, (op, args)) = (self.lane(value).filter(|_| depth < DEEPEST)?, self.view(value));
        let (earlier, op, term) = match (op, &args.iter().map(|arg| chain.contains(arg)).collect::<Vec<_>>()[..]) {
            (Op::Parameter, _) if chain.contains(&value) => return self.push(Lanes::Constant(by.1), lane, &[]),
            (Op::Select(test), [false, false, true, true]) => {
                let yes = self.contribution(args[2], chain, by, depth + 1)?;
                let no = self.contribution(args[3], chain, by, depth + 1)?;
                return self.select(Condition::of(test, &args), lane, [yes, no]);
            }
            (Op::Binary(op), [true, false]) if op == by.0 || (op, by.0) == (Binary::Sub, Binary::Add) => {
                (args[0], op, args[1])
            }
            (Op::Binary(op), [false, true]) if op == by.0 => (args[1], op, args[0]),
            _ => return None,
        };
        let term = self.step(term)?;
        if op == by.0 && self.editor.graph[earlier].op == Op::Parameter {
            return Some(term);
        }
        let earlier = self.contribution(earlier, chain, by, depth + 1)?;
        self.push(Lanes::Binary(op), lane, &[earlier, term])
    }
}

fn sign_bit(lane: Kind) -> u64 {
    1 << (8 * lane.size() - 1)
}

fn float_bits(lane: Kind, number: f64) -> u64 {
    if lane == Kind::Float { (number as f32).to_bits().into() } else { number.to_bits() }
}

fn bits_of(constant: Constant) -> Option<u64> {
    match constant {
        Constant::Int(int) => Some(int as u64),
        Constant::Long(long) => Some(long as u64),
        Constant::Float(bits) => Some(bits.into()),
        Constant::Double(bits) => Some(bits),
        Constant::Null | Constant::Object(_) | Constant::Class(_) => None,
    }
}
