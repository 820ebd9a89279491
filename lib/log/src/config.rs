//! Reads `-Xlog[:[selections][:[output][:[decorators][:output-options]]]]`.

use std::fmt::{self, Display, Formatter};

use crate::decorator::{self, Decorator};
use crate::{Level, Tag};

const DEFAULT_FILE_COUNT: u32 = 5;
const DEFAULT_FILE_SIZE: u64 = 20 << 20;
const MAX_FILE_COUNT: u32 = 1000;

#[derive(Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// The whole `-Xlog` option.
    pub option: String,
    pub causes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct LogConfig {
    pub(crate) outputs: Vec<OutputConfig>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Stdout,
    Stderr,
    File(String),
}

#[derive(Clone, Debug)]
pub(crate) struct OutputConfig {
    pub target: Target,
    /// Later selections win.
    selections: Vec<Selection>,
    pub decorators: Vec<Decorator>,
    /// How many full files are kept; 0 lets one file grow.
    pub file_count: u32,
    pub file_size: u64,
    /// Whether a message of several lines is written as one.
    pub folds_lines: bool,
    /// The option that introduced the output, and its last field, for error messages.
    option: String,
    settings: Option<String>,
}

#[derive(Clone, Debug)]
struct Selection {
    tags: Vec<Tag>,
    /// Whether messages with further tags are selected too.
    wildcard: bool,
    level: Level,
}

impl Default for LogConfig {
    fn default() -> Self {
        let mut stdout = OutputConfig::new(Target::Stdout, "", None);
        stdout.selections.push(Selection { tags: Vec::new(), wildcard: true, level: Level::Warning });
        LogConfig { outputs: vec![stdout] }
    }
}

impl LogConfig {
    /// Applies one whole option, such as `-Xlog:gc*:file=gc.log`.
    pub fn add(&mut self, option: &str) -> Result<(), ConfigError> {
        let invalid = |cause| ConfigError { option: option.to_owned(), causes: vec![cause] };
        let fields = split_fields(option.strip_prefix("-Xlog:").unwrap_or_default()).map_err(invalid)?;
        let field = |index| fields.get(index).copied().filter(|field: &&str| !field.is_empty());
        match fields[..] {
            ["disable"] => self.outputs.clear(),
            // Writing is always synchronous, which loses nothing.
            ["async"] | ["async", "drop" | "stall"] => {}
            _ => {
                let selections = field(0).unwrap_or("all").split(',').map(Selection::parse);
                let selections = selections.collect::<Result<Vec<_>, _>>().map_err(invalid)?;
                let decorators =
                    field(2).map_or(Ok(decorator::DEFAULT.to_vec()), decorator::parse_list).map_err(invalid)?;
                let target = Target::parse(field(1).unwrap_or("stdout")).map_err(invalid)?;
                let output = self.output(target, option, field(3))?;
                output.selections.extend(selections);
                output.decorators = decorators;
            }
        }
        Ok(())
    }

    fn output(
        &mut self,
        target: Target,
        option: &str,
        settings: Option<&str>,
    ) -> Result<&mut OutputConfig, ConfigError> {
        let existing = self.outputs.iter().position(|output| output.target == target);
        let output = match existing {
            Some(index) => &mut self.outputs[index],
            None => self.outputs.push_mut(OutputConfig::new(target, option, settings)),
        };
        // A file's rotation is settled by the first option that names it.
        let applies = |setting: &&str| existing.is_none() || setting.starts_with("foldmultilines=");
        for setting in settings.into_iter().flat_map(|settings| settings.split(',')).filter(applies) {
            let applied = output.apply_setting(setting);
            applied.map_err(|cause| OutputConfig::new(output.target.clone(), option, settings).failure(cause))?;
        }
        Ok(output)
    }

    pub fn prints_to_stdout(&self, tags: &[Tag], level: Level) -> bool {
        self.outputs.iter().any(|output| output.target == Target::Stdout && output.takes(tags, level))
    }

    pub(crate) fn lowest_level(&self) -> Level {
        let selections = self.outputs.iter().flat_map(|output| &output.selections);
        selections.map(|selection| selection.level).min().unwrap_or(Level::Off)
    }
}

impl OutputConfig {
    fn new(target: Target, option: &str, settings: Option<&str>) -> OutputConfig {
        OutputConfig {
            target,
            selections: Vec::new(),
            decorators: decorator::DEFAULT.to_vec(),
            file_count: DEFAULT_FILE_COUNT,
            file_size: DEFAULT_FILE_SIZE,
            folds_lines: false,
            option: option.to_owned(),
            settings: settings.map(str::to_owned),
        }
    }

    pub fn takes(&self, tags: &[Tag], level: Level) -> bool {
        self.selections
            .iter()
            .rfind(|selection| selection.matches(tags))
            .is_some_and(|selection| level >= selection.level)
    }

