//! The optimising compiler's SSA form and passes.
