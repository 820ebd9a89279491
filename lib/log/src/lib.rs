//! The log that `-Xlog` configures.
//!
//! ```
//! use merapi_log::{self as log, Level, Tag};
//! assert!(!log::enabled(&[Tag::Gc], Level::Info));
//! log::info!([Gc, Heap], "Eden: {}K", 512);
//! ```

mod config;
mod decorator;
mod output;
mod size;
mod stream;
mod tag;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::{fmt, io};

pub use config::{ConfigError, LogConfig, help};
pub use decorator::{local_time, uptime};
use output::Output;
pub use size::parse_size;
pub use stream::{Stream, redirect};
pub use tag::{Level, Tag};

/// The most talkative level of any selection, so that most messages are dropped after one comparison.
static LOWEST_LEVEL: AtomicU8 = AtomicU8::new(Level::Warning as u8);
static OUTPUTS: LazyLock<RwLock<Vec<Output>>> =
    LazyLock::new(|| RwLock::new(open(&LogConfig::default()).unwrap_or_default()));

fn open(config: &LogConfig) -> Result<Vec<Output>, ConfigError> {
    config.outputs.iter().map(Output::open).collect()
}

/// Opens the outputs, and starts the clock of the `uptime` decorators. Until then, warnings go to standard output.
pub fn start(config: &LogConfig) -> Result<(), ConfigError> {
    decorator::uptime();
    *OUTPUTS.write().unwrap_or_else(PoisonError::into_inner) = open(config)?;
    LOWEST_LEVEL.store(config.lowest_level() as u8, Relaxed);
    Ok(())
}

/// Applies one more `-Xlog` option in a running VM. Files that are open stay open.
pub fn reconfigure(option: &str) -> Result<(), ConfigError> {
    let mut outputs = OUTPUTS.write().unwrap_or_else(PoisonError::into_inner);
    let mut config = LogConfig { outputs: outputs.iter().map(|output| output.config.clone()).collect() };
    config.add(option)?;
    // An option adds an output at the end, changes one, or drops all.
    let added = config.outputs.get(outputs.len()).map(Output::open).transpose()?;
    outputs.truncate(config.outputs.len());
    outputs.iter_mut().zip(&config.outputs).for_each(|(output, config)| output.reconfigure(config));
    outputs.extend(added);
    LOWEST_LEVEL.store(config.lowest_level() as u8, Relaxed);
    Ok(())
}

/// A line for each output, with its selections and decorators.
pub fn describe() -> String {
    let outputs = OUTPUTS.read().unwrap_or_else(PoisonError::into_inner);
    outputs.iter().enumerate().map(|(index, output)| format!(" #{index}: {}\n", output.config)).collect()
}

/// Sets every log file aside, as if it were full.
pub fn rotate() -> io::Result<()> {
    OUTPUTS.read().unwrap_or_else(PoisonError::into_inner).iter().try_for_each(Output::rotate)
}

/// Whether any output takes messages with exactly these tags at this level.
#[inline]
pub fn enabled(tags: &[Tag], level: Level) -> bool {
    level as u8 >= LOWEST_LEVEL.load(Relaxed) && is_selected(tags, level)
}

#[cold]
fn is_selected(tags: &[Tag], level: Level) -> bool {
    OUTPUTS.read().unwrap_or_else(PoisonError::into_inner).iter().any(|output| output.takes(tags, level))
}

/// Writes each line of the message, decorated, to the outputs that take it.
#[cold]
pub fn write(tags: &[Tag], level: Level, message: fmt::Arguments<'_>) {
    let message = message.to_string();
    for output in OUTPUTS.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if output.takes(tags, level) {
            output.write(tags, level, &message);
        }
    }
}

/// A line with the default decorators, for messages about the options themselves.
pub fn early_line(level: Level, tags: &[Tag], message: &str) -> String {
    decorator::Columns::new(decorator::DEFAULT).decorate(tags, level, message)
}

/// `log!(Info, [Gc, Heap], "format", arguments)`. The arguments are evaluated only if the message is wanted.
#[macro_export]
macro_rules! log {
    ($level:ident, [$($tag:ident),+], $($message:tt)+) => {
        if $crate::enabled(&[$($crate::Tag::$tag),+], $crate::Level::$level) {
            $crate::write(&[$($crate::Tag::$tag),+], $crate::Level::$level, format_args!($($message)+));
        }
    };
}

#[macro_export]
macro_rules! trace {
    ($($message:tt)+) => { $crate::log!(Trace, $($message)+) };
}

#[macro_export]
macro_rules! debug {
    ($($message:tt)+) => { $crate::log!(Debug, $($message)+) };
}

#[macro_export]
macro_rules! info {
    ($($message:tt)+) => { $crate::log!(Info, $($message)+) };
}

#[macro_export]
macro_rules! warning {
    ($($message:tt)+) => { $crate::log!(Warning, $($message)+) };
}
