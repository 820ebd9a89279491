//! Runs the executables, mostly beside HotSpot.

mod agents;
mod cache;
mod compilers;
mod harness;
mod heap;
mod jni;
mod launcher;
mod limits;
mod outside;
mod programs;
