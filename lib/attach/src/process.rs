//! Other processes, as `/proc` shows them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use merapi_perfdata::{Counters, FOLDER_PREFIX, TEMPORARY_FOLDER};

pub struct Process {
    pub pid: u32,
    /// The process's number for itself, which differs in a container.
    pub(crate) own_pid: u32,
    /// Its `/tmp`, as we reach it.
    pub(crate) temporary_folder: PathBuf,
    pub(crate) user: u32,
    pub(crate) is_stopped: bool,
    catches_quit: bool,
}

impl Process {
    pub fn find(pid: u32) -> io::Result<Process> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("No such process: {pid}"));
        let status = String::from_utf8_lossy_owned(fs::read(format!("/proc/{pid}/status")).map_err(|_| missing())?);
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().split_whitespace();
        let number = |word: Option<&str>| word.and_then(|word| word.parse::<u32>().ok());
        // /proc also answers for the ids of threads.
        if number(field("Tgid:").next()) != Some(pid) {
            return Err(missing());
        }
        let caught = field("SigCgt:").next().and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0);
        Ok(Process {
            pid,
            own_pid: number(field("NSpid:").next_back()).unwrap_or(pid),
            temporary_folder: foreign_temporary_folder(pid).unwrap_or(TEMPORARY_FOLDER.into()),
            user: number(field("Uid:").nth(1)).ok_or_else(missing)?,
            is_stopped: matches!(field("State:").next(), Some("T" | "t")),
            catches_quit: caught & 1 << (libc::SIGQUIT - 1) != 0,
        })
    }

    /// The live JVMs whose counters we may read.
    pub fn all_with_counters() -> Vec<(Process, Counters)> {
        let published: Vec<_> =
            counter_folders(TEMPORARY_FOLDER.as_ref()).flat_map(|folder| numbered_entries(&folder)).collect();
        let candidates = numbered_entries("/proc".as_ref()).into_iter();
        let candidates = candidates.filter(|&pid| published.contains(&pid) || foreign_temporary_folder(pid).is_some());
        let with_counters = |process: Process| process.counters().map(|counters| (process, counters));
        candidates.filter_map(|pid| with_counters(Process::find(pid).ok()?)).collect()
    }

    pub fn counters(&self) -> Option<Counters> {
        counter_folders(&self.temporary_folder).find_map(|folder| {
            let name = Path::new(folder.file_name()?).join(self.own_pid.to_string());
            let file = self.temporary_folder.join(&name);
            // A file that the process has not mapped was left by an earlier one with the same number.
            let is_live = file.is_file() && self.maps(&name.to_string_lossy()).unwrap_or(true);
            Counters::parse(&is_live.then(|| fs::read(file).ok())??)
        })
    }

    /// Whether this is a JVM that will take SIGQUIT as a request, where most programs would die of it.
    pub(crate) fn awaits_attach_signal(&self) -> bool {
        let threads = || fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let is_dispatcher = |thread: fs::DirEntry| {
            fs::read(thread.path().join("comm")).is_ok_and(|name| name.starts_with(b"Signal Dispatch"))
        };
        self.catches_quit && (threads().any(is_dispatcher) || self.maps("/libjvm.so") == Some(true))
    }

    /// Whether the process has mapped a file whose path ends so, if we may know.
    fn maps(&self, suffix: &str) -> Option<bool> {
        let maps = fs::read(format!("/proc/{}/maps", self.pid)).ok()?;
        Some(String::from_utf8_lossy(&maps).lines().any(|line| line.ends_with(suffix)))
    }
}

/// The process's `/tmp`, if that is not ours.
fn foreign_temporary_folder(pid: u32) -> Option<PathBuf> {
    let identity = |path: &str| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let folder = format!("/proc/{pid}/root{TEMPORARY_FOLDER}");
    (Some(identity(&folder)?) != identity(TEMPORARY_FOLDER)).then(|| folder.into())
}

fn counter_folders(temporary_folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(temporary_folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes()))
        .map(|entry| entry.path())
}

fn numbered_entries(folder: &Path) -> Vec<u32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}
