//! The diagnostic commands, which `jcmd`, `jinfo` and the `DiagnosticCommand` bean run.

use std::ffi::CStr;

use merapi_flags::{Origin, SetError, log, split_quoted};
use merapi_runtime::gc::{self, Cause};
use merapi_runtime::loading::modules;
use merapi_runtime::{JavaResult, KnownClass, Thread, Value, code_cache, exceptions, invoke, known, options, strings};

use crate::{MANAGEMENT_AGENT, attach, counters, flags, heap_dump, histogram, reports, service, thread_dump};

static VM_SUPPORT: KnownClass = KnownClass::new("jdk/internal/vm/VMSupport");

/// The output, or why there is none.
pub type Outcome = Result<String, String>;

pub struct Command {
    pub name: &'static CStr,
    pub description: &'static CStr,
    /// The switches that it takes, or the names of its other arguments.
    parameters: &'static [&'static str],
    run: fn(&mut Thread, &[&str]) -> Outcome,
}

const fn command(
    name: &'static CStr,
    parameters: &'static [&'static str],
    description: &'static CStr,
    run: fn(&mut Thread, &[&str]) -> Outcome,
) -> Command {
    Command { name, description, parameters, run }
}

impl Command {
    /// A JMX client may not load code, open ports or replace a file with a heap dump.
    pub fn is_for_bean(&self) -> bool {
        let withheld = ["JVMTI.", "ManagementAgent.", "GC.heap_dump"];
        !withheld.iter().any(|prefix| self.name.to_bytes().starts_with(prefix.as_bytes()))
    }

    /// The bean is told of all parameters as one repeatable argument.
    pub fn argument_count(&self) -> i32 {
        i32::from(!self.parameters.is_empty())
    }
}