    fn apply_setting(&mut self, setting: &str) -> Result<(), String> {
        match setting.split_once('=').unwrap_or((setting, "")) {
            ("filecount", count) => {
                let count = count.parse().ok().filter(|&count| count <= MAX_FILE_COUNT);
                self.file_count =
                    count.ok_or(format!("Invalid option: filecount must be in range [0, {MAX_FILE_COUNT}]"))?;
            }
            ("filesize", size) => {
                let size = crate::parse_size(size);
                self.file_size = size.ok_or(format!("Invalid option: filesize must be in range [0, {}]", u64::MAX))?;
            }
            ("foldmultilines", choice) => {
                self.folds_lines =
                    choice.parse().or(Err("Invalid option: foldmultilines must be 'true' or 'false'."))?;
            }
            (key, _) => return Err(format!("Invalid option '{key}' for log file output.")),
        }
        Ok(())
    }

    pub fn failure(&self, cause: String) -> ConfigError {
        let settings = self.settings.as_deref().unwrap_or("(null)");
        let summary = format!("Initialization of output '{}' using options '{settings}' failed.", self.target);
        ConfigError { option: self.option.clone(), causes: vec![cause, summary] }
    }
}

impl Target {
    fn parse(text: &str) -> Result<Target, String> {
        Ok(match (text, text.split_once('=')) {
            ("stdout" | "#0", _) => Target::Stdout,
            ("stderr" | "#1", _) => Target::Stderr,
            (_, Some(("file", path))) => Target::File(path.trim_matches('"').to_owned()),
            (_, Some((kind, _))) if !kind.starts_with('"') => {
                return Err(format!("Unsupported log output type: {kind}"));
            }
            _ => Target::File(text.trim_matches('"').to_owned()),
        })
    }
}

impl Selection {
    fn parse(text: &str) -> Result<Selection, String> {
        let (tags, level) = text.split_once('=').unwrap_or((text, "info"));
        let level = Level::parse(level).ok_or(format!("Invalid level '{level}' in log selection."))?;
        if tags.eq_ignore_ascii_case("all") {
            return Ok(Selection { tags: Vec::new(), wildcard: true, level });
        }
        let (tags, wildcard) = tags.strip_suffix('*').map_or((tags, false), |tags| (tags, true));
        let tags = tags.split('+').map(|tag| Tag::parse(tag).ok_or(format!("Invalid tag '{tag}' in log selection.")));
        Ok(Selection { tags: tags.collect::<Result<_, _>>()?, wildcard, level })
    }

    fn matches(&self, tags: &[Tag]) -> bool {
        (self.wildcard || self.tags.len() == tags.len()) && self.tags.iter().all(|tag| tags.contains(tag))
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Target::Stdout => write!(f, "stdout"),
            Target::Stderr => write!(f, "stderr"),
            Target::File(path) => write!(f, "file={path}"),
        }
    }
}

impl Display for Selection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tags = self.tags.iter().map(Tag::to_string).collect::<Vec<_>>().join("+");
        let rest = if self.tags.is_empty() {
            "all"
        } else if self.wildcard {
            "*"
        } else {
            ""
        };
        write!(f, "{tags}{rest}={}", self.level.name())
    }
}

impl Display for OutputConfig {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let selections = self.selections.iter().map(Selection::to_string).collect::<Vec<_>>().join(",");
        let used = decorator::NAMES.iter().filter(|(decorator, ..)| self.decorators.contains(decorator));
        let decorators = used.map(|(_, name, _)| *name).collect::<Vec<_>>().join(",");
        write!(f, "{} {selections} {}", self.target, if decorators.is_empty() { "none" } else { &decorators })
    }
}

/// Splits at the colons that are not between double quotes.
fn split_fields(text: &str) -> Result<Vec<&str>, String> {
    let mut quoted = false;
    let fields = text.split(|c| {
        quoted ^= c == '"';
        c == ':' && !quoted
    });
    let fields = fields.collect();
    if quoted { Err(format!("Missing terminating quote in -Xlog option '{text}'")) } else { Ok(fields) }
}

/// What `-Xlog:help` prints.
pub fn help() -> String {
    let levels = Level::ALL.map(Level::name).join(", ");
    let decorators = decorator::NAMES.map(|(_, name, short)| format!("{name} ({short})")).join(", ");
    let tags = Tag::ALL.iter().map(Tag::to_string).collect::<Vec<_>>().join(", ");
    format!(
        "-Xlog Usage: -Xlog[:[selections][:[output][:[decorators][:output-options]]]]\n\n\
         A selection is tag[+tag...][*][=level], or all[=level]. Separate selections with commas.\n\
         It picks messages with exactly those tags, or with * at least those. The default level is info.\n\n\
         Available log levels:\n {levels}\n\n\
         Available log decorators:\n {decorators}, or none\n\n\
         Available log tags:\n {tags}\n\n\
         Available log outputs:\n stdout, stderr, file=<name>\n \
         In a name, %p stands for the process id, %t for the time of start and %hn for the host's name.\n \
         A file is set aside when it reaches filesize=<bytes> (20M), and filecount=<number> (5) of those are kept.\n \
         With filecount=0 one file is overwritten and grows without limit.\n \
         With foldmultilines=true each message takes one line.\n\n\
         -Xlog:disable drops all earlier selections, and the warnings that are logged by default.\n"
    )
}
