//! Verification by type checking: one pass, trusting and checking the declared frames.

use std::fmt::Arguments;

use merapi_classfile::{Code, Instruction, InvokeKind};

use crate::Environment;
use crate::method::{Outcome, Verifier};
use crate::stack_map::Declared;
use crate::structure::Marks;
use crate::types::Type;

const NO_FRAME: &str = "Expected stackmap frame at this location.";

impl<E: Environment> Verifier<'_, E> {
    pub fn check_types(&mut self, code: Code<'_>, argument_slots: usize) -> Outcome<E> {
        self.read_stack_map(code, argument_slots)?;
        let (bytecode, has_handlers) = (code.bytecode(), code.handlers().len() > 0);
        let (mut next_frame, mut falls_in) = (0, true);
        while (self.bci as usize) < bytecode.len() {
            if let Some(declared) = self.stack_map.frames.get(next_frame).filter(|frame| frame.bci == self.bci).cloned()
            {
                if falls_in {
                    self.check_frame(&declared, None, format_args!("Instruction type does not match stack map"))?;
                }
                self.adopt(declared);
                next_frame += 1;
            } else if !falls_in {
                return Err(self.fail_because("Expecting a stack map frame", "", NO_FRAME));
            }
            if has_handlers && (self.frame.locals_changed || self.marks.has(self.bci, Marks::TRY_START)) {
                self.check_handler_frames(code)?;
            }
            let (instruction, next) = Instruction::decode(bytecode, self.bci);
            let was_uninitialized = self.frame.this_is_uninitialized;
            self.execute(instruction, bytecode)?;
            falls_in = instruction.falls_through();
            let mut outcome = Ok(());
            instruction.for_each_target(|target| {
                if outcome.is_ok() {
                    outcome = self.check_branch(target);
                }
            });
            outcome?;
            // A constructor can throw after doing its work, so handlers must accept the object in either state.
            if has_handlers
                && self.frame.locals_changed
                && matches!(instruction, Instruction::Invoke(InvokeKind::Special, _))
            {
                let is_uninitialized = std::mem::replace(&mut self.frame.this_is_uninitialized, was_uninitialized);
                self.check_handler_frames(code)?;
                self.frame.this_is_uninitialized = is_uninitialized;
            }
            self.bci = next;
        }
        if falls_in { Err(self.fail("Control flow falls through code end")) } else { Ok(()) }
    }

    fn adopt(&mut self, declared: Declared) {
        let (listed, rest) = self.frame.locals.split_at_mut(declared.locals.len());
        listed.copy_from_slice(&self.stack_map.slots[declared.locals]);
        rest.fill(Type::TOP);
        self.frame.stack.clear();
        self.frame.stack.extend_from_slice(&self.stack_map.slots[declared.stack]);
        (self.frame.this_is_uninitialized, self.frame.locals_changed) = (declared.this_is_uninitialized, true);
    }

    fn check_branch(&mut self, target: u32) -> Outcome<E> {
        let Some(declared) = self.stack_map.at(target) else {
            let message = match target <= u16::MAX.into() {
                true => format!("Expecting a stackmap frame at branch target {target}"),
                false => {
                    let offset = target.wrapping_sub(self.bci) as i32;
                    format!("Illegal target of jump or branch (bci {} + offset {offset})", self.bci)
                }
            };
            return Err(self.fail_because(message, "", NO_FRAME));
        };
        self.check_frame(&declared, None, format_args!("Inconsistent stackmap frames at branch target {target}"))
    }

    fn check_handler_frames(&mut self, code: Code<'_>) -> Outcome<E> {
        self.frame.locals_changed = false;
        let bci = self.bci;
        for handler in code.handlers().filter(|handler| handler.covers(bci)) {
            let target = handler.target;
            let Some(declared) = self.stack_map.at(target) else {
                return Err(self.fail_because(
                    format_args!("Expecting a stackmap frame at branch target {target}"),
                    "",
                    NO_FRAME,
                ));
            };
            let caught = self.caught_type(handler.catch_type);
            self.spend(1 + declared.locals.len() / 8)?;
            self.check_frame(
                &declared,
                Some(caught),
                format_args!("Stack map does not match the one at exception handler {target}"),
            )?;
        }
        Ok(())
    }

    /// Checks that the current frame, or its locals with only `caught` on the stack, is assignable to `declared`.
    fn check_frame(&mut self, declared: &Declared, caught: Option<Type>, message: Arguments<'_>) -> Outcome<E> {
        if declared.stack.len() != if caught.is_some() { 1 } else { self.frame.stack.len() } {
            return Err(self.fail_because(message, "", "Current frame's stack size doesn't match stackmap."));
        }
        for (slot, at) in declared.locals.clone().enumerate() {
            self.check_slot(self.frame.locals[slot], at, ("locals", slot), message)?;
        }
        for (slot, at) in declared.stack.clone().enumerate() {
            self.check_slot(caught.unwrap_or_else(|| self.frame.stack[slot]), at, ("stack", slot), message)?;
        }
        if self.frame.this_is_uninitialized && !declared.this_is_uninitialized {
            return Err(self.fail_because(
                message,
                "",
                "Current frame's flags are not assignable to stack map frame's.",
            ));
        }
        Ok(())
    }

    #[inline]
    fn check_slot(
        &mut self,
        found: Type,
        at: usize,
        (part, slot): (&str, usize),
        message: Arguments<'_>,
    ) -> Outcome<E> {
        let wanted = self.stack_map.slots[at];
        match self.is_assignable(found, wanted)? {
            true => Ok(()),
            false => Err(self.mismatch(
                message,
                "",
                found,
                &format!("{} (stack map, {part}[{slot}])", self.types.describe(wanted)),
            )),
        }
    }
}