pub static COMMANDS: &[Command] = &[
    command(c"Compiler.codecache", &[], c"Describe the code cache.", |_, _| Ok(reports::code_cache())),
    command(c"Compiler.perfmap", &[], c"Name compiled code in /tmp/perf-PID.map, from now on too.", |thread, _| {
        code_cache::request_perf_map();
        (service().compilers.name_code)(thread);
        Ok(String::new())
    }),
    command(c"Compiler.queue", &[], c"List the methods that wait to be compiled.", |thread, _| {
        let waiting = (service().compilers.queue)(thread).join("\n");
        Ok(format!("Compile queue:\n{}\n", if waiting.is_empty() { "Empty" } else { &waiting }))
    }),
    command(
        c"GC.class_histogram",
        &["-all"],
        c"Count live objects by class; with -all, dead ones too.",
        |thread, switches| Ok(if switches.is_empty() { histogram::of_live(thread) } else { histogram::of_all(thread) }),
    ),
    command(c"GC.finalizer_info", &[], c"Count the objects that await finalization.", |thread, _| {
        let report = reports::finalizers(thread);
        caught(thread, report)
    }),
    command(
        c"GC.heap_dump",
        &["filename"],
        c"Write the live objects in HPROF: GC.heap_dump [-all] [-gz=LEVEL] [-overwrite] FILE",
        heap_dump::command,
    ),
    command(c"GC.heap_info", &[], c"Describe the heap.", |_, _| Ok(heap_info())),
    command(c"GC.run", &[], c"Run a full collection.", |thread, _| {
        gc::collect(thread, Cause::DiagnosticCommand);
        Ok(String::new())
    }),
    command(c"GC.run_finalization", &[], c"Run pending finalizers.", |thread, _| {
        let ran = invoke::call_named(thread, known::SYSTEM.get(), "runFinalization", "()V", &[]);
        caught(thread, ran).map(|_| String::new())
    }),
    command(c"JVMTI.agent_load", &["library"], c"Load an agent: JVMTI.agent_load JAR-OR-LIBRARY [OPTIONS]", load_agent),
    command(
        c"ManagementAgent.start",
        &["setting"],
        c"Start remote JMX: ManagementAgent.start jmxremote.port=PORT [KEY=VALUE...], with keys of com.sun.management",
        |thread, settings| {
            let properties: Vec<_> = settings.iter().map(|setting| format!("com.sun.management.{setting}")).collect();
            call_jmx_agent(thread, "startRemoteManagementAgent", "(Ljava/lang/String;)V", Some(&properties.join(",")))
        },
    ),
    command(c"ManagementAgent.start_local", &[], c"Start JMX for this machine's consoles.", |thread, _| {
        call_jmx_agent(thread, "startLocalManagementAgent", "()V", None)
    }),
    command(c"ManagementAgent.status", &[], c"Print the addresses and settings of JMX.", |thread, _| {
        call_jmx_agent(thread, "getManagementAgentStatus", "()Ljava/lang/String;", None)
    }),
    command(c"ManagementAgent.stop", &[], c"Stop remote JMX.", |thread, _| {
        call_jmx_agent(thread, "stopRemoteManagementAgent", "()V", None)
    }),
    command(
        c"Thread.print",
        &["-l", "-e"],
        c"Print all threads; with -l, their synchronizers too.",
        |thread, switches| Ok(thread_dump::text(thread, switches.contains(&"-l"))),
    ),
    command(c"VM.classloader_stats", &[], c"Print each loader's classes and metaspace.", |thread, _| {
        Ok(reports::class_loaders(thread))
    }),
    command(c"VM.command_line", &[], c"Print the command line.", |_, _| Ok(command_line())),
    command(c"VM.flags", &["-all"], c"Print the flags that were set; with -all, every flag.", |_, switches| {
        Ok(if switches.is_empty() { flags().command_line() + "\n" } else { flags().table() })
    }),
    command(
        c"VM.log",
        &["setting"],
        c"Change the log: VM.log list | disable | rotate | [what=..] [output=..] [decorators=..] [output_options=..]",
        |_, settings| configure_log(settings),
    ),
    command(c"VM.metaspace", &["basic"], c"Describe the metaspace.", |_, _| Ok(reports::metaspace())),
    command(
        c"VM.native_memory",
        &["summary"],
        c"Summarise the VM's memory, if NativeMemoryTracking is on.",
        |_, arguments| match arguments.iter().find(|argument| !["summary", "detail", "scale=KB"].contains(argument)) {
            Some(unknown) => Err(format!("Merapi gives only a summary in KB, and refuses '{unknown}'.")),
            None => Ok(reports::native_memory()),
        },
    ),
    command(c"VM.set_flag", &["name", "value"], c"Set a manageable flag: VM.set_flag NAME VALUE", |_, arguments| {
        match arguments {
            [name, value] => set_flag(name, value),
            _ => Err("VM.set_flag takes a name and a value".to_owned()),
        }
    }),
    command(c"VM.system_properties", &[], c"Print the system properties.", |thread, _| {
        serialized_properties(thread, "serializePropertiesToByteArray")
    }),
    command(c"VM.uptime", &[], c"Print the time since the VM started.", |_, _| {
        Ok(format!("{:.3} s\n", log::uptime().as_secs_f64()))
    }),
    command(c"VM.version", &[], c"Print the versions of the VM and the JDK.", |_, _| {
        Ok(format!("{} version {}\nJDK {}\n", options().vm_name(), options().vm_version(), options().jdk.version))
    }),
    command(c"help", &["command"], c"List the commands, or describe one.", help),
];

pub fn find(name: &str) -> Result<&'static Command, String> {
    COMMANDS
        .iter()
        .find(|command| command.name.to_bytes() == name.as_bytes())
        .ok_or_else(|| "Unknown diagnostic command".to_owned())
}

/// Runs each line of `lines`.
pub fn execute(thread: &mut Thread, lines: &str) -> Outcome {
    let run_line = |line: &str| {
        let words = split_quoted(line.as_bytes()).ok_or("Format error in diagnostic command arguments")?;
        let words: Vec<_> = words.iter().filter_map(|word| word.to_str()).collect();
        let Some((name, arguments)) = words.split_first() else { return Ok(String::new()) };
        let command = find(name)?;
        if command.parameters.first().is_some_and(|first| !first.starts_with('-')) {
            return (command.run)(thread, arguments);
        }
        let switches: Vec<_> = arguments
            .iter()
            .filter(|word| !word.ends_with("=false"))
            .map(|word| word.trim_end_matches("=true"))
            .collect();
        match switches.iter().find(|switch| !command.parameters.contains(switch)) {
            Some(unknown) => Err(format!("Unknown argument '{unknown}' in diagnostic command.")),
            None => (command.run)(thread, &switches),
        }
    };
    lines.lines().map(run_line).collect()
}

