//! The collectors at work in a pretend VM.

mod classes;
mod memory;
mod promotion;
mod random_graphs;
mod references;
mod vm;
