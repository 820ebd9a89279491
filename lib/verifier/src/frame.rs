//! The types in the locals and on the stack, and checked access to them.

use merapi_classfile::{Kind, StackOp};

use crate::Environment;
use crate::method::{Failure, Outcome, Verifier};
use crate::types::{Shape, Type};

pub(crate) const BAD_OPERAND: &str = "Bad type on operand stack";

#[derive(Clone, Default)]
pub(crate) struct Frame {
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
    /// A constructor has yet to call another.
    pub this_is_uninitialized: bool,
    /// Since handlers last saw them.
    pub locals_changed: bool,
}

impl Frame {
    pub fn replace(&mut self, old: Type, new: Type) {
        self.locals.iter_mut().chain(&mut self.stack).filter(|slot| **slot == old).for_each(|slot| *slot = new);
        self.locals_changed = true;
    }
}

impl<E: Environment> Verifier<'_, E> {
    #[inline]
    pub fn push(&mut self, value: Type) -> Outcome<E> {
        value.push_to(&mut self.frame.stack);
        self.check_depth()
    }

    #[inline]
    pub fn check_depth(&self) -> Outcome<E> {
        match self.frame.stack.len() <= self.max_stack {
            true => Ok(()),
            false => {
                Err(self.fail_because("Operand stack overflow", "Stack size too large", "Exceeded max stack size."))
            }
        }
    }

    #[cold]
    fn underflow(&self) -> Failure<E> {
        self.fail_because(
            "Operand stack underflow",
            "Unable to pop operand off an empty stack",
            "Attempt to pop empty stack.",
        )
    }

    #[inline]
    pub fn pop_slot(&mut self) -> Outcome<E, Type> {
        self.frame.stack.pop().ok_or_else(|| self.underflow())
    }

    #[inline]
    pub fn pop_kind(&mut self, kind: Kind) -> Outcome<E, Type> {
        self.pop(Type::of(kind), "")
    }

    /// Pops a value assignable to `wanted`. Inference complains with `wrong_class` about an object of another class.
    #[inline]
    pub fn pop(&mut self, wanted: Type, wrong_class: &str) -> Outcome<E, Type> {
        if let Some(high) = wanted.high_half() {
            let found = self.pop_slot()?;
            if found != high {
                return Err(self.bad_operand(found, wanted, wrong_class));
            }
        }
        let found = self.pop_slot()?;
        if self.is_assignable(found, wanted)? { Ok(found) } else { Err(self.bad_operand(found, wanted, wrong_class)) }
    }

    #[cold]
    fn bad_operand(&self, found: Type, wanted: Type, wrong_class: &str) -> Failure<E> {
        let description = self.types.describe(wanted);
        let inferring = match wanted.is_reference() {
            true if found.is_initialized_reference() => wrong_class.to_owned(),
            true => "Expecting to find object/array on stack".to_owned(),
            false => format!("Expecting to find {description} on stack"),
        };
        self.mismatch(BAD_OPERAND, inferring, found, &description)
    }

    /// Pops a reference, which may be uninitialised.
    #[inline]
    pub fn pop_reference(&mut self) -> Outcome<E, Type> {
        match self.pop_slot()? {
            found if found.is_reference() => Ok(found),
            found => {
                Err(self.mismatch(BAD_OPERAND, "Expecting to find object/array on stack", found, "reference type"))
            }
        }
    }

    pub fn shuffle(&mut self, op: StackOp) -> Outcome<E> {
        let (pops, pushes) = op.shuffle();
        let base = self.frame.stack.len().checked_sub(pops).ok_or_else(|| self.underflow())?;
        let operands = &self.frame.stack[base..];
        // The slots move as two groups, and neither may start in the middle of a value.
        let starts = [operands[0], operands[pushes.first().copied().unwrap_or(0)]];
        let unusable = operands.iter().copied().find(|&slot| slot == Type::TOP);
        if let Some(found) = starts.into_iter().find(|slot| slot.is_high_half()).or(unusable) {
            return Err(self.mismatch(
                BAD_OPERAND,
                "Attempt to split long or double on the stack",
                found,
                "category1 type",
            ));
        }
        if op == StackOp::Dup {
            return self.push(starts[0]);
        }
        op.apply(&mut self.frame.stack);
        self.check_depth()
    }

    /// The type of a local, which must be of `kind`. Overwriting half of a long needs no care, as both are checked here.
    #[inline]
    pub fn local(&self, kind: Kind, index: u16) -> Outcome<E, Type> {
        let (index, wanted) = (usize::from(index), Type::of(kind));
        let found = self.frame.locals[index];
        let suits = match kind {
            Kind::Reference => found.is_reference(),
            _ => found == wanted && wanted.high_half().is_none_or(|high| self.frame.locals[index + 1] == high),
        };
        if suits { Ok(found) } else { Err(self.bad_local(kind, index)) }
    }

    #[cold]
    fn bad_local(&self, kind: Kind, index: usize) -> Failure<E> {
        let found = self.frame.locals[index];
        let register = if kind.slots() == 2 { format!("pair {index}/{}", index + 1) } else { index.to_string() };
        let inferring = match found.shape() {
            _ if found == Type::TOP => format!("Accessing value from uninitialized register {register}"),
            Shape::ReturnAddress if kind.is_reference() => format!("Cannot load return address from register {index}"),
            _ => format!("Register {register} contains wrong type"),
        };
        let wanted = if kind.is_reference() { "reference type".into() } else { self.types.describe(Type::of(kind)) };
        self.mismatch("Bad local variable type", inferring, found, &wanted)
    }

    #[inline]
    pub fn store(&mut self, kind: Kind, index: u16) -> Outcome<E> {
        let value = match (kind, self.frame.stack.last().map(|top| top.shape())) {
            (Kind::Reference, Some(Shape::ReturnAddress)) => self.pop_slot()?,
            (Kind::Reference, _) => self.pop_reference()?,
            _ => self.pop_kind(kind)?,
        };
        self.frame.locals[usize::from(index)] = value;
        if let Some(high) = value.high_half() {
            self.frame.locals[usize::from(index) + 1] = high;
        }
        self.frame.locals_changed = true;
        Ok(())
    }
}
