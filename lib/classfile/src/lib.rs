//! Reads class files and analyses their bytecode.
