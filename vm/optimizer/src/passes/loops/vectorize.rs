//! Runs the bulk of a simple loop over arrays on vectors. All its elements must have one width, and its iterations
//! must depend on each other only through sums and the like.

use merapi_classfile::Kind;
use rustc_hash::FxHashMap;

use super::Editor;
use super::counted::Counter;
use crate::ir::*;

/// Vectors in each iteration of the new loop.
const COPIES: usize = 2;
const MOST_ALIAS_CHECKS: usize = 4;

/// A parameter of the loop that only gathers values with one operation.
struct Reduction {
    index: usize,
    op: Binary,
}

struct Plan {
    /// A lane's size in bytes.
    width: usize,
    reductions: Vec<Reduction>,
    /// The instructions whose result or operand becomes a vector.
    widened: Vec<Value>,
    /// Arrays that must be distinct.
    pairs: Vec<[Value; 2]>,
}

/// The kind of lane that holds values of `ty`. Narrow lanes keep only an `int`'s lowest bits.
fn lane(ty: Type, width: usize) -> Option<Kind> {
    Some(match (ty, width) {
        (Type::Int, 1) => Kind::Byte,
        (Type::Int, 2) => Kind::Short,
        (Type::Int, 4) => Kind::Int,
        (Type::Long, 8) => Kind::Long,
        (Type::Float, 4) => Kind::Float,
        (Type::Double, 8) => Kind::Double,
        _ => return None,
    })
}

fn has_vector_form(op: Op, lane: Kind) -> bool {
    use Binary::*;
    match (op, lane) {
        (Op::Binary(Add | Sub | And | Or | Xor), _) => true,
        (Op::Binary(Mul), _) => lane != Kind::Byte,
        (Op::Binary(Div), _) | (Op::Unary(Unary::Sqrt), _) => lane.is_floating(),
        (Op::Binary(Shl | Ushr), Kind::Int | Kind::Long) | (Op::Binary(Shr), Kind::Int) => true,
        (Op::Binary(Min | Max) | Op::Unary(Unary::Neg | Unary::Abs), Kind::Int | Kind::Float | Kind::Double) => true,
        _ => false,
    }
}

/// Whether the instruction leaves the bits that a lane holds as they are.
fn is_invisible(op: Op, lane: Kind) -> bool {
    matches!(
        (op, lane),
        (Op::Unary(Unary::ExtendByte), Kind::Byte) | (Op::Unary(Unary::ExtendShort), Kind::Byte | Kind::Short)
    )
}

