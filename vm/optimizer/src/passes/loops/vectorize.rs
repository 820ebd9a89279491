//! Hands the bulk of a simple loop over arrays to a [`Kernel`]. The loop itself does the iterations that are left.
//!
//! The iterations may depend on each other only through sums and the like, and through elements that lie far apart.
//! Branches may only choose between values.

use merapi_classfile::Kind;
use rustc_hash::FxHashMap;

use super::Editor;
use super::counted::{Counter, Place, split_sum};
use super::lanes::Builder;
use crate::ir::*;

const MOST_NODES: usize = 100;
const MOST_ALIAS_CHECKS: usize = 8;
/// No vector has more lanes.
const SAFE_DISTANCE: i32 = 64;
/// Fewer iterations than this do not pay for the call.
const FEWEST_TRIPS: i32 = 16;

/// The elements of one array at indices that differ by constants.
pub(super) struct Stream {
    /// Null for native memory.
    array: Value,
    /// Whether `Unsafe` or a string reads it as other than its own type. A `Long` index then counts bytes.
    is_raw: bool,
    /// The index of its first access, which is `base + constant`.
    index: Value,
    base: Value,
    constant: i32,
    pub kind: Kind,
}

/// One iteration, without its branches.
#[derive(Default)]
pub(super) struct Body {
    /// Selections stand for the merges.
    pub nodes: Vec<Value>,
    merged: FxHashMap<Value, Value>,
    /// The parameters that grow by a constant.
    inductions: Vec<(Value, i64)>,
    /// By how much every index grows: 1 or -1. A kernel always runs upwards.
    pub direction: i64,
    pub streams: Vec<Stream>,
    /// Each load and store, with its stream and its distance from the stream's index.
    pub accesses: Vec<(Value, usize, i32)>,
}

impl Body {
    pub fn resolve(&self, value: Value) -> Value {
        self.merged.get(&value).copied().unwrap_or(value)
    }

    pub fn stride_of(&self, parameter: Value) -> Option<i64> {
        self.inductions.iter().find(|induction| induction.0 == parameter).map(|induction| induction.1)
    }
}

/// Paths that jump to one block, taken as one.
struct Arrival {
    target: BlockId,
    args: Values,
    paths: usize,
}

/// Two streams, and a distance to add to the second one's index less the first one's.
type Hazard = (usize, usize, i32);

/// `value` as something plus a small constant.
fn split_small_sum(graph: &Graph, value: Value) -> (Value, i32) {
    let (base, constant) = split_sum(graph, value);
    i16::try_from(constant).map_or((value, 0), |constant| (base, constant.into()))
}

