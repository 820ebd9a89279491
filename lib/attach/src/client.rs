//! The tool's end.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use crate::{ARGUMENT_COUNT, Process, Reply, SOCKET_PREFIX, TRIGGER_PREFIX, VERSION, effective_user};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Connection {
    pub(crate) socket: PathBuf,
    pub(crate) pid: u32,
}

impl Connection {
    /// Has the VM start listening, unless it does already.
    pub fn open(process: &Process) -> io::Result<Connection> {
        let refuse = |cause: &str| Err(io::Error::other(format!("Process {} {cause}", process.pid)));
        if ![0, process.user].contains(&effective_user()) {
            return refuse("belongs to another user");
        }
        if process.is_stopped {
            return refuse("is stopped");
        }
        let socket = process.temporary_folder.join(format!("{SOCKET_PREFIX}{}", process.own_pid));
        let connection = Connection { socket, pid: process.pid };
        // A socket that nothing listens on was left by an earlier process with the same number.
        if UnixStream::connect(&connection.socket).is_err() {
            if !process.awaits_attach_signal() {
                return refuse("is not a JVM, or has not finished starting");
            }
            let counters = process.counters();
            if counters
                .as_ref()
                .and_then(|counters| counters.text("sun.rt.jvmCapabilities"))
                .is_some_and(|bits| bits.starts_with('0'))
            {
                return refuse("does not support the attach mechanism");
            }
            connection.request_listener(process)?;
        }
        if ![0, process.user].contains(&fs::metadata(&connection.socket)?.uid()) {
            return refuse("does not own its attach socket");
        }
        Ok(connection)
    }

    pub fn execute(&self, command: &str, arguments: &[&str]) -> io::Result<Reply> {
        let arguments = arguments.iter().copied().chain([""; ARGUMENT_COUNT]).take(ARGUMENT_COUNT);
        let request: String = [VERSION, command].into_iter().chain(arguments).flat_map(|field| [field, "\0"]).collect();
        let mut stream = UnixStream::connect(&self.socket)?;
        stream.write_all(request.as_bytes())?;
        let mut reply = Vec::new();
        // A command may take long, but a stopped VM would take for ever.
        stream.set_read_timeout(Some(Duration::from_secs(1)))?;
        while let Err(error) = stream.read_to_end(&mut reply) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            if Process::find(self.pid)?.is_stopped {
                return Err(io::Error::other(format!("Process {} is stopped", self.pid)));
            }
        }

        let end_of_status = reply.iter().position(|&byte| byte == b'\n');
        let text =
            reply.split_off(end_of_status.ok_or_else(|| io::Error::other("The JVM hung up without a reply"))? + 1);
        Ok(if reply == b"0\n" { Ok(text) } else { Err(String::from_utf8_lossy(&text).trim_end().to_owned()) })
    }

    fn request_listener(&self, process: &Process) -> io::Result<()> {
        let trigger = process.temporary_folder.join(format!("{TRIGGER_PREFIX}{}", process.own_pid));
        // Another tool may be asking at the same moment.
        let created = match File::create_new(&trigger) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            result => result.is_ok(),
        };
        // SAFETY: `kill` touches no memory.
        let signalled = unsafe { libc::kill(process.pid.cast_signed(), libc::SIGQUIT) } == 0;
        let result = if signalled { self.await_listener(process) } else { Err(io::Error::last_os_error()) };
        if created {
            fs::remove_file(trigger)?;
        }
        result
    }

    fn await_listener(&self, process: &Process) -> io::Result<()> {
        let start = Instant::now();
        while UnixStream::connect(&self.socket).is_err() {
            if start.elapsed() > PATIENCE {
                return Err(io::Error::other(format!("Process {} did not answer within {PATIENCE:?}", process.pid)));
            }
            thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(50)));
        }
        Ok(())
    }
}
