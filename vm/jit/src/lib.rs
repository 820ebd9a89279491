//! Tiering policy, compiler threads, code installation and deoptimisation.
