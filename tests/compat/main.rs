//! Runs the executables, mostly beside HotSpot.

mod agents;
mod cache;
mod compilers;
mod generated;
mod harness;
mod heap;
mod jni;
mod launcher;
mod limits;
mod modes;
mod outside;
mod programs;
