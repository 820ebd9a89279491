//! Reads the JDK's module image.
