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
    use std::io::Write;
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    fn echo(request: &Request) -> Reply {
        match request.command.as_str() {
            "echo" => Ok(request.arguments.join("|").into()),
            "flood" => Ok(vec![b'x'; 16 << 20]),
            _ => Err("unknown".to_owned()),
        }
    }

    #[test]
    fn requests_and_replies_cross_the_socket() {
        let folder = tempfile::tempdir().unwrap();
        let listener = Listener::bind(folder.path()).unwrap();
        let connection = Connection { socket: listener.path().to_owned(), pid: std::process::id() };
        thread::spawn(move || {
            while let Ok(call) = listener.accept() {
                let reply = echo(&call.request);
                call.reply(reply);
            }
        });
        let send = |bytes: &[u8]| {
            let mut client = UnixStream::connect(&connection.socket).unwrap();
            client.write_all(bytes).unwrap();
            client
        };
        let reply_to = |bytes| {
            let client = send(bytes);
            client.shutdown(Shutdown::Write).unwrap();
            std::io::read_to_string(client).unwrap()
        };
        // One client stalls in its request, one never reads a reply that no buffer holds, and one leaves.
        let _stalled = [send(b"1\0ec"), send(b"1\0flood\0\0\0\0")];
        drop(send(b"1\0flood\0\0\0\0"));
        assert_eq!(connection.execute("echo", &["a", "é"]).unwrap(), Ok("a|é|".into()));
        assert_eq!(reply_to(b"2\0"), "101\n");
        assert!(reply_to(b"1\0echo\0\0\0cut short").starts_with("-1\nA request is five fields"));
        assert_eq!(connection.execute("other", &[]).unwrap(), Err("unknown".to_owned()));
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
