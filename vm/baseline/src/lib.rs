//! The templates behind the interpreter and the baseline compiler, and the stubs.
