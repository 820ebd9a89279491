//! A Java virtual machine that replaces java on PATH.
