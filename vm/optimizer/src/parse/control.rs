//! Control flow within a method: blocks, loops, branches and switches.

use std::cmp::Reverse;

use merapi_classfile::{Instruction, Kind, Switch};
use rustc_hash::FxHashMap;

use super::Parser;
use super::frames::{OpenLoop, Outcome, Replay};
use super::shape::{Place, USUAL_TRIPS};
use crate::emit::{Ended, Flow, Path};
use crate::ir::*;

/// A branch must have run this often before a way that it never went is left out.
const TRUSTED_COUNT: u64 = 12;
pub(super) const UNLIKELY: f32 = 0.0001;

impl Parser<'_> {
    /// Parses the current scope from its entry, on the current path, until no path is left in it.
    pub(super) fn parse_scope(&mut self) {
        let shape = self.scope.shape.clone();
        self.scope.entry_block = self.out.block;
        self.out.graph.has_irreducible_loop |= shape.is_irreducible;
        self.parse_block(shape.entry);
        while let Some(Reverse((_, place))) = self.scope.queue.pop().filter(|_| !self.is_too_large()) {
            let arrivals = self.scope.arrivals.remove(&place).unwrap_or_default();
            if let Ok(slots) = self.join(arrivals) {
                self.scope.slots[..slots.len()].copy_from_slice(&slots);
                self.scope.at.top = slots.len();
                self.parse_block(place);
            }
        }
    }

    fn parse_block(&mut self, place: Place) -> Ended {
        let range = self.scope.shape.range(place);
        self.scope.at.place = place;
        self.open_loop(place, range.start);
        self.scope.at.next_bci = range.start;
        while self.scope.at.next_bci < range.end {
            if let Err(ended) = self.parse_next() {
                return ended;
            }
        }
        self.go_to(range.end)
    }

    fn parse_next(&mut self) -> Flow {
        let bci = self.scope.at.next_bci;
        let (instruction, next_bci) = Instruction::decode(self.scope.code.bytecode(), bci);
        self.move_to(bci);
        self.scope.at.next_bci = next_bci;
        self.parse_instruction(instruction)
    }

    /// The next instruction, if it is in the same block.
    pub(super) fn peek(&self) -> Option<Instruction<'_>> {
        let at = self.scope.at;
        (at.next_bci < self.scope.shape.range(at.place).end)
            .then(|| Instruction::decode(self.scope.code.bytecode(), at.next_bci).0)
    }

    fn open_loop(&mut self, place: Place, bci: u32) {
        if self.scope.shape.loops.is_empty() {
            return;
        }
        let shape = self.scope.shape.clone();
        let Some(found) = shape.loop_at(place) else { return };
        self.move_to(bci);
        self.checkpoint();
        let live = self.scope.live_slots(bci, self.scope.at.top);
        let locals = usize::from(self.scope.code.max_locals());
        let varies = |slot: usize| shape.is_irreducible || slot >= locals || found.assigned.contains(slot);
        let slots: Vec<usize> = (0..live.len()).filter(|&slot| live[slot] != Value::NONE && varies(slot)).collect();
        let trips = if self.uses_profile() { shape.trips(self.vm, self.scope.method, found) } else { USUAL_TRIPS };
        let dominator = shape.is_irreducible.then_some(self.scope.entry_block);
        let parameters =
            self.out.open_loop(self.site(), slots.iter().map(|&slot| live[slot]).collect(), trips, dominator);
        slots.iter().zip(parameters).for_each(|(&slot, parameter)| self.scope.slots[slot] = parameter);
        self.scope.open_loops.insert(place, OpenLoop { header: self.out.block, slots });
        self.replay = Replay::Impossible;
        self.move_to(bci);
        self.poll();
    }

    /// Sends the current path to the block at `bci`. The locals and the position stay as they are, so that another
    /// path can go on from the same instruction.
    pub(super) fn go_to(&mut self, bci: u32) -> Ended {
        let from = self.scope.at;
        let place = self.scope.shape.destination(from.place, self.scope.shape.flow.block_at(bci));
        self.scope.at.place = place;
        self.scope.at.next_bci = bci;
        self.move_to(bci);
        // Deciding at once what a constant will decide saves a merge and a second branch.
        let is_decided = self.is_decided_by_constant() && self.scope.shape.loop_at(place).is_none();
        if !is_decided || self.parse_next().is_ok() {
            self.checkpoint();
            self.arrive(place, bci);
        }
        self.scope.at = from;
        Ended
    }

    fn is_decided_by_constant(&self) -> bool {
        let (slots, top) = (&self.scope.slots, self.scope.at.top);
        let is_constant = top > self.scope.code.max_locals().into()
            && slots[top - 1] != Value::NONE
            && self.out.graph.constant(slots[top - 1]).is_some();
        is_constant && self.is_decision_next()
    }

    /// Whether the next instruction ends the block by the value on top of the stack alone.
    fn is_decision_next(&self) -> bool {
        match self.peek() {
            Some(Instruction::If(..) | Instruction::IfNull(..)) => true,
            Some(Instruction::Return(Kind::Int | Kind::Reference)) => {
                !self.callers.is_empty() && self.scope.lock == Value::NONE
            }
            _ => false,
        }
    }

    fn arrive(&mut self, place: Place, bci: u32) {
        if let Some(open) = self.scope.open_loops.get(&place) {
            let mut args = Values::new();
            for (index, &slot) in open.slots.iter().enumerate() {
                let (value, ty) = (self.scope.slots[slot], self.out.ty(self.out.graph[open.header].parameters[index]));
                let is_usable = value != Value::NONE && self.out.ty(value) == ty;
                args.push(if is_usable { value } else { self.out.constant(Constant::zero(ty)) });
            }
            self.out.end(Terminator::Jump(open.header, args));
            return;
        }
        let waiting = self.wait(self.scope.live_slots(bci, self.scope.at.top));
        let arrivals = self.scope.arrivals.entry(place).or_default();
        if arrivals.is_empty() {
            self.scope.queue.push(Reverse((self.scope.shape.ranks[place as usize], place)));
        }
        arrivals.push(waiting);
    }

    /// Pushes the result that the current instruction has on each of several paths.
    pub(super) fn push_outcomes(&mut self, mut outcomes: Vec<Outcome>) -> Flow {
        if outcomes.len() > 1 && outcomes[0].row != [Value::NONE] && self.is_decision_next() {
            let at = self.scope.at;
            let is_constant = |outcome: &Outcome| self.out.graph.constant(outcome.row[0]).is_some();
            let (decided, open): (Vec<_>, _) = outcomes.into_iter().partition(is_constant);
            outcomes = open;
            for outcome in decided {
                let [value] = self.join(vec![outcome])?;
                self.push(value);
                let flow = self.parse_next();
                debug_assert!(flow.is_err(), "a decision ends its block");
                self.scope.at = at;
            }
        }
        let [value] = self.join(outcomes)?;
        if value != Value::NONE {
            self.push(value);
        }
        Ok(())
    }

    /// Runs `visit` on each side of a branch that can be taken, with whether the condition holds there.
    pub(super) fn fork(&mut self, condition: Condition, probability: f32, mut visit: impl FnMut(&mut Self, bool)) {
        let (replay, sides) = (self.replay, self.out.branch(condition, probability));
        for (path, holds) in sides.into_iter().zip([true, false]) {
            if let Some(path) = path {
                self.resume(path, replay);
                visit(self, holds);
            }
        }
    }

    /// Runs `visit` where the condition holds, and goes on where it does not.
    pub(super) fn divert(&mut self, condition: Condition, probability: f32, visit: impl FnOnce(&mut Self)) -> Flow {
        let (replay, [diverted, rest]) = (self.replay, self.out.branch(condition, probability));
        if let Some(path) = diverted {
            self.out.resume(path);
            visit(self);
        }
        self.resume(rest.ok_or(Ended)?, replay);
        Ok(())
    }

    pub(super) fn resume(&mut self, path: Path, replay: Replay) {
        self.out.resume(path);
        self.replay = replay;
    }

    pub(super) fn parse_branch(&mut self, condition: Condition, target: u32) -> Flow {
        let next = self.scope.at.next_bci;
        // The branch that follows `profileBoolean` is taken when the test is false.
        let counts = self.boolean_counts.take();
        let counts =
            counts.unwrap_or_else(|| if self.uses_profile() { self.vm.branch_counts(self.site()) } else { [0, 0] });
        let total = u64::from(counts[0]) + u64::from(counts[1]);
        if total >= TRUSTED_COUNT && counts.contains(&0) && !self.has_failed(Reason::Unreached) {
            self.guard(condition.negated_if(counts[0] == 0), Reason::Unreached)?;
            return Err(self.go_to(if counts[0] == 0 { next } else { target }));
        }
        let probability = match total {
            0 => self.guess_probability(target, next),
            _ => (counts[0] as f32 + 0.5) / (total as f32 + 1.0),
        };
        self.fork(condition, probability, |parser, holds| _ = parser.go_to(if holds { target } else { next }));
        Err(Ended)
    }

    /// Loops go on, and code that ends by throwing is rare.
    fn guess_probability(&self, target: u32, next: u32) -> f32 {
        let shape = &self.scope.shape;
        let [taken, skipped] = [target, next].map(|bci| {
            let place = shape.flow.block_at(bci);
            let last_byte = self.scope.code.bytecode()[shape.range(place).end as usize - 1];
            let leaves = |own: &super::shape::Loop| !own.members.contains(place as usize);
            match () {
                _ if shape.flow.block(place).successors.is_empty() && last_byte == merapi_classfile::opcode::ATHROW => {
                    UNLIKELY
                }
                _ if shape.innermost_loop(self.scope.at.place).is_some_and(leaves) => 1.0 / (USUAL_TRIPS - 1.0),
                _ => 1.0,
            }
        });
        taken / (taken + skipped)
    }

    pub(super) fn parse_switch(&mut self, switch: Switch<'_>) -> Flow {
        let key = self.pop(Kind::Int);
        let (known, counts) =
            (self.out.stamp(key), if self.uses_profile() { self.vm.switch_counts(self.site()) } else { Vec::new() });
        if known.low == known.high {
            let case = switch.cases().find(|&(case, _)| i64::from(case) == known.low);
            return Err(self.go_to(case.map_or(switch.default(), |(_, target)| target)));
        }
        let count = |index: usize| u64::from(counts.get(index).copied().unwrap_or(0));
        let total: u64 = (0..counts.len()).map(count).sum();
        let mut weights = FxHashMap::<u32, u64>::default();
        for (index, target) in switch.cases().map(|(_, target)| target).chain([switch.default()]).enumerate() {
            *weights.entry(target).or_default() += count(index);
        }
        // A large switch meets its cases one by one, so it takes more evidence.
        let prunes = total >= TRUSTED_COUNT * weights.len() as u64 && !self.has_failed(Reason::Unreached);
        let destination = |target: u32| (!prunes || weights[&target] > 0).then_some(target);
        let default = destination(switch.default());
        let mut cases = Vec::new();
        let mut remaining = total + weights.len() as u64;
        let mut shares = FxHashMap::default();
        for (index, (case, target)) in switch.cases().enumerate() {
            if count(index) * 3 > total * 2 && total >= TRUSTED_COUNT {
                // The usual case is tested first.
                let is_usual = self.out.equals_integer(key, case.into());
                self.divert(is_usual, count(index) as f32 / remaining as f32, |parser| _ = parser.go_to(target))?;
                remaining -= count(index);
                shares.insert(target, weights[&target] - count(index));
            } else if (known.low..=known.high).contains(&case.into()) && destination(target) != default {
                cases.push((case, destination(target)));
            }
        }
        let share = |to: Option<u32>| {
            to.map_or(0.0, |to| (shares.get(&to).unwrap_or(&weights[&to]) + 1) as f32 / remaining as f32)
        };
        let leave = |parser: &mut Self, to: Option<u32>| match to {
            Some(target) => parser.go_to(target),
            None => parser.deoptimize(Reason::Unreached),
        };
        if cases.len() <= 2 {
            for (case, to) in cases {
                let matches = self.out.equals_integer(key, case.into());
                self.divert(matches, share(to).min(0.9), |parser| _ = leave(parser, to))?;
            }
            return Err(leave(self, default));
        }
        let (lowest, first) = cases[0];
        let second = cases.iter().map(|case| case.1).find(|&to| to != first);
        let has_few_targets = cases.iter().all(|case| case.1 == first || Some(case.1) == second);
        // Testing a bit of a mask is quicker than a jump through a table.
        if has_few_targets && cases[cases.len() - 1].0.abs_diff(lowest) < u64::BITS {
            let (index, width) = (self.out.binary_by(Binary::Sub, key, lowest.into()), self.out.int(u64::BITS as i32));
            for to in [first].into_iter().chain(second) {
                let members = cases.iter().filter(|case| case.1 == to);
                let masks =
                    [members.fold(0, |mask, case| mask | 1 << (case.0 - lowest)), 0].map(|mask| self.out.long(mask));
                let mask = self.out.select(Condition::below(index, width), masks[0], masks[1]);
                let shifted = self.out.binary(Binary::Ushr, mask, index);
                let bit = self.out.binary_by(Binary::And, shifted, 1);
                let is_other = self.out.equals_integer(bit, 0);
                self.divert(!is_other, share(to).min(0.9), |parser| _ = leave(parser, to))?;
            }
            return Err(leave(self, default));
        }
        let (mut paths, mut blocks) = (Vec::new(), FxHashMap::default());
        let mut block_for = |to: Option<u32>| {
            *blocks.entry(to).or_insert_with(|| {
                paths.push((self.out.successor(share(to)), to));
                paths[paths.len() - 1].0.block
            })
        };
        let cases = cases.into_iter().map(|(case, to)| (case, block_for(to))).collect();
        let default = block_for(default);
        self.out.end(Terminator::Switch { key, cases, default });
        let replay = self.replay;
        for (path, to) in paths {
            self.resume(path, replay);
            leave(self, to);
        }
        Err(Ended)
    }
}
