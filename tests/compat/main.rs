//! Runs the executables, mostly beside HotSpot.

mod harness;
mod heap;
mod launcher;
mod programs;
