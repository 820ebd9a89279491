//! Verifies bytecode.
