//! Sorts the arguments into the launcher's own options, the VM's options, and the program with its arguments.

use std::collections::VecDeque;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use merapi_flags::{after, parse_size, split_at};

use super::arguments::{Argument, Origin};
use super::class_path::expand_wildcards;
use super::protocol::Protocol;
use super::{joined, starts_with};
use crate::Result;

const DEFAULT_STACK_SIZE: usize = 1 << 20;
/// Larger sizes are left for the VM to refuse.
const MAX_STACK_SIZE: u64 = 1 << 30;

/// How the program is named. The numbers are those of `sun.launcher.LauncherHelper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Class = 1,
    Jar = 2,
    Module = 3,
    Source = 4,
}

/// What to do once the VM has booted.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Run {
        mode: Mode,
        what: OsString,
    },
    Version {
        to_stderr: bool,
    },
    Usage {
        to_stderr: bool,
        status: i32,
    },
    ExtraUsage {
        to_stderr: bool,
    },
    ConciseUsage,
    ListModules,
    DescribeModule(OsString),
    /// Booting with `jdk.module.validation` has done the work.
    ValidateModules,
}

pub struct Command {
    pub vm_options: Vec<Argument>,
    /// The last option that names a VM.
    pub vm_selector: Option<String>,
    pub action: Action,
    pub program_arguments: Vec<OsString>,
    /// `-showversion` or `-fullversion`, each with whether it prints to standard error.
    pub show_version: Option<bool>,
    pub full_version: Option<bool>,
    pub show_settings: Option<OsString>,
    pub dry_run: bool,
    /// The image that `-splash:` names.
    pub splash: Option<OsString>,
    pub stack_size: usize,
    /// `-Xms`, `-Xmx` and `-Xss` as `-XshowSettings` reports them: 0 where not given.
    pub stated_sizes: [u64; 3],
}

/// For an option whose value is the next argument, what it is said to require.
pub fn required_value(option: &str) -> Option<&'static str> {
    Some(match option {
        "-cp" | "-classpath" | "--class-path" => "class path specification",
        "-p" | "--module-path" | "--upgrade-module-path" => "module path specification",
        "-m" | "--module" | "-d" | "--describe-module" => "module name",
        "--source" => "source version",
        "--add-modules"
        | "--limit-modules"
        | "--add-exports"
        | "--add-opens"
        | "--add-reads"
        | "--patch-module"
        | "--enable-native-access" => "modules to be specified",
        _ => return None,
    })
}

struct Parser {
    protocol: &'static Protocol,
    command: Command,
    rest: VecDeque<Argument>,
    /// Where the current option came from.
    origin: Origin,
    mode: Option<Mode>,
    has_class_path: bool,
    /// An action that lets later options still be read.
    query: Option<Action>,
}

impl Command {
    pub fn parse(
        arguments: Vec<Argument>,
        protocol: &'static Protocol,
        selects_vm: impl Fn(&str) -> bool,
    ) -> Result<Command> {
        let command = Command {
            vm_options: Vec::new(),
            vm_selector: None,
            action: Action::Usage { to_stderr: true, status: 1 },
            program_arguments: Vec::new(),
            show_version: None,
            full_version: None,
            show_settings: None,
            dry_run: false,
            splash: None,
            stack_size: DEFAULT_STACK_SIZE,
            stated_sizes: [0; 3],
        };
        let origin = Origin::Variable("CLASSPATH");
        let mut parser = Parser {
            protocol,
            command,
            rest: arguments.into(),
            origin,
            mode: None,
            has_class_path: false,
            query: None,
        };
        if let Some(class_path) = env::var_os("CLASSPATH") {
            parser.set_class_path(&class_path);
        }
        parser.command.action = parser.read_options(selects_vm)?;
        parser.command.vm_options.push(Argument::implied("-Dsun.java.launcher=SUN_STANDARD"));
        Ok(parser.command)
    }

    /// Refuses a `-jar` file that is no zip archive, which the class library would report less clearly.
    pub fn check_jar(&self) -> Result<()> {
        const END_RECORD: &[u8] = b"PK\x05\x06";
        const END_RECORD_SIZE: u64 = 22;
        let Action::Run { mode: Mode::Jar, what } = &self.action else { return Ok(()) };
        let file = File::open(what).map_err(|_| format!("Error: Unable to access jarfile {}", what.display()))?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let ends_within = |distance: u64| {
            let mut tail = vec![0; distance.min(length) as usize];
            file.read_exact_at(&mut tail, length.saturating_sub(distance)).is_ok()
                && tail.windows(END_RECORD_SIZE as usize).any(|record| record.starts_with(END_RECORD))
        };
        // Only a comment can follow the record, and few jars have one.
        if ends_within(END_RECORD_SIZE) || ends_within(END_RECORD_SIZE + u64::from(u16::MAX)) {
            return Ok(());
        }
        Err(format!("Error: Invalid or corrupt jarfile {}", what.display()))
    }
}

