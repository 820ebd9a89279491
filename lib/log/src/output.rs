//! Open outputs, and the rotation of log files.

use std::fs::{self, File};
use std::io::{self, Write};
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
        let lines = columns.decorate(tags, level, message);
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
        let existing = fs::metadata(path).ok();
        // Pipes and devices are written to as they are.
        let count = if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) { 0 } else { count };
        let modified = |&number: &u32| fs::metadata(archive(path, number, count)).and_then(|it| it.modified()).ok();
        // An unused number sorts first, then the oldest.
        let mut next = (0..count).min_by_key(modified).unwrap_or(0);
        if count > 0 && existing.is_some() {
            fs::rename(path, archive(path, next, count))?;
            next = (next + 1) % count;
        }
        Ok(LogFile { path: path.to_owned(), file: File::create(path)?, written: 0, count, size, next })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        if self.size > 0 && self.written >= self.size { self.rotate() } else { Ok(()) }
    }

    fn rotate(&mut self) -> io::Result<()> {
        if self.count > 0 {
            fs::rename(&self.path, archive(&self.path, self.next, self.count))?;
            self.file = File::create(&self.path)?;
            self.written = 0;
            self.next = (self.next + 1) % self.count;
        }
        Ok(())
    }
}

fn archive(path: &str, number: u32, count: u32) -> String {
    let digits = count.saturating_sub(1).to_string().len();
    format!("{path}.{number:0digits$}")
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
