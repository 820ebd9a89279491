//! Error messages. HotSpot words them differently for stack maps and for inference, and so do we.

use std::fmt::{Display, Write};

use merapi_classfile::{descriptor, mutf8, opcode};

use crate::method::{Failure, Mode, Verifier};
use crate::types::Type;
use crate::{Environment, Error};

impl<E: Environment> Verifier<'_, E> {
    #[cold]
    pub fn fail(&self, message: impl Display) -> Failure<E> {
        self.fail_because(&message, &message, "Error exists in the bytecode")
    }

    #[cold]
    pub fn fail_either(&self, with_maps: impl Display, inferring: impl Display) -> Failure<E> {
        self.fail_because(with_maps, inferring, "Error exists in the bytecode")
    }

    #[cold]
    pub fn mismatch(&self, with_maps: impl Display, inferring: impl Display, found: Type, wanted: &str) -> Failure<E> {
        let reason = format!("Type {} is not assignable to {wanted}", self.types.describe(found));
        self.fail_because(with_maps, inferring, reason)
    }

    #[cold]
    pub fn fail_because(&self, with_maps: impl Display, inferring: impl Display, reason: impl Display) -> Failure<E> {
        let method = self.method();
        let [class, name, descriptor] =
            [self.class.name(), method.name(self.pool), method.descriptor(self.pool)].map(mutf8::to_string);
        if self.mode == Mode::Inference {
            return Error::Verify(format!("(class: {class}, method: {name} signature: {descriptor}) {inferring}"))
                .into();
        }
        let bci = self.bci;
        let opcode = method.code(self.pool).and_then(|code| code.bytecode().get(bci as usize));
        let mnemonic = opcode.map_or("<invalid>", |&opcode| opcode::mnemonic(opcode));
        let mut message = format!(
            "{with_maps}\nException Details:\n  Location:\n    {class}.{name}{descriptor} @{bci}: {mnemonic}\n  \
             Reason:\n    {reason}\n"
        );
        if !self.frame.locals.is_empty() || !self.frame.stack.is_empty() {
            let list =
                |slots: &[Type]| slots.iter().map(|&slot| self.types.describe(slot)).collect::<Vec<_>>().join(", ");
            let (locals, stack) = (list(&self.frame.locals), list(&self.frame.stack));
            _ = write!(
                message,
                "  Current Frame:\n    bci: @{bci}\n    locals: {{ {locals} }}\n    stack: {{ {stack} }}\n"
            );
        }
        Error::Verify(message).into()
    }

    /// A `ClassFormatError` that only verification finds.
    #[cold]
    pub fn malformed(&self, with_maps: impl Display, inferring: impl Display) -> Failure<E> {
        let method = self.method();
        let (class, name, descriptor) = (self.class.name(), method.name(self.pool), method.descriptor(self.pool));
        let message = match self.mode {
            Mode::StackMaps => {
                format!("{with_maps} in method '{}'", descriptor::external_method(class, name, descriptor))
            }
            Mode::Inference => {
                let [class, name, descriptor] = [class, name, descriptor].map(mutf8::to_string);
                format!("(class: {class}, method: {name} signature: {descriptor}) {inferring}")
            }
        };
        Error::Format(message).into()
    }
}
