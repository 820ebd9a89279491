//! What generated code and Rust agree on.
