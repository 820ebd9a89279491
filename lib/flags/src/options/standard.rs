//! The standard and `-X` options.

use std::env;
use std::ffi::{OsStr, OsString};

use super::{Agent, ExecutionMode, Parser, Sharing, Subject, VmOptions};
use crate::{Flag, Origin, Stop, Stream, after, flag, parse_size, split_at};

/// Options that become numbered properties, which the class library reads as it builds the boot layer.
const NUMBERED_MODULE_OPTIONS: [(&str, &str); 5] = [
    ("--add-reads=", "jdk.module.addreads"),
    ("--add-exports=", "jdk.module.addexports"),
    ("--add-opens=", "jdk.module.addopens"),
    ("--add-modules=", "jdk.module.addmods"),
    ("--enable-native-access=", "jdk.module.enable.native.access"),
];

const SINGLE_MODULE_OPTIONS: [(&str, &str); 3] = [
    ("--limit-modules=", "jdk.module.limitmods"),
    ("--module-path=", "jdk.module.path"),
    ("--upgrade-module-path=", "jdk.module.upgrade.path"),
];

const PATCH_PROPERTY: &str = "jdk.module.patch";
const MAX_STACK_SIZE: u64 = 1 << 30;

impl Parser<'_> {
    pub(super) fn apply(&mut self, option: &OsStr, origin: Origin) -> Result<(), Stop> {
        if let Some(assignment) = after(option, "-D") {
            return self.define(assignment);
        }
        if self.apply_path_option(option)? {
            return Ok(());
        }
        let option = &*option.to_string_lossy();
        if let Some(setting) = option.strip_prefix("-XX:") {
            return if setting.starts_with("Flags=") { Ok(()) } else { self.apply_flag(setting, origin) };
        }
        if self.apply_assertion(option) || self.apply_policy(option)? || self.apply_size(option)? {
            return Ok(());
        }
        match option.split_once(':') {
            Some(("-Xlog", "help")) => {
                self.console.print(Stream::Out, merapi_log::help());
                Err(Stop::Exit(0))
            }
            Some(("-Xlog", _)) => self.configure_log(option),
            Some(("-Xloggc", file)) => {
                self.warn_in_gc_log(&format!("-Xloggc is deprecated. Will use -Xlog:gc:{file} instead."));
                self.pending.gc_log_file = Some(file.to_owned());
                Ok(())
            }
            Some(("-verbose", subject)) => self.apply_verbose(subject),
            Some(("-Xverify", scope)) => self.apply_verify(scope),
            Some(("-Xbootclasspath" | "-Xbootclasspath/p", _)) => {
                let name = option.split(':').next().unwrap_or_default();
                self.console.invalid(Stream::Out, format!("{name} is no longer a supported option."))
            }
            _ => self.apply_switch(option),
        }
    }

    fn apply_switch(&mut self, option: &str) -> Result<(), Stop> {
        match option {
            "-Xint" => self.set_mode(ExecutionMode::Interpreted),
            "-Xmixed" => self.set_mode(ExecutionMode::Mixed),
            "-Xcomp" => self.set_mode(ExecutionMode::Compiled),
            "-Xshare:off" => self.set_sharing(Sharing::Off),
            "-Xshare:auto" => self.set_sharing(Sharing::Auto),
            "-Xshare:on" => self.set_sharing(Sharing::On),
            "-Xshare:dump" => self.set_sharing(Sharing::Dump),
            "--enable-preview" => self.options.enable_preview = true,
            "-Xbatch" => self.set(flag::BackgroundCompilation, false)?,
            "-Xrs" => self.set(flag::ReduceSignalUsage, true)?,
            "-Xnoclassgc" => self.set(flag::ClassUnloading, false)?,
            "-Xlog" => self.configure_log(option)?,
            "-verbose" => self.apply_verbose("class")?,
            "-Xverify" => self.apply_verify("all")?,
            "-Xcheck:jni" => self.apply_flag("+CheckJNICalls", Origin::CommandLine)?,
            "-Xinternalversion" => {
                let (name, version) = (self.options.vm_name(), self.options.vm_version());
                self.console.line(
                    Stream::Out,
                    format!("{name} ({version}) for linux-amd64 JRE ({})", self.options.jdk.version),
                );
                return Err(Stop::Exit(0));
            }
            "-Xfuture" if self.release() < 25 => self.apply_verify("all")?,
            "-Xnoagent" if self.release() < 25 => self.ignore(),
            "-Xdebug" if self.release() >= 25 => {
                self.warn("Option -Xdebug was deprecated in JDK 22 and will likely be removed in a future release.");
                self.ignore();
            }
            "-Xprof" => self.ignore_removed(option, "10.0"),
            _ if option.starts_with("--illegal-access=") => self.ignore_removed(option, "17.0"),
            // The last three name hooks that an embedding program passes beside the string.
            "-Xdebug" | "vfprintf" | "exit" | "abort" => self.ignore(),
            _ if self.pending.ignore_unrecognized => self.ignore(),
            _ => return self.invalid(format!("Unrecognized option: {option}")),
        }
        Ok(())
    }

    fn ignore_removed(&mut self, option: &str, release: &str) {
        self.warn(&format!("Ignoring option {option}; support was removed in {release}"));
        self.ignore();
    }

    fn set_mode(&mut self, mode: ExecutionMode) {
        self.claim(Subject::Mode);
        self.options.mode = mode;
    }

    fn set_sharing(&mut self, sharing: Sharing) {
        self.claim(Subject::Sharing);
        self.options.sharing = if self.options.is_debuggable() { Sharing::Off } else { sharing };
    }

    fn apply_verbose(&mut self, subject: &str) -> Result<(), Stop> {
        match subject {
            "class" => self.configure_log("-Xlog:class+load,class+unload"),
            "module" => self.configure_log("-Xlog:module+load,module+unload"),
            "gc" => self.configure_log("-Xlog:gc"),
            "jni" => self.configure_log("-Xlog:jni+resolve=debug"),
            _ => {
                self.ignore();
                Ok(())
            }
        }
    }

    fn apply_verify(&mut self, scope: &str) -> Result<(), Stop> {
        let (local, remote) = match scope {
            "all" => (true, true),
            "remote" => (false, true),
            "none" => {
                self.warn(
                    "Options -Xverify:none and -noverify were deprecated in JDK 13 and will likely be removed in a \
                     future release.",
                );
                (false, false)
            }
            _ if self.pending.ignore_unrecognized => return Ok(()),
            _ => return self.invalid(format!("Unrecognized verification option: -Xverify:{scope}")),
        };
        self.set(flag::BytecodeVerificationLocal, local)?;
        self.set(flag::BytecodeVerificationRemote, remote)
    }

    /// Returns whether the option was one by which later releases phase a feature out.
    fn apply_policy(&mut self, option: &str) -> Result<bool, Stop> {
        let Some((name, value)) = option.split_once('=') else { return Ok(false) };
        match (self.release(), name, value) {
            (21.., "--finalization", "enabled" | "disabled") => self.options.skips_finalizers = value == "disabled",
            (21.., "--finalization", _) => {
                return self.invalid(format!("Invalid finalization value '{value}', must be 'disabled' or 'enabled'."));
            }
            (25.., "--illegal-native-access", _) => self.put_property("jdk.module.illegal.native.access", value),
            (25.., "--sun-misc-unsafe-memory-access", "allow" | "warn" | "debug" | "deny") => {
                self.put_property("sun.misc.unsafe.memory.access", value);
            }
            (25.., "--sun-misc-unsafe-memory-access", _) => {
                return self.invalid(format!("Value specified to {name} not recognized: '{value}'"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Returns whether the option was about assertions.
    fn apply_assertion(&mut self, option: &str) -> bool {
        let assertions = &mut self.options.assertions;
        let (name, target) = option.split_once(':').unwrap_or((option, ""));
        let enable = name.starts_with("-e");
        match (name, target) {
            ("-esa" | "-dsa" | "-enablesystemassertions" | "-disablesystemassertions", "") => {
                assertions.system_default = enable;
            }
            ("-ea" | "-da" | "-enableassertions" | "-disableassertions", _) => match target.strip_suffix("...") {
                Some(package) => assertions.packages.push((package.replace('/', "."), enable)),
                None if target.is_empty() => assertions.user_default = enable,
                None => assertions.classes.push((target.replace('/', "."), enable)),
            },
            _ => return false,
        }
        true
    }

    /// Returns whether the option was one of those that end in a number.
    fn apply_size(&mut self, option: &str) -> Result<bool, Stop> {
        for (prefix, ratio) in [("-Xminf", flag::MinHeapFreeRatio), ("-Xmaxf", flag::MaxHeapFreeRatio)] {
            if let Some(fraction) = option.strip_prefix(prefix) {
                let Ok(fraction) = fraction.parse::<f64>() else {
                    return self.invalid(format!("Bad {} heap free percentage size: {option}", &prefix[2..5]));
                };
                self.set(ratio, (fraction * 100.0) as u64)?;
                return Ok(true);
            }
        }
        let Some((prefix, size)) = option.split_at_checked(4) else { return Ok(false) };
        let (what, flags, least): (_, &[Flag<u64>], _) = match prefix {
            "-Xmx" => ("maximum heap", &[flag::MaxHeapSize], 1),
            "-Xms" => ("initial heap", &[flag::MinHeapSize, flag::InitialHeapSize], 0),
            "-Xmn" => ("initial young generation", &[flag::MaxNewSize, flag::NewSize], 1),
            "-Xss" => ("thread stack", &[], 0),
            _ => return Ok(false),
        };
        let complaint = format!("Invalid {what} size: {option}");
        let Some(size) = parse_size(size).filter(|&size| size >= least) else { return self.invalid(complaint) };
        if prefix == "-Xss" {
            if size > MAX_STACK_SIZE {
                return self.invalid(complaint + "\nThe specified size exceeds the maximum representable size.");
            }
            self.set(flag::ThreadStackSize, size.div_ceil(1024).cast_signed())?;
        }
        flags.iter().try_for_each(|&flag| self.set(flag, size))?;
        Ok(true)
    }

    /// Returns whether the option was one of those that may name files, and so need not be UTF-8.
    fn apply_path_option(&mut self, option: &OsStr) -> Result<bool, Stop> {
        let find =
            |table: &[(&str, &'static str)]| table.iter().find_map(|(name, key)| Some((*key, after(option, name)?)));
        if let Some((key, value)) = find(&NUMBERED_MODULE_OPTIONS) {
            self.append_numbered(key, value);
        } else if let Some((key, value)) = find(&SINGLE_MODULE_OPTIONS) {
            self.claim(Subject::Property(key.into()));
            self.put_property(key, value);
        } else if let Some(patch) = after(option, "--patch-module=") {
            self.patch_module(patch)?;
        } else if let Some(paths) = after(option, "-Xbootclasspath/a:") {
            self.options.boot_class_path_append.extend(env::split_paths(paths));
        } else if let Some(jar) = after(option, "-javaagent:") {
            self.options.agents.push(Agent::Java(jar.to_owned()));
            self.append_numbered("jdk.module.addmods", "java.instrument".as_ref());
        } else if let Some(agent) = after(option, "-agentlib:") {
            self.add_library_agent(split_at(agent, b'='));
        } else if let Some(agent) = after(option, "-Xrun") {
            self.add_library_agent(split_at(agent, b':'));
        } else if let Some(agent) = after(option, "-agentpath:") {
            let (path, options) = split_at(agent, b'=');
            self.options.agents.push(Agent::Path { path: path.into(), options: options.map(OsString::from) });
        } else {
            return Ok(false);
        }
        if self.options.is_debuggable() {
            self.options.sharing = Sharing::Off;
        }
        Ok(true)
    }

    fn add_library_agent(&mut self, (name, options): (&OsStr, Option<&OsStr>)) {
        self.options.agents.push(Agent::Library { name: name.to_owned(), options: options.map(OsString::from) });
    }

    fn patch_module(&mut self, patch: &OsStr) -> Result<(), Stop> {
        let (module, Some(paths)) = split_at(patch, b'=') else {
            return self.console.invalid(Stream::Out, "Missing '=' in --patch-module specification");
        };
        let module = module.to_string_lossy().into_owned();
        if module == "java.base" && self.options.patch_modules.iter().any(|(patched, _)| *patched == module) {
            return self.console.failed_initialization("Cannot specify java.base more than once to --patch-module");
        }
        self.options.patch_modules.push((module, env::split_paths(paths).collect()));
        self.append_numbered(PATCH_PROPERTY, patch);
        Ok(())
    }

    fn append_numbered(&mut self, key: &str, value: &OsStr) {
        let prefix = format!("{key}.");
        let number = self.options.properties.iter().filter(|(own, _)| after(own, &prefix).is_some()).count();
        self.options.properties.push((format!("{prefix}{number}").into(), value.to_owned()));
    }

    /// `-Dkey=value`
    fn define(&mut self, assignment: &OsStr) -> Result<(), Stop> {
        let (key, value) = split_at(assignment, b'=');
        let (name, value) = (key.to_string_lossy(), value.unwrap_or_default());
        let is_blank = value.is_empty() || value == "\"\"";
        let refusal = match &*name {
            "java.ext.dirs" if !is_blank => " Use -classpath instead.",
            "java.endorsed.dirs" if !is_blank => {
                "Endorsed standards and standalone APIs\nin modular form will be supported via the concept of \
                 upgradeable modules."
            }
            _ => "",
        };
        if !refusal.is_empty() {
            return self
                .console
                .invalid(Stream::Out, format!("-D{} is not supported. {refusal}", assignment.display()));
        }
        let mut reserved =
            NUMBERED_MODULE_OPTIONS.iter().chain(&SINGLE_MODULE_OPTIONS).map(|(_, key)| *key).chain([PATCH_PROPERTY]);
        if reserved.any(|key| name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))) {
            self.pending.saw_reserved_property = true;
            self.ignore();
            return Ok(());
        }
        if name.starts_with("com.sun.management") {
            self.options.flags.set(flag::ManagementServer, true, Origin::CommandLine);
            self.append_numbered("jdk.module.addmods", "jdk.management.agent".as_ref());
        }
        if name == "java.compiler" && (value.is_empty() || value.eq_ignore_ascii_case("NONE")) {
            match self.release() {
                ..21 => self.set_mode(ExecutionMode::Interpreted),
                _ => self.warn("The java.compiler system property is obsolete and no longer supported, use -Xint"),
            }
        }
        self.claim(Subject::Property(key.to_owned()));
        self.put_property(key, value);
        Ok(())
    }
}

impl VmOptions {
    /// Whether the JDK's debugger agent is among the agents.
    pub fn is_debuggable(&self) -> bool {
        self.agents.iter().any(|agent| match agent {
            Agent::Library { name, .. } => name == "jdwp",
            Agent::Path { path, .. } => path.ends_with("libjdwp.so"),
            Agent::Java(_) => false,
        })
    }
}
