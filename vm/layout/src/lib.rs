//! What generated code and Rust agree on: the address map, object headers, and the leading part ("head") of each
//! run-time structure that machine code reads. Generated code takes every offset from here with `offset_of!`.
//!
//! All Java code uses one calling convention: integers and references in the six System V integer registers, floats in
//! the eight vector ones, the rest on the stack and popped by the caller, no callee-saved register but the frame
//! pointer and the thread register. Its registers are those of Cranelift's `Winch`. In registers, frames, handles and
//! root slots a reference is a full address. Only the heap holds narrow ones. The upper half of a register that holds
//! an `int` is unspecified, and narrower types are extended to `int` by whoever produces them.

pub mod address_map;
pub mod call;
pub mod class;
pub mod intrinsic;
pub mod link;
pub mod meta;
pub mod method;
pub mod object;
pub mod thread;
