//! From option strings to what the VM acts on. The steps are `sources` (which options, in which order),
//! `standard` and `xx` (what each means), `ergonomics` (what follows from them) and `properties`.

mod ergonomics;
mod properties;
mod sources;
mod standard;
mod xx;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use merapi_log::{self as log, LogConfig};

use crate::{CompileCommands, Console, FlagId, Flags, Host, JdkRelease, Origin, Stop, Stream, flag};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExecutionMode {
    Interpreted,
    #[default]
    Mixed,
    Compiled,
}

/// `-Xshare`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    Off,
    #[default]
    Auto,
    On,
    Dump,
}

/// `-ea`, `-da`, `-esa` and `-dsa`. Names are dotted and in the order given; the unnamed package is `""`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assertions {
    pub user_default: bool,
    pub system_default: bool,
    pub classes: Vec<(String, bool)>,
    pub packages: Vec<(String, bool)>,
}

impl Assertions {
    /// Whether assertions are on in the class with this dotted name.
    pub fn enabled(&self, class: &str, is_system: bool) -> bool {
        let last = |list: &[(String, bool)], name: &str| list.iter().rfind(|(own, _)| own == name).map(|(_, on)| *on);
        let mut packages = class.rmatch_indices('.').map(|(dot, _)| &class[..dot]);
        last(&self.classes, class)
            .or_else(|| packages.find_map(|package| last(&self.packages, package)))
            .or_else(|| last(&self.packages, "").filter(|_| !class.contains('.')))
            .unwrap_or(if is_system { self.system_default } else { self.user_default })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agent {
    /// `-javaagent:jar=options`, with all that follows the colon.
    Java(OsString),
    /// `-agentlib` and `-Xrun`
    Library { name: OsString, options: Option<OsString> },
    /// `-agentpath`
    Path { path: PathBuf, options: Option<OsString> },
}

/// Where an option was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The argument of `JNI_CreateJavaVM` with this index.
    Argument(usize),
    Variable(&'static str),
    OptionsFile(PathBuf),
    FlagsFile(PathBuf),
}

/// What became of an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Obeyed,
    /// By the record with this index.
    Overridden(usize),
    WithoutEffect,
}

#[derive(Clone, Debug)]
pub struct OptionRecord {
    pub text: OsString,
    pub source: Source,
    pub fate: Fate,
    /// What the option sets. A later option with the same subject overrides it.
    subject: Option<Subject>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Subject {
    Flag(FlagId),
    Property(OsString),
    Mode,
    Sharing,
}

#[derive(Default)]
pub struct VmOptions {
    pub flags: Flags,
    pub java_home: PathBuf,
    pub jdk: JdkRelease,
    /// All that the VM supplies to `System.initPhase1`, in the platform's encoding.
    pub properties: Vec<(OsString, OsString)>,
    /// What `RuntimeMXBean.getInputArguments` reports.
    pub input_arguments: Vec<OsString>,
    pub mode: ExecutionMode,
    /// Selected by a `-client KNOWN` line in `jvm.cfg`.
    pub is_client: bool,
    pub sharing: Sharing,
    pub assertions: Assertions,
    pub boot_class_path_append: Vec<PathBuf>,
    pub patch_modules: Vec<(String, Vec<PathBuf>)>,
    pub agents: Vec<Agent>,
    pub enable_preview: bool,
    /// `--finalization=disabled`
    pub skips_finalizers: bool,
    /// What `Runtime.availableProcessors` reports.
    pub processors: u32,
    /// The memory from which the heap's defaults were derived, in bytes.
    pub memory: u64,
    pub compile_commands: CompileCommands,
    pub log: LogConfig,
    /// Every option in the order in which it was applied.
    pub records: Vec<OptionRecord>,
}

impl VmOptions {
    /// The property by which a launcher asks for the client VM.
    pub const CLIENT_OPTION: &str = "-Dsun.java.launcher.vm=client";

    /// Parses the options, prints what they ask for or what is wrong with them, and starts logging.
    pub fn start(options: &[OsString], host: &Host) -> Result<VmOptions, Stop> {
        let mut console = Console::default();
        let parsed = Self::parse(options, host, &mut console).and_then(|options| {
            log::start(&options.log).or_else(|failure| reject_log(&mut console, &failure))?;
            Ok(options)
        });
        console.flush();
        parsed
    }

    /// Changes nothing outside `console`. The first `-Djava.home` names the home.
    pub fn parse(options: &[OsString], host: &Host, console: &mut Console) -> Result<VmOptions, Stop> {
        let mut parser = Parser { options: VmOptions::default(), host, console, pending: Pending::default() };
        parser.read_sources(options)?;
        parser.apply_ergonomics()?;
        parser.read_compile_commands();
        parser.mention_unread_files();
        parser.finish_properties()?;
        parser.print_flags();
        Ok(parser.options)
    }

    pub fn property(&self, key: &str) -> Option<&OsString> {
        self.properties.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// `java.vm.name`
    pub fn vm_name(&self) -> &'static str {
        if self.is_client { "Merapi 64-Bit Client VM" } else { "Merapi 64-Bit Server VM" }
    }

    /// `java.vm.version`. It starts with the JDK's version, which is what programs look for in it.
    pub fn vm_version(&self) -> String {
        format!("{}+0-merapi-{}", self.jdk.version, env!("CARGO_PKG_VERSION"))
    }

