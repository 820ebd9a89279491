//! Threads: their life, their stops at safepoints, and the ways in which they wait for each other.

pub mod barrier;
pub mod continuation;
pub(crate) mod event;
pub mod fields;
pub mod lifecycle;
pub mod monitor;
pub mod safepoint;
pub mod stack;
pub mod statistics;
pub mod thread;
pub mod waiting;
