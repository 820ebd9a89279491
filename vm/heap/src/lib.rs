//! Spaces, allocation and collectors.

pub mod barrier;
pub mod memory;
pub mod roots;
