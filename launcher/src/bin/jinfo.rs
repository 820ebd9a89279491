//! `jinfo`: reads and sets a running JVM's flags, and reads its properties.

use std::process::ExitCode;

use lexopt::ValueExt;
use merapi::Result;
use merapi_attach::{Connection, Process};

const USAGE: &str = "\
Usage:
    jinfo [<option>] <pid>

    -flag <name>           Print a flag.
    -flag [+|-]<name>      Turn a manageable flag on or off.
    -flag <name>=<value>   Set a manageable flag.
    -flags                 Print the flags that were set.
    -sysprops              Print the system properties.
    -? -h --help -help     Print this text.

With no option, prints the properties, the flags and the command line.";

/// A heading, and the diagnostic command whose output follows it.
type Section = (&'static str, &'static str);

const PROPERTIES: Section = ("Java System Properties:\n", "VM.system_properties");
const FLAGS: Section = ("VM Flags:\n", "VM.flags");
const COMMAND_LINE: Section = ("", "VM.command_line");

fn main() -> ExitCode {
    merapi::finish(run())
}

fn run() -> Result<Vec<u8>> {
    let words =
        || lexopt::Parser::from_env().raw_args()?.map(ValueExt::string).collect::<std::result::Result<Vec<_>, _>>();
    let words = words().map_err(|error| format!("Error: {error}"))?;
    // `-J` passes options to the VM of the JDK's jinfo. There is none here.
    match words.iter().map(String::as_str).filter(|word| !word.starts_with("-J")).collect::<Vec<_>>()[..] {
        ["-?" | "-h" | "--help" | "-help", ..] => {
            eprintln!("{USAGE}");
            Ok(Vec::new())
        }
        ["-flag", flag, vm] => on_each(vm, |vm| access_flag(vm, flag)),
        ["-flags", vm] => on_each(vm, |vm| print(vm, &[FLAGS])),
        ["-sysprops", vm] => on_each(vm, |vm| print(vm, &[PROPERTIES])),
        [vm] if !vm.starts_with('-') => on_each(vm, |vm| print(vm, &[PROPERTIES, FLAGS, COMMAND_LINE])),
        _ => Err(USAGE.to_owned()),
    }
}

/// `name` is a process id, or part of the main class's name.
fn on_each(name: &str, action: impl Fn(&Connection) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let processes = match name.parse() {
        Ok(pid) => vec![Process::find(pid).map_err(failure)?],
        Err(_) => {
            let runs_it = |command: &str| command.split(' ').next().is_some_and(|main| main.contains(name));
            let all = Process::all_with_counters().into_iter();
            all.filter(|(_, counters)| counters.text("sun.rt.javaCommand").is_some_and(runs_it))
                .map(|(process, _)| process)
                .collect()
        }
    };
    if processes.is_empty() {
        return Err(format!("Could not find any processes matching : '{name}'"));
    }
    let mut output = Vec::new();
    for process in &processes {
        if processes.len() > 1 {
            output.extend(format!("Pid:{}\n", process.pid).bytes());
        }
        output.extend(action(&Connection::open(process).map_err(failure)?)?);
    }
    Ok(output)
}

fn access_flag(vm: &Connection, flag: &str) -> Result<Vec<u8>> {
    match (flag.split_once('='), flag.split_at_checked(1)) {
        (Some((name, value)), _) => execute(vm, "setflag", &[name, value]),
        (None, Some(("+", name))) => execute(vm, "setflag", &[name, "1"]),
        (None, Some(("-", name))) => execute(vm, "setflag", &[name, "0"]),
        _ => execute(vm, "printflag", &[flag]),
    }
}

fn print(vm: &Connection, sections: &[Section]) -> Result<Vec<u8>> {
    let section = |(heading, command): &Section| Ok([heading.as_bytes(), &execute(vm, "jcmd", &[command])?].concat());
    Ok(sections.iter().map(section).collect::<Result<Vec<_>>>()?.join(&b'\n'))
}

fn execute(vm: &Connection, command: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    vm.execute(command, arguments).map_err(failure)?.map_err(failure)
}

fn failure(cause: impl std::fmt::Display) -> String {
    format!("Error: {cause}")
}
