//! Gathers the launcher's arguments from `JDK_JAVA_OPTIONS`, the command line and `@argfiles`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fmt, fs};

use merapi_flags::{after, split_quoted};

use super::command::required_value;
use super::{argfile, starts_with};
use crate::Result;

const VARIABLE: &str = "JDK_JAVA_OPTIONS";

/// Options that would keep every `java` from running its program, were they in the environment.
const TERMINAL_OPTIONS: [&str; 14] = [
    "-jar",
    "-m",
    "--module",
    "--dry-run",
    "-h",
    "-help",
    "--help",
    "-?",
    "-version",
    "--version",
    "-fullversion",
    "--full-version",
    "-X",
    "--help-extra",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    CommandLine,
    Variable(&'static str),
    File(PathBuf),
    /// Added by the launcher.
    Implied,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::CommandLine => write!(f, "command line"),
            Origin::Variable(name) => write!(f, "{name}"),
            Origin::File(path) => write!(f, "@{}", path.display()),
            Origin::Implied => write!(f, "launcher"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub text: OsString,
    pub origin: Origin,
}

impl Argument {
    pub fn implied(text: impl Into<OsString>) -> Argument {
        Argument { text: text.into(), origin: Origin::Implied }
    }
}

pub fn gather(command_line: impl Iterator<Item = OsString>) -> Result<Vec<Argument>> {
    let mut gatherer = Gatherer::default();
    if let Some(value) = env::var_os(VARIABLE) {
        eprintln!("NOTE: Picked up {VARIABLE}: {}", value.display());
        let words = split_quoted(value.as_bytes())
            .ok_or(format!("Error: Unmatched quote in environment variable {VARIABLE}"))?;
        for word in words {
            gatherer.add_from_variable(word)?;
        }
    }
    for text in command_line {
        gatherer.add(text, Origin::CommandLine)?;
    }
    Ok(gatherer.arguments)
}

/// Follows the arguments just far enough to know where the program's own begin, which are never expanded.
#[derive(Default)]
struct Gatherer {
    arguments: Vec<Argument>,
    expects_value: bool,
    past_main: bool,
    files_disabled: bool,
}

impl Gatherer {
    fn add_from_variable(&mut self, word: OsString) -> Result<()> {
        let start = self.arguments.len();
        self.add(word, Origin::Variable(VARIABLE))?;
        let is_terminal =
            |text: &OsStr| TERMINAL_OPTIONS.iter().any(|option| text == *option) || starts_with(text, "--module=");
        if let Some(Argument { text, origin }) =
            self.arguments[start..].iter().find(|argument| is_terminal(&argument.text))
        {
            let place = if let Origin::File(_) = origin { format!(" in {origin}") } else { String::new() };
            return Err(format!(
                "Error: Option {}{place} is not allowed in environment variable {VARIABLE}",
                text.display()
            ));
        }
        if self.past_main {
            return Err(format!("Error: Cannot specify main class in environment variable {VARIABLE}"));
        }
        Ok(())
    }

    fn add(&mut self, text: OsString, origin: Origin) -> Result<()> {
        match after(&text, "@").filter(|name| !(self.past_main || self.files_disabled || name.is_empty())) {
            Some(escaped) if starts_with(escaped, "@") => self.push(escaped.to_owned(), origin),
            Some(name) => {
                let contents = fs::read(name).map_err(|_| format!("Error: could not open `{}'", name.display()))?;
                for word in argfile::split(&contents) {
                    self.push(word, Origin::File(name.into()));
                }
            }
            // The kernel hands over all the options of a `#!` line as one argument.
            None if !self.past_main && starts_with(&text, "--source") && text.as_bytes().contains(&b' ') => {
                for word in split_quoted(text.as_bytes()).unwrap_or_else(|| vec![text]) {
                    self.push(word, origin.clone());
                }
            }
            None => self.push(text, origin),
        }
        Ok(())
    }

    fn push(&mut self, text: OsString, origin: Origin) {
        if !self.past_main {
            let is_option = starts_with(&text, "-");
            self.past_main = starts_with(&text, "--module=") || !is_option && !self.expects_value;
            self.files_disabled |= text == "--disable-@files";
            // What follows `-m` is the main class.
            self.expects_value = text != "-m" && text != "--module" && text.to_str().and_then(required_value).is_some();
        }
        self.arguments.push(Argument { text, origin });
    }
}