    /// `java.vm.info`
    pub fn vm_info(&self) -> &'static str {
        match self.mode {
            ExecutionMode::Interpreted => "interpreted mode",
            ExecutionMode::Mixed => "mixed mode",
            ExecutionMode::Compiled => "compiled mode",
        }
    }

    /// Where reports such as `-XX:+PrintCompilation` go.
    pub fn report_stream(&self) -> Stream {
        if self.flags.get(flag::DisplayVMOutputToStderr) { Stream::Err } else { Stream::Out }
    }
}

struct Parser<'a> {
    options: VmOptions,
    host: &'a Host,
    console: &'a mut Console,
    pending: Pending,
}

/// What options have said that takes effect only once all are read.
#[derive(Default)]
struct Pending {
    java_home: Option<PathBuf>,
    ignore_unrecognized: bool,
    gc_log_file: Option<String>,
    saw_reserved_property: bool,
}

impl Parser<'_> {
    fn release(&self) -> u32 {
        self.options.jdk.feature
    }

    fn warn(&mut self, text: &str) {
        if self.options.flags.get(flag::PrintWarnings) {
            self.console.line(Stream::Err, format!("{} warning: {text}", self.options.vm_name()));
        }
    }

    fn invalid<T>(&mut self, text: impl Into<String>) -> Result<T, Stop> {
        self.console.invalid(Stream::Err, text)
    }

    fn record(&mut self, text: OsString, source: Source) {
        self.options.records.push(OptionRecord { text, source, fate: Fate::Obeyed, subject: None });
    }

    /// Notes that the current option has no effect.
    fn ignore(&mut self) {
        if let Some(current) = self.options.records.last_mut() {
            current.fate = Fate::WithoutEffect;
        }
    }

    /// Notes that the current option sets `subject`, and so overrides the last that did.
    fn claim(&mut self, subject: Subject) {
        let Some((current, earlier)) = self.options.records.split_last_mut() else { return };
        let index = earlier.len();
        if let Some(loser) = earlier.iter_mut().rfind(|record| record.subject.as_ref() == Some(&subject))
            && loser.fate == Fate::Obeyed
        {
            loser.fate = Fate::Overridden(index);
        }
        current.subject = Some(subject);
    }

    /// Sets a flag on behalf of an option that has a spelling of its own, such as `-Xmx`.
    fn set<T: crate::FlagType>(&mut self, flag: crate::Flag<T>, value: T) -> Result<(), Stop> {
        self.claim(Subject::Flag(flag.into()));
        let stored = self.options.flags.store_in_range(flag.into(), value.into_value(), Origin::CommandLine);
        stored.or_else(|complaint| self.invalid(complaint))
    }

    fn configure_log(&mut self, option: &str) -> Result<(), Stop> {
        self.options.log.add(option).or_else(|failure| reject_log(self.console, &failure))
    }

    fn read_compile_commands(&mut self) {
        let flags = &self.options.flags;
        let (file, mut lines) = (flags.get(flag::CompileCommandFile), flags.get(flag::CompileCommand));
        for entry in flags.get(flag::CompileOnly).split([',', '\n']).filter(|entry| !entry.is_empty()) {
            self.options.compile_commands.add_only(entry);
        }
        if !file.is_empty() {
            match fs::read(&file) {
                Ok(bytes) => lines = format!("{lines}\n{}", String::from_utf8_lossy(crate::without_bom(&bytes))),
                Err(error) => self.warn(&format!("Cannot read CompileCommandFile {file}: {error}")),
            }
        }
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let report = self.options.compile_commands.add(line).unwrap_or_else(|cause| {
                Some(format!("CompileCommand: An error occurred during parsing\nError: {cause}\nLine: '{line}'"))
            });
            if let Some(report) = report {
                self.console.line(self.options.report_stream(), report);
            }
        }
    }

    /// Old releases read these from the working folder unasked.
    fn mention_unread_files(&mut self) {
        let names_flags = self.options.input_arguments.iter().any(|it| crate::after(it, "-XX:Flags=").is_some());
        let names_commands = self.options.flags.is_user_set(flag::CompileCommandFile);
        for (file, option, is_named) in
            [(".hotspotrc", "Flags", names_flags), (".hotspot_compiler", "CompileCommandFile", names_commands)]
        {
            if !is_named && fs::exists(file).unwrap_or(false) {
                self.warn(&format!(
                    "{file} file is present but has been ignored.  Run with -XX:{option}={file} to load the file."
                ));
            }
        }
    }

    fn print_flags(&mut self) {
        let (flags, stream) = (&self.options.flags, self.options.report_stream());
        if flags.get(flag::PrintCommandLineFlags) {
            self.console.line(stream, flags.command_line());
        }
        if flags.get(flag::PrintFlagsRanges) {
            self.console.print(stream, flags.ranges());
        } else if flags.get(flag::PrintFlagsFinal) {
            self.console.print(stream, flags.table());
        }
    }
}

fn reject_log<T>(console: &mut Console, failure: &log::ConfigError) -> Result<T, Stop> {
    for cause in &failure.causes {
        console.print(Stream::Out, log::early_line(log::Level::Error, &[log::Tag::Logging], cause));
    }
    console.invalid(Stream::Err, format!("Invalid -Xlog option '{}', see error log for details.", failure.option))
}