impl Parser {
    fn read_options(&mut self, selects_vm: impl Fn(&str) -> bool) -> Result<Action> {
        while let Some(Argument { text, origin }) = self.rest.pop_front_if(|next| starts_with(&next.text, "-")) {
            self.origin = origin;
            let (name, attached) = if starts_with(&text, "--") { split_at(&text, b'=') } else { (&*text, None) };
            let name = &*name.to_string_lossy();
            let action = if let Some(requirement) = required_value(name) {
                self.read_option_with_value(name, attached, requirement)?
            } else if selects_vm(name) {
                self.command.vm_selector = Some(name.to_owned());
                None
            } else {
                self.read_switch(&text)?
            };
            if let Some(action) = action {
                return Ok(action);
            }
        }
        let what = self.rest.pop_front().map(|argument| argument.text);
        self.finish(what)
    }

    /// Returns an action if no more options are to be read.
    fn read_option_with_value(
        &mut self,
        name: &str,
        attached: Option<&OsStr>,
        requirement: &str,
    ) -> Result<Option<Action>> {
        let value = attached
            .map(OsString::from)
            .or_else(|| Some(self.rest.pop_front_if(|next| !starts_with(&next.text, "-"))?.text));
        let missing = format!("Error: {name}{} requires {requirement}", if attached.is_some() { "=" } else { "" });
        match (name, value) {
            ("-cp" | "-classpath" | "--class-path", Some(path)) => self.set_class_path(&path),
            (_, None) => return Err(missing),
            ("-m" | "--module" | "-d" | "--describe-module" | "--source", Some(value)) if value.is_empty() => {
                return Err(missing);
            }
            ("-m" | "--module", Some(what)) => {
                self.set_mode(Mode::Module, name)?;
                self.pass(joined("-Djdk.module.main=", split_at(&what, b'/').0));
                return self.finish(Some(what)).map(Some);
            }
            ("-d" | "--describe-module", Some(module)) => self.query = Some(Action::DescribeModule(module)),
            ("--source", Some(release)) => {
                self.mode = Some(Mode::Source);
                self.pass(joined("-Djdk.internal.javac.source=", release));
            }
            ("-p", Some(path)) => self.pass(joined("--module-path=", path)),
            (_, Some(value)) => self.pass(joined(&format!("{name}="), value)),
        }
        Ok(None)
    }

    /// Returns an action if no more options are to be read.
    fn read_switch(&mut self, text: &OsStr) -> Result<Option<Action>> {
        let option = &*text.to_string_lossy();
        // The GNU spellings print to standard output.
        let to_stderr = !option.starts_with("--");
        match option {
            "-jar" if self.rest.is_empty() => {
                return Ok(Some(usage_error("Error: -jar requires jar file specification")));
            }
            "-jar" => self.set_mode(Mode::Jar, option)?,
            "-h" | "-help" | "-?" | "--help" => return Ok(Some(Action::Usage { to_stderr, status: 0 })),
            "-X" | "--help-extra" => return Ok(Some(Action::ExtraUsage { to_stderr })),
            "-version" | "--version" => return Ok(Some(Action::Version { to_stderr })),
            "-fullversion" | "--full-version" => {
                self.command.full_version = Some(to_stderr);
                return Ok(Some(Action::Version { to_stderr }));
            }
            "-showversion" | "--show-version" => self.command.show_version = Some(to_stderr),
            "--dry-run" => self.command.dry_run = true,
            "--list-modules" => self.query = Some(Action::ListModules),
            "--validate-modules" => {
                self.query = Some(Action::ValidateModules);
                self.pass("-Djdk.module.validation=true");
            }
            "--show-module-resolution" => self.pass("-Djdk.module.showModuleResolution=true"),
            "-Xdiag" => self.pass("-Dsun.java.launcher.diag=true"),
            "-noverify" => self.pass("-Xverify:none"),
            "-Xfuture" if !self.protocol.retires_old_spellings => {
                eprintln!("Warning: -Xfuture option is deprecated and may be removed in a future release.");
                self.pass("-Xverify:all");
            }
            "-checksource" | "-cs" | "-noasyncgc" if !self.protocol.retires_old_spellings => {
                eprintln!("Warning: {option} option is no longer supported.")
            }
            "--disable-@files" => {}
            _ if let Some(image) = after(text, "-splash:") => self.command.splash = Some(image.to_owned()),
            _ if option == "-XshowSettings" || option.starts_with("-XshowSettings:") => {
                self.command.show_settings = Some(text.to_owned());
            }
            _ if option.starts_with("-version:") => {
                return Err("Error: Specifying an alternate JDK/JRE version is no longer supported.\n  \
                            The use of the flag '-version:' is no longer valid.\n  \
                            Please download and execute the appropriate version."
                    .to_owned());
            }
            _ if let Some((old, current)) = respelled(option) => {
                if self.protocol.retires_old_spellings {
                    eprintln!("Warning: {old} option is deprecated and may be removed in a future release.");
                }
                self.pass(current);
            }
            _ => {
                self.has_class_path |= option.starts_with("-Djava.class.path=");
                self.pass(text);
            }
        }
        Ok(None)
    }

