//! Spaces, allocation and collectors. This crate knows object layout, and nothing of bytecode or threads: a [`Host`]
//! shows it the roots. `docs/memory.md` describes the design.
//!
//! The heap's addresses are fixed, so a process has one [`Heap`] at a time.

mod allocation;
pub mod barrier;
mod cards;
mod collection;
mod config;
mod full;
mod heap;
mod host;
pub mod memory;
mod object;
mod policy;
mod references;
mod report;
pub mod roots;
mod scavenge;
mod space;
mod trace;
mod verify;
mod workers;

pub use allocation::PREDIRTIED_BYTES;
pub use collection::{Exhausted, Goal};
pub use config::{Config, OverheadLimit, Ratio};
pub use heap::Heap;
pub use host::{Host, ReferenceFields};
pub use object::object_size;
pub use report::{AgeTable, Collector, Report, SpaceUsage, Tenuring, Usage};
