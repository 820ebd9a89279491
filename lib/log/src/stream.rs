//! The standard streams, as the VM writes its own messages to them.

use std::io::{self, Write};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

static PRINTER: OnceLock<fn(Stream, &str)> = OnceLock::new();

/// Hands all later messages to `printer`, for a program that embeds the VM.
pub fn redirect(printer: fn(Stream, &str)) {
    PRINTER.get_or_init(|| printer);
}

impl Stream {
    pub fn write(self, text: &str) {
        if let Some(printer) = PRINTER.get() {
            return printer(self, text);
        }
        // A closed stream is no reason to stop the program.
        let _ = match self {
            Stream::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(text.as_bytes()),
        };
    }
}

/// `say!(Out, "format", arguments)` writes a line. Unlike `println!`, it survives a closed stream.
#[macro_export]
macro_rules! say {
    ($stream:ident, $($message:tt)+) => { $crate::Stream::$stream.write(&(format!($($message)+) + "\n")) };
}
