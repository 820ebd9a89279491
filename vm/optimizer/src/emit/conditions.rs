//! Conditions: deciding them from what is known, and learning from the guards and branches that remain.

use super::{Emitter, Path};
use crate::ir::*;
use crate::vm::ClassId;

/// A condition that is either decided, or open and in its simplest form.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Always(bool),
    Open(Condition),
}

impl Emitter<'_> {
    pub fn equals_null(&mut self, value: Value) -> Condition {
        Condition::equal(value, self.null())
    }

    pub fn equals_integer(&mut self, value: Value, integer: i64) -> Condition {
        Condition::equal(value, self.integer(self.ty(value), integer))
    }

    pub fn is_negative(&mut self, value: Value) -> Condition {
        Condition::less(value, self.integer(self.ty(value), 0))
    }

    /// `object` is not null.
    pub fn is_instance(&mut self, object: Value, class: ClassId) -> Condition {
        let stamp = self.stamp(object);
        // Decided here, the object's class need not be loaded.
        if stamp.class.is_some_and(|known| self.vm.is_subtype(known, class)) {
            return Condition::equal(object, object);
        }
        Condition::new(Relation::Subtype, self.class_of(object), self.class(class))
    }

    /// `object` is not null.
    pub fn is_exactly(&mut self, object: Value, class: ClassId) -> Condition {
        Condition::equal(self.class_of(object), self.class(class))
    }

    pub fn decide(&mut self, condition: Condition) -> Verdict {
        let condition = self.canonical(condition);
        match self.holds(condition.test.relation, condition.left, condition.right) {
            Some(holds) => Verdict::Always(holds != condition.test.negated),
            None => Verdict::Open(condition),
        }
    }

    fn canonical(&mut self, condition: Condition) -> Condition {
        let Condition { test: Test { relation, negated }, left, right } = condition;
        let is_constant = |value| self.graph.constant(value).is_some();
        let simpler = match (relation, self.graph[left].op, self.graph[right].op) {
            // The machine needs two jumps to tell equal from unordered, and one for an ordering.
            (Relation::Equal, ..) if self.floating(right) == Some(f64::INFINITY) => {
                Condition::new(Relation::LessOrEqual, right, left)
            }
            (Relation::Equal, ..)
                if self.floating(right) == Some(f64::NEG_INFINITY) || left == right && self.ty(left).is_floating() =>
            {
                Condition::new(Relation::LessOrEqual, left, right)
            }
            _ if self.ty(left).is_floating() => return condition,
            (Relation::LessOrEqual, ..) => !Condition::less(right, left),
            (Relation::Equal, ..) if (is_constant(left), left) > (is_constant(right), right) => {
                Condition::equal(right, left)
            }
            (Relation::Equal, Op::Test(test), Op::Constant(Constant::Int(bit @ (0 | 1)))) => {
                Condition::of(test, &self.graph[left].args).negated_if(bit == 0)
            }
            (Relation::Equal, Op::Binary(Binary::Sub), _) if self.graph.integer(right) == Some(0) => {
                let Some(bits) = self.low_bits_of_remainder(left) else { return condition };
                Condition::equal(bits, right)
            }
            (Relation::Less | Relation::Equal, ..) if self.ty(left) == Type::Long => {
                let Some(narrow) = self.compare_as_ints(relation, left, right) else { return condition };
                narrow
            }
            (Relation::Equal, Op::MirrorOf, Op::MirrorOf) => {
                Condition::equal(self.graph[left].args[0], self.graph[right].args[0])
            }
            (Relation::Equal, Op::MirrorOf, Op::Constant(Constant::Object(object))) => {
                let Some(class) = self.vm.mirrored_class(object) else { return condition };
                Condition::equal(self.graph[left].args[0], self.class(class))
            }
            (Relation::Subtype, _, Op::Constant(Constant::Class(class))) if Stamp::checked(self.vm, class).is_exact => {
                Condition::equal(left, right)
            }
            _ => return condition,
        };
        self.canonical(simpler.negated_if(negated))
    }

    /// The same relation between `Int`s, for `Long`s that are widened `Int`s plus constants.
    fn compare_as_ints(&mut self, relation: Relation, left: Value, right: Value) -> Option<Condition> {
        let [first, second] = [left, right].map(|value| {
            let (term, constant) = self.operand_and_constant(value, Binary::Add).unwrap_or((value, 0));
            let Node { op, args, .. } = &self.graph[term];
            let (int, constant) = match self.graph.integer(term) {
                Some(constant) => (None, constant),
                None if *op == Op::Unary(Unary::Convert) && self.ty(args[0]) == Type::Int => (Some(args[0]), constant),
                None => return None,
            };
            Some((int, i64::from(i32::try_from(constant).ok()?)))
        });
        let ((first, first_constant), (second, second_constant)) = first.zip(second)?;
        let excess = first_constant - second_constant;
        match (first, second, excess) {
            (Some(first), Some(second), 0) => Some(Condition::new(relation, first, second)),
            (Some(first), Some(second), -1) if relation == Relation::Less => Some(!Condition::less(second, first)),
            (Some(first), None, _) => Some(Condition::new(relation, first, self.int(i32::try_from(-excess).ok()?))),
            (None, Some(second), _) => Some(Condition::new(relation, self.int(i32::try_from(excess).ok()?), second)),
            _ => None,
        }
    }

    fn recorded(&self, relation: Relation, left: Value, right: Value) -> Option<bool> {
        let blocks = self.relations.get(&(relation, left, right))?;
        [false, true].into_iter().find(|&holds| blocks[usize::from(holds)].is_some_and(|b| self.is_dominated_by(b)))
    }

    fn holds(&self, relation: Relation, left: Value, right: Value) -> Option<bool> {
        let by_nature = match (self.ty(left), relation) {
            (Type::Float | Type::Double, _) => self.floats_relate(relation, left, right),
            _ if left == right => Some(matches!(relation, Relation::Equal | Relation::Subtype)),
            (Type::Reference, _) => self.are_distinct(left, right).then_some(false),
            (_, Relation::Subtype) => self.classes_relate(relation, left, right),
            _ if self.as_class(right).is_some() => self.classes_relate(relation, left, right),
            _ => self.integers_relate(relation, left, right),
        };
        by_nature.or_else(|| self.recorded(relation, left, right))
    }

    fn floats_relate(&self, relation: Relation, left: Value, right: Value) -> Option<bool> {
        let (left, right) = (self.floating(left)?, self.floating(right)?);
        Some(match relation {
            Relation::Equal => left == right,
            Relation::Less => left < right,
            _ => left <= right,
        })
    }

    fn are_distinct(&self, left: Value, right: Value) -> bool {
        let (first, second) = (self.stamp(left), self.stamp(right));
        let is_unique =
            |value: Value| matches!(self.graph[value].op, Op::Constant(_) | Op::New { .. } | Op::NewArray(_));
        let excludes = |exact: Stamp, other: Stamp| {
            exact.exact_class().zip(other.class).is_some_and(|(class, bound)| !self.vm.is_subtype(class, bound))
        };
        is_unique(left) && is_unique(right)
            || [left, right].iter().any(|&value| self.graph[value].op == Op::Virtual)
            || first.is_non_null && self.is_null(right)
            || (first.is_non_null || second.is_non_null) && (excludes(first, second) || excludes(second, first))
    }

    fn classes_relate(&self, relation: Relation, left: Value, right: Value) -> Option<bool> {
        let (vm, target) = (self.vm, self.as_class(right)?);
        let (class, is_exact) = match self.graph[left].op {
            Op::Constant(Constant::Class(class)) => (class, true),
            Op::ClassOf => {
                let stamp = self.stamp(self.graph[left].args[0]);
                if relation == Relation::Subtype && vm.class(target).name == b"java/lang/Object" {
                    return Some(true);
                }
                (stamp.class?, stamp.is_exact)
            }
            _ => return None,
        };
        match relation {
            Relation::Equal if is_exact => Some(class == target),
            Relation::Equal => (!vm.is_subtype(target, class)).then_some(false),
            _ if vm.is_subtype(class, target) => Some(true),
            _ => {
                let is_plain = |class| !vm.class(class).access.is_interface() && vm.class(class).element.is_none();
                (is_exact || is_plain(class) && is_plain(target) && !vm.is_subtype(target, class)).then_some(false)
            }
        }
    }

    fn integers_relate(&self, relation: Relation, left: Value, right: Value) -> Option<bool> {
        let (first, second) = (self.stamp(left), self.stamp(right));
        let is_less = |left, right| self.recorded(Relation::Less, left, right) == Some(true);
        let by_range = match () {
            _ if first.high < second.low => Some(true),
            _ if first.low >= second.high => Some(false),
            _ => None,
        };
        match relation {
            Relation::Equal if first.high < second.low || second.high < first.low => Some(false),
            Relation::Equal if first.low == second.high && first.high == second.low => Some(true),
            Relation::Equal => None,
            Relation::Less => {
                by_range.or_else(|| self.sums_relate(left, right)).or_else(|| is_less(right, left).then_some(false))
            }
            _ if second.low < 0 => None,
            _ if first.high < 0 => Some(false),
            _ if first.low < 0 => None,
            _ => {
                by_range.or_else(|| (is_less(left, right) || self.is_masked_below(left, right, second)).then_some(true))
            }
        }
    }

    /// Whether `left < right`, if they are one value plus constants that do not make it wrap.
    fn sums_relate(&self, left: Value, right: Value) -> Option<bool> {
        let [first, second] =
            [left, right].map(|value| self.operand_and_constant(value, Binary::Add).unwrap_or((value, 0)));
        let (term, any) = (self.stamp(first.0), Stamp::any(self.ty(left)));
        let fits = |constant: i64| {
            Some(Stamp::range(term.low.checked_add(constant)?, term.high.checked_add(constant)?).is_within(any))
        };
        (first.0 == second.0 && fits(first.1)? && fits(second.1)?).then_some(first.1 < second.1)
    }

    /// Whether `index` is `x & (length - 1)` or `x % length`, as in a hash table. It is known not to be negative.
    fn is_masked_below(&self, index: Value, length: Value, length_stamp: Stamp) -> bool {
        let is_last = |mask: Value| {
            let Node { op, args, .. } = &self.graph[mask];
            *op == Op::Binary(Binary::Add) && args[0] == length && self.graph.integer(args[1]) == Some(-1)
        };
        let Node { op, args, .. } = &self.graph[index];
        match op {
            Op::Binary(Binary::And) => length_stamp.low > 0 && args.iter().any(|&arg| is_last(arg)),
            Op::Binary(Binary::Rem) => args[1] == length,
            _ => is_last(index),
        }
    }

    fn record(&mut self, relation: Relation, left: Value, right: Value, holds: bool) {
        self.relations.entry((relation, left, right)).or_default()[usize::from(holds)] = Some(self.block);
    }

    /// Notes that an open condition holds from here on.
    fn assume(&mut self, Condition { test: Test { relation, negated }, left, right }: Condition) {
        if negated && self.is_null(right) {
            return self.learn(left, Stamp::NON_NULL);
        }
        self.record(relation, left, right, !negated);
        match self.ty(left) {
            Type::Reference if !negated => self.learn(left, self.stamp(right)),
            Type::Int | Type::Long => match self.as_class(right) {
                Some(class) if !negated && self.graph[left].op == Op::ClassOf => {
                    let stamp = match relation {
                        Relation::Equal => Stamp::instance_of_exactly(class),
                        _ => Stamp::checked(self.vm, class),
                    };
                    self.learn(self.graph[left].args[0], stamp);
                }
                None if relation != Relation::Subtype => self.narrow_ranges(relation, negated, left, right),
                _ => {}
            },
            _ => {}
        }
    }

    fn narrow_ranges(&mut self, relation: Relation, negated: bool, left: Value, right: Value) {
        let (first, second) = (self.stamp(left), self.stamp(right));
        match (relation, negated) {
            (Relation::Equal, false) => self.learn(left, second),
            (Relation::Equal, true) if second.low == second.high => {
                let low = first.low.saturating_add((first.low == second.low).into());
                self.learn(left, Stamp::range(low, first.high.saturating_sub((first.high == second.low).into())));
            }
            (Relation::Less, false) => {
                self.learn(left, Stamp::range(first.low, second.high.saturating_sub(1)));
                self.learn(right, Stamp::range(first.low.saturating_add(1), second.high));
            }
            (Relation::Less, true) => {
                self.learn(left, Stamp::range(second.low, first.high));
                self.learn(right, Stamp::range(second.low, first.high));
            }
            (Relation::Below, false) if second.low >= 0 => {
                self.record(Relation::Less, left, right, true);
                self.learn(left, Stamp::range(0, second.high - 1));
                self.learn(right, Stamp::range(first.low.max(0).saturating_add(1), second.high));
            }
            _ => {}
        }
    }

    /// Guards an open condition.
    pub fn guard(&mut self, condition: Condition, failure: Failure, state: StateId) {
        self.append(Op::Guard(condition.test, failure), Type::Void, &[condition.left, condition.right], Some(state));
        self.assume(condition);
    }

    /// Ends the block, and gives the paths on which the condition does and does not hold, if it can.
    pub fn branch(&mut self, condition: Condition, probability: f32) -> [Option<Path>; 2] {
        let condition = match self.decide(condition) {
            Verdict::Always(true) => return [Some(self.suspend()), None],
            Verdict::Always(false) => return [None, Some(self.suspend())],
            Verdict::Open(condition) => condition,
        };
        let (yes, no) =
            (self.successor(probability), self.add_block(self.block, self.frequency() * (1.0 - probability)));
        self.end(Terminator::Branch(condition, [yes.block, no]));
        self.enter(yes.block);
        self.assume(condition);
        self.enter(no);
        self.assume(!condition);
        [Some(yes), Some(self.suspend())]
    }

    /// 1 if the condition holds, else 0.
    pub fn test(&mut self, condition: Condition) -> Value {
        match self.decide(condition) {
            Verdict::Always(holds) => self.int(holds.into()),
            Verdict::Open(open) => {
                self.pure(Op::Test(open.test), Type::Int, &[open.left, open.right], Stamp::range(0, 1))
            }
        }
    }

    /// The condition is not a subtype test.
    pub fn select(&mut self, condition: Condition, yes: Value, no: Value) -> Value {
        match (self.decide(condition), self.graph.constant(yes), self.graph.constant(no)) {
            _ if yes == no => yes,
            (Verdict::Always(holds), ..) => {
                if holds {
                    yes
                } else {
                    no
                }
            }
            (Verdict::Open(open), Some(Constant::Int(bit @ (0 | 1))), Some(Constant::Int(0 | 1))) => {
                self.test(open.negated_if(bit == 0))
            }
            (Verdict::Open(mut open), ..) => {
                if open.test.relation == Relation::Subtype {
                    open = Condition::equal(self.test(open), self.int(1));
                }
                let stamp = self.stamp(yes).or(self.stamp(no), self.vm);
                self.pure(Op::Select(open.test), self.ty(yes), &[open.left, open.right, yes, no], stamp)
            }
        }
    }
}
