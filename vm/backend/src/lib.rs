//! Lowers the optimiser's SSA form to Cranelift.