impl Editor<'_> {
    fn plan(&self, counter: &Counter, nodes: &[Value]) -> Option<Plan> {
        let graph = &*self.graph;
        let access_of = |&value: &Value| match graph[value].op {
            Op::Load(access) | Op::Store(access) => Some((access, &graph[value])),
            _ => None,
        };
        let accesses: Vec<_> = nodes.iter().filter_map(access_of).collect();
        let width = accesses.first().filter(|_| counter.step == 1)?.0.kind.size();
        let mut pairs = Vec::new();
        for &(access, node) in &accesses {
            let is_consecutive =
                access.indexed && self.is_invariant(node.args[0]) && self.slope(counter, node.args[1]) == Some(1);
            if !is_consecutive || !access.is_plain() || access.kind.size() != width {
                return None;
            }
            let rivals = accesses
                .iter()
                .filter(|(other, _)| matches!(node.op, Op::Store(_)) && other.location == access.location);
            for (_, rival) in
                rivals.filter(|(other, rival)| (other.offset, rival.args[1]) != (access.offset, node.args[1]))
            {
                let pair = [node.args[0].min(rival.args[0]), node.args[0].max(rival.args[0])];
                if !pairs.contains(&pair) {
                    pairs.push(pair);
                }
            }
        }
        let (reductions, mut widened) = self.reductions(counter, nodes, width)?;
        for &value in nodes {
            let Node { op, ty, ref args, .. } = graph[value];
            let operands = match op {
                Op::Load(_) => &[][..],
                Op::Store(_) => &args[2..],
                _ if op.is_pure() && !args.iter().any(|arg| widened.contains(arg)) => continue,
                _ => args,
            };
            let lane = lane(operands.first().map_or(ty, |&operand| graph[operand].ty), width)?;
            let is_shift = matches!(op, Op::Binary(Binary::Shl | Binary::Shr | Binary::Ushr));
            let fits = matches!(op, Op::Load(_) | Op::Store(_)) || has_vector_form(op, lane) || is_invisible(op, lane);
            if !fits
                || is_shift && !self.is_invariant(args[1])
                || !operands.iter().all(|arg| widened.contains(arg) || self.is_invariant(*arg))
            {
                return None;
            }
            widened.push(value);
        }
        let next_values = graph.jump_arguments(self.shape.latches[0]);
        let is_sound = pairs.iter().all(|pair| pair[0] != pair[1])
            && reductions.iter().all(|each| widened.contains(&next_values[each.index]));
        (is_sound && pairs.len() <= MOST_ALIAS_CHECKS).then_some(Plan { width, reductions, widened, pairs })
    }

    /// Every parameter but the counter must be one. Gives them as values too.
    fn reductions(&self, counter: &Counter, nodes: &[Value], width: usize) -> Option<(Vec<Reduction>, Vec<Value>)> {
        let (graph, next_values) = (&*self.graph, self.graph.jump_arguments(self.shape.latches[0]));
        let uses = |value: Value| {
            nodes.iter().flat_map(|&node| &graph[node].args).chain(next_values).filter(|&&arg| arg == value).count()
        };
        let parameters =
            graph[self.shape.header].parameters.iter().enumerate().filter(|&(_, &each)| each != counter.parameter);
        parameters
            .map(|(index, &parameter)| {
                let next = &graph[next_values[index]];
                // Floating-point sums depend on their order.
                let Op::Binary(op @ (Binary::Add | Binary::And | Binary::Or | Binary::Xor | Binary::Min | Binary::Max)) = next.op else { return None };
                let is_whole = matches!(lane(next.ty, width), Some(Kind::Int | Kind::Long));
                let is_private = next.args.contains(&parameter) && uses(parameter) == 1 && uses(next_values[index]) == 1;
                (is_whole && is_private).then_some((Reduction { index, op }, parameter))
            })
            .collect()
    }

    fn splat(&mut self, value: Value, lane: Kind) -> Value {
        self.before(Op::Vector(Vector::Splat(lane)), Type::Vector, &[value])
    }

    pub(super) fn vectorize(&mut self, counter: &Counter) -> bool {
        let Some(nodes) = self.straight_body(counter) else { return false };
        let Some(Plan { width, reductions, widened, pairs }) = self.plan(counter, &nodes) else { return false };
        let lane_of =
            |graph: &Graph, value: Value| lane(graph[value].ty, width).expect("the plan has checked each type");
        let originals = self.graph[self.shape.header].parameters.clone();
        let next_values = self.graph.jump_arguments(self.shape.latches[0]).to_vec();
        let mut entering = Values::from_slice(self.graph.jump_arguments(self.shape.preheader));
        let iterations = COPIES * VECTOR_SIZE / width;
        let main = self.add_main_loop(counter, iterations, &pairs);
        let mut leaving = main.parameters.clone();
        for &Reduction { index, op } in &reductions {
            let (start, ty, lane) =
                (entering[index], self.graph[entering[index]].ty, lane_of(self.graph, entering[index]));
            // The other operations do not mind meeting their start in every lane.
            let neutral = if matches!(op, Binary::Add | Binary::Xor) {
                self.graph.add_constant(Constant::zero(ty))
            } else {
                start
            };
            entering[index] = self.splat(neutral, lane);
            self.graph[main.parameters[index]].ty = Type::Vector;
            let gathered =
                self.graph.append(main.exit, Op::Vector(Vector::Reduce(op, lane)), ty, &[main.parameters[index]]);
            leaving[index] = self.graph.append(main.exit, Op::Binary(op), ty, &[start, gathered]);
        }
        let mut values: FxHashMap<Value, Value> =
            originals.iter().copied().zip(main.parameters.iter().copied()).collect();
        let mut splats = FxHashMap::default();
        let mut carried = main.parameters.clone();
        for copy in 0..COPIES {
            for &value in nodes.iter().filter(|value| copy == 0 || widened.contains(value)) {
                let Node { op, ty, args: old_args, .. } = self.graph[value].clone();
                let mut args: Values = old_args.iter().map(|arg| values.get(arg).copied().unwrap_or(*arg)).collect();
                let moved = |access: Access| Access { offset: access.offset + (copy * VECTOR_SIZE) as i32, ..access };
                let (op, ty, operands) = match op {
                    _ if !widened.contains(&value) => (op, ty, 0..0),
                    Op::Load(access) => (Op::Vector(Vector::Load(moved(access))), Type::Vector, 0..0),
                    Op::Store(access) => (Op::Vector(Vector::Store(moved(access))), Type::Void, 2..3),
                    Op::Binary(binary) => {
                        let is_shift = matches!(binary, Binary::Shl | Binary::Shr | Binary::Ushr);
                        (
                            Op::Vector(Vector::Binary(binary, lane_of(self.graph, value))),
                            Type::Vector,
                            0..if is_shift { 1 } else { 2 },
                        )
                    }
                    Op::Unary(unary) if !is_invisible(op, lane_of(self.graph, value)) => {
                        (Op::Vector(Vector::Unary(unary, lane_of(self.graph, value))), Type::Vector, 0..1)
                    }
                    _ => {
                        values.insert(value, args[0]);
                        continue;
                    }
                };
                for position in operands.filter(|&position| !widened.contains(&old_args[position])) {
                    let (scalar, lane) = (old_args[position], lane_of(self.graph, old_args[position]));
                    args[position] = *splats.entry(scalar).or_insert_with(|| self.splat(scalar, lane));
                }
                values.insert(value, self.graph.append(main.body, op, ty, &args));
            }
            for &Reduction { index, .. } in &reductions {
                carried[index] = values[&next_values[index]];
                values.insert(originals[index], carried[index]);
            }
        }
        let (position, stride) =
            (values[&counter.parameter], self.graph.add_constant(Constant::Int(iterations as i32)));
        let advanced = self.graph.append(main.body, Op::Binary(Binary::Add), Type::Int, &[position, stride]);
        carried.iter_mut().filter(|each| **each == position).for_each(|each| *each = advanced);
        self.graph[self.shape.preheader].terminator = Terminator::Jump(main.header, entering);
        self.graph[main.body].terminator = Terminator::Jump(main.header, carried);
        self.graph[main.exit].terminator = Terminator::Jump(self.shape.header, leaving);
        true
    }
}
