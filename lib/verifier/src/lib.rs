//! Verifies bytecode (JVMS 4.10).
//!
//! Files of version 50 and later are checked against their stack maps. Older ones, and those of version 50 that fail,
//! have their types inferred. Both ways share the static checks in `structure` and each instruction's effect in
//! `transfer`.

#![forbid(unsafe_code)]

mod checker;
mod failure;
mod frame;
mod hierarchy;
mod inference;
mod members;
mod method;
mod stack_map;
mod structure;
mod transfer;
mod types;

use merapi_classfile::ClassFile;

use crate::method::{Mode, Verifier};

/// What the verifier needs to know about other classes.
pub trait Environment {
    /// A loaded class or interface, never an array.
    type Class: Copy + Eq;
    type Error;

    /// The class being verified. Its supertypes are loaded.
    fn current(&self) -> Self::Class;

    /// Loads a class by its internal name through the current class's loader. Never asked for the current class's own
    /// name, or for an array.
    fn load(&mut self, name: &[u8]) -> Result<Self::Class, Self::Error>;

    fn has_name(&self, class: Self::Class, name: &[u8]) -> bool;

    fn super_class(&self, class: Self::Class) -> Option<Self::Class>;

    fn is_interface(&self, class: Self::Class) -> bool;

    /// Looks up a member from `class`, a superclass of the current class, upwards: a method if the descriptor starts
    /// with `(`, else a field. True if it exists, is protected, and is declared outside the current run-time package.
    fn is_protected_elsewhere(&self, class: Self::Class, name: &[u8], descriptor: &[u8]) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error<E> {
    /// The message of a `VerifyError`.
    Verify(String),
    /// The message of a `ClassFormatError`.
    Format(String),
    Environment(E),
}

/// Verifies every method of a class that has passed [`Checks::Full`](merapi_classfile::Checks::Full).
pub fn verify<E: Environment>(class: &ClassFile<'_>, environment: &mut E) -> Result<(), Error<E::Error>> {
    let mut verifier = Verifier::new(class, environment);
    let result = match class.version.major {
        ..50 => verifier.verify_methods(Mode::Inference),
        50 => verifier.verify_methods(Mode::StackMaps).or_else(|error| match *error {
            Error::Environment(_) => Err(error),
            _ => verifier.verify_methods(Mode::Inference).map_err(|second| match *second {
                Error::Environment(_) => second,
                _ => error,
            }),
        }),
        _ => verifier.verify_methods(Mode::StackMaps),
    };
    result.map_err(|error| *error)
}
