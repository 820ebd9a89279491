//! `-XX:CompileCommand`: what the compilers are told about particular methods.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Exclude,
    CompileOnly,
    Inline,
    DontInline,
    Print,
}

/// HotSpot's other commands, which steer machinery that Merapi lacks.
const WITHOUT_EFFECT: &str = "help log break option BreakAtExecute BreakAtCompile BackgroundCompilation \
    PrintAssembly PrintCompilation PrintInlining PrintIntrinsics PrintNMethods PrintRelocations PrintDebugInfo \
    PrintDependencies PrintExceptionHandlers CompileThresholdScaling ControlIntrinsic DisableIntrinsic \
    NoRTMLockEliding UseRTMLockEliding BlockLayoutByFrequency TraceOptoPipelining TraceOptoOutput TraceSpilling \
    PrintOptoAssembly PrintIdeal IGVPrintLevel Vectorize VectorizeDebug CloneMapDebug MaxNodeLimit RepeatCompilation \
    IncrementalInlineForceCleanup DumpReplay DumpInline CompilerDirectivesIgnoreCompileCommands";

/// Classes are given in internal form (`java/lang/String`), descriptors as in class files.
#[derive(Clone, Debug, Default)]
pub struct CompileCommands {
    commands: Vec<(Command, MethodPattern)>,
    quiet: bool,
}

impl CompileCommands {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Whether the method must be neither compiled nor inlined.
    pub fn is_excluded(&self, class: &str, method: &str, descriptor: &str) -> bool {
        let is_picking = self.commands.iter().any(|(command, _)| *command == Command::CompileOnly);
        self.applies(Command::Exclude, class, method, descriptor)
            || is_picking && !self.applies(Command::CompileOnly, class, method, descriptor)
    }

    /// `Some(true)` where inlining is demanded, `Some(false)` where it is forbidden.
    pub fn inline_hint(&self, class: &str, method: &str, descriptor: &str) -> Option<bool> {
        if self.applies(Command::DontInline, class, method, descriptor) {
            return Some(false);
        }
        self.applies(Command::Inline, class, method, descriptor).then_some(true)
    }

    /// Whether the method's machine code is to be printed.
    pub fn prints(&self, class: &str, method: &str, descriptor: &str) -> bool {
        self.applies(Command::Print, class, method, descriptor)
    }

    fn applies(&self, wanted: Command, class: &str, method: &str, descriptor: &str) -> bool {
        self.commands.iter().any(|(command, pattern)| *command == wanted && pattern.matches(class, method, descriptor))
    }

    /// Adds one line, and returns the confirmation to print, if any.
    pub(crate) fn add(&mut self, line: &str) -> Result<Option<String>, String> {
        let is_separator = |c: char| c == ',' || c.is_whitespace();
        let (name, pattern) = line.split_once(is_separator).unwrap_or((line, ""));
        let lowercase = name.to_ascii_lowercase();
        let command = match lowercase.as_str() {
            "exclude" => Command::Exclude,
            "compileonly" => Command::CompileOnly,
            "inline" => Command::Inline,
            // A call that stays keeps its arguments alive.
            "dontinline" | "blackhole" => Command::DontInline,
            "print" => Command::Print,
            "quiet" => {
                self.quiet = true;
                return Ok(None);
            }
            _ if WITHOUT_EFFECT.split(' ').any(|known| known.eq_ignore_ascii_case(name)) => return Ok(None),
            _ => return Err(format!("Unrecognized option '{name}'")),
        };
        let pattern = pattern.trim_matches(is_separator);
        if pattern.is_empty() {
            return Err("Method pattern missing from command".to_owned());
        }
        let pattern = MethodPattern::parse(pattern.strip_suffix(",true").unwrap_or(pattern))?;
        let MethodPattern { class, method, descriptor } = &pattern;
        let echo = format!("CompileCommand: {lowercase} {class}.{method}{descriptor} bool {lowercase} = true");
        self.commands.push((command, pattern));
        Ok((!self.quiet).then_some(echo))
    }

    /// Adds one entry of `-XX:CompileOnly`, where the class or the method may be left out.
    pub(crate) fn add_only(&mut self, entry: &str) {
        let (class, method) = entry.split_once("::").or(entry.rsplit_once('.')).unwrap_or((entry, ""));
        let or_any = |name: &str| if name.is_empty() { "*".to_owned() } else { name.replace('.', "/") };
        let pattern = MethodPattern { class: or_any(class), method: or_any(method), descriptor: String::new() };
        self.commands.push((Command::CompileOnly, pattern));
    }
}

#[derive(Clone, Debug)]
struct MethodPattern {
    class: String,
    method: String,
    /// A prefix of the descriptors that match.
    descriptor: String,
}

impl MethodPattern {
    /// Reads `java.lang.String::indexOf`, `java/lang/String.indexOf` or `java/lang/String indexOf`,
    /// each with an optional descriptor.
    fn parse(text: &str) -> Result<MethodPattern, String> {
        let (names, descriptor) = text.split_at(text.find('(').unwrap_or(text.len()));
        let names = names.trim_end_matches([',', ' ', '\t']);
        let (class, method) = names
            .split_once("::")
            .or(names.rsplit_once(['.', ',', ' ', '\t']))
            .ok_or("Could not parse method pattern")?;
        let (class, method) = (class.trim(), method.trim());
        if [class, method].iter().any(|name| name.trim_matches('*').contains('*')) {
            return Err("Embedded * not allowed".to_owned());
        }
        let descriptor = descriptor.replace('.', "/");
        Ok(MethodPattern { class: class.replace('.', "/"), method: method.to_owned(), descriptor })
    }

    fn matches(&self, class: &str, method: &str, descriptor: &str) -> bool {
        name_matches(&self.class, class)
            && name_matches(&self.method, method)
            && descriptor.starts_with(&self.descriptor)
    }
}

fn name_matches(pattern: &str, name: &str) -> bool {
    let fixed = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(fixed),
        (true, false) => name.ends_with(fixed),
        (false, true) => name.starts_with(fixed),
        (false, false) => name == fixed,
    }
}
