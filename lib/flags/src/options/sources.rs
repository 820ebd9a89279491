//! Gathers options from the environment, the arguments and option files, in HotSpot's order of precedence.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Parser, Source, VmOptions};
use crate::{Origin, Stop, Stream, after, split_quoted, without_bom};

/// Options by which launchers talk to the VM. They are not among the input arguments.
const LAUNCHER_PROPERTIES: [&str; 3] = ["-Djava.class.path", "-Dsun.java.command", "-Dsun.java.launcher"];

struct Given {
    text: OsString,
    source: Source,
    origin: Origin,
}

impl Parser<'_> {
    pub(super) fn read_sources(&mut self, arguments: &[OsString]) -> Result<(), Stop> {
        let first = self.read_variable("JAVA_TOOL_OPTIONS", self.host.tool_options.as_deref())?;
        let last = self.read_variable("_JAVA_OPTIONS", self.host.overriding_options.as_deref())?;
        let mut middle = Vec::with_capacity(arguments.len());
        for (index, text) in arguments.iter().enumerate() {
            match after(text, "-Djava.home=") {
                Some(home) if self.pending.java_home.is_none() => self.pending.java_home = Some(home.into()),
                _ if text == VmOptions::CLIENT_OPTION => self.options.is_client = true,
                _ => middle.push(Given {
                    text: text.clone(),
                    source: Source::Argument(index),
                    origin: Origin::CommandLine,
                }),
            }
        }
        self.read_release()?;
        let mut all = Vec::new();
        for group in [first, middle, last] {
            self.expand_options_file(group, &mut all)?;
        }
        self.pending.ignore_unrecognized = self.host.ignores_unrecognized;
        self.apply_leading_options(&all)?;
        for Given { text, source, origin } in all {
            if !LAUNCHER_PROPERTIES.iter().any(|prefix| after(&text, prefix).is_some()) {
                self.options.input_arguments.push(text.clone());
            }
            self.record(text.clone(), source);
            self.apply(&text, origin)?;
        }
        Ok(())
    }

    fn read_variable(&mut self, name: &'static str, value: Option<&OsStr>) -> Result<Vec<Given>, Stop> {
        let Some(value) = value else { return Ok(Vec::new()) };
        self.console.line(Stream::Err, format!("Picked up {name}: {}", value.display()));
        let Some(words) = split_quoted(value.as_bytes()) else {
            return self.invalid(format!("Unmatched quote in {name}"));
        };
        let given = |text| Given { text, source: Source::Variable(name), origin: Origin::Environment };
        Ok(words.into_iter().map(given).collect())
    }

    fn expand_options_file(&mut self, group: Vec<Given>, all: &mut Vec<Given>) -> Result<(), Stop> {
        const OPTION: &str = "-XX:VMOptionsFile=";
        let mut expanded: Option<OsString> = None;
        for given in group {
            let Some(path) = after(&given.text, OPTION).map(PathBuf::from) else {
                all.push(given);
                continue;
            };
            let container = if let Source::Variable(name) = given.source {
                format!("env_var='{name}'")
            } else {
                "cmd_line_args".to_owned()
            };
            if let Some(earlier) = expanded.replace(given.text.clone()) {
                return self.invalid(format!(
                    "The option '{}' is already specified in the options container '{container}' so the \
                     specification of '{}' in the same options container is an error.",
                    earlier.display(),
                    given.text.display()
                ));
            }
            let name = path.display();
            let Ok(bytes) = fs::read(&path) else {
                return self.invalid(format!("Could not open options file '{name}'"));
            };
            let Some(words) = split_quoted(without_bom(&bytes)) else {
                return self.invalid(format!("Unmatched quote in {name}"));
            };
            if words.iter().any(|word| after(word, OPTION).is_some()) {
                return self.invalid(format!(
                    "A VM options file may not refer to a VM options file. Specification of \
                     '-XX:VMOptionsFile=<file-name>' in the options file '{OPTION}{name}' in options container \
                     '{container}' is an error."
                ));
            }
            let from_file = |text| Given { text, source: Source::OptionsFile(path.clone()), origin: given.origin };
            all.extend(words.into_iter().map(from_file));
        }
        Ok(())
    }

    /// Acts on the options that govern all others, wherever they stand.
    fn apply_leading_options(&mut self, all: &[Given]) -> Result<(), Stop> {
        let (mut flags_file, mut echo) = (None, false);
        for Given { text, .. } in all {
            match text.as_bytes() {
                b"-XX:+IgnoreUnrecognizedVMOptions" => self.pending.ignore_unrecognized = true,
                b"-XX:-IgnoreUnrecognizedVMOptions" => self.pending.ignore_unrecognized = false,
                b"-XX:+PrintVMOptions" => echo = true,
                b"-XX:-PrintVMOptions" => echo = false,
                b"-XX:+PrintFlagsInitial" => {
                    self.console.print(Stream::Out, self.options.flags.table());
                    return Err(Stop::Exit(0));
                }
                _ => flags_file = after(text, "-XX:Flags=").or(flags_file),
            }
        }
        if let Some(path) = flags_file {
            self.read_flags_file(Path::new(path))?;
        }
        for setting in all.iter().filter(|_| echo).filter_map(|given| after(&given.text, "-XX:")) {
            self.console.line(Stream::Out, format!("VM option '{}'", setting.display()));
        }
        Ok(())
    }

    /// The file holds settings without their `-XX:`, and comments.
    fn read_flags_file(&mut self, path: &Path) -> Result<(), Stop> {
        let name = path.display();
        let Ok(bytes) = fs::read(path) else { return self.invalid(format!("Could not open settings file {name}")) };
        for line in without_bom(&bytes).split(|&byte| byte == b'\n') {
            let starts_comment = |&at: &usize| line[at] == b'#' && (at == 0 || line[at - 1].is_ascii_whitespace());
            let settings = &line[..(0..line.len()).find(starts_comment).unwrap_or(line.len())];
            let Some(words) = split_quoted(settings) else { return self.invalid(format!("Unmatched quote in {name}")) };
            for word in words {
                self.record(word.clone(), Source::FlagsFile(path.to_owned()));
                self.apply_flag(&word.to_string_lossy(), Origin::ConfigFile)?;
                self.options.input_arguments.push(word);
            }
        }
        Ok(())
    }
}
