//! JNI, the JVM functions, Unsafe and method handles.
