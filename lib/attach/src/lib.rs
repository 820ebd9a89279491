//! Finding JVMs, and both ends of version 1 of the attach protocol.
//!
//! A client creates `.attach_pid<pid>` and sends SIGQUIT, upon which the VM listens on `/tmp/.java_pid<pid>`.
//! A request is five NUL-terminated fields: `1`, the command and three arguments. The reply is a decimal status,
//! a newline and text.

mod client;
mod process;
mod server;

pub use client::Connection;
pub use process::Process;
pub use server::{Call, Listener, Request, is_requested};

const VERSION: &str = "1";
const ARGUMENT_COUNT: usize = 3;
const SOCKET_PREFIX: &str = ".java_pid";
const TRIGGER_PREFIX: &str = ".attach_pid";

/// The text of a reply: `Err` where the command failed.
pub type Reply = Result<Vec<u8>, String>;

fn effective_user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    fn echo(request: &Request) -> Reply {
        if request.command == "echo" { Ok(request.arguments.join("|").into()) } else { Err("unknown".to_owned()) }
    }

    #[test]
    fn requests_and_replies_cross_the_socket() {
        let folder = tempfile::tempdir().unwrap();
        let listener = Listener::bind(folder.path()).unwrap();
        let connection = Connection { socket: listener.path().to_owned() };
        thread::scope(|scope| {
            scope.spawn(|| {
                for call in (0..2).map(|_| listener.accept().unwrap()) {
                    let reply = echo(&call.request);
                    call.reply(reply);
                }
            });
            assert_eq!(connection.execute("echo", &["a", "é"]).unwrap(), Ok("a|é|".into()));

            let (mut newer_client, mut reply) = (UnixStream::connect(listener.path()).unwrap(), String::new());
            newer_client.write_all(b"2\0").unwrap();
            newer_client.read_to_string(&mut reply).unwrap();
            assert_eq!(reply, "101\n");

            assert_eq!(connection.execute("other", &[]).unwrap(), Err("unknown".to_owned()));
        });
    }

    #[test]
    fn a_process_that_is_no_jvm_is_not_signalled() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let error = Connection::open(&Process::find(child.id()).unwrap()).err().unwrap();
        assert!(error.to_string().contains("is not a JVM"), "{error}");
        assert!(child.try_wait().unwrap().is_none());
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
