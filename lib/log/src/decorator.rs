//! The bracketed columns in front of a message.

use std::ffi::CStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, mem, process};

use crate::{Level, Tag};

/// In the order in which they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Decorator {
    Time,
    UtcTime,
    Uptime,
    TimeMillis,
    UptimeMillis,
    TimeNanos,
    UptimeNanos,
    Hostname,
    Pid,
    Tid,
    Level,
    Tags,
}

pub(crate) const DEFAULT: &[Decorator] = &[Decorator::Uptime, Decorator::Level, Decorator::Tags];

pub(crate) const NAMES: [(Decorator, &str, &str); 12] = [
    (Decorator::Time, "time", "t"),
    (Decorator::UtcTime, "utctime", "utc"),
    (Decorator::Uptime, "uptime", "u"),
    (Decorator::TimeMillis, "timemillis", "tm"),
    (Decorator::UptimeMillis, "uptimemillis", "um"),
    (Decorator::TimeNanos, "timenanos", "tn"),
    (Decorator::UptimeNanos, "uptimenanos", "un"),
    (Decorator::Hostname, "hostname", "hn"),
    (Decorator::Pid, "pid", "p"),
    (Decorator::Tid, "tid", "ti"),
    (Decorator::Level, "level", "l"),
    (Decorator::Tags, "tags", "tg"),
];

pub(crate) fn parse_list(text: &str) -> Result<Vec<Decorator>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let parse = |word: &str| {
        let found =
            NAMES.iter().find(|(_, name, short)| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(short));
        found.map(|(decorator, ..)| *decorator).ok_or(format!("Invalid decorator '{word}'."))
    };
    let mut decorators = text.split(',').map(parse).collect::<Result<Vec<_>, _>>()?;
    decorators.sort();
    decorators.dedup();
    Ok(decorators)
}

/// The time since the VM read its options.
pub fn uptime() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// An output's decorators, each as wide as its widest text so far.
pub(crate) struct Columns(Vec<(Decorator, usize)>);

impl Columns {
    pub fn new(decorators: &[Decorator]) -> Columns {
        Columns(decorators.iter().map(|&decorator| (decorator, 0)).collect())
    }

    pub fn decorate(&mut self, tags: &[Tag], level: Level, message: &str) -> String {
        let mut prefix = String::new();
        for (decorator, width) in &mut self.0 {
            let text = decorator.text(tags, level);
            *width = text.len().max(*width);
            prefix += &format!("[{text:width$}]");
        }
        if !prefix.is_empty() {
            prefix.push(' ');
        }
        message.split('\n').map(|line| format!("{prefix}{line}\n")).collect()
    }
}

impl Decorator {
    fn text(self, tags: &[Tag], level: Level) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let iso_time = |zone| {
            format_time(now, zone, c"%Y-%m-%dT%H:%M:%S.#%z").replace('#', &format!("{:03}", now.subsec_millis()))
        };
        match self {
            Decorator::Time => iso_time(Zone::Local),
            Decorator::UtcTime => iso_time(Zone::Utc),
            Decorator::Uptime => format!("{:.3}s", uptime().as_secs_f64()),
            Decorator::TimeMillis => format!("{}ms", now.as_millis()),
            Decorator::UptimeMillis => format!("{}ms", uptime().as_millis()),
            Decorator::TimeNanos => format!("{}ns", monotonic_time().as_nanos()),
            Decorator::UptimeNanos => format!("{}ns", uptime().as_nanos()),
            Decorator::Hostname => host_name(),
            Decorator::Pid => process::id().to_string(),
            // SAFETY: `gettid` has no preconditions.
            Decorator::Tid => unsafe { libc::gettid() }.to_string(),
            Decorator::Level => level.name().to_owned(),
            Decorator::Tags => tags.iter().map(Tag::to_string).collect::<Vec<_>>().join(","),
        }
    }
}

pub(crate) fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

/// The clock of `System.nanoTime`.
fn monotonic_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

enum Zone {
    Local,
    Utc,
}

/// The local time, in a `strftime` format.
pub fn local_time(format: &CStr) -> String {
    format_time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Zone::Local, format)
}

fn format_time(since_epoch: Duration, zone: Zone, format: &CStr) -> String {
    let seconds = since_epoch.as_secs() as libc::time_t;
    let mut text = [0u8; 64];
    // SAFETY: all zeros is a valid `tm`, the pointers are to live locals, and `strftime` is told the buffer's length.
    let length = unsafe {
        let mut fields: libc::tm = mem::zeroed();
        match zone {
            Zone::Local => libc::localtime_r(&seconds, &mut fields),
            Zone::Utc => libc::gmtime_r(&seconds, &mut fields),
        };
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &fields)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}
