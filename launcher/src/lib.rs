//! The executables. `java` reaches the VM only through the JNI invocation interface; the others start no VM.

pub mod cache;
pub mod explain;
pub mod home;
pub mod install;
pub mod java;
pub mod monitoring;

use std::io::{self, Write};
use std::process::ExitCode;

/// A failure is the complete message for standard error; the process then exits with status 1.
pub type Result<T> = std::result::Result<T, String>;

/// Prints what a tool has produced, or why it could not.
pub fn finish(outcome: Result<impl AsRef<[u8]>>) -> ExitCode {
    let printed = outcome.and_then(|output| match io::stdout().write_all(output.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("Error: Cannot write the output: {error}"))
        }
        _ => Ok(()),
    });
    printed.map_or_else(
        |failure| {
            eprintln!("{failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
