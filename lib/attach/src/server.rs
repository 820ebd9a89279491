//! The VM's end.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use crate::{ARGUMENT_COUNT, Reply, SOCKET_PREFIX, TRIGGER_PREFIX, VERSION, effective_user};

const MAX_REQUEST_SIZE: u64 = 64 << 10;
/// A client that stalls must not keep the others out.
const TIMEOUT: Duration = Duration::from_secs(10);
const BAD_VERSION: &[u8] = b"101\n";

pub struct Request {
    pub command: String,
    /// Empty where not given.
    pub arguments: [String; ARGUMENT_COUNT],
}

/// Whether a SIGQUIT that just came asks for the listener, rather than for a thread dump.
pub fn is_requested(temporary_folder: &Path) -> bool {
    let name = format!("{TRIGGER_PREFIX}{}", process::id());
    [Path::new("."), temporary_folder]
        .iter()
        .any(|folder| fs::metadata(folder.join(&name)).is_ok_and(|file| is_trusted(file.uid())))
}

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller removes [`Listener::path`] when the VM exits.
    pub fn bind(temporary_folder: &Path) -> io::Result<Listener> {
        let path = temporary_folder.join(format!("{SOCKET_PREFIX}{}", process::id()));
        // Clients must never see the socket with wider permissions.
        let staging = path.with_extension("tmp");
        let _ = fs::remove_file(&staging);
        let socket = UnixListener::bind(&staging)?;
        fs::set_permissions(&staging, Permissions::from_mode(0o600))?;
        fs::rename(&staging, &path)?;
        Ok(Listener { socket, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for a well-formed request from a trusted user. Fails only if the socket does.
    pub fn accept(&self) -> io::Result<Call> {
        loop {
            let (stream, _) = self.socket.accept()?;
            if peer_user(&stream).is_some_and(is_trusted)
                && let Ok(request) = read_request(&stream)
            {
                return Ok(Call { request, stream });
            }
        }
    }
}

pub struct Call {
    pub request: Request,
    stream: UnixStream,
}

impl Call {
    pub fn reply(mut self, reply: Reply) {
        // The client may have left.
        let _ = self.stream.write_all(&match reply {
            Ok(text) => [b"0\n", &text[..]].concat(),
            Err(cause) => format!("-1\n{cause}\n").into_bytes(),
        });
    }
}

fn read_request(mut stream: &UnixStream) -> io::Result<Request> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let mut fields = BufReader::new(stream.take(MAX_REQUEST_SIZE)).split(0);
    let mut field = || -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fields.next().ok_or(io::ErrorKind::UnexpectedEof)??).into_owned())
    };
    if field()? != VERSION {
        stream.write_all(BAD_VERSION)?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(Request { command: field()?, arguments: [field()?, field()?, field()?] })
}

fn is_trusted(user: u32) -> bool {
    user == 0 || user == effective_user()
}

fn peer_user(stream: &UnixStream) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the descriptor is open, and `size` is that of `peer`.
    let status = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (status == 0).then_some(peer.uid)
}
