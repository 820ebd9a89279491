//! Runs the executables, mostly beside HotSpot.

mod harness;
mod launcher;
mod programs;
