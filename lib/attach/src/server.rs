//! The VM's end.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{process, thread};

use crate::{ARGUMENT_COUNT, Reply, SOCKET_PREFIX, TRIGGER_PREFIX, VERSION, effective_user};

const MAX_REQUEST_SIZE: u64 = 64 << 10;
const STACK_SIZE: usize = 128 << 10;
/// A client that stalls for this long is dropped.
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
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

/// Each client has a thread that reads its request and writes the reply, so one that stalls holds up no other.
pub struct Listener {
    calls: Receiver<io::Result<Call>>,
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
        let (sender, calls) = mpsc::channel();
        spawn(move || admit_clients(&socket, &sender))?;
        Ok(Listener { calls, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for a well-formed request from a trusted user. Fails only if the socket does.
    pub fn accept(&self) -> io::Result<Call> {
        self.calls.recv().map_err(io::Error::other)?
    }
}

pub struct Call {
    pub request: Request,
    replies: Sender<Reply>,
}

impl Call {
    pub fn reply(self, reply: Reply) {
        // The client's thread waits for this.
        let _ = self.replies.send(reply);
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("Attach I/O".to_owned()).stack_size(STACK_SIZE).spawn(work).map(drop)
}

fn admit_clients(socket: &UnixListener, calls: &Sender<io::Result<Call>>) {
    loop {
        let stream = match socket.accept() {
            Ok((stream, _)) => stream,
            // The process may have descriptors again soon.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                thread::sleep(RETRY_INTERVAL);
                continue;
            }
            Err(error) => return drop(calls.send(Err(error))),
        };
        if peer_user(&stream).is_some_and(is_trusted) {
            let calls = calls.clone();
            // A client that has left, or that there is no thread for, is hung up on.
            let _ = spawn(move || drop(serve(&stream, &calls)));
        }
    }
}

fn serve(mut stream: &UnixStream, calls: &Sender<io::Result<Call>>) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let reply = match read_request(stream) {
        Ok(request) => {
            let (replies, reply) = mpsc::channel();
            calls.send(Ok(Call { request, replies })).map_err(|_| io::ErrorKind::BrokenPipe)?;
            reply.recv().map_err(io::Error::other)?
        }
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return stream.write_all(BAD_VERSION),
        Err(_) => Err(format!("A request is five fields that each end in NUL, in at most {MAX_REQUEST_SIZE} bytes")),
    };
    stream.write_all(&match reply {
        Ok(text) => [b"0\n", &text[..]].concat(),
        Err(cause) => format!("-1\n{cause}\n").into_bytes(),
    })
}

fn read_request(stream: impl Read) -> io::Result<Request> {
    let mut input = BufReader::new(stream.take(MAX_REQUEST_SIZE));
    let mut field = || -> io::Result<String> {
        let mut bytes = Vec::new();
        input.read_until(0, &mut bytes)?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(&[0]).ok_or(io::ErrorKind::UnexpectedEof)?).into_owned())
    };
    if field()? != VERSION {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_a_whole_request_or_refused(
            start in prop::sample::select(vec![&b""[..], b"1\0"]),
            rest in prop::collection::vec(prop_oneof![any::<u8>(), Just(0), Just(b'1')], 0..20),
        ) {
            let bytes = [start, &rest].concat();
            let fields: Vec<_> = bytes.split(|&byte| byte == 0).map(String::from_utf8_lossy).collect();
            let request = read_request(&bytes[..]).ok();
            prop_assert_eq!(request.is_some(), fields[0] == VERSION && fields.len() > 5);
            prop_assert!(request.is_none_or(|it| it.command == fields[1] && it.arguments[..] == fields[2..5]));
        }
    }

    #[test]
    fn a_request_without_end_is_refused() {
        assert!(read_request(b"1\0".chain(io::repeat(b'x'))).is_err());
    }
}
