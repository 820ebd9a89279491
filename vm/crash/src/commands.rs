//! The shell commands that `OnError` and `OnOutOfMemoryError` hold.

use std::process::Command;

use merapi_flags::log;

/// Replaces `%p` with the process id, and `%%` with `%`.
pub fn with_process_id(text: &str) -> String {
    let parts: Vec<_> = text.split("%%").map(|part| part.replace("%p", &std::process::id().to_string())).collect();
    parts.join("%")
}

/// Runs each command in turn. The user wrote them for the shell, and only the process id is put into them.
pub fn run_all(commands: &str) {
    for command in commands.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty()).map(with_process_id) {
        log::say!(Out, "#   Executing /bin/sh -c \"{command}\"...");
        if let Err(error) = Command::new("/bin/sh").args(["-c", &command]).status() {
            log::say!(Out, "#   Could not run it: {error}");
        }
    }
}
