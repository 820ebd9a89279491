//! Open outputs, and the rotation of log files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process;
use std::sync::{Mutex, PoisonError};

use crate::config::{OutputConfig, Target};
use crate::decorator::{self, Columns};
use crate::{ConfigError, Level, Stream, Tag};

pub(crate) struct Output {
    pub config: OutputConfig,
    state: Mutex<(Columns, Sink)>,
}

enum Sink {
    Stream(Stream),
    File(LogFile),
}

impl Output {
    pub fn open(config: &OutputConfig) -> Result<Output, ConfigError> {
        let sink = match &config.target {
            Target::Stdout => Sink::Stream(Stream::Out),
            Target::Stderr => Sink::Stream(Stream::Err),
            Target::File(pattern) => {
                let started = decorator::local_time(c"%Y-%m-%d_%H-%M-%S");
                let path = pattern.replace("%p", &process::id().to_string()).replace("%t", &started);
                let path = path.replace("%hn", &decorator::host_name());
                Sink::File(LogFile::open(&path, config.file_count, config.file_size).map_err(|error| {
                    let cause = error.to_string();
                    let cause = cause.split(" (os error").next().unwrap_or_default();
                    config.failure(format!("Error opening log file '{path}': {cause}"))
                })?)
            }
        };
        Ok(Output { config: config.clone(), state: Mutex::new((Columns::new(&config.decorators), sink)) })
    }

    pub fn reconfigure(&mut self, config: &OutputConfig) {
        if config.decorators != self.config.decorators {
            self.state.get_mut().unwrap_or_else(PoisonError::into_inner).0 = Columns::new(&config.decorators);
        }
        self.config = config.clone();
    }

    pub fn rotate(&self) -> io::Result<()> {
        match &mut self.state.lock().unwrap_or_else(PoisonError::into_inner).1 {
            Sink::File(file) => file.rotate(),
            Sink::Stream(_) => Ok(()),
        }
    }

    pub fn takes(&self, tags: &[Tag], level: Level) -> bool {
        self.config.takes(tags, level)
    }

    pub fn write(&self, tags: &[Tag], level: Level, message: &str) {
        let (columns, sink) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let folded = self.config.folds_lines.then(|| message.replace('\\', r"\\").replace('\n', r"\n"));
        let lines = columns.decorate(tags, level, folded.as_deref().unwrap_or(message));
        match sink {
            Sink::Stream(stream) => stream.write(&lines),
            // A full disk must not stop the program.
            Sink::File(file) => _ = file.write(lines.as_bytes()),
        }
    }
}

/// A file that is set aside as `path.N` when it is full, with `N` going round.
struct LogFile {
    path: String,
    file: File,
    written: u64,
    /// Zero if the file is never set aside.
    count: u32,
    size: u64,
    next: u32,
}

impl LogFile {
    fn open(path: &str, count: u32, size: u64) -> io::Result<LogFile> {
        let is_shared = is_shared(path.as_ref());
        let count = if is_shared { 0 } else { count };
        let modified = |&number: &u32| fs::metadata(archive(path, number, count)).and_then(|it| it.modified()).ok();
        // An unused number sorts first, then the oldest.
        let oldest = (0..count).min_by_key(modified).unwrap_or(0);
        let next = if count > 0 { set_aside(path, oldest, count) } else { 0 };
        let file = if count > 0 || is_shared { open_to_append(path)? } else { File::create(path)? };
        Ok(LogFile { path: path.to_owned(), file, written: 0, count, size, next })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        if self.size > 0 && self.written >= self.size { self.rotate() } else { Ok(()) }
    }

    fn rotate(&mut self) -> io::Result<()> {
        if self.count > 0 {
            (self.next, self.written) = (set_aside(&self.path, self.next, self.count), 0);
            self.file = open_to_append(&self.path)?;
        }
        Ok(())
    }
}

/// Whether this is a pipe, a device, or a name such as `/dev/stdout` for a file that is open already.
fn is_shared(path: &Path) -> bool {
    let is_descriptor = (path.starts_with("/dev") || path.starts_with("/proc")) && path.is_symlink();
    is_descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// Returns the number to use next time. A file that is gone, or cannot be moved, is no reason to stop logging.
fn set_aside(path: &str, number: u32, count: u32) -> u32 {
    fs::rename(path, archive(path, number, count)).map_or(number, |()| (number + 1) % count)
}

fn open_to_append(path: &str) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

fn archive(path: &str, number: u32, count: u32) -> String {
    let digits = count.saturating_sub(1).to_string().len();
    format!("{path}.{number:0digits$}")
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;
    use crate::LogConfig;

    #[test]
    fn full_files_are_set_aside_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gc.log").display().to_string();
        fs::write(&path, "earlier run").unwrap();
        let read = |suffix| fs::read_to_string(format!("{path}{suffix}")).unwrap();
        let mut file = LogFile::open(&path, 2, 4).unwrap();
        assert_eq!(read(".0"), "earlier run");
        for text in ["ab", "cd", "efgh", "i"] {
            file.write(text.as_bytes()).unwrap();
        }
        assert_eq!([read(".1"), read(".0"), read("")], ["abcd", "efgh", "i"]);
    }

    #[test]
    fn a_file_that_was_removed_is_begun_anew_when_it_is_full() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gc.log").display().to_string();
        let mut file = LogFile::open(&path, 2, 4).unwrap();
        fs::remove_file(&path).unwrap();
        file.write(b"lost").unwrap();
        file.write(b"new").unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "new");
    }

    #[test]
    fn the_file_behind_a_descriptor_is_only_added_to() {
        let mut redirected = tempfile::NamedTempFile::new().unwrap();
        redirected.write_all(b"a").unwrap();
        for count in [0, 5] {
            let path = format!("/proc/self/fd/{}", redirected.as_raw_fd());
            LogFile::open(&path, count, 1).unwrap().write(b"b").unwrap();
        }
        assert_eq!(fs::read_to_string(redirected).unwrap(), "abb");
    }

    #[test]
    fn lines_are_folded_on_request() {
        let (folder, mut config) = (tempfile::tempdir().unwrap(), LogConfig::default());
        config.add(&format!("-Xlog:gc:{}/%hn.log:none:foldmultilines=true", folder.path().display())).unwrap();
        Output::open(&config.outputs[1]).unwrap().write(&[Tag::Gc], Level::Info, "a\\\nb");
        let path = folder.path().join(decorator::host_name() + ".log");
        assert_eq!(fs::read_to_string(path).unwrap(), concat!(r"a\\\nb", "\n"));
    }
}