impl Editor<'_> {
    /// Adds the instructions from `block` on, up to the loop's end or a merge with paths that come from elsewhere.
    fn flatten(&mut self, counter: &Counter, block: BlockId, is_sure: bool, body: &mut Body) -> Option<Arrival> {
        for &value in self.graph[block].nodes.iter().filter(|&&value| counter.test != Place::Guard(block, value)) {
            let op = self.graph[value].op;
            // Even the longest kernel takes only about as long as copying its arrays.
            if op == Op::Poll && counter.is_surely_finite(self.graph) {
                continue;
            }
            // Nothing collects during a kernel.
            (op.is_pure() || op == Op::KeepAlive || is_sure && matches!(op, Op::Load(_) | Op::Store(_)))
                .then(|| body.nodes.push(value))?;
        }
        let arrival = match self.graph[block].terminator.clone() {
            _ if body.nodes.len() > MOST_NODES => return None,
            Terminator::Jump(target, args) => {
                Arrival { target, args: args.iter().map(|&arg| body.resolve(arg)).collect(), paths: 1 }
            }
            Terminator::Branch(_, arms) if !arms.iter().all(|&arm| self.contains(arm)) => {
                let stay = arms.into_iter().find(|&arm| counter.test == Place::Branch(arm))?;
                return self.flatten(counter, stay, is_sure, body);
            }
            Terminator::Branch(Condition { test, left, right }, [yes, no]) => {
                let (yes, no) = (self.flatten(counter, yes, false, body)?, self.flatten(counter, no, false, body)?);
                let mut args = (yes.target == no.target).then_some(yes.args)?;
                for (yes, no) in args.iter_mut().zip(no.args).filter(|(yes, no)| *yes != no) {
                    let [one, other] = [*yes, no].map(|value| self.graph.stamps[value.index()]);
                    let operands = [body.resolve(left), body.resolve(right), *yes, no];
                    *yes = self.graph.add(Op::Select(test), self.graph[no].ty, &operands, None);
                    self.graph.stamps[yes.index()] = Stamp::range(one.low.min(other.low), one.high.max(other.high));
                    self.is_variant.resize(self.graph.nodes.len(), false);
                    self.is_variant[yes.index()] = true;
                    body.nodes.push(*yes);
                }
                Arrival { target: yes.target, args, paths: yes.paths + no.paths }
            }
            _ => return None,
        };
        if arrival.target == self.shape.header || arrival.paths < self.cfg.predecessors(arrival.target).len() {
            return Some(arrival);
        }
        body.merged.extend(self.graph[arrival.target].parameters.iter().copied().zip(arrival.args));
        self.flatten(counter, arrival.target, is_sure, body)
    }

    /// By how much an integer grows in each iteration, if by a constant and unless it wraps.
    fn stride(&self, body: &Body, value: Value, depth: u32) -> Option<i64> {
        let Node { op, args, .. } = &self.graph[value];
        let of_operand = |index: usize| self.stride(body, args[index], depth.checked_sub(1)?);
        match op {
            _ if self.is_invariant(value) => Some(0),
            Op::Binary(Binary::Add) => Some(of_operand(0)? + of_operand(1)?),
            Op::Binary(Binary::Sub) => Some(of_operand(0)? - of_operand(1)?),
            Op::Binary(Binary::Mul | Binary::Shl) => {
                Some(of_operand(0)? * self.factor(value).filter(|factor| (2..=8).contains(factor))?)
            }
            Op::Unary(Unary::Convert) if self.graph[value].ty == Type::Long && self.graph[args[0]].ty == Type::Int => {
                of_operand(0)
            }
            _ => body.stride_of(value),
        }
    }

    fn find_streams(&self, body: &mut Body) -> Option<()> {
        const DEEPEST_INDEX: u32 = 7;
        for value in body.nodes.clone() {
            let Node { op: Op::Load(access) | Op::Store(access), args, .. } = &self.graph[value] else { continue };
            let (kind, array) = (access.kind, args[0]);
            let is_in_bytes = *access == Access { indexed: true, ..Access::at(kind, 0, Location::Raw) };
            let is_raw = is_in_bytes || *access == Access { location: Location::Raw, ..Access::element(kind) };
            let is_simple = is_raw || *access == Access::element(kind);
            (is_simple && kind != Kind::Reference && self.is_invariant(array)).then_some(())?;
            (is_in_bytes == (self.graph[args[1]].ty == Type::Long)).then_some(())?;
            let unit = if is_in_bytes { kind.size() as i64 } else { 1 };
            let stride = self.stride(body, args[1], DEEPEST_INDEX).filter(|stride| stride.abs() == unit)?.signum();
            (std::mem::replace(&mut body.direction, stride) != -stride).then_some(())?;
            let (base, constant) = if is_raw { (args[1], 0) } else { split_small_sum(self.graph, args[1]) };
            let known = body
                .streams
                .iter()
                .position(|each| (each.array, each.is_raw, each.base, each.kind) == (array, is_raw, base, kind));
            let stream = known.unwrap_or_else(|| {
                body.streams.push(Stream { array, is_raw, index: args[1], base, constant, kind });
                body.streams.len() - 1
            });
            body.accesses.push((value, stream, constant - body.streams[stream].constant));
        }
        Some(())
    }

    /// The pairs of accesses that a kernel may not reorder, unless a test shows that they never meet.
    fn hazards(&self, body: &Body) -> Option<Vec<Hazard>> {
        let mut hazards = Vec::new();
        for (position, &(second, later, to)) in body.accesses.iter().enumerate() {
            for &(first, earlier, from) in &body.accesses[..position] {
                let (one, other) = (&body.streams[earlier], &body.streams[later]);
                let is_raw = one.is_raw || other.is_raw;
                let may_meet = (is_raw || Access::element(one.kind).location == Access::element(other.kind).location)
                    && [first, second].iter().any(|&access| matches!(self.graph[access].op, Op::Store(_)));
                let known = (one.base == other.base && (!is_raw || earlier == later))
                    .then(|| other.constant + to - one.constant - from);
                let is_harmless =
                    |distance| if body.direction > 0 { !(1..SAFE_DISTANCE).contains(&distance) } else { distance == 0 };
                if may_meet && !known.is_some_and(is_harmless) && !hazards.contains(&(earlier, later, to - from)) {
                    (known.is_none() || one.array != other.array).then(|| hazards.push((earlier, later, to - from)))?;
                }
            }
        }
        (hazards.len() <= MOST_ALIAS_CHECKS).then_some(hazards)
    }

    /// With the narrowest lanes that serve. It gives the kernel, its scalar arguments and its granule.
    fn build(&self, body: &Body, unit: VectorUnit, reduced: Option<[Value; 2]>) -> Option<(Kernel, Values, u32)> {
        [Kind::Byte, Kind::Short, Kind::Int].into_iter().find_map(|int_lane| {
            let mut builder = Builder::new(self, body, int_lane, unit.size);
            builder.add_accesses()?;
            reduced.map_or(Some(()), |[parameter, next]| builder.add_reduction(parameter, next))?;
            let granule = (unit.granule)(&builder.kernel)?;
            Some((builder.kernel, builder.scalars, granule))
        })
    }

    fn int_by(&mut self, op: Binary, left: Value, right: i64) -> Value {
        let right = self.graph.add_constant(Constant::Int(right as i32));
        self.before(Op::Binary(op), Type::Int, &[left, right])
    }

    /// An invariant or something that has a stride, for these values of the induction variables.
    fn evaluate_with(&mut self, value: Value, inductions: &FxHashMap<Value, Value>) -> Value {
        let Node { op, ty, args, .. } = self.graph[value].clone();
        if op == Op::Parameter || self.is_invariant(value) {
            return inductions.get(&value).copied().unwrap_or(value);
        }
        let args: Values = args.iter().map(|&arg| self.evaluate_with(arg, inductions)).collect();
        self.before(op, ty, &args)
    }

    /// How many whole iterations there will be, or fewer, as an `Int`.
    fn whole_trips(&mut self, counter: &Counter) -> Value {
        let (start, bound) = (self.widen(counter.start), self.bound(counter));
        let trips = self.trips(counter, start, bound);
        let trips = self.long_by(Binary::Max, trips, 0);
        let trips = self.long_by(Binary::Min, trips, i32::MAX.into());
        self.before(Op::Unary(Unary::Convert), Type::Int, &[trips])
    }

    fn choose(&mut self, Condition { test, left, right }: Condition, yes: Value, no: Value) -> Value {
        self.before(Op::Select(test), Type::Int, &[left, right, yes, no])
    }

    /// Zero if the accesses of any hazard meet, and otherwise `trips`.
    fn unless_meeting(&mut self, body: &Body, hazards: &[Hazard], indices: &[Value], trips: Value) -> Value {
        let [zero, reach] = [0, SAFE_DISTANCE - 1].map(|int| self.graph.add_constant(Constant::Int(int)));
        let mut allowed = trips;
        for &(earlier, later, offset) in hazards {
            let ([one, other], ends) =
                ([earlier, later].map(|stream| &body.streams[stream]), [indices[later], indices[earlier]]);
            let in_one_array = if ends.iter().all(|&index| self.graph[index].ty == Type::Long) {
                let (apart, trips) = (self.before(Op::Binary(Binary::Sub), Type::Long, &ends), self.widen(trips));
                let apart = self.before(Op::Unary(Unary::Abs), Type::Long, &[apart]);
                let length = self.long_by(Binary::Mul, trips, one.kind.size().max(other.kind.size()) as i64);
                self.choose(Condition::less(apart, length), zero, allowed)
            } else if one.is_raw || other.is_raw {
                zero
            } else {
                let apart = self.before(Op::Binary(Binary::Sub), Type::Int, &ends);
                let meet = match body.direction {
                    1 => Condition::below(self.int_by(Binary::Add, apart, i64::from(offset) - 1), reach),
                    _ => !Condition::equal(self.int_by(Binary::Add, apart, offset.into()), zero),
                };
                self.choose(meet, zero, allowed)
            };
            allowed = self.choose(Condition::equal(one.array, other.array), in_one_array, allowed);
        }
        allowed
    }

    /// Zero if an `int` within an offset in bytes wraps between the two ends, and otherwise `allowed`. No range check
    /// rules that out.
    fn unless_wrapping(
        &mut self,
        stream: &Stream,
        ends: [&FxHashMap<Value, Value>; 2],
        trips: Value,
        allowed: Value,
    ) -> Value {
        let [lowest, highest] = ends.map(|inductions| self.evaluate_with(stream.index, inductions));
        let (steps, covered) =
            (self.int_by(Binary::Add, trips, -1), self.before(Op::Binary(Binary::Sub), Type::Long, &[highest, lowest]));
        let (steps, zero) = (self.widen(steps), self.graph.add_constant(Constant::Int(0)));
        let expected = self.long_by(Binary::Mul, steps, stream.kind.size() as i64);
        self.choose(Condition::equal(covered, expected), allowed, zero)
    }

    pub(super) fn vectorize(&mut self, counter: &Counter, unit: VectorUnit) -> Option<()> {
        let (header, preheader) = (self.shape.header, self.shape.preheader);
        let entries = self.graph[preheader].frequency;
        let is_long = self.graph[header].frequency >= 0.75 * FEWEST_TRIPS as f32 * entries.max(0.1);
        let is_small = self.shape.blocks.len() <= MOST_NODES / 4;
        (is_long && is_small && counter.step.abs() == 1 && counter.offset.abs() <= 1).then_some(())?;
        let mut body = Body::default();
        let next_values = self.flatten(counter, header, true, &mut body).filter(|end| end.target == header)?.args;
        let (parameters, mut reduced) = (self.graph[header].parameters.clone(), Vec::new());
        for (index, (&parameter, &next)) in parameters.iter().zip(&next_values).enumerate() {
            match split_small_sum(self.graph, next) {
                _ if parameter == counter.parameter => body.inductions.push((parameter, counter.step)),
                (base, step) if base == parameter && self.graph[next].ty == Type::Int => {
                    body.inductions.push((parameter, step.into()))
                }
                _ => reduced.push(Some(index)),
            }
        }
        self.find_streams(&mut body)?;
        if body.streams.is_empty() {
            body.direction = counter.step;
        }
        let hazards = self.hazards(&body)?;
        // A kernel has one result, so several take a pass each.
        let writes = body.accesses.iter().any(|access| matches!(self.graph[access.0].op, Op::Store(_)));
        match (reduced.len(), writes) {
            (0, true) => reduced.push(None),
            (1, _) | (2..=4, false) => {}
            _ => return None,
        }
        let build = |&index: &Option<usize>| self.build(&body, unit, index.map(|at| [parameters[at], next_values[at]]));
        let kernels: Vec<_> = reduced.iter().map(build).collect::<Option<_>>()?;
        let granule = kernels.iter().map(|kernel| kernel.2).max()?;

        let entering = Values::from(self.graph.jump_arguments(preheader));
        let (trips, mut leaving) = (self.whole_trips(counter), entering.clone());
        let trips = self.int_by(Binary::And, trips, -i64::from(granule));
        let (mut lowest, mut highest) = (FxHashMap::default(), FxHashMap::default());
        for (index, &parameter) in parameters.iter().enumerate() {
            let Some(stride) = body.stride_of(parameter) else { continue };
            let growth = self.int_by(Binary::Mul, trips, stride);
            leaving[index] = self.before(Op::Binary(Binary::Add), Type::Int, &[entering[index], growth]);
            let last = self.int_by(Binary::Add, leaving[index], -stride);
            let [low, high] = if body.direction > 0 { [entering[index], last] } else { [last, entering[index]] };
            lowest.insert(parameter, low);
            highest.insert(parameter, high);
        }
        let indices: Values = body.streams.iter().map(|stream| self.evaluate_with(stream.index, &lowest)).collect();
        let mut allowed = self.unless_meeting(&body, &hazards, &indices, trips);
        for stream in &body.streams {
            if self.graph[stream.index].ty == Type::Long {
                allowed = self.unless_wrapping(stream, [&lowest, &highest], trips, allowed);
            }
        }

        let [called, skipped, joint] = [0.9, 0.1, 1.0].map(|share| self.graph.add_block(share * entries));
        for ((kernel, scalars, _), index) in kernels.into_iter().zip(reduced) {
            let places = body.streams.iter().zip(&indices).flat_map(|(stream, &index)| [stream.array, index]);
            let scalars = scalars.iter().map(|scalar| lowest.get(scalar).copied().unwrap_or(*scalar));
            let args: Values = [trips].into_iter().chain(places).chain(scalars).collect();
            let ty = index.map_or(Type::Void, |index| self.graph[parameters[index]].ty);
            let result =
                self.graph.append(called, Op::Kernel { index: self.graph.kernels.len() as u32, writes }, ty, &args);
            if let Some((index, Reduction { op, .. })) = index.zip(kernel.reduction) {
                leaving[index] = self.graph.append(called, Op::Binary(op), ty, &[entering[index], result]);
            }
            self.graph.kernels.push(kernel);
        }
        let graph = &mut *self.graph;
        let is_short = Condition::less(allowed, graph.add_constant(Constant::Int(FEWEST_TRIPS)));
        graph[preheader].terminator = Terminator::Branch(is_short, [skipped, called]);
        graph[called].terminator = Terminator::Jump(joint, leaving);
        graph[skipped].terminator = Terminator::Jump(joint, entering);
        let rest = parameters.iter().map(|&each| graph.add_parameter(joint, graph[each].ty)).collect();
        graph[joint].terminator = Terminator::Jump(header, rest);
        let scale = 4.0 * entries / graph[header].frequency;
        self.shape.blocks.iter().for_each(|&block| graph[block].frequency *= scale);
        Some(())
    }
}