fn help(_: &mut Thread, arguments: &[&str]) -> Outcome {
    if let Some(name) = arguments.first() {
        return Ok(format!("{name}\n{}\n", find(name)?.description.to_string_lossy()));
    }
    let names: String = COMMANDS.iter().map(|command| format!("{}\n", command.name.to_string_lossy())).collect();
    Ok(format!(
        "The following commands are available:\n{names}\nFor more information about a specific command use 'help <command>'.\n"
    ))
}

fn load_agent(thread: &mut Thread, arguments: &[&str]) -> Outcome {
    let (path, options) = arguments.split_first().ok_or("The argument 'library path' is mandatory.")?;
    match (path.ends_with(".jar"), options.join(" ")) {
        (true, options) if options.is_empty() => attach::load_agent(thread, "instrument", false, path),
        (true, options) => attach::load_agent(thread, "instrument", false, &format!("{path}={options}")),
        (false, options) => attach::load_agent(thread, path, true, &options),
    }
}

pub fn set_flag(name: &str, value: &str) -> Outcome {
    flags().manage(name, value, Origin::Attach).map(|()| String::new()).map_err(|error| match error {
        SetError::Unknown => format!("flag {name} does not exist"),
        SetError::NotWriteable => format!("flag '{name}' cannot be changed"),
        SetError::Malformed => format!("'{value}' is no value for flag {name}"),
        SetError::OutOfRange(complaint) => complaint,
    })
}

fn configure_log(settings: &[&str]) -> Outcome {
    const FIELDS: [&str; 4] = ["what", "output", "decorators", "output_options"];
    let mut fields = [""; FIELDS.len()];
    for setting in settings {
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        match (key, FIELDS.iter().position(|&field| field == key)) {
            ("list", _) => return Ok(format!("Log output configuration:\n{}", log::describe())),
            ("rotate", _) => return log::rotate().map(|()| String::new()).map_err(|error| error.to_string()),
            ("disable", _) => return reconfigure_log("disable"),
            (_, Some(index)) => fields[index] = value,
            (_, None) => return Err(format!("Unknown argument '{key}' in diagnostic command.")),
        }
    }
    if settings.is_empty() {
        Err("VM.log takes settings; see help VM.log".to_owned())
    } else {
        reconfigure_log(&fields.join(":"))
    }
}

fn reconfigure_log(fields: &str) -> Outcome {
    log::reconfigure(&format!("-Xlog:{fields}")).map(|()| String::new()).map_err(|failure| failure.causes.join(" "))
}

pub fn heap_info() -> String {
    format!("Heap\n{}\n", gc::describe_heap().trim_end())
}

fn command_line() -> String {
    let property = |key| options().property(key).map_or("<unknown>".into(), |value| value.to_string_lossy());
    let (from_file, given) = counters::split_input_arguments();
    let listed = |label, words: String| if words.is_empty() { words } else { format!("{label}: {words} \n") };
    format!(
        "VM Arguments:\n{}{}java_command: {}\njava_class_path (initial): {}\nLauncher Type: {}\n",
        listed("jvm_flags", from_file),
        listed("jvm_args", given),
        property("sun.java.command"),
        property("java.class.path"),
        property("sun.java.launcher"),
    )
}

/// What a method of `VMSupport` returns: a properties file, which is ASCII.
pub fn serialized_properties(thread: &mut Thread, method: &str) -> Outcome {
    let bytes = VM_SUPPORT.load(thread).and_then(|class| invoke::call_named(thread, class, method, "()[B", &[]));
    let bytes = caught(thread, bytes)?.object().expect("the method returns an array");
    Ok(String::from_utf8_lossy(bytes.get(thread).elements::<u8>()).into_owned())
}

/// Calls a method of the JDK's JMX agent, whose module the program need not have resolved.
fn call_jmx_agent(thread: &mut Thread, method: &str, descriptor: &str, argument: Option<&str>) -> Outcome {
    let call = |thread: &mut Thread| {
        modules::load(thread, "jdk.management.agent")?;
        let argument = argument.map(|text| strings::from_str(thread, text).map(Value::from)).transpose()?;
        let agent = MANAGEMENT_AGENT.load(thread)?;
        invoke::call_named(thread, agent, method, descriptor, argument.as_slice())
    };
    let result = call(thread);
    Ok(match caught(thread, result)? {
        Value::Object(Some(text)) => strings::to_string(text.get(thread)) + "\n",
        _ => String::new(),
    })
}

fn caught<T>(thread: &Thread, result: JavaResult<T>) -> Result<T, String> {
    result.map_err(|thrown| exceptions::describe(thread, thread.catch(thrown)))
}
