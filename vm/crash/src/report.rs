//! Where the report goes, and how it survives faults of its own.
//!
//! The VM's state is suspect, so any step may fault or panic. The handler is then entered again, and goes on with the
//! next step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::SeqCst};

use merapi_flags::flag;
use merapi_runtime::{options, shutdown};

use crate::{Fault, commands, sections};

static REPORTER: AtomicI32 = AtomicI32::new(0);
static FIRST_FAULT: OnceLock<Fault> = OnceLock::new();
static NEXT_STEP: AtomicUsize = AtomicUsize::new(0);
static HAS_ANNOUNCED: AtomicBool = AtomicBool::new(false);
static LOG: OnceLock<(File, Option<PathBuf>)> = OnceLock::new();

pub(crate) fn has_begun() -> bool {
    REPORTER.load(SeqCst) != 0
}

/// The stream without its lock or buffer, either of which the crash may have caught in use.
fn unbuffered(stream: BorrowedFd<'_>) -> io::Result<File> {
    stream.try_clone_to_owned().map(File::from)
}

fn console() -> io::Result<File> {
    unbuffered(io::stdout().as_fd())
}

/// The report holds the command line, and so maybe secrets. The usual places are shared, so a file or link that
/// another user has put there is refused. The user's own and the system's, such as `/dev/stderr`, are not.
fn create(path: &Path) -> io::Result<(File, Option<PathBuf>)> {
    // SAFETY: the call has no preconditions.
    let trusted_owners = [0, unsafe { libc::geteuid() }];
    let file = match fs::symlink_metadata(path).ok().filter(|found| trusted_owners.contains(&found.uid())) {
        Some(found) if found.is_file() => File::create(path),
        Some(_) => File::options().append(true).open(path),
        None => File::options().write(true).create_new(true).mode(0o600).open(path),
    }?;
    Ok((file, Some(std::path::absolute(path)?)))
}

fn open_log() -> io::Result<(File, Option<PathBuf>)> {
    let flags = &options().flags;
    if flags.get(flag::ErrorFileToStdout) {
        return Ok((console()?, None));
    }
    if flags.get(flag::ErrorFileToStderr) {
        return Ok((unbuffered(io::stderr().as_fd())?, None));
    }
    let name = commands::with_process_id("hs_err_pid%p.log");
    let places = [commands::with_process_id(&flags.get(flag::ErrorFile)), name.clone(), format!("/tmp/{name}")];
    places.iter().find_map(|path| create(Path::new(path)).ok()).map_or_else(|| Ok((console()?, None)), Ok)
}

fn log() -> io::Result<&'static File> {
    if LOG.get().is_none() {
        let opened = open_log()?;
        LOG.get_or_init(|| opened);
    }
    LOG.get().map(|(file, _)| file).ok_or(io::ErrorKind::NotFound.into())
}

fn say_where() -> io::Result<()> {
    let Some((_, Some(path))) = LOG.get() else { return Ok(()) };
    writeln!(console()?, "# An error report file with more information is saved as:\n# {}\n#", path.display())
}

fn run_commands() -> io::Result<()> {
    let commands = options().flags.get(flag::OnError);
    if !commands.is_empty() {
        // SAFETY: the call has no preconditions. A debugger may take as long as it likes.
        unsafe { libc::alarm(0) };
        writeln!(console()?, "#\n# -XX:OnError=\"{commands}\"")?;
        commands::run_all(&commands);
    }
    Ok(())
}

fn run_step(step: usize, fault: &Fault) -> Option<io::Result<()>> {
    let count = sections::ALL.len();
    Some(match step {
        0 => console().and_then(|mut console| sections::summary(&mut console, fault)),
        _ if step <= count => log().and_then(|mut log| sections::ALL[step - 1](&mut log, fault)),
        _ if step == count + 1 => say_where(),
        _ if step == count + 2 => run_commands(),
        _ => return None,
    })
}

extern "C" fn die() -> ! {
    // SAFETY: these calls have no preconditions.
    unsafe {
        if !options().flags.get(flag::CreateCoredumpOnCrash) {
            libc::_exit(1);
        }
        libc::signal(libc::SIGABRT, libc::SIG_DFL);
        libc::raise(libc::SIGABRT);
        libc::_exit(128 + libc::SIGABRT)
    }
}

pub(crate) fn write_and_die(fault: &Fault) -> ! {
    let flags = &options().flags;
    // SAFETY: the call has no preconditions.
    let own_id = unsafe { libc::gettid() };
    match REPORTER.compare_exchange(0, own_id, SeqCst, SeqCst) {
        // SAFETY: `die` is a valid handler. It ends a report that waits for a lock which the crash left held.
        Ok(_) => unsafe {
            libc::signal(libc::SIGALRM, die as *const () as usize);
            libc::alarm(flags.get(flag::ErrorLogTimeout).try_into().unwrap_or(u32::MAX));
        },
        Err(reporter) if reporter == own_id => {
            // A report that cannot be written has nowhere to say so.
            let _ = log().and_then(|mut log| writeln!(log, "[the rest of this part could not be read]"));
        }
        Err(_) => loop {
            // SAFETY: the call has no preconditions.
            unsafe { libc::pause() };
        },
    }
    let fault = FIRST_FAULT.get_or_init(|| *fault);
    while !flags.get(flag::SuppressFatalErrorMessage) && run_step(NEXT_STEP.fetch_add(1, SeqCst), fault).is_some() {}
    // A hook that faults is not called again.
    if !HAS_ANNOUNCED.swap(true, SeqCst) {
        shutdown::announce_abort();
    }
    die()
}
