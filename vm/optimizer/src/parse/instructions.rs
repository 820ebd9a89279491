//! What each instruction means.

use merapi_classfile::{BinaryOp, Comparison, Condition as Branch, Instruction, Kind, Literal};
use merapi_layout::call::RuntimeCall;

use super::Parser;
use crate::emit::Flow;
use crate::ir::*;
use crate::vm::FieldUse;

fn comparison(branch: Branch, left: Value, right: Value) -> Condition {
    match branch {
        Branch::Eq => Condition::equal(left, right),
        Branch::Lt => Condition::less(left, right),
        Branch::Gt => Condition::less(right, left),
        Branch::Ne | Branch::Ge | Branch::Le => !comparison(branch.negated(), left, right),
    }
}

/// The conditions under which a three-way comparison gives -1, and gives 1.
fn three_ways(compare: Comparison, left: Value, right: Value) -> [Condition; 2] {
    let unless_at_most = |left, right| !Condition::new(Relation::LessOrEqual, left, right);
    match compare.nan_is_greater() {
        true => [Condition::less(left, right), unless_at_most(left, right)],
        false => [unless_at_most(right, left), Condition::less(right, left)],
    }
}

impl Parser<'_> {
    pub(super) fn parse_instruction(&mut self, instruction: Instruction<'_>) -> Flow {
        let method = self.scope.method;
        let result = match instruction {
            Instruction::Nop => return Ok(()),
            Instruction::Const(literal) => self.out.constant(match literal {
                Literal::Null => Constant::Null,
                Literal::Int(value) => Constant::Int(value),
                Literal::Long(value) => Constant::Long(value),
                Literal::Float(value) => Constant::Float(value.to_bits()),
                Literal::Double(value) => Constant::Double(value.to_bits()),
            }),
            Instruction::Ldc(index) | Instruction::Ldc2(index) => {
                let constant = self.resolved(self.vm.resolve_constant(method, index))?;
                self.out.constant(constant)
            }
            Instruction::Load(_, local) => self.scope.slots[usize::from(local)],
            Instruction::Store(kind, local) => {
                let (local, value) = (usize::from(local), self.pop(kind));
                self.scope.slots[local..][..kind.slots().into()].fill(Value::NONE);
                self.scope.slots[local] = value;
                return Ok(());
            }
            Instruction::Increment(local, amount) => {
                let local = usize::from(local);
                self.scope.slots[local] = self.out.binary_by(Binary::Add, self.scope.slots[local], amount.into());
                return Ok(());
            }
            Instruction::Stack(op) => {
                let (pops, pushes) = op.shuffle();
                let base = self.scope.at.top - pops;
                let popped = Values::from(&self.scope.slots[base..][..pops]);
                self.scope.slots[base..].iter_mut().zip(pushes).for_each(|(slot, &source)| *slot = popped[source]);
                self.scope.at.top = base + pushes.len();
                return Ok(());
            }
            Instruction::Binary(op, kind) => self.parse_binary(op, kind)?,
            Instruction::Negate(kind) => {
                let value = self.pop(kind);
                self.out.unary(Unary::Neg, value)
            }
            Instruction::Convert(from, to) => {
                let value = self.pop(from);
                let converted = self.out.convert(value, Type::of(to));
                self.out.narrow(converted, to)
            }
            Instruction::Compare(compare) => self.parse_compare(compare)?,
            Instruction::If(branch, target) => {
                let (value, zero) = (self.pop(Kind::Int), self.out.int(0));
                return self.parse_branch(comparison(branch, value, zero), target);
            }
            Instruction::IfNull(branch, target) => {
                let (value, null) = (self.pop(Kind::Reference), self.out.null());
                return self.parse_branch(comparison(branch, value, null), target);
            }
            Instruction::IfInts(branch, target) | Instruction::IfReferences(branch, target) => {
                let (right, left) = (self.pop(Kind::Int), self.pop(Kind::Int));
                return self.parse_branch(comparison(branch, left, right), target);
            }
            Instruction::Goto(target) => return Err(self.go_to(target)),
            Instruction::Jsr(_) | Instruction::Ret(_) => unreachable!("code with subroutines has no shape"),
            Instruction::Switch(switch) => return self.parse_switch(switch),
            Instruction::Return(kind) => return Err(self.parse_return(kind)),
            Instruction::GetStatic(index) => self.parse_get(index, FieldUse::GetStatic)?,
            Instruction::GetField(index) => self.parse_get(index, FieldUse::GetField)?,
            Instruction::PutStatic(index) => return self.parse_put(index, FieldUse::PutStatic),
            Instruction::PutField(index) => return self.parse_put(index, FieldUse::PutField),
            Instruction::ArrayLoad(kind) => self.parse_array_load(kind)?,
            Instruction::ArrayStore(kind) => return self.parse_array_store(kind),
            Instruction::ArrayLength => {
                let array = self.pop_non_null()?;
                self.out.array_length(array)
            }
            Instruction::Invoke(kind, index) => return self.parse_invoke(kind, index),
            Instruction::New(index) => self.parse_new(index)?,
            Instruction::NewArray(kind) => self.parse_new_array(kind, self.vm.primitive_array_class(kind))?,
            Instruction::NewReferenceArray(index) => {
                let class = self.vm.resolve_class(method, index).and_then(|component| self.vm.array_class(component));
                let class = self.resolved(class)?;
                self.parse_new_array(Kind::Reference, class)?
            }
            Instruction::NewMultiArray(index, dimensions) => self.parse_new_multi_array(index, dimensions)?,
            Instruction::Throw => {
                let exception = self.pop_non_null()?;
                self.checkpoint();
                return Err(self.throw(exception));
            }
            Instruction::CheckCast(index) => return self.parse_check_cast(index),
            Instruction::InstanceOf(index) => return self.parse_instance_of(index),
            Instruction::MonitorEnter => return self.parse_monitor(Op::MonitorEnter),
            Instruction::MonitorExit => return self.parse_monitor(Op::MonitorExit),
        };
        self.push(result);
        Ok(())
    }

    fn parse_binary(&mut self, op: BinaryOp, kind: Kind) -> Flow<Value> {
        let (right, left) = (self.pop(if op.is_shift() { Kind::Int } else { kind }), self.pop(kind));
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && !kind.is_floating() {
            let is_zero = self.out.equals_integer(right, 0);
            self.check(!is_zero, Reason::DivisionByZero, RuntimeCall::ThrowDivisionByZero, &[])?;
        }
        let op = match op {
            BinaryOp::Rem if kind.is_floating() => {
                let helper = if kind == Kind::Float { Helper::FloatRemainder } else { Helper::DoubleRemainder };
                return Ok(self.out.pure(Op::Helper(helper), Type::of(kind), &[left, right], Stamp::of_kind(kind)));
            }
            BinaryOp::Add => Binary::Add,
            BinaryOp::Sub => Binary::Sub,
            BinaryOp::Mul => Binary::Mul,
            BinaryOp::Div => Binary::Div,
            BinaryOp::Rem => Binary::Rem,
            BinaryOp::Shl => Binary::Shl,
            BinaryOp::Shr => Binary::Shr,
            BinaryOp::Ushr => Binary::Ushr,
            BinaryOp::And => Binary::And,
            BinaryOp::Or => Binary::Or,
            BinaryOp::Xor => Binary::Xor,
        };
        Ok(self.out.binary(op, left, right))
    }

    fn parse_compare(&mut self, compare: Comparison) -> Flow<Value> {
        let (right, left) = (self.pop(compare.kind()), self.pop(compare.kind()));
        let [less, greater] = three_ways(compare, left, right);
        if let Some(Instruction::If(branch, target)) = self.peek() {
            // The branch's guards replay from the comparison, whose result is never made.
            let branch_bci = self.scope.at.next_bci;
            let condition = match branch {
                Branch::Eq | Branch::Ne => comparison(branch, left, right),
                Branch::Lt | Branch::Ge => less.negated_if(branch == Branch::Ge),
                Branch::Gt | Branch::Le => greater.negated_if(branch == Branch::Le),
            };
            self.scope.at.next_bci = Instruction::decode(self.scope.code.bytecode(), branch_bci).1;
            self.replay_state();
            self.scope.at.bci = branch_bci;
            self.parse_branch(condition, target)?;
        }
        let (less, greater) = (self.out.test(less), self.out.test(greater));
        Ok(self.out.binary(Binary::Sub, greater, less))
    }

    fn parse_monitor(&mut self, op: Op) -> Flow {
        let object = self.pop_non_null()?;
        let state = self.state_after();
        self.out.append(op, Type::Void, &[object], Some(state));
        Ok(())
    }
}