    /// `what` is the first argument that is no option.
    fn finish(&mut self, what: Option<OsString>) -> Result<Action> {
        self.origin = Origin::Implied;
        if let Some(query) = self.query.take() {
            return Ok(query);
        }
        let is_source = |what: &OsString| what.as_bytes().ends_with(b".java") && Path::new(what).exists();
        let mode = self.mode.unwrap_or(if what.as_ref().is_some_and(is_source) { Mode::Source } else { Mode::Class });
        let mut words: Vec<_> = what.into_iter().chain(self.rest.drain(..).map(|argument| argument.text)).collect();
        if mode == Mode::Source {
            words.insert(0, self.protocol.source_launcher.into());
            self.protocol.source_options.iter().for_each(|option| self.pass(option));
        }
        if words.is_empty() {
            return Ok(if self.protocol.has_concise_usage {
                Action::ConciseUsage
            } else {
                Action::Usage { to_stderr: true, status: 1 }
            });
        }
        match mode {
            Mode::Jar => self.pass(joined("-Djava.class.path=", &words[0])),
            Mode::Class | Mode::Source if !self.has_class_path && self.mode.is_none() => {
                self.set_class_path(".".as_ref())
            }
            _ => {}
        }
        self.pass(joined("-Dsun.java.command=", words.join(" ".as_ref())));
        let what = words.remove(0);
        self.command.program_arguments = words;
        Ok(Action::Run { mode, what })
    }

    fn set_mode(&mut self, mode: Mode, option: &str) -> Result<()> {
        match self.mode.replace(mode) {
            Some(Mode::Source) => Err(format!("Error: option {option} is not allowed with --source")),
            _ => Ok(()),
        }
    }

    fn set_class_path(&mut self, class_path: &OsStr) {
        self.has_class_path = true;
        self.pass(joined("-Djava.class.path=", expand_wildcards(class_path)));
    }

    fn pass(&mut self, option: impl Into<OsString>) {
        let text = option.into();
        for (prefix, stated) in ["-Xms", "-Xmx", "-Xss"].into_iter().zip(&mut self.command.stated_sizes) {
            if let Some(size) = text.to_str().and_then(|text| parse_size(text.strip_prefix(prefix)?)) {
                *stated = size;
                if prefix == "-Xss" && (1..=MAX_STACK_SIZE).contains(&size) {
                    self.command.stack_size = size as usize;
                }
            }
        }
        self.command.vm_options.push(Argument { text, origin: self.origin.clone() });
    }
}

fn usage_error(message: &str) -> Action {
    eprintln!("{message}");
    Action::Usage { to_stderr: true, status: 1 }
}

/// For an option from Java 1.1, its name and what it is called today.
fn respelled(option: &str) -> Option<(&str, String)> {
    let current = match option {
        "-verbosegc" => "-verbose:gc",
        "-debug" => "-Xdebug",
        "-noclassgc" => "-Xnoclassgc",
        "-verify" => "-Xverify:all",
        "-verifyremote" => "-Xverify:remote",
        _ => {
            return ["-ss", "-ms", "-mx"]
                .into_iter()
                .find(|old| option.starts_with(old))
                .map(|old| (old, format!("-X{}", &option[1..])));
        }
    };
    Some((option, current.to_owned()))
}
