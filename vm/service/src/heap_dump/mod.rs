//! Heap dumps in HPROF, the format that memory analysers read.

mod contents;
mod records;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use flate2::Compression;
use flate2::write::GzEncoder;
use merapi_flags::flag;
use merapi_runtime::gc::{self, Cause};
use merapi_runtime::hooks::Listener;
use merapi_runtime::safepoint::{self, Stopped};
use merapi_runtime::{Handle, JavaResult, Thread, exceptions, strings};

use crate::{flags, report};

#[derive(Clone, Copy, Default)]
struct Options {
    /// Whether a full collection comes first.
    only_live: bool,
    /// Zero for no compression.
    gzip_level: u32,
    overwrites: bool,
}

enum World<'a> {
    Running(&'a mut Thread),
    Stopped(&'a Stopped),
}

/// Dumps the heap around full collections, while the flags ask for that.
pub struct AroundCollections;

impl Listener for AroundCollections {
    fn full_collection_starting(&self, stopped: &Stopped) {
        if flags().get(flag::HeapDumpBeforeFullGC) {
            write_as_flags_ask(World::Stopped(stopped));
        }
    }

    fn full_collection_ended(&self, stopped: &Stopped) {
        if flags().get(flag::HeapDumpAfterFullGC) {
            write_as_flags_ask(World::Stopped(stopped));
        }
    }
}

/// Writes a new file that only the user can read, and returns its size. A failed dump leaves no file.
fn write(world: World<'_>, path: &Path, options: Options) -> io::Result<u64> {
    if options.overwrites && fs::symlink_metadata(path).is_ok_and(|found| found.is_file()) {
        fs::remove_file(path)?;
    }
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let dump = |sink: &mut dyn Write| match world {
        World::Stopped(stopped) => contents::write(stopped, sink),
        World::Running(thread) => {
            if options.only_live {
                gc::collect(thread, Cause::HeapDump);
            }
            safepoint::stop_the_world(thread, |stopped| contents::write(stopped, sink))
        }
    };
    let written = match options.gzip_level {
        0 => dump(&mut &file),
        level => {
            let mut encoder = GzEncoder::new(&file, Compression::new(level));
            dump(&mut encoder).and_then(|()| encoder.try_finish())
        }
    };
    written.and_then(|()| Ok(file.metadata()?.len())).inspect_err(|_| drop(fs::remove_file(path)))
}

/// As [`write`], telling `say` how it goes.
fn write_reporting(world: World<'_>, path: &Path, options: Options, mut say: impl FnMut(&str)) {
    let start = Instant::now();
    say(&format!("Dumping heap to {} ...\n", path.display()));
    say(&match write(world, path, options) {
        Ok(size) => format!("Heap dump file created [{size} bytes in {:.3} secs]\n", start.elapsed().as_secs_f64()),
        Err(error) => format!("Unable to create {}: {}\n", path.display(), cause(&error)),
    });
}

/// The error as `strerror` words it.
fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}

/// Dumps the heap to where the flags say.
pub fn dump_heap(thread: &mut Thread) {
    write_as_flags_ask(World::Running(thread));
}

/// Each dump after the first has its number appended.
fn write_as_flags_ask(world: World<'_>) {
    static DUMPS: AtomicU32 = AtomicU32::new(0);
    let gzip_level = flags().get(flag::HeapDumpGzipLevel) as u32;
    let mut path = PathBuf::from(flags().get(flag::HeapDumpPath));
    if path.is_empty() || path.is_dir() {
        path.push(format!("java_pid{}.hprof{}", std::process::id(), if gzip_level == 0 { "" } else { ".gz" }));
    }
    if let number @ 1.. = DUMPS.fetch_add(1, Ordering::Relaxed) {
        path.as_mut_os_string().push(format!(".{number}"));
    }
    write_reporting(world, &path, Options { gzip_level, ..Options::default() }, report);
}

/// `GC.heap_dump [-all] [-gz=LEVEL] [-overwrite] FILE`
pub fn command(thread: &mut Thread, arguments: &[&str]) -> Result<String, String> {
    let mut options = Options { only_live: true, ..Options::default() };
    let mut name = Vec::new();
    for &argument in arguments {
        match argument.split_once('=').unwrap_or((argument, "true")) {
            ("-all", value @ ("true" | "false")) => options.only_live = value == "false",
            ("-overwrite", value @ ("true" | "false")) => options.overwrites = value == "true",
            ("-gz", level) => options.gzip_level = gzip_level(level)?,
            (switch, _) if switch.starts_with('-') => {
                return Err(format!("Unknown argument '{argument}' in diagnostic command."));
            }
            _ => name.push(argument.strip_prefix("filename=").unwrap_or(argument)),
        }
    }
    if name.is_empty() {
        return Err("The argument 'filename' is mandatory.".to_owned());
    }
    Ok(write_to_text(thread, &name.join(" "), options))
}

/// The attach operation, which `jmap` uses.
pub fn operation(thread: &mut Thread, [path, scope, level]: &[String; 3]) -> Result<String, String> {
    let gzip_level = if level.is_empty() { 0 } else { gzip_level(level)? };
    Ok(write_to_text(thread, path, Options { only_live: scope != "-all", gzip_level, overwrites: false }))
}

/// `HotSpotDiagnosticMXBean.dumpHeap`
pub fn for_bean(thread: &mut Thread, path: Option<Handle>, only_live: bool) -> JavaResult<()> {
    let path = path.ok_or_else(|| {
        exceptions::throw(thread, "java/lang/NullPointerException", "Output file name cannot be null.")
    })?;
    let path = strings::to_string(path.get(thread));
    let written = write(World::Running(thread), path.as_ref(), Options { only_live, ..Options::default() });
    written.map(drop).map_err(|error| exceptions::throw(thread, "java/io/IOException", cause(&error)))
}

fn gzip_level(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|level| (1..=9).contains(level))
        .ok_or_else(|| format!("Compression level out of range (1-9): {text}"))
}

fn write_to_text(thread: &mut Thread, path: &str, options: Options) -> String {
    let mut text = String::new();
    write_reporting(World::Running(thread), path.as_ref(), options, |line| text.push_str(line));
    text
}
